"""Read the number that a measuring command prints."""

import math
import re
from statistics import fmean

from untilgreen.core.ratchet.tool_output import Printed, ToolOutput
from untilgreen.core.text import listed, one_line

_MOST_REMEMBERED = 2000
_LONGEST_LINE = 1000  # a longer line is data, and slow to search
_GROUPED_NUMBER = re.compile(
    r"[-+]?[1-9]\d{0,2}"
    r"(?P<separator>[,. _'\u00a0\u202f\u2019])\d{3}(?:(?P=separator)\d{3})*"
    r"(?:(?!(?P=separator))[.,]\d+)?"  # the decimals, after a different separator
)
_METRIC_LINE = re.compile(r"METRIC\s+([^\s=]+)\s*=(.*)", re.IGNORECASE)
_LABELLED_LINE = re.compile(
    r"""
    ["']?(?P<name>[^\W\d][^:="']{0,60}?)["']?\s*[:=]\s*
    (?P<number>[-+\u2212]?\.?\d(?:[\d.,_\ \u00a0\u202f]*\d)?(?:[eE][-+]?\d+)?|[-+]?(?i:nan|inf))
    \s*%?\s*(?P<unit>(?:[^\W\d]|/)*)[,.]?
    """,
    re.VERBOSE,
)
_NAME_WITH_UNIT = re.compile(r"(.+) \((\S+)\)")
_NANOSECONDS = {"ns": 1, "ms": 10**6, "min": 60 * 10**9}
_NANOSECONDS |= dict.fromkeys(["us", "\u00b5s", "\u03bcs"], 10**3)
_NANOSECONDS |= dict.fromkeys(["s", "sec", "secs", "seconds"], 10**9)
_DURATION_WORDS = {*_NANOSECONDS, "time", "duration", "elapsed", "latency", "runtime"} - {"min", "us"}
_HOW = "Print a line `name: value` or `METRIC name=value`, or the number alone on the last line."


class NoFigure(ValueError):
    pass


def number(written: str) -> float:
    """Read a number as any country writes it. `1,234` could mean 1234 or 1.234, and is refused."""
    word = written.strip().removesuffix("%").strip().replace("\u2212", "-")
    if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", word):
        raise NoFigure(f"{word} is ambiguous. Print it with no thousands separator, and a point for decimals.")
    grouped = _GROUPED_NUMBER.fullmatch(word)
    is_plain_decimal = re.fullmatch(r"[-+]?\d+\.\d+", word)
    if grouped and not is_plain_decimal:
        word = word.replace(grouped["separator"], "")
    if re.fullmatch(r"[-+]?([0-9]+[.,]?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?", word):
        value = float(word.replace(",", "."))
        if math.isfinite(value):
            return value
    raise NoFigure(f"'{one_line(written, 60)}' is no finite number. {_HOW}")


