"""How a ratchet stands: the best tree so far, and what was tried."""

import math
from typing import NamedTuple

from msgspec import Struct

from untilgreen.core.events import Checked, Figure, HeldOut, Measured, Worked

LEDGER_ATTEMPTS = 30


class Attempt(NamedTuple):
    work: Worked
    measured: Measured


class Ratchet(Struct):
    name: str = ""
    start: Figure | None = None
    start_tree: str = ""
    holdout_start: Figure | None = None
    best: Figure = Figure(0)
    best_tree: str = ""
    best_verdict: Checked | None = None
    is_stale: bool = False  # the best tree may measure otherwise by now, as after the person's edits
    kept: list[int] = []
    gain: float = 0
    margin: float = 0
    latest: Measured | None = None
    attempts: list[Attempt] = []
    awaits_measuring: bool = False
    awaits_taking_back: bool = False
    held_out: HeldOut | None = None

    def measured(self, event: Measured, work: Worked | None, verdict: Checked | None) -> None:
        self.latest, self.awaits_measuring, self.awaits_taking_back = event, False, bool(event.why)
        if work is None:
            self.name, self.start, self.start_tree, self.holdout_start = (
                event.name,
                event.best,
                event.tree,
                event.holdout,
            )
        if event.kept or (event.best and not event.why):
            self.best_tree, self.best_verdict, self.held_out = event.tree, verdict, None
        if event.best:
            self.best, self.is_stale = event.best, False
        if event.kept and event.value is not None:
            self.best = Figure(event.value, self.best.steady)
            self.kept = sorted({*self.kept, event.round})
            self.gain, self.margin = self.gain + event.gain, math.hypot(self.margin, event.margin)
        if work and (event.kept or event.why):
            self.attempts = [*self.attempts, Attempt(work, event)][-LEDGER_ATTEMPTS:]

    def reaches(self, target: float | None, better: int) -> bool:
        return target is not None and self.start is not None and better * (self.best.value - target) >= 0
