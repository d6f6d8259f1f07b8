"""Find the user's work of which a recorded run holds the only copy. `loop clean` keeps such a run."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from untilgreen.core import Entries, Entry, State
from untilgreen.core.events import Guarded
from untilgreen.core.records import are_stored
from untilgreen.core.run.safekeeping import WorkLost
from untilgreen.engine.job import Job
from untilgreen.system import Journal, Snapshots, Workspace, is_repository, places
from untilgreen.system.git.commands import GitError, git, git_try, stored_in

REPLACED = "restore-*.json"  # in a run's folder: the user's versions that a `loop restore --in-place` replaced


def note_replaced(patch: Path, versions: Entries) -> None:
    places.write_whole(patch.with_suffix(".json"), json.dumps(versions).encode())


def held_by(journal: Journal, users_root: Path) -> list[str]:
    """List the files whose content would be lost with the run."""
    if journal.is_flow:
        return []
    snapshots = Snapshots(Workspace(users_root))
    versions = list(_replaced_by_a_restore(journal))
    if not journal.started.base:  # a worktree starts from a commit, so it has no uncommitted work of the user's
        versions += _replaced_by_the_run(journal, snapshots)
    paths = {path for path, version in set(versions) if not _exists_elsewhere(snapshots, path, version)}
    return sorted(paths.union(_left_by_a_worktree(journal)))


def _replaced_by_a_restore(journal: Journal) -> Iterator[tuple[str, Entry]]:
    for note in journal.folder.glob(REPLACED):
        for path, version in json.loads(note.read_bytes()).items():
            yield path, Entry(*version)


def _replaced_by_the_run(journal: Journal, snapshots: Snapshots) -> Iterator[tuple[str, Entry]]:
    state = journal.state()
    for loss in state.safekeeping.losses:
        if loss.version:
            yield loss.path, loss.version
    yield from _overwritten_work(journal, state, snapshots)


def note_overwritten_work(job: Job[State], snapshots: Snapshots) -> None:
    """Record the user's uncommitted work that the agent has overwritten, so that the closing lines can name it."""
    safekeeping = job.state.safekeeping
    if not safekeeping.start:  # a worktree has no file of the user's, and outside git nothing is ever committed
        return
    overwritten = {path for path, _ in _overwritten_work(job.journal, job.state, snapshots)}
    files = tuple(sorted(overwritten - safekeeping.private_files))  # ignored files have a line of their own
    if files != safekeeping.lost_work:
        job.record(WorkLost(files))


def _overwritten_work(journal: Journal, state: State, snapshots: Snapshots) -> Iterator[tuple[str, Entry]]:
    committed = _blobs_at_the_start(state, snapshots.root)
    with suppress(GitError, OSError):  # the snapshots are gone already
        for path, (users, last) in _users_versions(journal, state, snapshots):
            is_uncommitted = users and are_stored(users) and users.blob not in committed
            if users and is_uncommitted and not _has_its_uncommitted_lines(snapshots, path, users, last):
                yield path, users


def _blobs_at_the_start(state: State, root: Path) -> set[str]:
    """List the content of the run's first commit, so that most files need no call of git of their own."""
    start = state.safekeeping.start
    if start and start.commit and state.baseline.touched:
        with suppress(GitError, OSError):  # the repository may be gone
            return {blob for _, blob in stored_in(root, start.commit).values()}
    return set()


def _users_versions(
    journal: Journal, state: State, snapshots: Snapshots
) -> Iterator[tuple[str, tuple[Entry | None, Entry | None]]]:
    """Pair the user's version of each file that the agent changed with the version that the run left."""
    if not state.baseline.touched:
        return
    trees = {state.first_tree}
    for event in journal.events():
        if isinstance(event, Guarded) and event.edited:
            trees.add(event.originals)
    for tree in trees:
        for path, versions in snapshots.changes(tree, state.tree).items():
            if path in state.baseline.touched:
                yield path, versions


def _has_its_uncommitted_lines(snapshots: Snapshots, path: str, users: Entry, last: Entry | None) -> bool:
    """Whether the run's last version still has the lines that the user had written. The agent only added to them."""
    if _is_in_git(snapshots.root, users):
        return True
    if not (last and are_stored(last)):
        return False
    return _lines(snapshots.read(users)) <= _lines(snapshots.read(last)) | _committed_lines(snapshots.root, path)


def _exists_elsewhere(snapshots: Snapshots, path: str, version: Entry) -> bool:
    """Whether the user has since had the version back, or committed it."""
    if _is_in_git(snapshots.root, version):
        return True
    try:
        wanted = _lines(snapshots.read(version))
    except (GitError, OSError):
        return not snapshots.store.exists()
    on_disk: set[bytes] = set()
    with suppress(OSError):
        on_disk = _lines((snapshots.root / path).read_bytes())
    return wanted <= on_disk | _committed_lines(snapshots.root, path)


def _is_in_git(root: Path, version: Entry) -> bool:
    return is_repository(root) and git_try(root, "cat-file", "-e", version.blob) is not None


def _committed_lines(root: Path, path: str) -> set[bytes]:
    if is_repository(root):
        with suppress(GitError):
            return _lines(git(root, "cat-file", "--filters", f"HEAD:{path}"))
    return set()


def _lines(content: bytes) -> set[bytes]:
    return set(content.splitlines())


def _left_by_a_worktree(journal: Journal) -> Iterator[str]:
    """List the ignored files that the agent made in a worktree, which no branch holds."""
    for path in (journal.folder / "ignored").rglob("*"):
        if not path.is_dir():
            yield str(path)