class Figures:
    """Collects the output of one measurement line by line, and finds its number."""

    def __init__(self, name: str | None, unit: str = "") -> None:
        """`name` selects the figure. An empty name asks for a bare number, and None for whatever the output offers.

        `value` settles the name, and adds the unit to it, as in `time (ms)`. Later measurements must be given that
        name or the `unit`, so that all are in one unit.
        """
        self.name = name
        self.unit = unit
        self._tool_output = ToolOutput()
        self._metrics: list[Printed] = []
        self._from_tools: list[Printed] = []
        self._labelled: list[Printed] = []
        self._last_stdout_line = ""
        self._last_stderr_line = ""

    def read(self, line: str, is_stderr: bool = False) -> None:
        line = line.strip()
        if not line:
            return
        if is_stderr:
            self._last_stderr_line = line
        else:
            self._last_stdout_line = line
        if len(line) > _LONGEST_LINE:
            return
        if metric := _METRIC_LINE.fullmatch(line):
            self._remember(self._metrics, Printed(metric[1], metric[2].strip()))
        elif figures := self._tool_output.figures_in(line):
            for figure in figures:
                self._remember(self._from_tools, figure)
        elif labelled := _LABELLED_LINE.fullmatch(line):
            name, unit = _split_unit(labelled["name"].strip())
            self._remember(self._labelled, Printed(name, labelled["number"], labelled["unit"] or unit))

    def _remember(self, seen: list[Printed], figure: Printed) -> None:
        """Keep a bounded list, since a command may print without end. The wanted figure has room of its own."""
        is_wanted = _is_named(figure, self.name or "")
        room = 2 * _MOST_REMEMBERED if is_wanted else _MOST_REMEMBERED
        if len(seen) < room and figure not in seen:
            seen.append(figure)

    def value(self) -> float:
        if self.name is None:
            self.name = self._name_on_offer()
        if not self.name:
            return self._bare_number()
        name, unit = _split_unit(self.name)
        value = self._named_value(_with_unit(name, unit or self.unit))
        if value == 0 and _is_a_duration(self.name):
            cure = "If the work really ran, print more digits."
            raise NoFigure(f"{one_line(self.name, 60)} is 0, and no work takes no time. {cure}")
        return value

    def _bare_number(self) -> float:
        last_line = self._last_stdout_line or self._last_stderr_line
        if not last_line:
            raise NoFigure(f"it printed nothing. {_HOW}")
        return number(last_line)

    def _name_on_offer(self) -> str:
        """Choose the first METRIC, or else a bare number, or else the only figure."""
        if self._metrics:
            return self._metrics[0].name
        try:
            self._bare_number()
        except NoFigure:
            figures = self._from_tools or self._labelled
        else:
            return ""
        names = list(dict.fromkeys(figure.name for figure in figures))
        if len(names) > 1:
            raise NoFigure(f"it prints several figures: {listed(names, 10)}. Choose with --metric NAME.")
        return names[0] if names else ""

    def _named_value(self, wanted: str) -> float:
        for source in (self._metrics, self._from_tools, self._labelled):
            figures = [figure for figure in source if _is_named(figure, wanted)]
            if figures:
                break
        else:
            raise NoFigure(f"it prints no figure named {one_line(wanted, 60)}.{self._names_in_words()}")
        unit = _split_unit(wanted)[1] or figures[0].unit
        self.unit = unit
        self.name = _with_unit(figures[0].name, unit)
        figures = [figure for figure in figures if _can_convert(figure.unit, unit)]
        values = [_value_in(unit, figure) for figure in figures]
        if source is self._from_tools and unit:  # a benchmark may be repeated, as with `go test -count`
            return fmean(values)
        if len(set(values)) > 1:
            numbers = listed([figure.number for figure in figures])
            raise NoFigure(f"{one_line(wanted, 60)} has several values ({numbers}). Print one.")
        return values[0]

    def _names_in_words(self) -> str:
        figures = [*self._metrics, *self._from_tools, *self._labelled]
        names = dict.fromkeys(_with_unit(figure.name, figure.unit) for figure in figures)
        return f" It has {listed(list(names), 10)}." if names else f" {_HOW}"


def _split_unit(name: str) -> tuple[str, str]:
    found = _NAME_WITH_UNIT.fullmatch(name)
    return (found[1], found[2]) if found else (name, "")


def _with_unit(name: str, unit: str) -> str:
    return f"{name} ({unit})" if unit else name


def _is_named(figure: Printed, wanted: str) -> bool:
    name, unit = _split_unit(wanted)
    return figure.name == name and (not unit or _can_convert(figure.unit, unit))


def _can_convert(unit: str, other_unit: str) -> bool:
    return unit == other_unit or (unit in _NANOSECONDS and other_unit in _NANOSECONDS)


def _value_in(unit: str, figure: Printed) -> float:
    value = number(figure.number)
    if figure.unit == unit:
        return value
    return value * _NANOSECONDS[figure.unit] / _NANOSECONDS[unit]


def _is_a_duration(name: str) -> bool:
    """Tell by the last word, as in `total_ms`, `build time` and `BenchmarkSum (ns/op)`."""
    words = re.findall(r"[^\W_]+", name.lower().removesuffix("/op)"))
    return bool(words) and words[-1] in _DURATION_WORDS
