"""Run a measuring command once, as the check's commands are run, and read its number."""

from functools import partial

from untilgreen.core import text
from untilgreen.core.ratchet.figures import Figures, NoFigure
from untilgreen.judge.check.checker import Checker
from untilgreen.system import Command, Lines, Sink, Tail, mask_text, shell


class Failed(Exception):
    def __init__(self, why: str, output: str) -> None:
        self.why, self.output = why, output


class Gauge:
    def __init__(self, checker: Checker, command: str, name: str | None) -> None:
        """`name` is as for Figures. The first measurement settles it, so that no other line can cut in."""
        self._checker, self._command, self.name = checker, command, name
        self.count = 0

    def read(self) -> float:
        checker, figures, output = self._checker, Figures(self.name), Tail(2000)
        self.count += 1

        def on_line(is_stderr: bool, line: bytes) -> None:
            output.write(line + b"\n")
            for shown in text.plain(line.decode("utf-8-sig", "replace")).split("\n"):
                figures.read(shown, is_stderr)

        streams = [Lines(partial(on_line, is_stderr)) for is_stderr in (False, True)]
        sinks: list[Sink] = [stream.write for stream in streams]
        command = Command(shell(self._command), checker.settings.check_timeout, checker.environment, role=checker.role)
        ended = checker.checkout.spawn(command, *sinks)
        for stream in streams:
            stream.close()
        try:
            if ended.code != 0:
                raise NoFigure("it timed out." if ended.timed_out else f"it exited with {ended.code}.")
            value = figures.value()
        except NoFigure as why:
            raise Failed(mask_text(str(why)), text.plain(mask_text(output.text())).strip()) from None
        self.name = figures.name or ""
        return value
