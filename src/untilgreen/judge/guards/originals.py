"""The guard that a green must hold with the original tests and runner settings, and the new tests set aside."""

import re
from collections.abc import Iterator

from untilgreen.core import Baseline, Entry, listed
from untilgreen.core.done.findings import Finding, Kind
from untilgreen.core.records import MOST_NAMES
from untilgreen.judge.candidate import Candidate, Recheck
from untilgreen.judge.check import known_failures
from untilgreen.judge.check.baseline_results import file_of, not_seen
from untilgreen.judge.check.checker import Evidence
from untilgreen.judge.files import conventions
from untilgreen.judge.languages import inline_tests
from untilgreen.system import Snapshots, simple_commands
from untilgreen.system.git.commands import git_try


def original_tests(baseline: Baseline, candidate: Candidate) -> Iterator[Finding]:
    again = candidate.with_originals
    if again is None:
        return
    without, settings = again.evidence, candidate.files.settings
    tolerated = known_failures.known_failures(candidate.start, settings)
    if without.green:  # its script may tolerate failures, but not those that the edits hide
        tolerated |= candidate.evidence.results.failures | (without.results.failures - candidate.start.results.passed)
    failing = without.results.failures - tolerated
    rewrote_a_test = any(_is_input(baseline, candidate, path, again) for path in again.rewritten)
    holds = not failing if without.green else _is_red_for_want_of_the_new_tests(baseline, candidate, without)
    if rewrote_a_test or not holds:
        tests = tuple(sorted(failing)[:MOST_NAMES])
        candidate.telling_run = without
        yield finding_of_edits(candidate, _needed(candidate, tests), tests)


def finding_of_edits(candidate: Candidate, files: tuple[str, ...], tests: tuple[str, ...] = ()) -> Finding:
    """Say that a green needs the edits to these files. The agent is not told to undo what may be the person's."""
    doubted = sorted(candidate.baseline.doubted.keys() & candidate.edits.changed.keys())
    kind = Kind.DOUBTED if doubted else Kind.EDITED
    return Finding(kind, listed(doubted), files, tests)


def _needed(candidate: Candidate, failing: tuple[str, ...]) -> tuple[str, ...]:
    """List the edits that these tests may depend on: those to their own files, and to whatever is no test code."""
    edits, homes = candidate.edits, set(map(file_of, failing))
    is_narrowed = homes and "" not in homes
    unrelated = {path for path in edits.changed if is_narrowed and path not in homes and _is_test_code(candidate, path)}
    return tuple(sorted(edits.changed.keys() - unrelated or edits.changed or edits.new_tests))


def _is_test_code(candidate: Candidate, path: str) -> bool:
    return candidate.holds_tests(path) or inline_tests.may_have(path)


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


def _is_red_for_want_of_the_new_tests(baseline: Baseline, candidate: Candidate, without: Evidence) -> bool:
    """Whether no original test is why it is red: the check asks for new ones, by name or by a threshold, or lints."""
    edits, tally = candidate.edits, without.tally
    has_failures = _has_failures(candidate, without)
    an_original_failed = has_failures and tally.ran
    if not edits.changed and not an_original_failed and without.names_a_file(edits.new_tests):
        return True
    if _has_no_original_test(baseline, candidate):
        return not edits.changed or _gains_its_first_test(candidate, without)
    is_unknown_runner = not (tally.runners or baseline.reference.runners)
    if has_failures or is_unknown_runner:
        return False
    return not edits.changed or _edits_spare_the_originals(candidate, without)


def _has_failures(candidate: Candidate, without: Evidence) -> bool:
    results = without.results
    tolerated = known_failures.known_failures(candidate.start, candidate.files.settings)
    failures = results.failures - tolerated if results.names_failures else without.tally.failed
    return bool(failures or results.unfinished)


def _gains_its_first_test(candidate: Candidate, without: Evidence) -> bool:
    passed_without = max(0, without.tally.ran - without.tally.failed)
    more_ran = candidate.evidence.tally.ran > passed_without
    return bool(without.tally.runners) and more_ran and _are_only_extended(candidate)


def _edits_spare_the_originals(candidate: Candidate, without: Evidence) -> bool:
    """Whether only test code was edited, and its original tests pass or have merely been added to."""
    if not (without.tally.ran and all(_is_test_code(candidate, path) for path in candidate.edits.changed)):
        return False
    more_ran = candidate.evidence.tally.ran > without.tally.ran
    return _are_seen_to_pass(candidate, without) or (more_ran and _are_only_extended(candidate))


def _are_seen_to_pass(candidate: Candidate, without: Evidence) -> bool:
    """Whether the original tests pass by name, and each edited file is theirs: another step may run other files."""
    results = without.results
    if not (results.names_all and without.tally.complete) or not_seen(candidate.start, results):
        return False
    homes = set(map(file_of, results.passed | results.failed))
    return homes == {""} or all(path in homes or inline_tests.may_have(path) for path in candidate.edits.changed)


def _has_no_original_test(baseline: Baseline, candidate: Candidate) -> bool:
    """Whether the check had no test to run. That none ran is not enough: it may have stopped before them."""
    files, reference = candidate.files, baseline.reference
    if reference.ran or reference.failed:
        return False
    steps = [step for check in files.settings.checks for step in simple_commands(check)]
    tests = [path for path in files.named if conventions.kind(path) == "test"]
    runs_one_file = len(steps) == len(tests) == 1 and conventions.is_test_code(tests[0])
    is_a_test = conventions.is_test_code if reference.runners else lambda path: conventions.kind(path) == "test"
    return runs_one_file or not any(map(is_a_test, files.snapshots.files(baseline.originals)))


def _are_only_extended(candidate: Candidate) -> bool:
    snapshots = candidate.files.snapshots
    return all(_is_only_extended(snapshots, path, entry) for path, entry in candidate.edits.changed.items())


def _is_only_extended(snapshots: Snapshots, path: str, original: Entry | None) -> bool:
    """Whether the file is new, or has gained only imports and lines at its end."""
    now = snapshots.store_files([path])[path]
    if original is None or now is None:
        return original is None
    before, after = (re.sub(rb"(?m)^((import|from) .*)?\r?\n", b"", snapshots.read(entry)) for entry in (original, now))
    return after.startswith(before)
