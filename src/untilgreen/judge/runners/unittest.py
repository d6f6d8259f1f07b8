"""unittest's output: the closing lines, the headings of failures, and the lines of -v."""

import re
from collections import Counter
from collections.abc import Callable, Mapping

from untilgreen.judge.runners.output_parser import Line, OutputParser
from untilgreen.judge.runners.results_builder import Outcome

_TEST = r"(?P<method>\w+) \((?P<owner>[\w.]+)\)"
_HOOKS = ("setUpClass", "tearDownClass", "setUpModule", "tearDownModule")


class Unittest(OutputParser):
    name = "unittest"
    hints = ("Ran ", "OK (", "FAILED (", "RAN (", "FAIL: ", "ERROR: ", "SUCCESS: ", ") ... ")
    cut_short = ("_FailedTest", "ERROR: setUpClass (", "ERROR: setUpModule (")

    def lines(self) -> Mapping[str, Callable[[Line], None]]:
        return {
            r"Ran (\d{1,9}) tests? in [\d.]+s$": self._ran,
            r"(?:OK|FAILED|NO TESTS RAN) \(([a-z =\d,]+)\)$": self._verdict,
            rf"(?:FAIL|ERROR|UNEXPECTED SUCCESS): {_TEST}(?P<subtest> .+)?$": self._failure,
            rf"{_TEST} \.\.\. (?P<outcome>ok$|skipped |expected failure$)": self._passed_or_skipped,
        }

    def _ran(self, line: Line) -> None:
        self.builder.runs += 1
        self.builder.count(passed=int(line[1]))

    def _verdict(self, line: Line) -> None:
        counts: Counter[str] = Counter()
        for word, number in re.findall(r"([a-z ]+)=(\d{1,9})", line[1]):
            counts[word.strip()] = int(number)
        failed = counts["failures"] + counts["errors"] + counts["unexpected successes"]
        skipped = counts["skipped"] + counts["expected failures"]
        # The "Ran" line has counted these tests as passed.
        self.builder.count(passed=-failed - skipped, failed=failed, skipped=skipped)

    def _failure(self, line: Line) -> None:
        is_no_test = line["method"] in _HOOKS or "_FailedTest" in line["owner"]
        self._name("errors" if is_no_test else "failed", line)

    def _passed_or_skipped(self, line: Line) -> None:
        self._name("passed" if line["outcome"] == "ok" else "skipped", line)

    def _name(self, outcome: Outcome, line: Line) -> None:
        owner = line["owner"].removesuffix(f".{line['method']}")  # Python 3.11 and later repeat the method there
        self.builder.name(outcome, "", f"{owner}.{line['method']}", once=True)
