"""unittest's output: the closing lines, the headings of failures, and the lines of -v."""

import re
from collections.abc import Callable, Mapping

from untilgreen.judge.runners.output_parser import Line, Runner
from untilgreen.judge.runners.results_builder import Outcome

_TEST = r"(?P<method>\w+) \((?P<owner>[\w.]+)\)"
_HOOKS = ("setUpClass", "tearDownClass", "setUpModule", "tearDownModule")


class Unittest(Runner):
    name = "unittest"
    hints = ("Ran ", "OK (", "FAILED (", "RAN (", "FAIL: ", "ERROR: ", "SUCCESS: ", ") ... ")
    cut_short = ("_FailedTest", "ERROR: setUpClass (", "ERROR: setUpModule (")

    def lines(self) -> Mapping[str, Callable[[Line], None]]:
        return {
            r"Ran (\d{1,9}) tests? in [\d.]+s$": self._ran,
            r"(?:OK|FAILED|NO TESTS RAN) \(([a-z =\d,]+)\)$": self._verdict,
            rf"(?:FAIL|ERROR|UNEXPECTED SUCCESS): {_TEST}(?P<subtest> .+)?$": self._failure,
            rf"{_TEST} \.\.\. (?P<outcome>ok$|skipped |expected failure$)": self._other,
        }

    def _ran(self, line: Line) -> None:
        self.sheet.runs += 1
        self.sheet.count(passed=int(line[1]))

    def _verdict(self, line: Line) -> None:
        said = {word.strip(): int(number) for word, number in re.findall(r"([a-z ]+)=(\d{1,9})", line[1])}
        failed = sum(said.get(word, 0) for word in ("failures", "errors", "unexpected successes"))
        skipped = said.get("skipped", 0) + said.get("expected failures", 0)
        self.sheet.count(-failed - skipped, failed, skipped)  # "Ran" includes them

    def _failure(self, line: Line) -> None:
        is_no_test = line["method"] in _HOOKS or "_FailedTest" in line["owner"]
        self._name("errors" if is_no_test else "failed", line)

    def _other(self, line: Line) -> None:
        self._name("passed" if line["outcome"] == "ok" else "skipped", line)

    def _name(self, outcome: Outcome, line: Line) -> None:
        owner = line["owner"].removesuffix(f".{line['method']}")  # Python 3.11 began to repeat it there
        self.sheet.name(outcome, "", f"{owner}.{line['method']}", once=True)
