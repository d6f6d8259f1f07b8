"""The hidden tests stage: the check must pass with the tests that the worker has not seen, and they must all run."""

from untilgreen.core import Entries, Tally, listed
from untilgreen.core.done.contract import Stage
from untilgreen.core.done.findings import Finding, Kind
from untilgreen.judge.case import Case
from untilgreen.judge.check.checker import Evidence


def stage(hidden_tests: Entries, case: Case) -> list[Finding]:
    case.checks.announce("hidden tests")
    with case.checks.checkout.overlay(hidden_tests):
        evidence, _ = case.checks.in_private().run_with_retries(case.baseline)
    failure = _failure(evidence, case.evidence)
    if not failure:
        return []
    case.private[Stage.HIDDEN_TESTS] = failure
    return failed(hidden_tests)


def failed(hidden_tests: Entries) -> list[Finding]:
    return [Finding(Kind.HIDDEN_TESTS_FAILED, files=tuple(sorted(hidden_tests)))]


def _failure(with_them: Evidence, without_them: Evidence) -> str:
    new_failures = sorted(with_them.results.failures - without_them.results.failures)
    if new_failures:
        return f"These fail: {listed(new_failures, 20)}\n{with_them.failure}".strip()
    if not with_them.green:
        return with_them.failure
    if without_them.tally.runners and not _all_ran(with_them.tally, without_them.tally):
        return "The check exits 0, but not every hidden test ran."
    return ""


def _all_ran(with_them: Tally, without_them: Tally) -> bool:
    was_cut_short = without_them.complete and not with_them.complete
    return with_them.ran > without_them.ran and with_them.skipped <= without_them.skipped and not was_cut_short
