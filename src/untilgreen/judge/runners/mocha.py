"""Mocha's output: the closing lines, and the numbered list of failures under them."""

import re
from collections.abc import Callable, Mapping

from untilgreen.judge.runners.output_parser import Line, OutputParser

_CLOSING: tuple[str, ...] = (" passing (", " pending", " failing")


class Mocha(OutputParser):
    name = "mocha"
    hints = _CLOSING
    _failures_to_list = 0

    def read(self, block: str) -> None:
        # ") " is common in any output, so it is a hint only while the list of failures is expected.
        has_a_list = self._failures_to_list or " failing\n" in block
        self.hints = (*_CLOSING, ") ") if has_a_list else _CLOSING
        super().read(block)

    def lines(self) -> Mapping[str, Callable[[Line], None]]:
        return {
            r"  (\d{1,9}) passing \(\d+\w+\)$": self._passing,
            r"  (\d{1,9}) pending$": lambda line: self.builder.count(skipped=int(line[1])),
            r"  (\d{1,9}) failing$": self._failing,
            r"  \d+\) ((?:.+\n {5,}){0,20}?.+):$": self._failure,
        }

    def _passing(self, line: Line) -> None:
        self.builder.runs += 1
        self.builder.count(passed=int(line[1]))

    def _failing(self, line: Line) -> None:
        if self.builder.runs:
            self._failures_to_list = int(line[1])
            self.builder.count(failed=self._failures_to_list)

    def _failure(self, line: Line) -> None:
        if not self._failures_to_list:
            return
        self._failures_to_list -= 1
        name = re.sub(r"\n +", " > ", line[1])
        if hook := re.search(r'"(before|after) (all|each)" hook', name):
            self.builder.count(failed=-1)  # Mocha has counted the hook as a test
            self.builder.add("errors", "", name[: hook.end()])
            self.builder.complete = False
        else:
            self.builder.name("failed", "", name)
