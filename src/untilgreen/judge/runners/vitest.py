"""Vitest's output: the closing line, and the headings of failures."""

import re
from collections.abc import Callable, Mapping

from untilgreen.judge.runners.output_parser import Line, Runner, numbers


class Vitest(Runner):
    name = "vitest"
    hints = ("Tests  ", " FAIL  ", "⎯ Failed ", "⎯ Unhandled ")
    cut_short = ("Failed Suites",)
    _lists_suites = False

    def lines(self) -> Mapping[str, Callable[[Line], None]]:
        return {
            r" +Tests  ((?:\d+ [a-z ]+(?:\| )?){1,6}\((\d{1,9})\)|no tests)": self._closing,
            r"⎯+ Failed (Suites|Tests) \d+": self._section,
            r" FAIL  (?:\|.+?\| )?(.+?\.\w+)(?: > (.+)| \[ .+ \])$": self._failure,
            r"⎯+ Unhandled Errors": lambda line: self.sheet.add("errors", "", "an unhandled error"),
        }

    def _closing(self, line: Line) -> None:
        self.sheet.runs += 1
        skipped = numbers(line[1], "skipped", "todo", "expected")
        self.sheet.count(numbers(line[1], "passed"), numbers(line[1], "failed"), skipped)
        if sum(map(int, re.findall(r"(\d{1,9}) ", line[1]))) < int(line[2] or 0):  # it bailed
            self.sheet.complete = False

    def _section(self, line: Line) -> None:
        self._lists_suites = line[1] == "Suites"

    def _failure(self, line: Line) -> None:
        if self._lists_suites:
            self.sheet.add("errors", line[1], line[2] or "")
        else:
            self.sheet.name("failed", line[1], line[2] or "", once=True)
