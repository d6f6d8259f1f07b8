"""The guard for work that the loop has merged for an agent to finish."""

from collections.abc import Iterator

from untilgreen.core import Baseline, listed
from untilgreen.core.done.findings import Finding, Kind
from untilgreen.core.records import are_stored
from untilgreen.judge.candidate import Candidate
from untilgreen.system.git import merges


def no_conflict_markers(baseline: Baseline, candidate: Candidate) -> Iterator[Finding]:
    """The markers of our own merge must be gone, also from files that no test reads."""
    checkout = candidate.files.checkout
    if not checkout.worktree:  # the loop merges nowhere else
        return
    marked = []
    for path, (_, new) in checkout.snapshots.changes(baseline.originals, candidate.tree).items():
        file = checkout.root / path
        if new and are_stored(new) and file.is_file() and merges.has_our_markers(file.read_bytes()):
            marked.append(path)
    if marked:
        yield Finding(Kind.RED, f"conflict markers are left in {listed(marked)}", tuple(marked))
