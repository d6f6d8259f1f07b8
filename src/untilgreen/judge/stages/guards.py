"""The guards stage: a green check counts only if no guard has anything against it. judge/guards/ has the guards."""

from msgspec.structs import replace

from untilgreen.core import Texts
from untilgreen.core.done.contract import Stage
from untilgreen.core.done.findings import Finding, Kind
from untilgreen.core.records import Tests
from untilgreen.judge.candidate import Candidate
from untilgreen.judge.case import Case
from untilgreen.judge.check import baseline_results
from untilgreen.judge.guards import rules
from untilgreen.judge.stages import expectations, hidden_tests, old_code_writes, proof
from untilgreen.judge.stages.proof import Shown

# What a check writes in these runs comes from code that is not the agent's. `ruff --fix` would delete an import there.
_ON_OTHER_CODE = ("old-code", "unsilenced", "without-eq")


def stage(case: Case) -> list[Finding]:
    candidate = case.candidate
    assert candidate, "the check stage has run"

    changed = expectations.examine(case, candidate)
    case.has_open_expectations = changed.are_open
    candidate.allow(changed.let_through)
    # The work is judged again after the tester's call, so what is costly can wait until then.
    has_a_tester = Stage.HIDDEN_TESTS in case.contract.stages
    candidate.is_preliminary = has_a_tester and (changed.are_open or hidden_tests.must_see_the_work(case))

    tester = case.work.tester
    if tester.answer and tester.tests.were_red:
        candidate.failed_by_the_tester = tester.answer.tree

    # The old code is tried first. A guard's own run of the check then builds the new code again, at no further cost.
    shown = Shown("none") if candidate.is_preliminary else _try_the_old_code(case, candidate)
    runs_before = len(candidate.rechecks)
    findings = _first_findings(case, candidate)
    if trials := [run for run in candidate.rechecks[runs_before:] if run.purpose in _ON_OTHER_CODE]:
        old_code_writes.undo(case, candidate, trials)
    if candidate.rechecks and candidate.rechecks[-1].purpose == "old-code":
        candidate.recheck({}, "new-code", only=candidate.rechecks[-1].only)

    if candidate.rechecks:
        case.look_at_the_files()
    for recheck in candidate.rechecks:
        if recheck.purpose not in _ON_OTHER_CODE:
            case.notices += recheck.notices.values()
    _describe_the_tests(case, candidate, changed.tests, findings)
    case.describe(proving=shown.tests)
    if findings:
        _describe_the_failure(case, candidate, findings[0])
    else:
        case.describe(proof=shown.proof, changed_test_files=changed.let_through)
        case.describe(rewritten=tuple(sorted(candidate.rewritten_tests)))
    return findings


def _first_findings(case: Case, candidate: Candidate) -> list[Finding]:
    """Ask the guards in order, and give the findings of the first guard that has any."""
    for guard in rules.GUARDS:
        findings = case.without_the_accepted(guard(candidate.baseline, candidate))
        if findings:
            return findings
    return []


def _describe_the_tests(case: Case, candidate: Candidate, changed: Texts, findings: list[Finding]) -> None:
    tests = baseline_results.compared(candidate.start, candidate.evidence, candidate.flaky)
    names = set(changed)
    for finding in findings:
        if finding.kind in (Kind.EDITED, Kind.DOUBTED):
            names.update(finding.tests)
    if tests and tests.missing:
        names.update(name for name in tests.missing if baseline_results.file_of(name) in candidate.rewritten_tests)
    if names:
        tests = replace(tests or Tests(0), changed=tuple(sorted(names)))
    case.describe(tests=tests)


def _describe_the_failure(case: Case, candidate: Candidate, finding: Finding) -> None:
    shown = candidate.telling_run or candidate.evidence
    case.feedback = shown.feedback
    case.describe(failure=shown.failure, signature=shown.signature, timed_out=shown.timed_out)
    if finding.kind is Kind.RED:
        case.feedback = f"The check is green here, but {finding.text}.\n{shown.feedback}"
        case.describe(green=False, failure=finding.text)
    elif finding.kind in (Kind.EDITED, Kind.DOUBTED) and not case.verdict.edited:  # only new test files are to blame
        case.describe(edited=finding.files)


def _try_the_old_code(case: Case, candidate: Candidate) -> Shown:
    runs_before = len(candidate.rechecks)
    shown = proof.what_is_shown(candidate, case.verdict.tests)
    if trials := candidate.rechecks[runs_before:]:
        old_code_writes.undo(case, candidate, trials)
    return shown
