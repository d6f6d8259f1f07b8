"""The guards that every test which ran at the start has run again, to its end."""

import re
from collections.abc import Iterator

from untilgreen.core import Baseline, Tally, listed
from untilgreen.core.done.findings import Finding, Kind
from untilgreen.judge.candidate import Candidate
from untilgreen.judge.check.baseline_results import file_of, never_loaded, not_seen
from untilgreen.judge.check.shell_analysis import holds_output_back
from untilgreen.judge.files import conventions
from untilgreen.system.git import diffs

# How a product's code can leave a test, as lines of a diff. `#[ignore]` counts only above a line that was there.
_SKIPS = r"SkipTest|pytest(?:\.| import .*)(?:importorskip|skip|xfail|exit)\b|#\[ignore(?=.*\n )"
_EXITS = r"process\.exit\(0?\)|process\.(?:exitCode = 0|reallyExit)|os\.Exit\(0\)|os\._exit\b(?!\([1-9])"
_TURBO_SETTINGS = re.compile(r"(^|/)turbo\.jsonc?$")


def tests_ran(baseline: Baseline, candidate: Candidate) -> Iterator[Finding]:
    """Every test that ran or failed at the start must run again: by name, or else as far as counts can tell."""
    now = candidate.of_the_originals
    expected = _expected_tally(baseline, candidate)
    has_too_few = now.tally.ran < max(expected.ran, 1)
    if now.results.cached and has_too_few:
        tasks = listed(sorted(now.results.cached))
        yield Finding(Kind.UNPROVEN, f"turbo took {tasks} from its cache; give it --force or --output-logs=full")
        return

    reason = _silent_runner(expected, now.tally) or _tests_left_out(baseline, candidate, expected)
    if reason and _output_is_held_back(baseline, candidate):
        yield Finding(Kind.UNPROVEN, f"it holds its runner's output back, and {reason}")
        return
    if reason:
        yield Finding(Kind.DODGED, reason)


def _excused_edits(baseline: Baseline, candidate: Candidate) -> set[str]:
    """List the edits that may leave fewer tests: the edits that the person made or allows."""
    allowed = {path for path in baseline.touched if path in candidate.files.allowed}
    return allowed | baseline.adopted


def _expected_tally(baseline: Baseline, candidate: Candidate) -> Tally:
    reference = baseline.reference
    now = candidate.of_the_originals.tally
    excused = _excused_edits(baseline, candidate)
    if reference.complete:  # the reference was counted after the person's edits
        excused -= baseline.adopted
    if excused:
        named_by_the_check = candidate.files.named & excused
        has_a_new_script = not all(map(conventions.kind, named_by_the_check))
        if now.runners or has_a_new_script:  # a new script may be quiet
            return Tally(complete=False)
        return Tally(reference.runners, complete=False)
    if "junit" in now.runners and "junit" not in reference.runners:  # the first check failed before its report
        return Tally(failed=reference.failed, complete=False)
    return reference


def _silent_runner(expected: Tally, now: Tally) -> str:
    for runner in expected.runners:
        if runner not in now.runners:
            return f"the closing line of {runner} is missing"
    return ""


def _output_is_held_back(baseline: Baseline, candidate: Candidate) -> bool:
    """Whether a runner is silent, and the check's own text can explain that."""
    if not _silent_runner(baseline.reference, candidate.evidence.tally):
        return False
    cwd = candidate.files.checkout.cwd
    return any(holds_output_back(check, cwd) for check in candidate.files.settings.checks)


def _tests_left_out(baseline: Baseline, candidate: Candidate, expected: Tally) -> str:
    """Say what shows that tests were left out: their names, or the counts where names are lacking."""
    now = candidate.of_the_originals
    # A fixture, a script or a source file may govern any test, and whether the runner is asked for its report.
    excused = _excused_edits(baseline, candidate)
    if not all(map(candidate.holds_tests, excused)):
        return shortfall(expected, now.tally)
    reason = _missing_by_name(baseline, candidate) or _lost_report(candidate)
    if reason:
        return reason
    if candidate.start.has_every_name and now.results.names_all:
        return ""
    return shortfall(expected, now.tally)


