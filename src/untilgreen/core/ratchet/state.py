"""How a ratchet stands: the best tree so far, and what was tried."""

import math
from typing import NamedTuple

from msgspec import Struct

from untilgreen.core.done.verdict import Verdict
from untilgreen.core.events import Worked
from untilgreen.core.ratchet.events import BestJudged, Figure, Measured, TakenBack

LEDGER_ATTEMPTS = 30


class Attempt(NamedTuple):
    work: Worked
    measured: Measured


class Ratchet(Struct):
    name: str = ""
    start: Figure | None = None
    start_tree: str = ""
    holdout_start: Figure | None = None
    holdout_unit: str = ""
    best: Figure = Figure(0)
    best_tree: str = ""
    best_verdict: Verdict | None = None
    is_stale: bool = False  # the best tree must be measured anew, as after the person's edits
    kept: list[int] = []
    gain: float = 0
    margin: float = 0
    latest: Measured | None = None
    attempts: list[Attempt] = []
    awaits_measuring: bool = False  # the latest verdict has no Measured event yet
    awaits_taking_back: bool = False
    is_best_judged: bool = False  # the best verdict has been finished since the latest round

    def started(self, event: Measured) -> None:
        self.name = event.name
        self.start = event.best
        self.start_tree = event.tree
        self.holdout_start = event.holdout
        self.holdout_unit = event.holdout_unit

    def measured(self, event: Measured, work: Worked | None, verdict: Verdict | None) -> None:
        self.latest = event
        self.awaits_measuring = False
        self.awaits_taking_back = bool(event.why)
        self.is_best_judged = False
        is_the_best_measured_anew = event.best and not event.why
        if event.kept or is_the_best_measured_anew:
            self.best_tree = event.tree
            self.best_verdict = verdict
        if event.best:
            self.best = event.best
            self.is_stale = False
        if event.kept and event.value is not None:
            self._keep(event, event.value)
        if work and (event.kept or event.why):
            self.attempts.append(Attempt(work, event))
            del self.attempts[:-LEDGER_ATTEMPTS]

    def _keep(self, event: Measured, value: float) -> None:
        self.best = Figure(value, self.best.steady)
        self.kept = sorted({*self.kept, event.round})
        self.gain += event.gain
        self.margin = math.hypot(self.margin, event.margin)

    def taken_back(self, event: TakenBack) -> None:
        self.awaits_taking_back = False
        self.best_tree = event.tree  # with all that was written after the round, or the next round would be blamed
        if event.leaves_ignored_files:
            self.is_stale = True

    def best_judged(self, event: BestJudged) -> None:
        self.best_verdict = event.verdict
        self.is_best_judged = True
