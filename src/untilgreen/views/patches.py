"""A run's work as a patch, for `loop diff` and for the same subcommand inside an agent."""

from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from untilgreen.core import Entries, Round, UsageError, rounds, text
from untilgreen.core.records import are_stored
from untilgreen.system import Journal, Snapshots, Workspace


class Patch(NamedTuple):
    content: bytes
    warnings: list[str]  # about the changed files that are left out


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
    private = work & state.safekeeping.private_files
    work -= private
    warnings = [_on_private(private)] if private else []
    if not work:
        return Patch(b"", warnings)

    snapshots = snapshots_of(journal)
    changed: Entries = {}
    unstored = []
    for path, (old, new) in snapshots.changes(before, after).items():
        if path in work and are_stored(old, new):
            changed[path] = new
        elif path in work:
            unstored.append(path)
    if unstored:
        warnings.append(on_unstored(unstored))
    if not changed:
        return Patch(b"", warnings)
    return Patch(snapshots.diff(before, snapshots.tree_with(before, changed), binary=True), warnings)


def snapshots_of(journal: Journal) -> Snapshots:
    return Snapshots(Workspace(Path(journal.started.root)))


def round_of(journal: Journal, number: int) -> Round:
    rows = {row.number: row for row in rounds(journal.events()) if row.work or row.number == 0}
    if number not in rows:
        raise UsageError(f"Run {journal.run} has no snapshot of round {number}. It has: {sorted(rows) or 'none'}.")
    return rows[number]


def on_unstored(paths: Collection[str]) -> str:
    return f"warning: too large or unreadable for a snapshot, and so left out: {text.listed(sorted(paths))}"


def _on_private(paths: Collection[str]) -> str:
    return f"warning: left out, because they may hold the content of an ignored file: {text.listed(sorted(paths))}"
