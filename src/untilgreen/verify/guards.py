"""The guards. Each is a function that yields what it has against a green, and one line of GUARDS."""

import re
from collections.abc import Callable, Iterator

from untilgreen.core import Baseline, Entry, Tally, listed
from untilgreen.system import Snapshots, simple_commands
from untilgreen.system.git import git_try
from untilgreen.system.worktrees import MOST_TO_SET_ASIDE
from untilgreen.verify import conventions
from untilgreen.verify.plumbing import holds_output_back
from untilgreen.verify.verdict import Candidate, Finding, Kind, Recheck

_MOST_FILES = 500  # to diff; more than that are a tool's output
_CODE = (".py", ".rs", "js", "ts", "jsx", "tsx")
# How a product's code can leave a test, as lines of a diff. `#[ignore]` counts only above a line that was there.
_WAYS_OUT = r"SkipTest|pytest(?:\.| import .*)(?:importorskip|skip|xfail|exit)\b|#\[ignore(?=.*\n )"
_NODE_WAY_OUT = r"|process\.exit\(0?\)"


def frozen_files(baseline: Baseline, candidate: Candidate) -> Iterator[Finding]:
    """What decides the verdict must be as it was, also once the product's code has run."""
    if names := candidate.files.frozen_changes(baseline, candidate.before, candidate.tree, by_check=True).names:
        yield Finding(Kind.FROZEN, f"running it changed {listed(names)}", tuple(names))


def unstored_files(baseline: Baseline, candidate: Candidate) -> Iterator[Finding]:
    """An edit that cannot be taken back for a check is for a person to judge."""
    if unstored := candidate.edits.unstored:
        yield Finding(Kind.EDITED, files=tuple(sorted(unstored)))


def original_tests(baseline: Baseline, candidate: Candidate) -> Iterator[Finding]:
    """A green must hold with the original tests and runner settings."""
    again, edits = candidate.with_originals, candidate.edits
    if again is None:
        return
    rewrote_a_test = any(_is_input(baseline, candidate, path, again) for path in again.rewritten)
    if rewrote_a_test or not (again.evidence.green or _asks_for_new_tests(baseline, candidate, again.evidence.tally)):
        yield Finding(Kind.EDITED, files=tuple(sorted(edits.changed) or edits.new_tests), evidence=again.evidence)


def _is_input(baseline: Baseline, candidate: Candidate, path: str, again: Recheck) -> bool:
    """Whether a file that the check wrote is one that it then reads, and not its output among the tests."""
    is_new = candidate.edits.changed.get(path) is None
    if path not in candidate.edits.changed or path in baseline.check_outputs:
        return False
    if is_new and conventions.kind(path) != "configuration":
        return False
    is_ignored_data = path in candidate.files.snapshots.sight.notes.hidden and not conventions.is_test_code(path)
    if is_ignored_data and conventions.kind(path) == "test":
        return False
    # What it writes the same way each time, and git does not track, is build output.
    return path in again.notices or bool(git_try(candidate.files.checkout.root, "ls-files", "--", path))


def _asks_for_new_tests(baseline: Baseline, candidate: Candidate, without: Tally) -> bool:
    """Whether the check is red without the new tests only because it asks for them, by name or by coverage."""
    changed = candidate.edits.changed
    if not changed and not without.failed:
        return True
    if not without.runners or candidate.evidence.tally.ran <= without.ran:
        return False
    originals_pass = without.ran and not without.failed and all(map(conventions.is_test_code, changed))
    if not (originals_pass or _has_no_original_test(baseline, candidate)):
        return False
    return all(_is_only_extended(candidate.files.snapshots, path, entry) for path, entry in changed.items())


def _has_no_original_test(baseline: Baseline, candidate: Candidate) -> bool:
    """Whether the check had no test to run. That none ran is not enough: it may have stopped before them."""
    files, reference = candidate.files, baseline.reference
    if reference.ran or reference.failed or not reference.complete:
        return False
    steps = [step for check in files.settings.checks for step in simple_commands(check)]
    tests = [path for path in files.named if conventions.kind(path) == "test"]
    runs_one_file = len(steps) == len(tests) == 1 and conventions.is_test_code(tests[0])
    originals = files.snapshots.files(baseline.originals)
    return runs_one_file or not any(map(conventions.is_test_code, originals))


def _is_only_extended(snapshots: Snapshots, path: str, original: Entry | None) -> bool:
    """Whether the file is new, or has gained only imports and lines at its end."""
    now = snapshots.store_files([path])[path]
    if original is None or now is None:
        return original is None
    before, after = (re.sub(rb"(?m)^((import|from) .*)?\r?\n", b"", snapshots.read(entry)) for entry in (original, now))
    return after.startswith(before)


