"""A run's work as a patch, for `loop diff` and for the same subcommand inside an agent."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from untilgreen.core import Entries, Round, UsageError, rounds, text
from untilgreen.core.records import are_stored
from untilgreen.system import Journal, Snapshots, Workspace


class Patch(NamedTuple):
    content: bytes
    unstored: list[str]  # changed files that no snapshot holds


def patch_of_a_run(journal: Journal, number: int | None) -> Patch:
    """Give the work of round `number`, or else of the whole run."""
    state = journal.state()
    if number:
        row = round_of(journal, number)
        before, after = row.before, row.tree
        work = set(row.work.changed if row.work else ())
    else:
        before, after = state.first_tree, state.ratchet.best_tree or state.tree
        work = set(state.baseline.touched)
    work -= state.tests_first.unseen
    work -= state.safekeeping.private_files
    if not work:
        return Patch(b"", [])

    snapshots = snapshots_of(journal)
    changed: Entries = {}
    unstored = []
    for path, (old, new) in snapshots.changes(before, after).items():
        if path in work and are_stored(old, new):
            changed[path] = new
        elif path in work:
            unstored.append(path)
    if not changed:
        return Patch(b"", unstored)
    return Patch(snapshots.diff(before, snapshots.tree_with(before, changed), binary=True), unstored)


def snapshots_of(journal: Journal) -> Snapshots:
    return Snapshots(Workspace(Path(journal.started.root)))


def round_of(journal: Journal, number: int) -> Round:
    rows = {row.number: row for row in rounds(journal.events()) if row.work or row.number == 0}
    if number not in rows:
        raise UsageError(f"Run {journal.run} has no snapshot of round {number}. It has: {sorted(rows) or 'none'}.")
    return rows[number]


def on_unstored(paths: Collection[str]) -> str:
    return f"warning: too large or unreadable for a snapshot, and so left out: {text.listed(sorted(paths))}"
