"""Take a ratchet's round back: only what the round wrote, and with a commit if the round was committed."""

from functools import partial
from typing import NamedTuple

from untilgreen.core import Entries, listed
from untilgreen.core.events import Event, Guarded, Restored, Snapshot, Woke, WorkBrought, Worked
from untilgreen.core.ratchet.events import Measured, TakenBack
from untilgreen.core.records import are_stored
from untilgreen.core.run.safekeeping import HeadMoved
from untilgreen.engine.run import Run
from untilgreen.judge.check import own_writes
from untilgreen.judge.stages.metric import differences
from untilgreen.system.git import branches
from untilgreen.system.git.commands import GitError
from untilgreen.system.git.snapshot_scope import changed_at
from untilgreen.system.git.worktrees import TOOLS_OWN

ORPHANS_SECONDS = 30  # for which an agent may write on after its runner has died


class _Plan(NamedTuple):
    taken_back: Entries  # the best tree's version of each file that the round changed
    to_write: Entries  # the same, but with any later edit merged in
    later_edits: Entries  # the files that will differ from the best tree, because they were edited after the round
    entangled: list[str]  # those among them in which the round's change stays, because the edit builds on it


def take_back(run: Run) -> None:
    """Save the round as a patch, and undo it. What was edited after the round joins the best tree."""
    state = run.state
    plan = _plan(run)
    patch = run.logs.folder() / "discarded.patch"
    too_large = run.checkout.restore(plan.to_write, patch)
    if too_large:
        run.note(f"warning: too large to store, and so not taken back: {listed(too_large)}")
    _commit_the_taking_back(run, plan.taken_back)
    _keep_the_later_edits(run, plan)
    undone = tuple(sorted(plan.to_write.keys() - too_large))
    tree = run.checkout.snapshot()
    run.record(TakenBack(state.round, tree, str(patch), _has_written_ignored_files(run), undone))


def spare_edits_after_a_crash(run: Run) -> None:
    """Make what was written well after the runner's death a part of the best tree, so that it is never taken back.

    Call it before any check, since a swap of files renews their times.
    """
    state = run.state
    if not (state.ratchet.best_tree and state.work) or state.work.leftovers:  # then the agent worked until now
        return
    snapshots = run.checkout.snapshots
    agent_was_gone_at = run.last_beat + ORPHANS_SECONDS
    edited = [path for path in state.work.changed if changed_at(snapshots.root / path) > agent_was_gone_at]
    if edited:
        best_tree = snapshots.tree_with(state.ratchet.best_tree, snapshots.store_files(edited))
        run.record(Guarded(state.baseline.originals, best=best_tree))
        run.note(f"Kept what was written after the crash, and so the best tree is measured anew: {listed(edited)}")


def _plan(run: Run) -> _Plan:
    state = run.state
    snapshots = run.checkout.snapshots
    present_tree = run.checkout.snapshot()
    best, present = differences(snapshots, state.baseline, state.ratchet.best_tree, present_tree, touched_only=False)
    as_the_round_left_them = _written_after_the_round(run, present_tree)
    plan = _Plan({}, {}, {}, [])
    for path in best:
        rounds_version = as_the_round_left_them.get(path, present[path])
        if rounds_version == best[path]:
            plan.later_edits[path] = present[path]
            continue
        plan.taken_back[path] = best[path]
        if path not in as_the_round_left_them:
            plan.to_write[path] = best[path]

    edited_twice = {path: as_the_round_left_them[path] for path in plan.taken_back.keys() - plan.to_write.keys()}
    by_the_check = _rewritten_by_the_check(run, edited_twice, present)
    present |= snapshots.store_files(edited_twice)  # the person may have edited them again during that check
    for path, rounds_version in edited_twice.items():
        if path in by_the_check:
            plan.to_write[path] = best[path]
        elif only_the_later_edit := snapshots.merge(rounds_version, best[path], present[path]):
            plan.to_write[path] = plan.later_edits[path] = only_the_later_edit
        else:
            plan.later_edits[path] = present[path]
            plan.entangled.append(path)
    return plan


