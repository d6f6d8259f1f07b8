"""Record the copies of the user's ignored files in a run's journal. system/git/ignored_backup.py makes the copies."""

from untilgreen.core import State, listed
from untilgreen.core.run.safekeeping import IgnoredSaved, Loss
from untilgreen.engine.job import Job
from untilgreen.system import EMPTY_TREE, Snapshots
from untilgreen.system.git.ignored_backup import MOST_FILES, IgnoredBackup, Writer
from untilgreen.system.git.snapshot_scope import MOST_BYTES

_NOTES = "ignored-files.json"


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
    if found.lost:  # a snapshot may hold such a file too, if a guard names it or the round stopped ignoring it
        snapshots.keep_private(found.lost)
    tree = snapshots.tree_with(EMPTY_TREE, found.saved) if found.saved else EMPTY_TREE
    if tree != earlier.tree:
        job.record(IgnoredSaved(tree, job.state.round, tuple(losses)))
    elif tuple(losses) != earlier.losses:
        job.record(IgnoredSaved(tree, earlier.round, tuple(losses)))
    backup.save_notes()
    if found.unsaved:
        limit = f"{MOST_BYTES >> 20} MB and {MOST_FILES:,} files"
        job.note(f"No copy is kept of these ignored files, past the limit of {limit}: {listed(found.unsaved)}")