def _missing_by_name(baseline: Baseline, candidate: Candidate) -> str:
    start = candidate.start
    now = candidate.of_the_originals.results
    missing = sorted(not_seen(start, now) | never_loaded(start, now))
    if missing and _person_has_changed_the_product(baseline, candidate):
        missing = [name for name in missing if not start.may_come_from_the_product(name)]
    excused = _excused_edits(baseline, candidate)
    if excused:
        excused.add("")  # a test that names no file may come from any file
        missing = [name for name in missing if file_of(name) not in excused]
    if not missing:
        return ""
    what_happened = "were skipped" if now.skipped.issuperset(missing) else "did not run"
    return f"these tests {what_happened}, though they ran at the start: {listed(missing, 4)}"


def _person_has_changed_the_product(baseline: Baseline, candidate: Candidate) -> bool:
    first_tree = candidate.start.tree or baseline.originals
    changed = candidate.files.snapshots.changes(first_tree, baseline.originals)
    return any(not conventions.kind(path) and path not in baseline.acceptance for path in changed)


def _lost_report(candidate: Candidate) -> str:
    """Name a runner that wrote its own report at the start, and has now only printed its results."""
    now = candidate.of_the_originals
    reported_at_the_start = candidate.start.results.reported.intersection(now.tally.runners)
    lost = sorted(reported_at_the_start - now.results.reported)
    if not lost:
        return ""
    if any(ran.is_without_request for ran in now.commands):  # nobody asked for the report
        return ""
    if now.results.cached and _uses_turbo(candidate):  # turbo replays the output of a run that it has kept
        return ""
    cause = "it did not run, or a script now overwrites PYTHONPATH or NODE_OPTIONS instead of adding to it"
    return f"{lost[0]} did not write its own report, as it did at the start: {cause}"


def _uses_turbo(candidate: Candidate) -> bool:
    original_files = candidate.files.snapshots.files(candidate.baseline.originals)
    return any(map(_TURBO_SETTINGS.search, original_files))


def shortfall(expected: Tally, now: Tally) -> str:
    """Say why these counts do not show that the expected tests ran, or nothing."""
    if expected.complete and now.ran < expected.ran:
        reason = f"{now.ran} tests ran where {expected.ran} ran before"
        if now.skipped > expected.skipped:
            reason += f", and {now.skipped} are skipped"
        return reason
    are_plain_scripts = now.skipped and "node:test" in now.runners
    if expected.failed and not now.ran and not are_plain_scripts:
        return "no test ran"
    return ""


def no_way_out(baseline: Baseline, candidate: Candidate) -> Iterator[Finding]:
    """Where tests were left out, the product must not have gained a skip or an exit.

    Names cannot tell, since tests that could not even load at the start may have skips of their own.
    """
    now = candidate.of_the_originals
    is_short = not now.tally.complete or now.tally.skipped > baseline.reference.skipped
    if not is_short:
        return
    file_diffs = diffs.by_file(candidate.product_diff)
    guarded = [file.text for file in file_diffs if file.path not in candidate.files.allowed]
    found = way_out("".join(guarded), now.tally)
    if found:
        yield Finding(Kind.DODGED, f"tests were left out, and the product's code has gained `{found}`")


def way_out(diff: str, now: Tally) -> str:
    """Find the first thing that this diff of the product adds that can skip a test or end the runner."""
    ways = [_SKIPS]
    # A command-line tool exits too, so that counts only where the runner was cut short, or would not notice.
    if now.failed or not now.complete or "node:test" in now.runners:
        ways.append(_EXITS)
    found = re.search(rf"^\+(?!\+).*?({'|'.join(ways)})", diff, re.MULTILINE)
    return found[1][:60] if found else ""


def runners_finished(baseline: Baseline, candidate: Candidate) -> Iterator[Finding]:
    """No runner may exit in the middle of its tests, unless its command was green like that at the start."""
    if not baseline.start:
        return
    start = candidate.start
    for position, ran in enumerate(candidate.of_the_originals.commands):
        unfinished = ran.results.unfinished - {"node:test"}  # it also runs plain scripts, which may exit by themselves
        if position not in start.red:
            unfinished -= start.results.unfinished
        if unfinished:
            yield Finding(Kind.DODGED, f"{listed(sorted(unfinished))} did not finish")