def _written_after_the_round(run: Run, present_tree: str) -> Entries:
    """Find the files that have changed since the agent last worked, each with the version that it had then."""
    snapshots = run.checkout.snapshots
    events = [event for event in run.journal.events() if _ends_the_agents_edits(event)]
    last = events[-1]
    assert isinstance(last, Worked | WorkBrought | Restored | Snapshot | TakenBack)
    versions = {}
    for path, (old, _) in snapshots.changes(last.tree, present_tree).items():
        # A guarded file that git ignores joins the snapshots only after the check, whenever it was written.
        is_only_noticed = path in snapshots.sight.notes.hidden and 0 < changed_at(snapshots.root / path) <= last.time
        if not is_only_noticed:
            versions[path] = old
    return versions


def _ends_the_agents_edits(event: Event) -> bool:
    if isinstance(event, Snapshot):
        return bool(event.changed)
    return isinstance(event, Worked | WorkBrought | Restored | TakenBack)


def _rewritten_by_the_check(run: Run, rounds_versions: Entries, present: Entries) -> set[str]:
    """Find the round's files that the check has rewritten, as a formatter does."""
    baseline = run.state.baseline
    check = partial(run.checks().run, baseline, "again")
    found = {path: present[path] for path in rounds_versions}
    return own_writes.by_the_check(run.checkout, check, rounds_versions, found, baseline.check_outputs)


def _keep_the_later_edits(run: Run, plan: _Plan) -> None:
    state = run.state
    edited = sorted(plan.later_edits.keys() - _written_by_the_measure(run))
    if not edited:
        return
    best_tree = run.checkout.snapshots.tree_with(state.ratchet.best_tree, plan.later_edits)
    persons_files = tuple(path for path in edited if path in state.baseline.touched)
    run.record(Guarded(state.baseline.originals, edited=persons_files, best=best_tree))
    run.record(Woke(recheck=True))
    run.note(f"Kept what was written after the round, and so the best tree is measured anew: {listed(edited)}")
    if plan.entangled:
        run.note(f"Round {state.round} stays in {listed(plan.entangled)}, where a later edit changed the same lines.")


def _written_by_the_measure(run: Run) -> set[str]:
    """List the files that measuring wrote at the start, such as a file of results."""
    state = run.state
    if not state.first_verdict:
        return set()
    return set(run.checkout.snapshots.changes(state.first_verdict.tree, state.ratchet.start_tree))


def _commit_the_taking_back(run: Run, taken_back: Entries) -> None:
    """If the round was committed, add a commit that undoes it. History may be pushed, so it is never rewritten."""
    root = run.workspace.root
    moved = _the_rounds_commits(run)
    if not moved:
        return
    number = run.state.round
    committed = f"the agent committed round {number} ({moved.after[:10]}), which is discarded"
    try:
        paths = branches.changed_between(root, moved.before, moved.after)
        paths -= branches.changed_between(root, moved.after, "HEAD")  # the person has committed those since
        files = {path: entry for path, entry in taken_back.items() if path in paths and are_stored(entry)}
        if files:
            message = f"Take back round {number}\n\nIt was discarded.\nRun: {run.state.run}"
            commit = branches.commit_versions(run.checkout.snapshots, files, message)
            run.note(f"Commit {commit[:10]} takes the round back, since {committed}.")
    except GitError as error:
        run.note(f"warning: {committed}, and that commit could not be taken back: {error}")


def _the_rounds_commits(run: Run) -> HeadMoved | None:
    """Find how the branch moved in the rounds since the last round that was kept or taken back."""
    moves: list[HeadMoved] = []
    for event in run.journal.events():
        if isinstance(event, HeadMoved) and event.in_a_round and event.after:
            moves.append(event)
        elif isinstance(event, TakenBack) or (isinstance(event, Measured) and event.kept):
            moves = []
    return HeadMoved(moves[0].before, moves[-1].after, True) if moves else None


def _has_written_ignored_files(run: Run) -> bool:
    if run.state.work is None:
        return False
    began = run.state.round_started_at - 0.01  # a file system's clock may lag a little
    ended = run.state.work.time
    ignored = run.checkout.snapshots.sight.unseen(TOOLS_OWN)
    return any(began <= changed_at(run.workspace.root / path) <= ended for path in ignored)
