"""Apply the guards to a run: take the baseline, undo frozen edits, and put a green to the test."""

import os
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from untilgreen.core.errors import UsageError
from untilgreen.core.records import Tally
from untilgreen.core.text import listed
from untilgreen.engine.run import Run
from untilgreen.system import overwrite
from untilgreen.system.commands import named_paths, simple_commands
from untilgreen.system.git import git_try
from untilgreen.system.snapshots import EMPTY_TREE
from untilgreen.verify import conventions, frozen, project, rubric, tally, watched
from untilgreen.verify.check import Report, run_checks
from untilgreen.verify.frozen import Entries
from untilgreen.verify.swap import swapped

_MOST_IGNORED_FILES = 500  # more than that are a tool's output, and too slow to swap
TAG = "tag rubric/"  # how a tag is named among files


def full_snapshot(run: Run, since: float = 0) -> str:
    """With the ignored files that could steer the check; with `since`, not those written in the run before that."""
    root, started = run.workspace.root, run.state.started_at
    hidden = watched.hidden_files(run.snapshots, run.freezer.protected.patterns)
    return run.snapshots.take(
        path for path in hidden if not (since and started < os.lstat(root / path).st_ctime <= since)
    )


def _deciding(run: Run, check_outputs: Collection[str]) -> dict[str, object]:
    root = run.workspace.root
    try:
        found = project.load(root, run.cwd)
    except UsageError:  # it was read at the start; a later slip in it must not end the run
        found = project.Project(run.cwd)
    paths = frozen.deciding_files(run.settings.checks, root, run.cwd, found)
    recorded = run.freezer.record(path for path in paths if path not in check_outputs)
    return {"frozen": recorded, **_pinned(run, rubric.tags(root) if found.tickets else {})}


def _pinned(run: Run, tags: dict[str, str]) -> dict[str, object]:
    return {"rubric": tags, "rubric_commit": rubric.latest_commit(run.workspace.root) if tags else ""}


def take_baseline(run: Run, tree: str, check_outputs: list[str]) -> None:
    run.record("guarded", tree=tree, originals=tree, check_outputs=check_outputs, **_deciding(run, check_outputs))


def adopt_edits(run: Run, only: Iterable[str] | None = None, claimed: bool = True) -> bool:
    """Make the person's edits the baseline: everything since the last snapshot, or `only` those files.

    Those are `claimed` if the person has said that they are theirs, whole. Returns whether there were any.
    """
    state, snapshots = run.state, run.snapshots
    if not state.originals:
        return False
    tree = full_snapshot(run, since=state.tree_at)  # an ignored file that the agent planted earlier stays its own
    if only is None:
        edits = {path: new for path, (_, new) in snapshots.changes(state.tree, tree).items()}
        deciding = _deciding(run, state.check_outputs)
        named = list(run.freezer.violations(state.frozen, tree, tree))
        named += ["the rubric's tags"] if deciding["rubric"] != state.rubric else []
    else:
        named = list(only)
        edits = {path: snapshots.on_disk(path) for path in named if not path.startswith(("/", TAG))}
        deciding = {"frozen": {**state.frozen, **run.freezer.record(path for path in named if path in state.frozen)}}
        if any(path.startswith(TAG) for path in named):
            deciding.update(_pinned(run, rubric.tags(run.workspace.root)))
    guarded = sorted({*named, *(path for path in edits if conventions.kind(path) or path in run.freezer.protected)})
    if edits or guarded:
        own = edits if only is not None and claimed else _without_the_agents(run, edits)
        if tangled := sorted(edits.keys() - own.keys()):
            guarded = [path for path in guarded if path not in tangled]
            run.note(f"Your edits to {listed(tangled)} touch the agent's, so a green must hold without both.")
        originals = snapshots.tree_with(state.originals, own)
        moved = {"tree": tree} if only is None else {}  # the round's own changes are still to be counted
        run.record("guarded", originals=originals, adopted=guarded, edited=sorted(edits), **moved, **deciding)
    return bool(edits or guarded)


