"""Vitest's output: the closing line, and the headings of failures."""

import re
from collections.abc import Callable, Mapping

from untilgreen.judge.runners.output_parser import Line, OutputParser, numbers


class Vitest(OutputParser):
    name = "vitest"
    hints = ("Tests  ", " FAIL  ", "⎯ Failed ", "⎯ Unhandled ")
    cut_short = ("Failed Suites",)
    _lists_suites = False

    def lines(self) -> Mapping[str, Callable[[Line], None]]:
        return {
            r" +Tests  ((?:\d+ [a-z ]+(?:\| )?){1,6}\((\d{1,9})\)|no tests)": self._closing,
            r"⎯+ Failed (Suites|Tests) \d+": self._section,
            r" FAIL  (?:\|.+?\| )?(.+?\.\w+)(?: > (.+)| \[ .+ \])$": self._failure,
            r"⎯+ Unhandled Errors": lambda line: self.builder.add("errors", "", "an unhandled error"),
        }

    def _closing(self, line: Line) -> None:
        self.builder.runs += 1
        counts, total = line.groups()
        skipped = numbers(counts, "skipped", "todo", "expected")
        self.builder.count(numbers(counts, "passed"), numbers(counts, "failed"), skipped)
        finished = sum(map(int, re.findall(r"(\d{1,9}) ", counts)))
        if finished < int(total or 0):  # Vitest stopped early
            self.builder.complete = False

    def _section(self, line: Line) -> None:
        self._lists_suites = line[1] == "Suites"

    def _failure(self, line: Line) -> None:
        if self._lists_suites:
            self.builder.add("errors", line[1], line[2] or "")
        else:
            self.builder.name("failed", line[1], line[2] or "", once=True)
