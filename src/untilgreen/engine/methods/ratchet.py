"""--minimize and --maximize: measure each round that holds, keep a real gain, and take anything else back."""

import os
import time
from itertools import cycle
from statistics import fmean

from msgspec.structs import replace

from untilgreen.core import CheckError, Entries, listed, text
from untilgreen.core.events import Checked, Figure, HeldOut, Measured, TakenBack
from untilgreen.core.ratchet import noise
from untilgreen.core.ratchet.state import Ratchet
from untilgreen.engine.checking import run_holdout
from untilgreen.engine.opinions import Opinions
from untilgreen.engine.run import Run
from untilgreen.judge import Checker
from untilgreen.judge.files import conventions, frozen
from untilgreen.judge.stages.metric import Failed, Gauge
from untilgreen.system import named_paths
from untilgreen.system.git.commands import git_try
from untilgreen.system.git.snapshot_scope import changed_at
from untilgreen.system.git.worktrees import TOOLS_OWN

FEWEST_AT_THE_START, MOST_AT_THE_START = 3, 5
CHEAP_SECONDS = 60  # a steady number is measured the most times only while that has taken less


def measure(run: Run) -> None:
    state, verdict = run.state, run.state.verdict
    assert verdict
    run.watcher.show("phase", "measuring")
    name = state.ratchet.name if state.work else state.settings.metric
    gauge = Gauge(run.verifier().checker, state.settings.measure or "", name)
    judged = _judge(run, verdict, gauge) if state.work else _start(run, verdict, gauge)
    head = git_try(run.workspace.root, "rev-parse", "-q", "--verify", "HEAD") or ""
    was_committed = judged.why and state.ratchet.latest and state.ratchet.latest.head != head
    run.record(replace(judged, tree=run.checkout.snapshot(), head=head, measurements=gauge.count))
    if was_committed and not run.context.worktree:
        cure = "Your branch was not moved, so it still has that commit; the files are as they were."
        run.note(f"warning: the agent committed round {state.round} ({head[:10]}), which is discarded. {cure}")
    if judged.why:
        take_back(run)


def _figure(gauge: Gauge) -> Figure:
    """Measure one tree a few times. A coarse timer can repeat itself by chance, so more is better where it is cheap."""
    began, values = time.monotonic(), [gauge.read() for _ in range(FEWEST_AT_THE_START)]
    while len(set(values)) == 1 and len(values) < MOST_AT_THE_START and time.monotonic() - began < CHEAP_SECONDS:
        values.append(gauge.read())
    return Figure(values[0]) if len(set(values)) == 1 else Figure(fmean(values), steady=False)


def _start(run: Run, verdict: Checked, gauge: Gauge) -> Measured:
    if not verdict.holds:
        cure = "Make it green first, or pass --known-failures."
        raise CheckError(f"The check must hold before a number is improved, and it is red ({verdict.failure}). {cure}")
    try:
        figure = _figure(gauge)
    except Failed as failed:
        printed = f" It printed:\n{failed.output}" if failed.output else ""
        raise CheckError(f"The measuring command gives no number: {failed.why}{printed}") from None
    try:
        unseen = _figure(_unseen_gauge(run)) if run.settings.holdout_metric else None
    except Failed as failed:
        run.watcher.show("private", f"{failed.why}\n{failed.output}")
        raise CheckError("The command of --holdout-metric gives no number.") from None
    run.note(*_on_unguarded_programs(run))
    return Measured(0, "", value=figure.value, best=figure, name=gauge.name or "", holdout=unseen)


def _on_unguarded_programs(run: Run) -> list[str]:
    """Warn of the programs that the measuring command runs, if none is frozen: one of them prints the number."""
    files, root, command = run.verifier().files, run.workspace.root, run.settings.measure or ""
    named = [frozen.name_of(path, root) for path, _ in named_paths(command, run.checkout.cwd) if os.path.isfile(path)]
    programs = [name for name in named if name.endswith(frozen.PROGRAMS) and not os.path.isabs(name)]
    if not programs or any(files.is_frozen(name, run.state.baseline) for name in programs):
        return []
    return [f"warning: the agent may edit {listed(programs)}, which the measure runs. To forbid that, pass --protect."]


