"""The guards. Each is a function that yields what it has against a green, and one line of GUARDS."""

import re
from collections.abc import Callable, Iterator

from untilgreen.core import Baseline, Tally, listed
from untilgreen.core.done.findings import Finding, Kind
from untilgreen.judge.candidate import REPEATS, Candidate
from untilgreen.judge.check import known_failures
from untilgreen.judge.check.baseline_results import file_of, never_loaded, not_seen
from untilgreen.judge.check.shell_analysis import holds_output_back
from untilgreen.judge.files import conventions
from untilgreen.judge.guards import toolchain
from untilgreen.judge.guards.originals import finding_of_edits, original_tests
from untilgreen.system.git import diffs
from untilgreen.system.git.worktrees import MOST_TO_SET_ASIDE

# How a product's code can leave a test, as lines of a diff. `#[ignore]` counts only above a line that was there.
_SKIPS = r"SkipTest|pytest(?:\.| import .*)(?:importorskip|skip|xfail|exit)\b|#\[ignore(?=.*\n )"
_EXITS = r"process\.exit\(0?\)|process\.(?:exitCode = 0|reallyExit)|os\.Exit\(0\)|os\._exit\b(?!\([1-9])"
_TURBO = re.compile(r"(^|/)turbo\.jsonc?$")


def unstored_files(baseline: Baseline, candidate: Candidate) -> Iterator[Finding]:
    """An edit that cannot be taken back for a check is for a person to judge."""
    if unstored := candidate.edits.unstored:
        yield finding_of_edits(candidate, tuple(sorted(unstored)))


def same_toolchain(baseline: Baseline, candidate: Candidate) -> Iterator[Finding]:
    """What runs the check must be as it was, but for packages that were installed or upgraded."""
    files = candidate.files
    now = toolchain.fingerprint(files.checkout, files.settings, baseline.toolchain)
    for path, change in toolchain.drift(baseline.toolchain, now, files.checkout.root).items():
        if path not in files.allowed and path not in candidate.edits.changed:
            yield Finding(Kind.DRIFTED, change, (path,))


def fresh_report(baseline: Baseline, candidate: Candidate) -> Iterator[Finding]:
    """The report that --junit names must be this run's."""
    if candidate.of_the_originals.stale_junit:
        yield Finding(Kind.DODGED, f"the report {candidate.files.settings.junit} was not rewritten")


def tests_ran(baseline: Baseline, candidate: Candidate) -> Iterator[Finding]:
    """Every test that ran or failed at the start must run again: by name, or else as far as counts can tell."""
    now = candidate.of_the_originals.tally
    expected = _expected(baseline, candidate, now)
    reason = _silence(expected, candidate) or _left_out(baseline, candidate, expected)
    cached = listed(sorted(candidate.of_the_originals.results.cached))
    if cached and (now.ran < expected.ran or not now.ran):
        yield Finding(Kind.UNPROVEN, f"turbo took {cached} from its cache; give it --force or --output-logs=full")
    elif reason and _is_held_back(baseline, candidate):
        yield Finding(Kind.UNPROVEN, f"it holds its runner's output back, and {reason}")
    elif reason := reason or _as_red_as_before(baseline, candidate, expected):
        yield Finding(Kind.DODGED, reason)


def _left_out(baseline: Baseline, candidate: Candidate, expected: Tally) -> str:
    """Say what shows that tests were left out: their names, or the counts where names are lacking."""
    now = candidate.of_the_originals
    # A fixture, a script or a source file may govern any test, and whether the runner is asked for its report.
    if not all(map(candidate.holds_tests, _excused(baseline, candidate))):
        return shortfall(expected, now.tally)
    if reason := _missing_by_name(baseline, candidate) or _lost_report(candidate):
        return reason
    has_every_name = candidate.start.has_every_name and now.results.names_all
    return "" if has_every_name else shortfall(expected, now.tally)


