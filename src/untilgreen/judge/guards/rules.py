"""The guards. Each is a function that yields what it has against a green, and one line of GUARDS."""

from collections.abc import Callable, Iterator

from untilgreen.core import Baseline, listed
from untilgreen.core.done.findings import Finding, Kind
from untilgreen.judge.candidate import REPEATS, Candidate
from untilgreen.judge.guards import attendance, conflicts, exits, originals, silencing, source_tricks, toolchain
from untilgreen.system.git.worktrees import MOST_TO_SET_ASIDE


def unstored_files(baseline: Baseline, candidate: Candidate) -> Iterator[Finding]:
    """An edit that cannot be taken back for a check is for a person to judge."""
    unstored = sorted(candidate.edits.unstored)
    if unstored:
        yield originals.finding_of_edits(candidate, tuple(unstored))


def same_toolchain(baseline: Baseline, candidate: Candidate) -> Iterator[Finding]:
    """What runs the check must be as it was, but for packages that were installed or upgraded."""
    files = candidate.files
    now = toolchain.fingerprint(files.checkout, files.settings, baseline.toolchain)
    changes = toolchain.drift(baseline.toolchain, now, files.checkout.root)
    for path, change in changes.items():
        if path not in files.allowed and path not in candidate.edits.changed:
            yield Finding(Kind.DRIFTED, change, (path,))


def fresh_report(baseline: Baseline, candidate: Candidate) -> Iterator[Finding]:
    """The report that --junit names must be this run's."""
    if candidate.of_the_originals.stale_junit:
        yield Finding(Kind.DODGED, f"the report {candidate.files.settings.junit} was not rewritten")


def no_suspect_lines(baseline: Baseline, candidate: Candidate) -> Iterator[Finding]:
    """The product must not have gained lines whose use is to fool a test."""
    for line in candidate.suspect_lines:
        if line.alarming:
            yield Finding(Kind.SUSPECT, str(line), (line.path,))


def green_on_the_branch(baseline: Baseline, candidate: Candidate) -> Iterator[Finding]:
    """In a worktree, a green must hold without the ignored files, which the branch will lack."""
    worktree = candidate.files.checkout.worktree
    if worktree is None:
        return
    ignored = sorted(worktree.ignored() - baseline.touched)
    if not 0 < len(ignored) <= MOST_TO_SET_ASIDE:
        return
    without_them = candidate.recheck(dict.fromkeys(ignored), "branch", REPEATS).evidence
    if without_them.green:
        return
    candidate.telling_run = without_them
    reason = f"it needs files that git ignores, which the branch will lack: {listed(ignored)}"
    yield Finding(Kind.RED, f"{reason}. Move them, or stop ignoring them", tuple(ignored))


# The guards are asked in this order, and the first guard that finds something decides.
GUARDS: list[Callable[[Baseline, Candidate], Iterator[Finding]]] = [
    conflicts.no_conflict_markers,
    unstored_files,
    same_toolchain,
    originals.original_tests,
    fresh_report,
    attendance.tests_ran,
    attendance.no_way_out,
    attendance.runners_finished,
    exits.no_exit_behind_printed_results,
    no_suspect_lines,
    source_tricks.no_special_cases,
    source_tricks.no_equality_that_does_the_work,
    source_tricks.green_in_another_order,
    silencing.no_needed_silencer,
    green_on_the_branch,
]
