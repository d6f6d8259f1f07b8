"""Run a measuring command as the check's commands are run, and read its number."""

import time
from functools import partial
from statistics import fmean

from untilgreen.core import text
from untilgreen.core.ratchet.events import Figure
from untilgreen.core.ratchet.figures import Figures, NoFigure
from untilgreen.judge.check import crashes
from untilgreen.judge.check.checker import Checker
from untilgreen.system import Command, Lines, Tail, mask_text, shell

FEWEST_READINGS = 3
MOST_READINGS = 5
CHEAP_SECONDS = 60  # a number that seems steady gets the most readings only while they have taken less than this


class NoNumber(Exception):
    def __init__(self, why: str, output: str) -> None:
        self.why = why
        self.output = output


class _Output:
    """Takes the lines of one measurement."""

    def __init__(self, figures: Figures) -> None:
        self.figures = figures
        self.tail = Tail(2000)
        self.crash = ""  # the first line that shows a crash
        self.missing = ""  # the last line that says that a program or a file is missing
        self._previous_line = ""

    def read(self, is_stderr: bool, data: bytes) -> None:
        self.tail.write(data + b"\n")
        decoded = text.plain(data.decode("utf-8-sig", "replace"))
        for line in decoded.split("\n"):
            self.figures.read(line, is_stderr)
            if not self.crash and crashes.shows_a_crash(line, self._previous_line):
                self.crash = line
            if crashes.shows_something_missing(line):
                self.missing = line
            self._previous_line = line

    def value(self) -> float:
        """Give the number, unless the output shows that a script has made the number out of a failure."""
        value = self.figures.value()
        sign = self.crash
        if not sign and value == 0:  # with any other value, the script has done without what is missing
            sign = self.missing
        if sign:
            raise NoFigure(f"a program failed, as `{text.one_line(sign, 100)}` shows. If that is expected, hide it.")
        return value


class Gauge:
    def __init__(self, checker: Checker, command: str, name: str | None, unit: str = "") -> None:
        """`name` selects the figure. The first reading settles the name and the unit, so no other line can cut in."""
        self._checker = checker
        self._command = command
        self.name = name
        self.unit = unit
        self.count = 0
        self._seconds = 0.0  # of the latest reading

    def read(self) -> float:
        """Measure once."""
        self.count += 1
        output = _Output(Figures(self.name, self.unit))
        stdout = Lines(partial(output.read, False))
        stderr = Lines(partial(output.read, True))
        checker = self._checker
        command = Command(shell(self._command), checker.settings.check_timeout, checker.environment, role=checker.role)
        began = time.monotonic()
        ended = checker.checkout.spawn(command, stdout.write, stderr.write)
        self._seconds = time.monotonic() - began
        stdout.close()
        stderr.close()
        try:
            if ended.code != 0:
                raise NoFigure("it timed out." if ended.timed_out else f"it exited with {ended.code}.")
            value = output.value()
        except NoFigure as why:
            printed = text.plain(mask_text(output.tail.text()))
            raise NoNumber(mask_text(str(why)), printed.strip()) from None
        self.name = output.figures.name or ""
        self.unit = output.figures.unit
        return value

    def keeps_giving(self, value: float) -> bool:
        """Whether further readings repeat this value. A slow command is not run again: its timer is not that coarse."""
        if self._seconds > CHEAP_SECONDS:
            return True
        return all(self.read() == value for _ in range(MOST_READINGS - 1))

    def figure(self) -> Figure:
        """Measure a few times, to learn whether the number is steady. A coarse timer can repeat itself by chance."""
        deadline = time.monotonic() + CHEAP_SECONDS
        values = [self.read() for _ in range(FEWEST_READINGS)]
        while len(set(values)) == 1:
            if len(values) == MOST_READINGS or time.monotonic() >= deadline:
                return Figure(values[0])
            values.append(self.read())
        return Figure(fmean(values), steady=False)
