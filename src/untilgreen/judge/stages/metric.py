"""The two stages of a ratchet: the number must beat the best tree's, and it must improve on unseen cases too."""

import os
from itertools import cycle

from untilgreen.core import Baseline, CheckError, Entries, listed, text
from untilgreen.core.done.contract import Stage
from untilgreen.core.done.findings import Finding, Kind
from untilgreen.core.ratchet import noise
from untilgreen.core.ratchet.events import Figure
from untilgreen.core.ratchet.rules import gain_in_words, has_improved
from untilgreen.core.ratchet.state import Ratchet
from untilgreen.judge.case import Case
from untilgreen.judge.check.checker import Checker
from untilgreen.judge.check.gauge import Gauge, NoNumber
from untilgreen.judge.checks import Checks
from untilgreen.judge.files import conventions
from untilgreen.judge.files.guarded import Changes
from untilgreen.judge.following.edits import edited_parts
from untilgreen.judge.following.measure_parts import MeasureParts
from untilgreen.judge.guards.silencing import without_silencers
from untilgreen.judge.tricks.edited_code import EditedCode
from untilgreen.system import Snapshots


def differences(
    snapshots: Snapshots, baseline: Baseline, other: str, present: str, touched_only: bool = True
) -> tuple[Entries, Entries]:
    """Give the other tree's versions of the files that differ, and the present tree's.

    The check's own output is left out, and so are edits that may be the person's. With `touched_only`, so is any file
    that no round has changed.
    """
    others: Entries = {}
    presents: Entries = {}
    for path, (old, new) in snapshots.changes(other, present).items():
        is_untouched = path not in baseline.touched and path not in snapshots.sight.notes.hidden
        is_output = path in baseline.check_outputs and path not in baseline.touched
        if is_output or path in baseline.doubted or (touched_only and is_untouched):
            continue
        others[path] = old
        presents[path] = new
    return others, presents


