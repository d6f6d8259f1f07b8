"""`loop verify` as a check. It reads its criteria's runners itself, and hands on what it found."""

import os
import tempfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from untilgreen.core import Tally
from untilgreen.judge.runners.output_parser import Line, Runner, numbers
from untilgreen.judge.runners.probe_reports import FOLDER_VARIABLE, report_prefix
from untilgreen.judge.runners.results_builder import Reading

QUOTED = "  | "  # it quotes a criterion's output behind this, where no runner's pattern matches


class LoopVerify(Runner):
    name = "loop verify"
    hints = ("[tests: ",)
    cut_short = (", incomplete]",)

    def lines(self) -> Mapping[str, Callable[[Line], None]]:
        return {r"\S.*\[tests: (\d+ passed, \d+ failed, \d+ skipped)(?:, incomplete)?\]$": self._closing}

    def _closing(self, line: Line) -> None:
        self.sheet.runs += 1
        self.sheet.count(numbers(line[1], "passed"), numbers(line[1], "failed"), numbers(line[1], "skipped"))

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
    counts = f"{max(0, tally.ran - tally.failed)} passed, {tally.failed} failed, {tally.skipped} skipped"
    return f"[tests: {counts}{'' if tally.complete else ', incomplete'}]" if tally.runners else ""


def hand_on(reading: Reading) -> None:
    """Report one criterion's tests to the run whose check this is, if there is one."""
    if reading.tally.runners and (folder := os.environ.get(FOLDER_VARIABLE)):
        with suppress(OSError), open(tempfile.mkstemp("", report_prefix(LoopVerify.name), folder)[0], "wb") as file:
            file.write(msgspec.json.encode(reading))
