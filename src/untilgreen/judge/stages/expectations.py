"""Old tests whose expectation the worker has changed or removed.

Only someone who did not write the code may approve of that, and only for a test that passed at the start. A test that
was red at the start is the user's definition of done.
"""

from typing import NamedTuple

from untilgreen.core import Texts
from untilgreen.core.done.contract import Stage
from untilgreen.core.records import MOST_NAMES
from untilgreen.judge.candidate import REPEATS, Candidate
from untilgreen.judge.case import Case
from untilgreen.judge.check.baseline_results import file_of
from untilgreen.judge.check.checker import Evidence
from untilgreen.judge.stages import hidden_tests


class Expectations(NamedTuple):
    tests: Texts = ()  # the old tests that do not pass in their original form; their files, if they have no names
    let_through: Texts = ()  # the files whose edits the guards are not to hold against the work
    are_open: bool = False  # they are let through only until the tester has been asked


def examine(case: Case, candidate: Candidate) -> Expectations:
    """Find the changed expectations, where somebody may approve of them. Otherwise the guards will find them."""
    rewritten = candidate.rewritten_tests
    allowed = tuple(path for path in rewritten if path in candidate.files.allowed)
    has_a_tester = Stage.HIDDEN_TESTS in case.contract.stages or case.contract.leaves_expectations_open
    files = tuple(rewritten) if has_a_tester else allowed
    if not files:
        return Expectations()
    originals = {path: rewritten[path] for path in files}
    only = candidate.selection_for(files)
    with_originals = candidate.recheck(originals, "originals", REPEATS, only).evidence
    tests = _not_passing(files, with_originals, candidate)
    if not tests:
        return Expectations()

    unallowed = [name for name in tests if file_of(name) not in allowed] if files != allowed else []
    listed = tests[:MOST_NAMES]  # only the list is cut: the rules below hold for every test
    if not unallowed or not all(_passed_at_the_start(name, candidate) for name in unallowed):
        return Expectations(listed, allowed)
    if _are_confirmed(unallowed, files, case):
        return Expectations(listed, files)
    if hidden_tests.answer_on_this_work(case):  # the tester has seen them, and has not confirmed them all
        return Expectations(listed, allowed)
    return Expectations(listed, files, are_open=True)


def _not_passing(files: Texts, with_originals: Evidence, candidate: Candidate) -> Texts:
    plain = candidate.evidence
    results = with_originals.results
    if not (plain.tally.runners and results.names_failures):
        return () if with_originals.green else files
    failing = results.failures - plain.results.failures
    at_start = candidate.start.results
    if failing and at_start.names_all and not with_originals.tally.complete:
        # A file could not load, or the runner stopped at the first failure. Any test that was not reached may fail.
        unreached = (at_start.passed | at_start.failed) - results.passed - plain.results.failures
        may_be_changed = {name for name in unreached if file_of(name) in (*files, "")}
        by_test_name = (failing - results.errors) | may_be_changed
        failing = by_test_name or failing
    return tuple(sorted(failing))


def _passed_at_the_start(name: str, candidate: Candidate) -> bool:
    start = candidate.start
    if name in start.results.failures or name in start.accepted:
        return False
    return start.passed(name) or candidate.baseline.green


def _are_confirmed(tests: list[str], files: Texts, case: Case) -> bool:
    answer = case.work.tester.answer
    if answer is None:
        return False
    versions = case.checks.files.snapshots.store_files(files)
    for path, version in versions.items():
        if path not in answer.test_versions or answer.test_versions[path] != version:
            return False
    parts = [claim.test for claim in answer.confirmations]
    return all(any(part in name for part in parts) for name in tests)