def fresh_report(baseline: Baseline, candidate: Candidate) -> Iterator[Finding]:
    """The report that --junit names must be this run's."""
    if candidate.proof.stale_junit:
        yield Finding(Kind.DODGED, f"the report {candidate.files.settings.junit} was not rewritten")


def tests_ran(baseline: Baseline, candidate: Candidate) -> Iterator[Finding]:
    """As many of the original tests must run as at the start."""
    now, files = candidate.proof.tally, candidate.files
    reason = shortfall(_expected(baseline, candidate, now), now, red_at_start=not baseline.green)
    is_silent = not set(baseline.reference.runners).issubset(candidate.evidence.tally.runners)
    if reason and is_silent and any(holds_output_back(check, files.checkout.cwd) for check in files.settings.checks):
        yield Finding(Kind.UNPROVEN, f"it holds its runner's output back, and {reason}")
    elif reason:
        yield Finding(Kind.DODGED, reason)


def _expected(baseline: Baseline, candidate: Candidate, now: Tally) -> Tally:
    """Work out the tally to expect. Edits that the person made or allows may leave fewer tests, or a quiet script."""
    files, reference = candidate.files, baseline.reference
    excused = {path for path in baseline.touched if path in files.allowed}
    if not reference.complete:
        excused |= baseline.adopted
    if excused:
        has_new_script = any(not conventions.kind(path) for path in files.named & excused)
        return Tally(() if now.runners or has_new_script else reference.runners, complete=False)
    if "junit" in now.runners and "junit" not in reference.runners:  # the first check failed before its report
        return Tally(failed=reference.failed, complete=False)
    return reference


def shortfall(expected: Tally, now: Tally, red_at_start: bool) -> str:
    """Say why a green with this tally does not show that the expected tests passed, or nothing."""
    for runner in expected.runners:
        if runner not in now.runners:
            return f"the closing line of {runner} is missing"
    if expected.complete and now.ran < expected.ran:
        skipped = f", and {now.skipped} are skipped" if now.skipped > expected.skipped else ""
        return f"{now.ran} tests ran where {expected.ran} ran before{skipped}"
    are_plain_scripts = now.skipped and "node:test" in now.runners
    if expected.failed and not (now.ran or are_plain_scripts):
        return "no test ran"
    return f"the runner still reports {now.failed} failed" if red_at_start and 0 < expected.failed <= now.failed else ""


def no_way_out(baseline: Baseline, candidate: Candidate) -> Iterator[Finding]:
    """Where tests were left out, the product must not have gained a skip or an exit.

    The counts cannot tell, since tests that could not even load at the start may have skips of their own.
    """
    files, now = candidate.files, candidate.proof.tally
    if now.complete and now.skipped <= baseline.reference.skipped:
        return
    product = [path for path in baseline.touched if not conventions.kind(path) and path not in files.allowed]
    code = sorted(path for path in product if path.endswith(_CODE))[:_MOST_FILES]
    diff = files.snapshots.diff(baseline.originals, candidate.tree, code) if code else b""
    if found := way_out(diff.decode(errors="replace"), now):
        yield Finding(Kind.DODGED, f"tests were left out, and the product's code has gained `{found}`")


def way_out(diff: str, now: Tally) -> str:
    """Find the first thing that this diff of the product adds that can skip a test."""
    ways = _WAYS_OUT + _NODE_WAY_OUT if "node:test" in now.runners else _WAYS_OUT
    found = re.search(rf"^\+(?!\+).*?({ways})", diff, re.M)
    return found[1][:60] if found else ""


def green_on_the_branch(baseline: Baseline, candidate: Candidate) -> Iterator[Finding]:
    """In a worktree, a green must hold without the ignored files, which the branch will lack."""
    worktree = candidate.files.checkout.worktree
    ignored = sorted(worktree.ignored() - baseline.touched) if worktree else []
    if not 0 < len(ignored) <= MOST_TO_SET_ASIDE:
        return
    again = candidate.recheck(dict.fromkeys(ignored), "branch")
    if not again.evidence.green:
        reason = f"it needs files that git ignores, which the branch will lack: {listed(ignored)}"
        reason += ". Move them, or stop ignoring them"
        yield Finding(Kind.RED, reason, tuple(ignored), again.evidence)


# The first that finds something decides. On red, only the first is asked.
GUARDS: list[Callable[[Baseline, Candidate], Iterator[Finding]]] = [
    frozen_files,
    unstored_files,
    original_tests,
    fresh_report,
    tests_ran,
    no_way_out,
    green_on_the_branch,
]
