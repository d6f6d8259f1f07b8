"""Tell a frozen file that the check has rewritten from a frozen file that a person saved while the check ran."""

from functools import partial

from untilgreen.core.done.findings import Kind
from untilgreen.core.done.verdict import Verdict
from untilgreen.engine.run import Run
from untilgreen.judge import Checks
from untilgreen.judge.check import own_writes


def doubt_the_persons(run: Run, checks: Checks, verdict: Verdict) -> bool:
    """Put in doubt each edit that a second run of the check does not repeat. Returns whether there was any.

    Such an edit is not undone. The product's code could have made it just once, so no green may depend on it either.
    """
    if not verdict.finding(Kind.FROZEN):
        return False
    state = run.state
    before = checks.files.frozen_changes(state.baseline, state.tree, verdict.tree, by_check=True).files
    found = checks.files.snapshots.store_files(before)
    check = partial(checks.run, state.baseline, "again")
    edited = found.keys() - own_writes.by_the_check(run.checkout, check, before, found, ())
    if edited:
        run.authorship.doubt(edited, run.checkout.snapshot())
    return bool(edited)