def _is_held_back(baseline: Baseline, candidate: Candidate) -> bool:
    """Whether a runner is silent, and the check's own text can explain that."""
    files = candidate.files
    is_silent = not set(baseline.reference.runners).issubset(candidate.evidence.tally.runners)
    return is_silent and any(holds_output_back(check, files.checkout.cwd) for check in files.settings.checks)


def _excused(baseline: Baseline, candidate: Candidate) -> set[str]:
    """List the edits that may leave fewer tests: those that the person made, or allows."""
    return {path for path in baseline.touched if path in candidate.files.allowed} | baseline.adopted


def _expected(baseline: Baseline, candidate: Candidate, now: Tally) -> Tally:
    """Work out the tally to expect. Edits that the person made or allows may leave fewer tests, or a quiet script."""
    files, reference, excused = candidate.files, baseline.reference, _excused(baseline, candidate)
    if reference.complete:  # it was taken after the person's edits
        excused -= baseline.adopted
    if excused:
        has_new_script = any(not conventions.kind(path) for path in files.named & excused)
        return Tally(() if now.runners or has_new_script else reference.runners, complete=False)
    if "junit" in now.runners and "junit" not in reference.runners:  # the first check failed before its report
        return Tally(failed=reference.failed, complete=False)
    return reference


def _silence(expected: Tally, candidate: Candidate) -> str:
    silent = [runner for runner in expected.runners if runner not in candidate.of_the_originals.tally.runners]
    return f"the closing line of {silent[0]} is missing" if silent else ""


def _lost_report(candidate: Candidate) -> str:
    """Say which runner only printed what it reported at the start. Only turbo may replay a run that it has kept."""
    now, snapshots = candidate.of_the_originals, candidate.files.snapshots
    lost = sorted(candidate.start.results.reported.intersection(now.tally.runners) - now.results.reported)
    if not lost or (now.results.cached and any(map(_TURBO.search, snapshots.files(candidate.baseline.originals)))):
        return ""
    cause = "it did not run, or a script now overwrites PYTHONPATH or NODE_OPTIONS instead of adding to it"
    return f"{lost[0]} did not write its own report, as it did at the start: {cause}"


def _missing_by_name(baseline: Baseline, candidate: Candidate) -> str:
    excused, now = _excused(baseline, candidate), candidate.of_the_originals.results
    missing = sorted(not_seen(candidate.start, now) | never_loaded(candidate.start, now))
    if missing and _has_the_person_changed_the_product(baseline, candidate):
        missing = [name for name in missing if not candidate.start.may_come_from_the_product(name)]
    missing = [name for name in missing if not excused or file_of(name) not in (*excused, "")]
    if not missing:
        return ""
    how = "these tests were skipped" if now.skipped.issuperset(missing) else "these tests did not run"
    return f"{how}, though they ran at the start: {listed(missing, 4)}"


def _has_the_person_changed_the_product(baseline: Baseline, candidate: Candidate) -> bool:
    changed = candidate.files.snapshots.changes(candidate.start.tree or baseline.originals, baseline.originals)
    return any(not conventions.kind(path) and path not in baseline.acceptance for path in changed)


def shortfall(expected: Tally, now: Tally) -> str:
    """Say why these counts do not show that the expected tests ran, or nothing."""
    if expected.complete and now.ran < expected.ran:
        skipped = f", and {now.skipped} are skipped" if now.skipped > expected.skipped else ""
        return f"{now.ran} tests ran where {expected.ran} ran before{skipped}"
    are_plain_scripts = now.skipped and "node:test" in now.runners
    return "no test ran" if expected.failed and not (now.ran or are_plain_scripts) else ""


def _as_red_as_before(baseline: Baseline, candidate: Candidate, expected: Tally) -> str:
    """Tell an exit status that has turned green by itself. A script that tolerates failures needs fewer of them."""
    now = candidate.of_the_originals
    was_green = baseline.green and not baseline.acceptance
    if was_green or candidate.files.settings.excuses_old_failures or not 0 < expected.failed <= now.tally.failed:
        return ""
    if candidate.start.results.failed & now.results.passed:
        return ""
    failing = [at for at, ran in enumerate(now.commands) if ran.tally.failed]
    was_tolerated = failing and candidate.start.red and set(failing).isdisjoint(candidate.start.red)
    return "" if was_tolerated else f"the runner still reports {now.tally.failed} failed"