def _without_the_agents(run: Run, edits: Entries) -> Entries:
    """A person's edit to a test does not vouch for what the agent had done to that file."""
    state, own = run.state, dict(edits)
    shared = [path for path in edits if path in state.touched and conventions.kind(path)]
    pending = run.snapshots.changes(state.originals, state.tree) if shared else {}
    for path in pending.keys() & shared:
        (original, agents), persons = pending[path], edits[path]
        if agents and persons and (original or conventions.kind(path) != "test"):
            own[path] = original and run.snapshots.merged(original, agents, persons)
            if not own[path]:
                del own[path]
    return own


def _is_persons(run: Run, paths: Collection[str], otherwise: str) -> bool:
    if run.agents_own.issuperset(paths):
        return False
    if run.watcher.is_persons_edit(f"{listed(sorted(paths))} changed. Whose edit is it? The agent's {otherwise}."):
        adopt_edits(run, paths)
        return True
    return False


def undo_frozen(
    run: Run, tree: str, by_check: bool = False, ask: bool = True, only: Callable[[str], bool] = bool
) -> list[str]:
    """Undo what changed in frozen files between the last snapshot and `tree`. Returns their names."""
    state = run.state
    if not state.originals:
        return []
    wanted = run.freezer.violations(state.frozen, state.tree, tree)
    # A check may write under a protected folder, whoever runs it. Such files are watched instead.
    own = [path for path, entry in wanted.items() if path in state.check_outputs or (by_check and entry is None)]
    wanted = {path: entry for path, entry in wanted.items() if (path not in own or path in state.frozen) and only(path)}
    moved = rubric.moved_tags(run.workspace.root, state.rubric) if state.rubric and not by_check else {}
    moved = {name: target for name, target in moved.items() if only(TAG + name)}
    undone = [*sorted(wanted), *(TAG + name for name in moved)]
    if not undone or (ask and _is_persons(run, undone, "is saved as a patch and undone")):
        return []
    patch = run.folder() / "undone.patch"
    if wanted:
        run.freezer.undo(wanted, patch)
    rubric.restore_tags(run.workspace.root, state.rubric, moved, patch)
    run.record("undone", round=state.round, files=undone, patch=str(patch))
    return undone


class Scrutiny(NamedTuple):
    dodged: str = ""
    edited: tuple[str, ...] = ()
    against: Report | None = None  # the check with the originals in place, if that was red


def scrutinise(run: Run, report: Report, tree: str) -> Scrutiny:
    """Does this green hold with the original tests, and did they run?"""
    edits = _watched_edits(run, tree)
    if edits.changed and _is_persons(run, edits.changed, "must leave the check green with the originals in place"):
        edits = _watched_edits(run, tree)
    run.agents_own.update(edits.changed)
    edited = tuple(sorted(edits.changed))
    if not edits.changed and not (edits.new_tests and run.state.reference.runners):
        return Scrutiny(_dodge(run, report, tree))
    run.watcher.show("phase", "check with the original tests")
    if tree != run.state.tree:  # or a resume would take the ignored files just found for the person's
        run.record("snapshot", tree=tree)
    with swapped(run.workspace, run.snapshots, edits.originals) as written:
        original = run_checks(run.checker(), run.settings, run.journal.logs / f"check-{run.state.round}-originals.log")
        replaced = [path for path, entry in edits.changed.items() if overwrite.current(run.snapshots, path) != entry]
    for note in written.values():
        run.note(note)
    spoilt = any(_is_input(run, path, edits.changed[path] is None, path not in written) for path in replaced)
    if spoilt or not (original.green or _wants_new_tests(run, edits, original.tally, report.tally)):
        shown = edited or tuple(edits.new_tests)
        diff = run.snapshots.diff(run.state.originals, tree, shown[:500])
        run.save(run.folder() / "watched.diff", diff.decode(errors="replace"))
        return Scrutiny(edited=shown, against=original)
    return Scrutiny(_dodge(run, original if original.green or original.tally.runners else report, tree), edited)


