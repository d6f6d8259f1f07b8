"""Read the number that a measuring command prints."""

import math
import re

from untilgreen.core.text import listed, one_line

_MOST_REMEMBERED = 200
_GROUPED_NUMBER = re.compile(
    r"[-+]?[1-9]\d{0,2}"
    r"(?P<separator>[,. _'\u00a0\u202f\u2019])\d{3}(?:(?P=separator)\d{3})*"
    r"(?:(?!(?P=separator))[.,]\d+)?"  # the decimals, after a different separator
)
_HOW = "Print a line `METRIC name=value`, or the number alone on the last line."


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

    def __init__(self, name: str | None) -> None:
        """`name` selects the METRIC line. An empty name asks for a bare number, and None for the first METRIC."""
        self.name = name
        self._values: list[str] = []
        self._other_names: list[str] = []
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
        if found := re.fullmatch(r"METRIC\s+([^\s=]+)\s*=(.*)", line, re.I):
            self._add_metric(found[1], found[2].strip())

    def _add_metric(self, name: str, value: str) -> None:
        if self.name is None:
            self.name = name
        if name == self.name:
            _remember(self._values, value)
        else:
            _remember(self._other_names, name)

    def value(self) -> float:
        if not self.name:
            last_line = self._last_stdout_line or self._last_stderr_line
            if not last_line:
                raise NoFigure(f"it printed nothing. {_HOW}")
            return number(last_line)
        if not self._values:
            others = f" It has {listed(self._other_names)}." if self._other_names else ""
            raise NoFigure(f"there is no line `METRIC {one_line(self.name, 60)}=value`.{others}")
        values = {number(written) for written in self._values}
        if len(values) > 1:
            raise NoFigure(f"{one_line(self.name, 60)} has several values ({listed(self._values)}). Print one.")
        return values.pop()


def _remember(seen: list[str], item: str) -> None:
    """Add a new item to a bounded list, since a command may print without end."""
    if len(seen) < _MOST_REMEMBERED and item not in seen:
        seen.append(item)
