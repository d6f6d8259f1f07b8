"""The hidden tests stage: the tester must have seen the work, and its tests must really run.

Those tests are in the project, so the check stage has already required them to pass. This stage calls no model: where
it needs the tester, it says so with a finding, and the run's decision calls the tester.
"""

from untilgreen.core import listed
from untilgreen.core.done.findings import Finding, Kind
from untilgreen.core.done.tester import Answer
from untilgreen.judge.candidate import REPEATS, Candidate
from untilgreen.judge.case import Case
from untilgreen.judge.check.baseline_results import Start, not_seen
from untilgreen.judge.check.checker import Evidence
from untilgreen.judge.check.results import Results


def stage(case: Case) -> list[Finding]:
    tester = case.work.tester
    if findings := _against_the_tests(case):
        return findings
    if tester.is_replaced_by_the_user and not case.has_open_expectations:
        return []
    if must_see_the_work(case) or case.has_open_expectations:
        return [Finding(Kind.AWAITS_TESTER)]
    assert tester.answer
    return [Finding(Kind.NO_TESTER, tester.answer.failure)] if tester.answer.failure else []


def must_see_the_work(case: Case) -> bool:
    """Whether the tester is to be called, whatever this judgement finds of proof and of changed tests."""
    tester = case.work.tester
    answer = tester.answer
    if tester.is_replaced_by_the_user:
        return False
    if answer is None:
        return True
    has_left_a_question_open = answer.failure or answer.wrong_tests or not tester.tests.files
    return tester.is_outdated and bool(has_left_a_question_open)


def answer_on_this_work(case: Case) -> Answer | None:
    """Give the tester's answer, unless the work has changed since the tester was shown it."""
    tester = case.work.tester
    if tester.answer is None or tester.is_outdated:
        return None
    changes = case.checks.files.snapshots.changes(tester.answer.tree, case.tree)
    others = changes.keys() - set(tester.tests.files)
    return None if any(map(case.source.is_written_by_hand, others)) else tester.answer


def open_questions(case: Case) -> list[Finding]:
    """List what the tester or the worker has said against a test. That needs a person, green or red."""
    tester = case.work.tester
    if tester.is_replaced_by_the_user:
        return []
    if tester.answer and not tester.is_outdated and tester.answer.wrong_tests:
        return [Finding(Kind.WRONG_TEST, claim.text, tests=(claim.test,)) for claim in tester.answer.wrong_tests]
    if case.work.gave_up_because is None or not _is_red_only_with_hidden_tests(case):
        return []
    failing = tuple(sorted(case.evidence.results.failures))
    text = f"The worker says: {case.work.gave_up_because or 'nothing'}"
    return [Finding(Kind.DISPUTED, text, tester.tests.files, failing)]


def _is_red_only_with_hidden_tests(case: Case) -> bool:
    tests = case.work.tester.tests
    if case.evidence.green or not tests.files:
        return False
    assert case.candidate
    failures = case.evidence.results.failures - case.candidate.start.results.failures
    if not (failures and tests.names):
        return tests.were_red
    return failures.issubset([*tests.names, *tests.files])


def _against_the_tests(case: Case) -> list[Finding]:
    candidate = case.candidate
    files = case.work.tester.tests.files
    if not (candidate and files):
        return []
    is_mended_by_the_person = not case.baseline.adopted.isdisjoint(files)
    reason = "" if is_mended_by_the_person else _why_they_did_not_run(case)
    if reason:
        return [Finding(Kind.DODGED, reason)]
    return _needed_edits_to_helpers(case, candidate)


def _why_they_did_not_run(case: Case) -> str:
    tests = case.work.tester.tests
    tally = case.evidence.tally
    results = case.evidence.results
    left_out = set(tests.names) & results.skipped
    if results.names_all:
        at_first = Start(Results(passed=frozenset(tests.names)))
        left_out |= not_seen(at_first, results)
    if left_out:
        return f"these tests of the tester's did not run: {listed(sorted(left_out), 4)}"
    is_known_by_count_only = tally.runners and not tests.names and tests.tests_before
    if is_known_by_count_only and tally.ran <= tests.tests_before:
        return "the tester's tests did not run"
    return ""


def _needed_edits_to_helpers(case: Case, candidate: Candidate) -> list[Finding]:
    """The tester's tests must hold with the original helpers too. It may use what the worker has added to them."""
    files = case.work.tester.tests.files
    rewritten = [path for path in candidate.rewritten_tests if path in candidate.edits.changed]
    helpers = [path for path in rewritten if not candidate.holds_tests(path) and path not in files]
    if not helpers:
        return []
    originals = {path: candidate.edits.changed[path] for path in helpers}
    with_originals = candidate.recheck(originals, "originals", REPEATS, only=files).evidence
    case.look_at_the_files()
    if not _has_new_failures(with_originals, case.evidence):
        return []
    case.feedback = with_originals.feedback
    failing = tuple(sorted(with_originals.results.failures))
    return [Finding(Kind.EDITED, files=tuple(sorted(helpers)), tests=failing)]


def _has_new_failures(with_originals: Evidence, plain: Evidence) -> bool:
    if not plain.tally.runners:
        return not with_originals.green
    has_more_failures = with_originals.tally.failed > plain.tally.failed
    new_errors = with_originals.results.errors - plain.results.errors
    return has_more_failures or bool(new_errors)
