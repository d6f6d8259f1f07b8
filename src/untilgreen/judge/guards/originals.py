"""The guard that a green must hold with the original tests and settings in place, and the new tests set aside."""

import re
from collections.abc import Iterator

from untilgreen.core import Baseline, Entry, Texts, listed
from untilgreen.core.done.findings import Finding, Kind
from untilgreen.core.records import MOST_NAMES
from untilgreen.judge.candidate import Candidate, Recheck
from untilgreen.judge.check import known_failures
from untilgreen.judge.check.baseline_results import file_of, not_seen
from untilgreen.judge.check.checker import Evidence
from untilgreen.judge.check.results import Names
from untilgreen.judge.files import conventions
from untilgreen.system import Snapshots, simple_commands
from untilgreen.system.git.commands import git_try

_IMPORT_OR_EMPTY_LINE = re.compile(rb"^((import|from) .*)?\r?\n", re.MULTILINE)


def original_tests(baseline: Baseline, candidate: Candidate) -> Iterator[Finding]:
    recheck = candidate.with_originals
    if recheck is None:
        return
    with_originals = recheck.evidence
    failing = _failures_that_count(candidate, with_originals)
    holds = with_originals.green or _only_lacks_the_new_tests(candidate, with_originals)
    has_rewritten_an_input = any(_is_an_input(candidate, path, recheck) for path in recheck.rewritten)
    if holds and not has_rewritten_an_input:
        return
    tests = tuple(sorted(failing)[:MOST_NAMES])
    candidate.telling_run = with_originals
    yield finding_of_edits(candidate, _edits_needed_by(tests, candidate), tests)


def finding_of_edits(candidate: Candidate, files: Texts, tests: Texts = ()) -> Finding:
    """Say that a green needs the edits to these files. The agent is not told to undo what may be the person's."""
    doubted = sorted(candidate.baseline.doubted.keys() & candidate.edits.changed.keys())
    kind = Kind.DOUBTED if doubted else Kind.EDITED
    return Finding(kind, listed(doubted), files, tests)


def _failures_that_count(candidate: Candidate, with_originals: Evidence) -> Names:
    known = known_failures.known_failures(candidate.start, candidate.files.settings)
    return with_originals.results.failures - known


def _edits_needed_by(tests: Texts, candidate: Candidate) -> Texts:
    """List the edits that these tests may depend on: the edits to their own files, and to whatever is no test code."""
    edits = candidate.edits
    test_files = set(map(file_of, tests))
    needed = []
    if test_files and "" not in test_files:
        needed = [path for path in edits.changed if path in test_files or not _is_test_code(candidate, path)]
    return tuple(sorted(needed or edits.changed or edits.new_tests))


def _is_test_code(candidate: Candidate, path: str) -> bool:
    return candidate.holds_tests(path) or candidate.edits.is_inline(path)


def _is_an_input(candidate: Candidate, path: str, recheck: Recheck) -> bool:
    """Whether a file that the check wrote is a file that the check then reads, and not its output among the tests."""
    if path not in candidate.edits.changed or path in candidate.baseline.check_outputs:
        return False
    kind = conventions.kind(path)
    is_new = candidate.edits.changed[path] is None
    if is_new and kind != "configuration":
        return False
    is_ignored = path in candidate.files.snapshots.sight.notes.hidden
    if is_ignored and kind == "test" and not conventions.is_test_code(path):
        return False
    if path in recheck.notices:
        return True
    # The check writes the same content each time. That is build output, unless git tracks the file.
    return bool(git_try(candidate.files.checkout.root, "ls-files", "--", path))


def _only_lacks_the_new_tests(candidate: Candidate, with_originals: Evidence) -> bool:
    """Whether no original test makes this run red: the check asks for new tests by name or by a threshold, or lints."""
    edits = candidate.edits
    tally = with_originals.tally
    has_failures = _has_failures(candidate, with_originals)
    an_original_failed = has_failures and tally.ran
    if not edits.changed and not an_original_failed and with_originals.names_a_file(edits.new_tests):
        return True
    if _had_no_test(candidate):
        return not edits.changed or _gains_its_first_test(candidate, with_originals)
    is_a_known_runner = tally.runners or candidate.baseline.reference.runners
    if has_failures or not is_a_known_runner:
        return False
    return not edits.changed or _edits_spare_the_originals(candidate, with_originals)


def _has_failures(candidate: Candidate, with_originals: Evidence) -> bool:
    results = with_originals.results
    if results.unfinished:
        return True
    if not results.names_failures:
        return with_originals.tally.failed > 0
    return bool(_failures_that_count(candidate, with_originals))


def _had_no_test(candidate: Candidate) -> bool:
    """Whether the check had no test to run. That none ran is not enough: the check may have stopped before them."""
    reference = candidate.baseline.reference
    if reference.ran or reference.failed:
        return False
    if _runs_a_single_test_file(candidate):
        return True
    original_files = candidate.files.snapshots.files(candidate.baseline.originals)
    if reference.runners:
        return not any(map(conventions.is_test_code, original_files))
    return "test" not in map(conventions.kind, original_files)


def _runs_a_single_test_file(candidate: Candidate) -> bool:
    files = candidate.files
    steps = [step for check in files.settings.checks for step in simple_commands(check)]
    tests = [path for path in files.named if conventions.kind(path) == "test"]
    if len(steps) != 1 or len(tests) != 1:
        return False
    return conventions.is_test_code(tests[0])


def _gains_its_first_test(candidate: Candidate, with_originals: Evidence) -> bool:
    tally = with_originals.tally
    passed = max(0, tally.ran - tally.failed)
    if not tally.runners or candidate.evidence.tally.ran <= passed:
        return False
    return _are_only_extended(candidate)


def _edits_spare_the_originals(candidate: Candidate, with_originals: Evidence) -> bool:
    """Whether only test code was edited, and its original tests pass or have merely been added to."""
    is_only_test_code = all(_is_test_code(candidate, path) for path in candidate.edits.changed)
    if not (is_only_test_code and with_originals.tally.ran):
        return False
    if _are_seen_to_pass(candidate, with_originals):
        return True
    has_more_tests = candidate.evidence.tally.ran > with_originals.tally.ran
    return has_more_tests and _are_only_extended(candidate)


def _are_seen_to_pass(candidate: Candidate, with_originals: Evidence) -> bool:
    """Whether the original tests pass by name, and each edited file is theirs: another step may run other files."""
    results = with_originals.results
    is_every_test_named = results.names_all and with_originals.tally.complete
    if not is_every_test_named or not_seen(candidate.start, results):
        return False
    test_files = set(map(file_of, results.passed | results.failed))
    if test_files == {""}:  # this runner names no files
        return True
    edits = candidate.edits
    return all(path in test_files or edits.is_inline(path) for path in edits.changed)


def _are_only_extended(candidate: Candidate) -> bool:
    snapshots = candidate.files.snapshots
    originals = candidate.edits.changed
    return all(_is_only_extended(snapshots, path, entry) for path, entry in originals.items())


def _is_only_extended(snapshots: Snapshots, path: str, original: Entry | None) -> bool:
    """Whether the file is new, or has gained only imports and lines at its end."""
    if original is None:
        return True
    edited = snapshots.store_files([path])[path]
    if edited is None:
        return False
    before = _IMPORT_OR_EMPTY_LINE.sub(b"", snapshots.read(original))
    after = _IMPORT_OR_EMPTY_LINE.sub(b"", snapshots.read(edited))
    return after.startswith(before)
