"""Mocha's output: the closing lines, and the numbered list of failures under them."""

import re
from collections.abc import Callable, Mapping

from untilgreen.judge.runners.output_parser import Line, Runner

_CLOSING: tuple[str, ...] = (" passing (", " pending", " failing")


class Mocha(Runner):
    name = "mocha"
    hints = _CLOSING
    _to_list = 0

    def read(self, block: str) -> None:
        has_a_list = self._to_list or " failing\n" in block
        self.hints = (*_CLOSING, ") ") if has_a_list else _CLOSING
        super().read(block)

    def lines(self) -> Mapping[str, Callable[[Line], None]]:
        return {
            r"  (\d{1,9}) passing \(\d+\w+\)$": self._passing,
            r"  (\d{1,9}) pending$": lambda line: self.sheet.count(skipped=int(line[1])),
            r"  (\d{1,9}) failing$": self._failing,
            r"  \d+\) ((?:.+\n {5,}){0,20}?.+):$": self._failure,
        }

    def _passing(self, line: Line) -> None:
        self.sheet.runs += 1
        self.sheet.count(passed=int(line[1]))

    def _failing(self, line: Line) -> None:
        if self.sheet.runs:
            self._to_list = int(line[1])
            self.sheet.count(failed=self._to_list)

    def _failure(self, line: Line) -> None:
        if not self._to_list:
            return
        self._to_list -= 1
        name = re.sub(r"\n +", " > ", line[1])
        if hook := re.search(r'"(before|after) (all|each)" hook', name):
            self.sheet.count(failed=-1)
            self.sheet.add("errors", "", name[: hook.end()])
            self.sheet.complete = False
        else:
            self.sheet.name("failed", "", name)
