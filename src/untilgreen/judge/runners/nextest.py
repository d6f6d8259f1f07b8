"""The output of cargo-nextest. A test is named after its test program."""

import shutil
from collections.abc import Callable, Mapping

from untilgreen.judge.runners.output_parser import Line, OutputParser, Quotes, numbers
from untilgreen.judge.runners.results_builder import MOST_NAMES, Outcome, Place

_STARTING = r" {1,12}Starting \d+ tests? across "
_SUMMARY = r" {1,12}Summary \[ *[\d.]+s\] "
_OUTCOMES: dict[str, Outcome] = {"PASS": "passed", "LEAK": "passed", "SKIP": "skipped"}
_FAILURES = r"FAIL(?: \+ LEAK)?|FL\+LK|LEAK-FAIL|LKFAIL|XFAIL|TIMEOUT|TMT|ABORT|SIG\w+|ABRT|SEGV|KILL"


class Nextest(OutputParser):
    name = "nextest"
    hints = (" across ", "s] ", "SKIP [")
    quotes = Quotes(" across ", _STARTING, _SUMMARY)  # nextest quotes what cargo's own harness prints

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self._tests: dict[tuple[str, str], Outcome] = {}  # each test's last attempt

    def options(self, env: Mapping[str, str]) -> Mapping[str, str]:
        is_wanted = "NEXTEST_STATUS_LEVEL" not in env and shutil.which("cargo-nextest", path=env.get("PATH"))
        return {"NEXTEST_STATUS_LEVEL": "skip"} if is_wanted else {}

    def lines(self) -> Mapping[str, Callable[[Line], None]]:
        status = "|".join((*_OUTCOMES, _FAILURES))
        return {
            _STARTING: lambda line: self._tests.clear(),
            rf" *(?:TRY \d+ )?({status}) \[[ \d.s]*\] +(?:\(.*?\) +)?(\S+) +(\S+)$": self._test,
            rf"{_SUMMARY}(\d+/)?\d+ tests? run: (.+)$": self._closing,
        }

    def _test(self, line: Line) -> None:
        if len(self._tests) < MOST_NAMES:
            self._tests[line[2], line[3]] = _OUTCOMES.get(line[1], "failed")

    def _closing(self, line: Line) -> None:
        ran_only_part, counts = line.groups()
        passed = numbers(counts, "passed")
        failed = numbers(counts, "failed", "timed", "exec")
        self.builder.runs += 1
        self.builder.count(passed, failed, skipped=numbers(counts, "skipped"))
        if ran_only_part:
            self.builder.complete = False
        for (program, test), outcome in self._tests.items():
            # `shop` is the library and `shop::bin/shop` a program. `shop::cart` is tests/cart.rs.
            inline = "::" not in program or "::bin/" in program
            self.builder.name(outcome, "", f"{program}::{test}", inline)
        self._tests.clear()