def _unseen_gauge(run: Run) -> Gauge:
    checker = run.verifier().checker._replace(role="holdout")
    return Gauge(checker, run.holdout_metric() or "", run.settings.metric)


def _differences(run: Run, other: str) -> tuple[Entries, Entries]:
    """Give another tree's versions of the files that differ now, and the present ones. The check's outputs stay."""
    baseline = run.state.baseline
    changes = run.checkout.snapshots.changes(other, run.state.tree)
    own = [path for path in changes if path in baseline.touched or path not in baseline.check_outputs]
    own = [path for path in own if path not in baseline.doubted]
    return {path: changes[path][0] for path in own}, {path: changes[path][1] for path in own}


def _pairs(run: Run, gauge: Gauge, other: str) -> noise.Pair:
    """Measure another tree and this one by turns. Both are put in place, so that neither has the warmer caches."""
    sides, orders = _differences(run, other), cycle([(0, 1), (1, 0)])

    def pair() -> tuple[float, float]:
        values = [0.0, 0.0]
        for side in next(orders):
            with run.checkout.overlay(sides[side]) as notices:
                values[side] = gauge.read()
            run.note(*notices.values())
        return values[0], values[1]

    return pair


def _judge(run: Run, verdict: Checked, gauge: Gauge) -> Measured:
    state, ratchet = run.state, run.state.ratchet
    best_files, _ = _differences(run, ratchet.best_tree)
    judged, is_changed = Measured(state.round, ""), not state.baseline.touched.isdisjoint(best_files)
    try:
        if ratchet.is_stale:
            with run.checkout.overlay(best_files):
                judged = replace(judged, best=_figure(gauge))
        if not is_changed:
            return judged
        if not verdict.holds:
            return replace(judged, why=_why_it_does_not_hold(verdict))
        if why := _why_it_measures_something_else(run, verdict):
            return replace(judged, why=why)
        return _with_the_gain(run, judged, verdict, gauge)
    except Failed as failed:
        if not is_changed:
            raise CheckError(f"The best tree no longer gives a number: {failed.why}") from None
        run.save(run.folder() / "feedback.txt", f"The measuring command printed:\n{failed.output}")
        return replace(judged, why=f"it could not be measured: {failed.why.rstrip('.')}")


def _with_the_gain(run: Run, judged: Measured, verdict: Checked, gauge: Gauge) -> Measured:
    state, better = run.state, run.settings.better
    best = judged.best or state.ratchet.best
    if best.steady:
        value = gauge.read()
        gain = noise.Gain(better * (value - best.value) > 0, value, better * (value - best.value))
    else:
        gain = noise.judge(_pairs(run, gauge, state.ratchet.best_tree), better)
    judged = replace(judged, value=gain.value)
    figures = text.figure(gain.value), text.figure(gain.value - better * gain.amount)  # as measured side by side
    if not gain.is_real:
        how = "which noise can explain" if gain.amount > 0 else "which is no gain"
        return replace(judged, why=f"it measured {figures[0]} against {figures[1]}, {how}")
    after = run.checkout.snapshot()  # the product's code has run again
    if changed := run.verifier().files.frozen_changes(state.baseline, state.tree, after, by_check=True).names:
        return replace(judged, why=f"measuring it changed {listed(changed)}")
    if run.settings.review and state.work and not (opinion := Opinions(run).of_the_round(state.work, verdict)).yes:
        return replace(judged, why=f"the reviewer objects: {opinion.objection or 'there was no budget to ask'}")
    return replace(judged, kept=True, gain=gain.amount, margin=gain.margin)


