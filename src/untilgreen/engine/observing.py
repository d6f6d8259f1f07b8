"""Check the tree and record the verdict: the checks, then the guards, the opinions and the hold-out."""

import time

from untilgreen.core import text
from untilgreen.core.decision import counts_as_done
from untilgreen.core.records import Verdict
from untilgreen.engine import guarding
from untilgreen.engine.run import Run
from untilgreen.system import signals
from untilgreen.system.git import git_try
from untilgreen.verify.check import Report, run_checks


def observe(run: Run) -> None:
    started = time.monotonic()
    state = run.state
    work, last = state.work, state.verdict
    if work and last and work.status in ("limited", "refused") and not work.changed and not state.resumed:
        # The agent never got to work, so the last verdict stands, and a bad key ends the run at once.
        verdict, extras = last._replace(round=state.round, seconds=0), {"tree": state.tree, "reused": True}
        run.save(run.folder() / "feedback.txt", run.last_report())
    else:
        verdict, extras = _checked(run) if work else _baseline(run)
        verdict = _with_holdout(run, _with_opinion(run, verdict, str(extras["tree"])))
        verdict = verdict._replace(seconds=round(time.monotonic() - started, 3))
    run.record("checked", **verdict.to_json(), **extras)


def _run_checks(run: Run) -> tuple[Verdict, Report]:
    run.watcher.show("phase", "check")
    report = run_checks(run.checker(), run.settings, run.journal.logs / f"check-{run.state.round}.log")
    run.save(run.folder() / "feedback.txt", report.feedback)
    if report.leftovers:
        run.note(f"Ended what the check left running: {text.listed(report.leftovers)}")
    return Verdict(run.state.round, report.green, report.failure, report.signature, report.tally), report


def first_snapshot(run: Run) -> None:
    snapshots = run.snapshots
    run.watcher.show("phase", "snapshot")
    with signals.interruptible():  # the first one of a large tree takes a while
        run.record("snapshot", tree=snapshots.take(snapshots.ignored_but_tracked()))
    if snapshots.left_out:
        run.note(f"Too large or unreadable, so in no snapshot: {text.listed(sorted(snapshots.left_out))}")


def _baseline(run: Run) -> tuple[Verdict, dict[str, object]]:
    first_snapshot(run)
    known = run.known
    if known and known.verdict and known.verdict.holds and known.checked_tree == run.state.tree:
        verdict, outputs = Verdict(green=True, tally=known.verdict.tally), sorted(known.check_outputs)
        tree = guarding.full_snapshot(run)
    else:
        before = guarding.full_snapshot(run)
        verdict, _ = _run_checks(run)
        tree = guarding.full_snapshot(run)
        outputs = run.snapshots.changed(before, tree)
    guarding.take_baseline(run, tree, outputs)
    return verdict, {"tree": tree}


def _checked(run: Run) -> tuple[Verdict, dict[str, object]]:
    if not run.settings.checks:
        return Verdict(run.state.round, green=True), {"tree": run.state.tree}
    verdict, report = _run_checks(run)
    tree = guarding.full_snapshot(run) if report.green else run.snapshots.take()
    if undone := guarding.undo_frozen(run, tree, by_check=True):
        tree = run.snapshots.take()
        verdict = verdict._replace(dodged=f"running it changed {text.listed(undone)}" if report.green else "")
    elif report.green:
        found = guarding.scrutinise(run, report, tree)
        verdict = verdict._replace(dodged=found.dodged, edited=found.edited, net_change=_did_work(run, tree))
        if found.against:
            run.save(run.folder() / "feedback.txt", found.against.feedback)
            verdict = verdict._replace(leaning=True, failure=found.against.failure, signature=found.against.signature)
        elif verdict.holds and (red := guarding.without_ignored_files(run)):
            run.save(run.folder() / "feedback.txt", red.feedback)
            verdict = verdict._replace(green=False, failure=red.failure, signature=red.signature)
        tree = run.snapshots.take()
    return verdict, {"tree": tree, "reference": not report.green and guarding.is_better_reference(run, report.tally)}


def files_changed(run: Run, tree: str) -> list[str]:
    """What the agent's work comes to, without what only the check wrote and what was changed back."""
    touched = run.state.touched
    return [path for path in run.snapshots.changed(run.state.first_tree, tree) if path in touched] if touched else []


def _did_work(run: Run, tree: str) -> bool:
    """An agent that only runs the check rewrites its log or report, and that is no work."""
    changed = files_changed(run, tree)
    if not changed or not run.state.check_outputs.issuperset(changed):
        return bool(changed)
    return bool(git_try(run.workspace.root, "ls-files", "--", *changed[:500]))  # a formatter's outputs are source


def _with_opinion(run: Run, verdict: Verdict, tree: str) -> Verdict:
    settings, work = run.settings, run.state.work
    if work is None or not (settings.judge or (settings.review and counts_as_done(run.state, verdict))):
        return verdict
    if settings.judge == "self":
        return verdict._replace(opinion=work.claims_done and work.blocked is None and work.status in ("ok", "budget"))
    from untilgreen.engine import opinions

    opinion, objection = opinions.judge(run) if settings.judge else opinions.review(run, tree)
    return verdict._replace(opinion=opinion, objection=objection)


def _with_holdout(run: Run, verdict: Verdict) -> Verdict:
    awaits_review = run.settings.review and run.state.work and not verdict.opinion
    if not run.settings.holdout or awaits_review or not counts_as_done(run.state, verdict):
        return verdict
    assert run.holdout, "whoever opens a run with a hold-out must supply it"
    run.watcher.show("phase", "hold-out")
    # Nothing of it touches the disk before the run has stopped: an interrupted run may go on.
    result = run.checker().run(run.holdout)
    seen = f"Hold-out `{run.holdout}`: {result.status}\n{result.digest.text(20_000)}".rstrip()
    if not result.passed:
        run.watcher.show("private", seen)
        run.holdout_failure = seen
    return verdict._replace(holdout=result.passed)