def without_ignored_files(run: Run) -> Report | None:
    """The check as it will be on a worktree's branch, if it is red there."""
    ignored = sorted(run.never_committed() - run.state.touched)
    if not 0 < len(ignored) <= _MOST_IGNORED_FILES:
        return None
    run.watcher.show("phase", "check without ignored files")
    stored = [path for path in ignored if run.snapshots.on_disk(path)]  # the others could not be put back
    with swapped(run.workspace, run.snapshots, dict.fromkeys(stored)):
        report = run_checks(run.checker(), run.settings, run.journal.logs / f"check-{run.state.round}-branch.log")
    why = f"it needs files that git ignores, which the branch will lack: {listed(ignored)}"
    feedback = f"The check is green here, but {why}. Move them, or stop ignoring them.\n{report.feedback}"
    return None if report.green else report._replace(failure=why, feedback=feedback)


def _is_input(run: Run, path: str, new: bool, reproduced: bool) -> bool:
    """Of a file written during the swap: a check may write its output among the tests, but not what it then reads."""
    if path in run.state.check_outputs or (new and conventions.kind(path) != "configuration"):
        return False
    return not reproduced or bool(git_try(run.workspace.root, "ls-files", "--", path))  # or else it is build output


def _wants_new_tests(run: Run, edits: watched.Edits, without: Tally, with_them: Tally) -> bool:
    """Without the new tests a check may be red with no test failing: it asks for those tests, or for coverage."""
    if not edits.changed and not without.failed:
        return True
    only_more_tests = without.ran and not without.failed and all(map(conventions.is_test_code, edits.changed))
    return bool(
        without.runners and with_them.ran > without.ran and (only_more_tests or _has_no_original_test(run))
    ) and all(watched.only_extended(run.snapshots, path, entry) for path, entry in edits.changed.items())


def _has_no_original_test(run: Run) -> bool:
    """That none ran is not enough: a check of several steps may have stopped before them."""
    state = run.state
    if state.reference.ran or state.reference.failed or not state.reference.complete:
        return False
    steps = [step for check in run.settings.checks for step in simple_commands(check)]
    tests = [path for path in _named_by_checks(run) if conventions.kind(path) == "test"]
    runs_one_file = len(steps) == len(tests) == 1 and conventions.is_test_code(tests[0])
    return runs_one_file or not any(map(conventions.is_test_code, run.snapshots.changes(EMPTY_TREE, state.originals)))


def _named_by_checks(run: Run) -> set[str]:
    root = run.workspace.root
    return {frozen.name_of(path, root) for check in run.settings.checks for path, _ in named_paths(check, run.cwd)}


def _watched_edits(run: Run, tree: str) -> watched.Edits:
    state, freezer, named = run.state, run.freezer, _named_by_checks(run)
    outputs = state.check_outputs - state.touched
    trees = dict.fromkeys([state.tree, tree])  # before the check too: a file may remove itself once it has acted
    return watched.edits(
        run.snapshots, state.originals, trees, lambda p: p in outputs or p in freezer.allowed, named, freezer.protected
    )


def _dodge(run: Run, report: Report, tree: str) -> str:
    state, now, allowed = run.state, report.tally, run.freezer.allowed
    if report.stale_junit:
        return f"the report {run.settings.junit} was not rewritten"
    reference = state.reference
    lifted = [*(path for path in state.touched if path in allowed), *(() if reference.complete else state.adopted)]
    if lifted:  # edits that the person made or allows may leave fewer tests, another runner, or a quiet script
        new_script = any(not conventions.kind(path) for path in _named_by_checks(run).intersection(lifted))
        reference = Tally(() if now.runners or new_script else reference.runners, complete=False)
    if dodged := tally.dodge(reference, now, red_at_start=not state.green_at_start):
        return dodged
    if now.skipped <= state.reference.skipped and now.complete:
        return ""
    # The counts cannot tell, since tests that could not even load at the start may have skips of their own.
    product = [path for path in state.touched if not conventions.kind(path) and path not in allowed]
    code = [path for path in product if path.endswith((".py", ".rs", "js", "ts", "jsx", "tsx"))][:500]
    way_out = code and tally.way_out(run.snapshots.diff(state.originals, tree, code).decode(errors="replace"), now)
    return f"tests were left out, and the product's code has gained `{way_out}`" if way_out else ""


def is_better_reference(run: Run, found: Tally) -> bool:
    """A baseline that could not load its tests is replaced by the first complete run of those same tests."""
    reference = run.state.reference
    if (reference.runners and reference.complete) or not (found.runners and found.complete and found.failed):
        return False
    return not any(map(conventions.kind, run.state.touched))
