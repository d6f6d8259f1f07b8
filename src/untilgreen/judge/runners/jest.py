"""Jest's output: the closing line, and the headings of failures."""

from collections.abc import Callable, Mapping

from untilgreen.judge.runners.output_parser import Line, OutputParser, numbers


class Jest(OutputParser):
    name = "jest"
    hints = ("Tests:", "Test Suites:", "FAIL ", "PASS ", "  ● ")
    cut_short = ("Test suite failed to run",)
    _file = ""  # the failed file whose tests are being listed

    def lines(self) -> Mapping[str, Callable[[Line], None]]:
        return {
            r"Tests: +((?:\d+ \w+, )*\d+ total)": self._closing,
            r"Test Suites: .*\d+ of \d+ total": self._some_files,
            r" ?(PASS|FAIL) +(.+?\.\w+)(?: \([\d.]+ m?s.*\))?$": self._heading,
            r"  ● (?!Console$)(.+)$": self._failure,
        }

    def _closing(self, line: Line) -> None:
        self.builder.runs += 1
        counts = line[1]
        self.builder.count(numbers(counts, "passed"), numbers(counts, "failed"), numbers(counts, "skipped", "todo"))

    def _some_files(self, line: Line) -> None:
        """`1 failed, 1 of 3 total` means that Jest stopped early, unless skipped files explain the difference."""
        if numbers(line[0], "of", "skipped") < numbers(line[0], "total"):
            self.builder.complete = False

    def _heading(self, line: Line) -> None:
        self._file = line[2] if line[1] == "FAIL" else ""

    def _failure(self, line: Line) -> None:
        if self._file and line[1] == "Test suite failed to run":
            self.builder.add("errors", self._file, "")
        elif self._file:
            self.builder.name("failed", self._file, line[1].replace(" \u203a ", " > "), once=True)
