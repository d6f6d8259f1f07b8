"""Run the stages that a contract requires, and give the verdict. core/done/outcome.py says what a verdict comes to.

The judge writes no journal, asks nobody, never moves the baseline, and leaves the files as the check left them.
"""

from collections.abc import Mapping

from untilgreen.core import Baseline
from untilgreen.core.done.contract import Contract, Stage
from untilgreen.core.done.findings import Finding, Kind
from untilgreen.judge.case import Case, Judgement, StageFunction, Work
from untilgreen.judge.checks import Checks
from untilgreen.judge.stages import change, check, guards, hidden_tests, proof

MOST_ATTEMPTS = 3  # to judge source files that keep changing
_OWN_STAGES: dict[Stage, StageFunction] = {
    Stage.CHECK: check.stage,
    Stage.GUARDS: guards.stage,
    Stage.CHANGE: change.stage,
    Stage.HIDDEN_TESTS: hidden_tests.stage,
    Stage.PROOF: proof.stage,
}


def judge(
    checks: Checks,
    baseline: Baseline,
    work: Work,
    contract: Contract,
    given_stages: Mapping[Stage, StageFunction] = {},
    earlier: Judgement | None = None,
) -> Judgement:
    """Judge the work, which must be in the checkout now.

    `given_stages` has the stages that need more than the files, such as a reviewer or a hold-out's command. A required
    stage that is not given does not run, so the work is not done.

    If the source files are as an `earlier` judgement found them, the stages that they passed then do not run again.
    """
    case = Case(checks, baseline, work, contract, earlier)
    for _ in range(MOST_ATTEMPTS):
        case.begin_attempt()
        _run_stages(case, given_stages)
        if case.verdict.findings or not case.source.has_changed:
            return case.judgement()
    unsettled = Finding(Kind.UNSETTLED, files=tuple(sorted(case.source.changed)))
    case.add_result(Stage.GUARDS, case.source.tree, [unsettled])
    return case.judgement()


def _run_stages(case: Case, given_stages: Mapping[Stage, StageFunction]) -> None:
    """Run the stages in order, until a stage has a finding or cannot run, or a source file changes."""
    for stage in case.contract.stages:
        if case.verdict.findings or case.source.has_changed:
            return
        if case.verdict.passed(stage):
            continue
        run_stage = _OWN_STAGES.get(stage) or given_stages.get(stage)
        tree = case.source.tree
        findings = run_stage(case) if run_stage else None
        if stage in given_stages:  # the judge's own stages know when to look
            case.look_at_the_files()
        if findings is None:
            return
        case.add_result(stage, tree, findings)
