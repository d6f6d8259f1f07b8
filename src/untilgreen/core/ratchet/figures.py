"""Read the number that a measuring command prints."""

import math
import re

from untilgreen.core.text import listed, one_line

_MOST_NAMES = 200
_BETWEEN_THOUSANDS = " _'\u00a0\u202f\u2019"
_HOW = "Print a line `METRIC name=value`, or the number alone on the last line."


class NoFigure(ValueError):
    pass


def number(written: str) -> float:
    """Read a number as any country writes it. `1,234` could be either of two, and is refused."""
    word = written.strip().removesuffix("%").strip().replace("\u2212", "-")
    if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", word):
        raise NoFigure(f"{word} is ambiguous. Print it with no thousands separator, and a point for decimals.")
    grouped = re.fullmatch(
        rf"([-+]?[1-9]\d{{0,2}})([,.{_BETWEEN_THOUSANDS}])(\d{{3}}(?:\2\d{{3}})*)((?!\2)[.,]\d+)?", word
    )
    if grouped and not re.fullmatch(r"[-+]?\d+\.\d+", word):
        word = word.replace(grouped[2], "")
    is_a_number = re.fullmatch(r"[-+]?([0-9]+[.,]?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?", word)
    if not (is_a_number and math.isfinite(value := float(word.replace(",", ".")))):
        raise NoFigure(f"'{one_line(written, 60)}' is no finite number. {_HOW}")
    return value


class Figures:
    """Takes the lines of one measurement's output."""

    def __init__(self, name: str | None) -> None:
        """`name` is that of the METRIC line that is meant, or empty for a bare number. None takes the first."""
        self.name = name
        self._values: list[str] = []
        self._others: dict[str, None] = {}
        self._last_line = {False: "", True: ""}

    def read(self, line: str, is_stderr: bool = False) -> None:
        self._last_line[is_stderr] = line.strip() or self._last_line[is_stderr]
        if found := re.fullmatch(r"\s*METRIC\s+([^\s=]+)\s*=(.*)", line.rstrip(), re.I):
            self.name = found[1] if self.name is None else self.name
            if found[1] != self.name and len(self._others) < _MOST_NAMES:
                self._others[found[1]] = None
            elif found[1] == self.name and found[2].strip() not in self._values and len(self._values) < _MOST_NAMES:
                self._values.append(found[2].strip())

    def value(self) -> float:
        if not self.name:
            if not (last := self._last_line[False] or self._last_line[True]):
                raise NoFigure(f"it printed nothing. {_HOW}")
            return number(last)
        if not self._values:
            others = f" It has {listed(list(self._others))}." if self._others else ""
            raise NoFigure(f"there is no line `METRIC {one_line(self.name, 60)}=value`.{others}")
        if len(values := set(map(number, self._values))) > 1:
            raise NoFigure(f"{one_line(self.name, 60)} has several values ({listed(self._values)}). Print one.")
        return values.pop()
