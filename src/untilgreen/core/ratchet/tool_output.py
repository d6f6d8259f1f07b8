"""Find the figures in the usual output of benchmark and coverage tools."""

import re
from typing import NamedTuple


class Printed(NamedTuple):
    """A figure as it was printed."""

    name: str
    number: str
    unit: str = ""


_HYPERFINE_HEADING = re.compile(r"Benchmark #?(\d+): ")
_HYPERFINE_TIME = re.compile(r"Time \((?:mean|abs) .*?\): +([\d.]+) (\S+)")
_GO_BENCHMARK = re.compile(r"(Benchmark\S*?)(?:-\d+)?\s+\d+((?:\s+[\d.]+ \S+)+)")
_PYTEST_BENCHMARK_HEADING = re.compile(r"Name \(time in (\w+)\)")
_PYTEST_BENCHMARK_COLUMNS = ("Mean", "Median", "Min")  # the first that the table has is read
_COVERAGE_TOTALS = (
    re.compile(r"TOTAL(?: +\d+)+ +([\d.]+)%"),  # coverage.py and pytest-cov
    re.compile(r"All files *\| *([\d.]+) *\|.*"),  # Jest, Vitest, nyc and c8: the share of statements
    re.compile(r"total:\s+\(statements\)\s+([\d.]+)%"),  # go tool cover -func
)


class ToolOutput:
    """Reads one line at a time, and remembers the headings that later lines depend on."""

    def __init__(self) -> None:
        self._hyperfine_name = "time"
        self._table_unit = ""  # empty outside a table of pytest-benchmark
        self._table_columns: list[str] = []

    def figures_in(self, line: str) -> list[Printed]:
        for read in (self._hyperfine, self._pytest_benchmark, _go_benchmark, _coverage):
            if figures := read(line):
                return figures
        return []

    def _hyperfine(self, line: str) -> list[Printed]:
        if heading := _HYPERFINE_HEADING.match(line):
            self._hyperfine_name = "time" if heading[1] == "1" else f"time {heading[1]}"
        if time := _HYPERFINE_TIME.match(line):
            return [Printed(self._hyperfine_name, time[1], time[2])]
        return []

    def _pytest_benchmark(self, line: str) -> list[Printed]:
        if heading := _PYTEST_BENCHMARK_HEADING.match(line):
            self._table_unit = heading[1]
            self._table_columns = _cells(line)
            return []
        if not self._table_unit:
            return []
        cells = _cells(line)
        if len(cells) != len(self._table_columns):
            return []
        row = dict(zip(self._table_columns, cells, strict=True))
        for column in _PYTEST_BENCHMARK_COLUMNS:
            if column in row:
                number = row[column].partition(" ")[0]  # a ratio to the quickest test may follow
                return [Printed(cells[0], number, self._table_unit)]
        return []


def _cells(line: str) -> list[str]:
    return re.split(r" {2,}", line)


def _go_benchmark(line: str) -> list[Printed]:
    found = _GO_BENCHMARK.fullmatch(line)
    if not found:
        return []
    columns = re.findall(r"([\d.]+) (\S+)", found[2])
    return [Printed(found[1], number, unit) for number, unit in columns]


def _coverage(line: str) -> list[Printed]:
    for pattern in _COVERAGE_TOTALS:
        if total := pattern.fullmatch(line):
            return [Printed("coverage", total[1])]
    return []
