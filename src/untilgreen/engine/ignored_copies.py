"""Record the copies of the user's ignored files in a run's journal. system/git/ignored_backup.py makes the copies."""

from collections.abc import Iterable

from msgspec.structs import replace

from untilgreen.core import State, listed
from untilgreen.core.run.safekeeping import IgnoredSaved, Loss
from untilgreen.engine.job import Job
from untilgreen.system import EMPTY_TREE, Snapshots
from untilgreen.system.git.ignored_backup import MOST_FILES, IgnoredBackup, Writer
from untilgreen.system.git.snapshot_scope import MOST_BYTES

_NOTES = "ignored-files.json"
_TRIVIAL_BYTES = 8  # two files may well both be empty, or hold `{}`


def update(job: Job[State], snapshots: Snapshots, writer: Writer) -> None:
    """Save what is new among the ignored files, and record which of the user's versions have gone."""
    if job.journal.started.base:  # a worktree has no file of the user's
        return
    notes_file = job.journal.folder / _NOTES
    if not notes_file.exists():  # whatever is there at the first look is the user's
        writer = Writer.PERSON
    backup = IgnoredBackup(snapshots, notes_file)
    found = backup.update(writer)

    earlier = job.state.safekeeping.ignored or IgnoredSaved(EMPTY_TREE, 0)
    losses = [loss for loss in earlier.losses if not backup.has_on_disk(loss.path, loss.version)]
    losses += [Loss(path, version, earlier.round) for path, version in sorted(found.lost.items())]
    duplicates = sorted({*earlier.duplicates, *_duplicates(job.state, snapshots, backup.users_content())})
    if found.lost or duplicates:  # a snapshot holds a lost file if a guard names it, or the round stopped ignoring it
        snapshots.keep_private([*found.lost, *duplicates])
    tree = snapshots.tree_with(EMPTY_TREE, found.saved) if found.saved else EMPTY_TREE
    since_round = earlier.round if tree == earlier.tree else job.state.round
    saved = IgnoredSaved(tree, since_round, tuple(losses), tuple(duplicates))
    if saved != replace(earlier, time=0):
        job.record(saved)
    backup.save_notes()
    if found.unsaved:
        limit = f"{MOST_BYTES >> 20} MB and {MOST_FILES:,} files"
        job.note(f"No copy is kept of these ignored files, past the limit of {limit}: {listed(found.unsaved)}")


def still_copies(state: State, snapshots: Snapshots, paths: Iterable[str]) -> list[str]:
    """Pick the files that were copied from an ignored file, and still have its content."""
    ignored = state.safekeeping.ignored
    if not (ignored and ignored.duplicates):
        return []
    saved = [*snapshots.files(ignored.tree).values(), *(loss.version for loss in ignored.losses)]
    private_blobs = {entry.blob for entry in saved if entry}
    present = snapshots.store_files(path for path in paths if path in ignored.duplicates)
    return [path for path, entry in present.items() if entry and entry.blob in private_blobs]


def _duplicates(state: State, snapshots: Snapshots, users_content: dict[str, str]) -> list[str]:
    """Find the changed files that have exactly the content of an ignored file. `users_content` maps paths to blobs."""
    if not users_content:
        return []
    private_blobs = set(users_content.values())
    matches = {}
    for path, (_, new) in snapshots.changes(state.first_tree, snapshots.latest_tree()).items():
        if new and new.blob in private_blobs and path not in users_content:
            matches[path] = new
    if not matches:
        return []
    at_the_start = snapshots.files(state.first_tree)
    public = {entry for path, entry in at_the_start.items() if path not in users_content}
    private = [path for path, entry in matches.items() if entry not in public]
    return [path for path in private if len(snapshots.read(matches[path])) > _TRIVIAL_BYTES]
