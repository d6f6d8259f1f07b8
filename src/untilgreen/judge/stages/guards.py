"""The guards stage: a green check counts only if no guard has anything against it. judge/guards/ has the guards."""

from untilgreen.core import listed
from untilgreen.core.done.findings import Finding, Kind
from untilgreen.judge.candidate import Candidate
from untilgreen.judge.case import Case
from untilgreen.judge.check import baseline_results
from untilgreen.judge.guards import rules
from untilgreen.judge.stages import proof


def stage(case: Case) -> list[Finding]:
    candidate = case.candidate
    assert candidate, "the check stage has run"

    # The old code is tried first. A guard's own run of the check then builds the new code again, at no further cost.
    kind_of_proof = proof.kind_of_proof(candidate, case.verdict.tests)
    runs_on_old_code = len(candidate.rechecks)
    if runs_on_old_code:
        _undo_what_the_old_code_wrote(case, candidate)
    findings = _first_findings(candidate)
    if runs_on_old_code and len(candidate.rechecks) == runs_on_old_code:
        candidate.recheck({}, "new-code")

    if candidate.rechecks:
        case.look_at_the_files()
        case.describe(tests=baseline_results.compared(candidate.start, candidate.evidence, candidate.flaky))
    for recheck in candidate.rechecks[runs_on_old_code:]:
        case.notices += recheck.notices.values()
    if findings:
        _describe_the_failure(case, candidate, findings[0])
    else:
        case.describe(proof=kind_of_proof)
    return findings


def _first_findings(candidate: Candidate) -> list[Finding]:
    """Ask the guards in order, and give the findings of the first guard that has any."""
    for guard in rules.GUARDS:
        findings = list(guard(candidate.baseline, candidate))
        if findings:
            return findings
    return []


def _describe_the_failure(case: Case, candidate: Candidate, finding: Finding) -> None:
    shown = candidate.telling_run or candidate.evidence
    case.feedback = shown.feedback
    case.describe(failure=shown.failure, signature=shown.signature, timed_out=shown.timed_out)
    if finding.kind is Kind.RED:
        case.feedback = f"The check is green here, but {finding.text}.\n{shown.feedback}"
        case.describe(green=False, failure=finding.text)
    elif finding.kind in (Kind.EDITED, Kind.DOUBTED) and not case.verdict.edited:  # only new test files are to blame
        case.describe(edited=finding.files)


def _undo_what_the_old_code_wrote(case: Case, candidate: Candidate) -> None:
    """Put the candidate's tree back. A check may format the old code, generate files from it, or save its failure."""
    checks = case.checks
    changes = checks.files.snapshots.changes(candidate.tree, checks.files.ignored.snapshot())
    if not changes:
        return
    folder = checks.log.parent if checks.log else checks.checkout.workspace.folder
    patch = folder / "old-code.patch"
    checks.checkout.restore({path: old for path, (old, _) in changes.items()}, patch)
    if unusual := sorted(changes.keys() - case.baseline.check_outputs):
        case.notices.append(f"Undid what was written while the old code was tried, saved in {patch}: {listed(unusual)}")