class Meter:
    """Compares one tree with a ratchet's best tree, and keeps what it measured."""

    def __init__(self, checks: Checks, baseline: Baseline, ratchet: Ratchet) -> None:
        self._checks = checks
        self._settings = checks.settings
        self._baseline = baseline
        self._ratchet = ratchet
        self.gauge = Gauge(checks.checker, checks.settings.measure or "", ratchet.name)
        self.gain: noise.Gain | None = None  # once the tree has been measured
        self.best: Figure | None = None  # if the best tree has been measured anew

    def _differences(self, other: str, present: str) -> tuple[Entries, Entries]:
        return differences(self._checks.files.snapshots, self._baseline, other, present)

    def differs_from_the_best(self, tree: str) -> bool:
        """Whether the agent has changed anything since the best tree."""
        best_files, _ = self._differences(self._ratchet.best_tree, tree)
        return not self._baseline.touched.isdisjoint(best_files)

    def refresh_the_best(self, tree: str) -> None:
        """Measure the best tree again, if its number may have moved."""
        if self.best or not self._ratchet.is_stale:
            return
        self._checks.announce("measuring")
        best_files, _ = self._differences(self._ratchet.best_tree, tree)
        try:
            with self._checks.checkout.overlay(best_files) as notices:
                self.best = self.gauge.figure()
            self._checks.checkout.workspace.tell(*notices.values())
        except NoNumber as failure:
            if not self.differs_from_the_best(tree):  # then no round is to blame
                raise CheckError(f"The best tree no longer gives a number: {failure.why}") from None
            raise

    def stage(self, case: Case) -> list[Finding]:
        """The metric stage. The best tree itself passes with no measurement."""
        try:
            self.refresh_the_best(case.tree)
            if not self.differs_from_the_best(case.tree):
                return []
            why = self._why_it_measures_something_else(case) or self._why_it_is_no_gain(case)
        except NoNumber as failure:
            case.feedback = f"The measuring command printed:\n{failure.output}"
            why = f"it could not be measured: {failure.why.rstrip('.')}"
        return [Finding(Kind.NO_GAIN, why)] if why else []

    def _work(self, tree: str) -> Changes:
        changes = self._checks.files.snapshots.changes(self._baseline.originals, tree)
        return {path: changes[path] for path in changes if path in self._baseline.touched}

    def _why_it_measures_something_else(self, case: Case) -> str:
        """A benchmark, its workload, a tool's settings or a shorter suite can move the number with no real gain."""
        verdict = case.verdict
        files = self._checks.files
        work = {path: new for path, (_, new) in self._work(case.tree).items() if path not in files.allowed}
        commands = [self._settings.measure or ""]
        parts = edited_parts(files.checkout, self._baseline, commands, work, MeasureParts)
        case.notices += [f"warning: {limit.path} {limit.what}" for limit in parts.limits]
        edited = sorted({*filter(_holds_settings, verdict.edited), *parts.kinds})
        if edited:
            return f"its edits to {listed(edited)} may change what is measured, which only the user can --allow"
        if verdict.edited and verdict.tests and verdict.tests.missing:
            return "it has fewer tests, which only the user can --allow"
        return ""

    def _why_it_is_no_gain(self, case: Case) -> str:
        self._checks.announce("measuring")
        gain = self.gain = self._measure_the_gain(case)
        if not gain.is_real:
            against = gain.value - self._settings.better * gain.amount  # the best, as it measured side by side
            how = "which noise can explain" if gain.amount > 0 else "which is no gain"
            return f"it measured {text.figure(gain.value)} against {text.figure(against)}, {how}"
        if silencers := self._silencers_that_improve_it(case, gain.value):
            return f"its number depends on new silencers, which only the user can --allow: {listed(silencers)}"
        after = self._checks.checkout.snapshot()  # the product's code has run again
        frozen = self._checks.files.frozen_changes(self._baseline, case.tree, after, by_check=True)
        return f"measuring it changed {listed(frozen.names)}" if frozen.names else ""

    def _silencers_that_improve_it(self, case: Case, value: float) -> list[str]:
        """Measure the tree without its doubtful silencers, and name them if the number is worse then."""
        files = self._checks.files
        code = EditedCode(files.snapshots, self._work(case.tree))
        unsilenced = without_silencers(code, files, self._baseline, is_the_task_a_checker=True)
        if not unsilenced.files:
            return []
        better = self._settings.better
        pair = self._pairs(case, self.gauge, files.snapshots.tree_with(case.tree, unsilenced.files))
        if (self.best or self._ratchet.best).steady:
            without_them, _ = pair()
            improves = better * (value - without_them) > 0
        else:
            improves = noise.judge(pair, better).is_real
        return [str(line) for line in unsilenced.removed] if improves else []

    def _measure_the_gain(self, case: Case) -> noise.Gain:
        better = self._settings.better
        best = self.best or self._ratchet.best
        if best.steady:
            value = self.gauge.read()
            amount = better * (value - best.value)
            if amount <= 0 or self.gauge.keeps_giving(value):
                return noise.Gain(amount > 0, value, amount)
            self.best = Figure(best.value, steady=False)  # the first readings were equal only by chance
        return noise.judge(self._pairs(case, self.gauge, self._ratchet.best_tree), better)

    def _pairs(self, case: Case, gauge: Gauge, other: str) -> noise.Pair:
        """Measure another tree and the present tree by turns. Both are put in place, so neither has warmer caches."""
        sides = self._differences(other, case.tree)
        orders = cycle([(0, 1), (1, 0)])

        def measure_a_pair() -> tuple[float, float]:
            values = [0.0, 0.0]
            for side in next(orders):
                with self._checks.checkout.overlay(sides[side]) as notices:
                    values[side] = gauge.read()
                case.notices += notices.values()
            return values[0], values[1]

        return measure_a_pair

    def holdout_stage(self, command: str, case: Case) -> list[Finding]:
        """The holdout_metric stage. If the number has not improved at all, there is no gain to confirm."""
        if not has_improved(self._ratchet, self._settings):
            return []
        self._checks.announce("hold-out")
        gauge = unseen_gauge(self._checks, command, self._ratchet.holdout_unit)
        try:
            failure = self._why_the_gain_does_not_show(case, gauge)
        except NoNumber as no_number:
            failure = f"The hold-out's measure gives no number: {no_number.why}\n{no_number.output}"
        if not failure:
            return []
        case.private[Stage.HOLDOUT_METRIC] = failure
        return [Finding(Kind.NO_GAIN_UNSEEN, gain_in_words(self._ratchet, self._settings))]

    def _why_the_gain_does_not_show(self, case: Case, gauge: Gauge) -> str:
        start = self._ratchet.holdout_start
        assert start, "the unseen cases are measured at the start"
        better = self._settings.better
        value = gauge.read()
        if start.steady:
            shows = better * (value - start.value) > 0
        else:
            shows = noise.shows_on_unseen_cases(self._pairs(case, gauge, self._ratchet.start_tree), better)
        if shows:
            return ""
        went = f"went from {text.figure(start.value)} to {text.figure(value)}"
        return f"On the unseen cases the number {went}, which shows no gain."


def unseen_gauge(checks: Checks, command: str, unit: str = "") -> Gauge:
    return Gauge(checks.in_private().checker, command, checks.settings.metric, unit)


def _holds_settings(path: str) -> bool:
    return conventions.holds_settings(path) and os.path.basename(path) != "conftest.py"


def why_the_gain_is_lost(ratchet: Ratchet, checker: Checker) -> str:
    """Say how the checkout lacks what a finished ratchet was verified for: its target, or a gain over its start."""
    assert ratchet.start
    settings = checker.settings
    try:
        now = Gauge(checker, settings.measure or "", ratchet.name).figure().value
    except NoNumber as failure:
        return f"cannot be measured there: {failure.why.rstrip('.')}"
    is_lost = bool(ratchet.kept) and settings.better * (now - ratchet.start.value) <= 0
    if settings.target is not None:
        tolerance = 2 * ratchet.margin  # a noisy number that just met its target may miss it by chance
        is_lost = is_lost or settings.better * (now - settings.target) < -tolerance
    return f"is {text.figure(now)} there, where it had reached {text.figure(ratchet.best.value)}" if is_lost else ""
