"""Run a measuring command as the check's commands are run, and read its number."""

import time
from functools import partial
from statistics import fmean

from untilgreen.core import text
from untilgreen.core.ratchet.events import Figure
from untilgreen.core.ratchet.figures import Figures, NoFigure
from untilgreen.judge.check.checker import Checker
from untilgreen.system import Command, Lines, Tail, mask_text, shell

FEWEST_READINGS = 3
MOST_READINGS = 5
CHEAP_SECONDS = 60  # a number that seems steady gets the most readings only while they have taken less than this


class NoNumber(Exception):
    def __init__(self, why: str, output: str) -> None:
        self.why = why
        self.output = output


class Gauge:
    def __init__(self, checker: Checker, command: str, name: str | None) -> None:
        """`name` is that of the METRIC line. The first reading settles it, so that no other line can cut in later."""
        self._checker = checker
        self._command = command
        self.name = name
        self.count = 0

    def read(self) -> float:
        """Measure once."""
        self.count += 1
        figures = Figures(self.name)
        output = Tail(2000)

        def on_line(is_stderr: bool, line: bytes) -> None:
            output.write(line + b"\n")
            decoded = text.plain(line.decode("utf-8-sig", "replace"))
            for shown in decoded.split("\n"):
                figures.read(shown, is_stderr)

        stdout = Lines(partial(on_line, False))
        stderr = Lines(partial(on_line, True))
        checker = self._checker
        command = Command(shell(self._command), checker.settings.check_timeout, checker.environment, role=checker.role)
        ended = checker.checkout.spawn(command, stdout.write, stderr.write)
        stdout.close()
        stderr.close()
        try:
            if ended.code != 0:
                raise NoFigure("it timed out." if ended.timed_out else f"it exited with {ended.code}.")
            value = figures.value()
        except NoFigure as why:
            printed = text.plain(mask_text(output.text()))
            raise NoNumber(mask_text(str(why)), printed.strip()) from None
        self.name = figures.name or ""
        return value

    def figure(self) -> Figure:
        """Measure a few times, to learn whether the number is steady. A coarse timer can repeat itself by chance."""
        deadline = time.monotonic() + CHEAP_SECONDS
        values = [self.read() for _ in range(FEWEST_READINGS)]
        while len(set(values)) == 1:
            if len(values) == MOST_READINGS or time.monotonic() >= deadline:
                return Figure(values[0])
            values.append(self.read())
        return Figure(fmean(values), steady=False)