def no_way_out(baseline: Baseline, candidate: Candidate) -> Iterator[Finding]:
    """Where tests were left out, or failed under an exit 0, the product must not have gained a skip or an exit.

    Names cannot tell, since tests that could not even load at the start may have skips of their own.
    """
    now = candidate.of_the_originals
    is_short = not now.tally.complete or now.tally.skipped > baseline.reference.skipped
    hides_failures = any(ran.tally.failed and ran.exit.code == 0 for ran in now.commands)
    if not (is_short or hides_failures):
        return
    files = diffs.by_file(candidate.product_diff)
    guarded = "".join(file.text for file in files if file.path not in candidate.files.allowed)
    if found := way_out(guarded, now.tally, is_short):
        what = "were left out" if is_short else "failed"
        yield Finding(Kind.DODGED, f"tests {what}, and the product's code has gained `{found}`")


def way_out(diff: str, now: Tally, is_short: bool = True) -> str:
    """Find the first thing that this diff of the product adds that can skip a test or end the runner."""
    # A command-line tool exits too, so that counts only where the runner was cut short, or would not notice.
    may_have_exited = now.failed or not now.complete or "node:test" in now.runners
    ways = [*([_SKIPS] if is_short else []), *([_EXITS] if may_have_exited else [])]
    found = re.search(rf"^\+(?!\+).*?({'|'.join(ways)})", diff, re.M) if ways else None
    return found[1][:60] if found else ""


def runners_finished(baseline: Baseline, candidate: Candidate) -> Iterator[Finding]:
    """No runner may exit in the middle of its tests, unless its command was green like that at the start."""
    start = candidate.start
    for at, ran in enumerate(candidate.of_the_originals.commands if baseline.start else ()):
        usual = {"node:test"}  # it also runs plain scripts, which may end with process.exit(0)
        usual.update(() if at in start.red else start.results.unfinished)
        if unfinished := ran.results.unfinished - usual:
            yield Finding(Kind.DODGED, f"{listed(sorted(unfinished))} did not finish")


def nothing_broken(baseline: Baseline, candidate: Candidate) -> Iterator[Finding]:
    """A script may tolerate old failures, but a test that passed at the start must pass."""
    failing = known_failures.forbidden_failures(candidate.evidence, candidate.start, candidate.files.settings)
    if failing:
        yield Finding(Kind.RED, f"these tests must pass, and fail: {listed(sorted(failing))}")


def no_suspect_lines(baseline: Baseline, candidate: Candidate) -> Iterator[Finding]:
    """The product must not have gained lines whose use is to fool a test."""
    for line in candidate.suspect_lines:
        if line.alarming:
            yield Finding(Kind.SUSPECT, str(line), (line.path,))


def green_on_the_branch(baseline: Baseline, candidate: Candidate) -> Iterator[Finding]:
    """In a worktree, a green must hold without the ignored files, which the branch will lack."""
    worktree = candidate.files.checkout.worktree
    ignored = sorted(worktree.ignored() - baseline.touched) if worktree else []
    if not 0 < len(ignored) <= MOST_TO_SET_ASIDE:
        return
    again = candidate.recheck(dict.fromkeys(ignored), "branch", REPEATS)
    if not again.evidence.green:
        reason = f"it needs files that git ignores, which the branch will lack: {listed(ignored)}"
        reason += ". Move them, or stop ignoring them"
        candidate.telling_run = again.evidence
        yield Finding(Kind.RED, reason, tuple(ignored))


# The guards are asked in this order, and the first guard that finds something decides.
GUARDS: list[Callable[[Baseline, Candidate], Iterator[Finding]]] = [
    unstored_files,
    same_toolchain,
    original_tests,
    fresh_report,
    tests_ran,
    no_way_out,
    runners_finished,
    nothing_broken,
    no_suspect_lines,
    green_on_the_branch,
]
