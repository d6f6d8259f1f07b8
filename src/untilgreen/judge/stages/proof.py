"""The proof stage, and what a green proves.

A check that was green at the start proves something only through a test that fails on the old code.
"""

import re
from typing import NamedTuple

from untilgreen.core import Baseline, Entries, Texts
from untilgreen.core.done.contract import Stage
from untilgreen.core.done.findings import Finding, Kind
from untilgreen.core.records import MOST_NAMES, Proof, Tests, are_stored
from untilgreen.judge.candidate import Candidate
from untilgreen.judge.case import Case
from untilgreen.judge.check.baseline_results import file_of
from untilgreen.judge.check.checker import Evidence
from untilgreen.judge.files import conventions
from untilgreen.judge.files.guarded import Changes, old_code_with_new_tests
from untilgreen.judge.stages import hidden_tests

# The new tests may need new packages, so the files that list packages stay as they are.
_DEPENDENCIES = r"(^|/)(go\.(mod|sum)|[^/]*(\.lock|-lock\.\w+)|requirements[^/]*\.txt|pom\.xml|[^/]*\.gradle(\.kts)?)$"


def stage(case: Case) -> list[Finding]:
    """Without proof, the work needs the tester's approval. It then ends `accepted`."""
    if case.verdict.proof != "none" or case.work.tester.is_replaced_by_the_user:
        return []
    if Stage.HIDDEN_TESTS not in case.contract.stages:
        return [Finding(Kind.NEEDS_A_TEST)]
    answer = hidden_tests.answer_on_this_work(case)
    if answer is None:
        return [Finding(Kind.AWAITS_TESTER)]
    if answer.opinion == "reject":
        return [Finding(Kind.TESTER_REJECTS, answer.reasons)]
    return [] if answer.opinion == "approve" else [Finding(Kind.NO_PROOF)]


class Shown(NamedTuple):
    proof: Proof
    tests: Texts = ()  # the new tests that fail on the old code; their files, if they have no names


def what_is_shown(candidate: Candidate, tests: Tests | None) -> Shown:
    """Say what this green proves. That may take a run of the check on the old code."""
    settings = candidate.files.settings
    baseline = candidate.baseline
    if settings.measure:
        return Shown("metric")
    if baseline.acceptance:
        return Shown("new_test" if baseline.green else "red_to_green")
    was_red = not (baseline.green or settings.known_failures)
    has_fixed_a_test = bool(settings.fix or (tests and tests.fixed))
    if was_red or has_fixed_a_test or _a_red_command_exits_0(candidate):
        return Shown("red_to_green")
    failing = _new_tests_that_fail_on_the_old_code(candidate)
    return Shown("new_test", tuple(failing[:MOST_NAMES])) if failing else Shown("none")


def _a_red_command_exits_0(candidate: Candidate) -> bool:
    commands = candidate.evidence.commands
    return any(commands[position].exit.code == 0 for position in candidate.start.red)


def _new_tests_that_fail_on_the_old_code(candidate: Candidate) -> list[str]:
    baseline = candidate.baseline
    snapshots = candidate.files.snapshots
    changes = snapshots.changes(baseline.originals, candidate.tree)
    work = {path: changes[path] for path in changes if path in baseline.touched}
    old_code: Entries = {}
    written = _test_files_written(candidate, work)
    for path, (old, new) in work.items():
        if _is_product(path, baseline) and path not in candidate.edits.of_the_check and are_stored(old, new):
            old_code[path] = old_code_with_new_tests(path, old, new, snapshots)
            if old_code[path] != old:  # the file has new tests of its own
                written.append(path)
    if not (old_code and written):
        return []

    # The tester's files come first, because the worker's may hold many old tests too.
    testers = [path for path in written if path in baseline.hidden_tests]
    workers = [path for path in written if path not in testers]
    for files in filter(None, (testers, workers)):
        on_old_code = candidate.recheck(old_code, "old-code", only=candidate.selection_for(files)).evidence
        failing = _failing_because_of(written, on_old_code, candidate)
        if failing or not on_old_code.is_narrowed:
            return failing
    return []


def _is_product(path: str, baseline: Baseline) -> bool:
    return not (conventions.kind(path) or path in baseline.frozen or re.search(_DEPENDENCIES, path))


def _test_files_written(candidate: Candidate, work: Changes) -> list[str]:
    """List the test files written since the start: the agents', and the person's, which have joined the originals.

    A test that only follows a moved file fails on the old code too, but shows no new behaviour.
    """
    baseline = candidate.baseline
    written = {path for path, (_, new) in work.items() if new} - baseline.check_outputs - candidate.following_a_move
    if baseline.adopted:
        written |= baseline.adopted.intersection(candidate.files.snapshots.files(candidate.tree))
    return sorted(path for path in written if conventions.kind(path) == "test" or path in baseline.hidden_tests)


def _failing_because_of(written: list[str], on_old_code: Evidence, candidate: Candidate) -> list[str]:
    """Name the written tests that the old code fails. A linter, or an old test that fails by chance, does not count."""
    at_start = candidate.start.results
    now = candidate.evidence.results
    if on_old_code.timed_out:
        return []
    are_failures_named = on_old_code.results.names_failures and now.names_failures
    if not (candidate.evidence.tally.runners and are_failures_named):
        return [] if on_old_code.green else written

    def is_new(name: str) -> bool:
        if file_of(name) in candidate.following_a_move:
            return False
        return not now.names_all or not candidate.start.passed(name) or file_of(name) in written

    new_tests = now.passed - at_start.passed
    only_on_old_code = on_old_code.results.failures - at_start.failures - now.failures - now.skipped
    failing = set(filter(is_new, only_on_old_code))
    if failing and candidate.evidence.tally.ran:
        return _with_the_tests_of_unloaded_files(failing, new_tests)
    did_not_compile = not on_old_code.tally.ran and on_old_code.names_a_file(written)
    return sorted(new_tests) if did_not_compile else []


def _with_the_tests_of_unloaded_files(failing: set[str], new_tests: frozenset[str]) -> list[str]:
    """Replace the name of a file that could not load by the names of its new tests."""
    in_unloaded_files = {name for name in new_tests if file_of(name) in failing}
    named_files = set(map(file_of, in_unloaded_files))
    return sorted((failing - named_files) | in_unloaded_files)