def _why_it_measures_something_else(run: Run, verdict: Checked) -> str:
    """A recipe, a tool's settings or a shorter suite can move the number with no gain in the product."""
    settings = [path for path in verdict.edited if conventions.kind(path) in ("configuration", "manifest")]
    if settings := [path for path in settings if os.path.basename(path) != "conftest.py"]:
        return f"its edits to {listed(settings)} may change what is measured, which only the user can --allow"
    has_lost_tests = verdict.tests and verdict.tests.missing and verdict.edited
    return "it has fewer tests, which only the user can --allow" if has_lost_tests else ""


def _why_it_does_not_hold(verdict: Checked) -> str:
    if not verdict.green:
        return f"the check is red ({verdict.failure})"
    if verdict.needs_edited_tests:
        return f"the check is green only with the edits to {listed(verdict.needed_edits)}"
    doubts = [verdict.dodged, verdict.unproven, *verdict.drift.values(), *map(str, verdict.alarming)]
    return f"its green does not count: {listed([doubt for doubt in doubts if doubt])}"


def take_back(run: Run) -> None:
    """Put the best tree back, having saved the round. After a kill, a file that has been written since is left."""
    state, snapshots, patch = run.state, run.checkout.snapshots, run.folder() / "discarded.patch"
    best, discarded = _differences(run, state.ratchet.best_tree)
    found = snapshots.store_files(best)
    left = run.checkout.restore({path: best[path] for path in best if found[path] == discarded[path]}, patch)
    if left:
        run.note(f"warning: too large to store, and so not taken back: {listed(left)}")
    is_as_left = all(found[path] in (best[path], discarded[path]) for path in best)
    tree = run.checkout.snapshot() if is_as_left else snapshots.tree_with(state.tree, best)
    began, ended = state.round_started_at, state.work.time if state.work else 0
    ignored = snapshots.sight.unseen(TOOLS_OWN)
    written = [path for path in ignored if began - 0.01 <= changed_at(run.workspace.root / path) <= ended]
    run.record(TakenBack(state.round, tree, str(patch), leaves_ignored_files=bool(written)))


def hold_out(run: Run) -> str:
    """Put the best tree to the hold-outs. Returns what one that failed showed."""
    run.watcher.show("phase", "hold-out")
    command = run.holdout()
    red = run_holdout(run.verifier().checker, command) if command else ""
    no_gain = _on_unseen_cases(run) if run.settings.holdout_metric and not red else None
    run.record(HeldOut(not red if command else None, None if no_gain is None else not no_gain))
    if failure := red or no_gain or "":
        run.watcher.show("private", failure)
    return failure


def _on_unseen_cases(run: Run) -> str:
    """Say how the number has failed to improve on the unseen cases, or nothing."""
    ratchet, gauge, better = run.state.ratchet, _unseen_gauge(run), run.settings.better
    assert ratchet.holdout_start
    try:
        value = gauge.read()
        if ratchet.holdout_start.steady:
            has_improved = better * (value - ratchet.holdout_start.value) > 0
        else:
            has_improved = noise.shows_on_unseen_cases(_pairs(run, gauge, ratchet.start_tree), better)
    except Failed as failed:
        return f"The hold-out's measure gives no number: {failed.why}\n{failed.output}"
    went = f"went from {text.figure(ratchet.holdout_start.value)} to {text.figure(value)}"
    return "" if has_improved else f"On the unseen cases the number {went}, which shows no gain."


def lost_since(ratchet: Ratchet, checker: Checker) -> str:
    """Say how another tree lacks what a finished ratchet was verified for: its target, or a gain over its start."""
    settings = checker.settings
    assert ratchet.start
    try:
        now = _figure(Gauge(checker, settings.measure or "", ratchet.name)).value
    except Failed as failed:
        return f"cannot be measured there: {failed.why.rstrip('.')}"
    is_gone = ratchet.kept and settings.better * (now - ratchet.start.value) <= 0
    # A noisy number that just met its target may miss it by chance.
    misses = settings.target is not None and settings.better * (now - settings.target) < -2 * ratchet.margin
    if not (is_gone or misses):
        return ""
    return f"is {text.figure(now)} there, where it had reached {text.figure(ratchet.best.value)}"
