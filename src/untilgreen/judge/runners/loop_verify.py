"""`loop verify` as a check. It collects the test results of its criteria, and reports them to the enclosing run."""

import os
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from untilgreen.core import Tally
from untilgreen.judge.runners.output_parser import Line, OutputParser, numbers
from untilgreen.judge.runners.probe_reports import FOLDER_VARIABLE, report_prefix
from untilgreen.judge.runners.results_builder import Reading

QUOTED = "  | "  # the prefix of a criterion's quoted output, so that no runner's pattern matches there


class LoopVerify(OutputParser):
    name = "loop verify"
    hints = ("[tests: ",)
    cut_short = (", incomplete]",)

    def lines(self) -> Mapping[str, Callable[[Line], None]]:
        return {r"\S.*\[tests: (\d+ passed, \d+ failed, \d+ skipped)(?:, incomplete)?\]$": self._closing}

    def _closing(self, line: Line) -> None:
        self.builder.runs += 1
        counts = line[1]
        self.builder.count(numbers(counts, "passed"), numbers(counts, "failed"), numbers(counts, "skipped"))

    def from_report(self, path: Path) -> Reading:
        try:
            tally, results = msgspec.json.decode(path.read_bytes(), type=Reading)
        except (OSError, ValueError):
            return Reading(Tally((self.name,), complete=False))
        if results.reported.issuperset(tally.runners):
            results = replace(results, reported=results.reported | {self.name})
        return Reading(replace(tally, runners=(self.name,)), results)


def stated(tally: Tally) -> str:
    """Write the closing line of one criterion."""
    if not tally.runners:
        return ""
    passed = max(0, tally.ran - tally.failed)
    remark = "" if tally.complete else ", incomplete"
    return f"[tests: {passed} passed, {tally.failed} failed, {tally.skipped} skipped{remark}]"


def hand_on(reading: Reading) -> None:
    """Report one criterion's tests to the enclosing run, if `loop verify` is running as a run's check."""
    folder = os.environ.get(FOLDER_VARIABLE)
    if not folder or not reading.tally.runners:
        return
    with suppress(OSError):
        descriptor, _ = tempfile.mkstemp(prefix=report_prefix(LoopVerify.name), dir=folder)
        with open(descriptor, "wb") as file:
            file.write(msgspec.json.encode(reading))
