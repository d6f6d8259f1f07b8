"""Sort out what was edited during the tester's call, and take its tests back when they must go."""

from collections.abc import Iterable
from pathlib import Path

from untilgreen.core import Entries, Entry, State, Texts, listed
from untilgreen.core.events import Author, Snapshot
from untilgreen.core.records import are_stored
from untilgreen.engine.authorship import Authorship
from untilgreen.engine.job import Job
from untilgreen.judge import GuardedFiles
from untilgreen.judge.files.guarded import old_code_with_new_tests, with_tests_of
from untilgreen.judge.languages import inline_tests
from untilgreen.judge.languages.added_tests import only_gains_tests
from untilgreen.judge.stages.new_tests import is_a_test


def settle(job: Job[State], files: GuardedFiles, authorship: Authorship) -> Texts:
    """Record the edits of the open call, and list the files to which the tester has added tests.

    Any other edit is of unknown origin, so it stays, and a green must hold with the guarded files' originals.
    Only an audit undoes such an edit, because it must judge the work as it was given.
    """
    state = job.state
    present = files.checkout.snapshot()
    may_write = not state.tester.tests.files
    drafts = _added_tests(state, present, files) if may_write else {}
    with_the_drafts = files.snapshots.tree_with(state.tree, drafts)
    job.record(Snapshot(with_the_drafts, changed=tuple(drafts)))
    if with_the_drafts != present and state.settings.audit:
        present = _undo(job, files, with_the_drafts, present)
    if with_the_drafts != present:
        authorship.lose_track()
    authorship.hand_to(Author.AGENT)
    authorship.after_a_call()
    return tuple(drafts)


def _undo(job: Job[State], files: GuardedFiles, wanted: str, present: str) -> str:
    """Put the wanted tree back, and return a new snapshot."""
    changes = files.snapshots.changes(wanted, present)
    patch = job.journal.folder / "testers-edits.patch"
    files.checkout.restore({path: old for path, (old, _) in changes.items()}, patch)
    job.note(f"The tester's edits to {listed(sorted(changes))} are no new tests. They are undone, and saved in {patch}")
    return files.checkout.snapshot()


def _added_tests(state: State, present: str, files: GuardedFiles) -> Entries:
    before = state.tester_calls.tree_before_drafts
    changes = files.snapshots.changes(before, present)
    added: Entries = {}
    for path in files.snapshots.work(before, present):
        if path not in changes or path in state.baseline.check_outputs or files.is_frozen(path, state.baseline):
            continue
        old, new = changes[path]
        if _only_adds_tests(path, old, new, files):
            added[path] = new
    return added


def _only_adds_tests(path: str, old: Entry | None, new: Entry | None, files: GuardedFiles) -> bool:
    if new is None or not are_stored(old, new):
        return False
    if old is None:
        return is_a_test(path, files)
    leaves_the_product = is_a_test(path, files) or old_code_with_new_tests(path, old, new, files.snapshots) == new
    return leaves_the_product and only_gains_tests(path, files.snapshots.read(old), files.snapshots.read(new))


def versions_before(state: State, paths: Iterable[str], files: GuardedFiles) -> Entries:
    """Give these files as they were before the tester first wrote to them."""
    before = files.snapshots.files(state.tester_calls.tree_before_drafts)
    return {path: before.get(path) for path in paths}


def take_back(earlier_versions: Entries, files: GuardedFiles, patch: Path) -> str:
    """Remove the tester's tests, after saving them in the patch. Returns the tree without them."""
    present = files.snapshots.store_files(earlier_versions)
    wanted = dict(earlier_versions)
    for path, earlier in earlier_versions.items():
        code = present[path]
        if earlier and code and inline_tests.may_have(path) and not is_a_test(path, files):
            wanted[path] = with_tests_of(path, earlier, code, files.snapshots)  # the worker may have changed the code
    files.checkout.restore(wanted, patch)
    return files.checkout.snapshot()
