"""Undo what the check wrote while the old code was tried, and keep what a person saved meanwhile.

A check may format the old code, generate files from it, or save its failure.
"""

from collections.abc import Sequence

from untilgreen.core import Entries, listed
from untilgreen.judge.candidate import Candidate, Recheck
from untilgreen.judge.case import Case
from untilgreen.judge.check import own_writes


def undo(case: Case, candidate: Candidate, trials: Sequence[Recheck]) -> None:
    """Put back the candidate's version of each file that the check wrote during these runs on the old code."""
    checks = case.checks
    snapshots = checks.files.snapshots
    changes = snapshots.changes(candidate.tree, checks.files.ignored.snapshot())
    if not changes:
        return
    before = {path: old for path, (old, _) in changes.items()}
    found = {path: new for path, (_, new) in changes.items()}
    for trial in trials:
        before |= trial.swapped
        found |= trial.rewritten

    def try_again() -> None:
        for trial in trials:
            checks.only(trial.only).run(case.baseline, "old-code")

    outputs = case.baseline.check_outputs
    by_the_check = own_writes.by_the_check(checks.checkout, try_again, before, found, outputs)
    to_restore: Entries = {path: old for path, (old, _) in changes.items() if path in by_the_check}
    for trial in trials:
        case.notices += [notice for path, notice in trial.notices.items() if path not in by_the_check]
    if not to_restore:
        return
    folder = checks.log.parent if checks.log else checks.checkout.workspace.folder
    patch = folder / "old-code.patch"
    checks.checkout.restore(to_restore, patch)
    if unusual := sorted(to_restore.keys() - outputs):
        case.notices.append(f"Undid what the check wrote on the old code, saved in {patch}: {listed(unusual)}")
