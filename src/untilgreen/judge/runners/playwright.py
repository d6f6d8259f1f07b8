"""Playwright's output: the counts at the end, and the names that are listed under the count of failures."""

import re
from collections.abc import Callable, Mapping

from untilgreen.judge.runners.output_parser import Line, OutputParser

_OUTCOMES = "passed|failed|flaky|skipped|did not run|interrupted"
_LISTED_TEST = re.compile(r"(?m)^ {4}(?:\[(.+?)\] \u203a )?(.+?):\d+:\d+ \u203a (.+?)[ ─]*$")


class Playwright(OutputParser):
    name = "playwright"
    hints = (" using ", " passed (", " failed", " flaky", " skipped", " did not run", " interrupted")

    def read(self, block: str) -> None:
        # The counts are common in any output, so they are read only after Playwright's first line.
        if self.builder.runs or " worker" in block:
            super().read(block)

    def lines(self) -> Mapping[str, Callable[[Line], None]]:
        return {
            r"Running \d+ tests? using \d+ workers?": self._begins,
            rf"  (\d{{1,9}}) ({_OUTCOMES})(?: \(.+\))?$((?:\n {{4}}.+)*)": self._count,
        }

    def _begins(self, line: Line) -> None:
        self.builder.runs += 1

    def _count(self, line: Line) -> None:
        if not self.builder.runs:
            return
        number, outcome, listed_tests = line.groups()
        if outcome in ("passed", "flaky"):
            self.builder.count(passed=int(number))
        elif outcome == "skipped":
            self.builder.count(skipped=int(number))
        elif outcome == "failed":
            self.builder.count(failed=int(number))
            for project, file, titles in _LISTED_TEST.findall(listed_tests):
                title = titles.replace(" \u203a ", " > ")
                self.builder.name("failed", file, f"{project} > {title}" if project else title)
        else:
            self.builder.complete = False
