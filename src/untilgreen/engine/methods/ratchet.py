"""The ratchet's side of a run: record what was measured. See core/ratchet/__init__.py."""

import os
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from untilgreen.core import CheckError, listed
from untilgreen.core.done import findings
from untilgreen.core.done.contract import Contract
from untilgreen.core.done.findings import Finding, Kind
from untilgreen.core.done.outcome import missing_stages
from untilgreen.core.done.verdict import Verdict
from untilgreen.core.ratchet.events import Figure, Measured
from untilgreen.engine.methods.taking_back import take_back
from untilgreen.engine.run import Run
from untilgreen.judge.case import Case, StageFunction
from untilgreen.judge.check.gauge import Gauge, NoNumber
from untilgreen.judge.files import frozen
from untilgreen.judge.stages.metric import Meter, unseen_gauge
from untilgreen.system import named_paths


def review_stage(meter: Meter, review: StageFunction, case: Case) -> Sequence[Finding] | None:
    """Have only a candidate reviewed. The best tree's changes were reviewed as they were kept."""
    return review(case) if meter.differs_from_the_best(case.tree) else []


def record_measurement(run: Run, meter: Meter, verdict: Verdict, contract: Contract) -> None:
    """Record what becomes of the tree that has this verdict, and take it back if it is not kept."""
    state = run.state
    measured = _of_a_round(run, meter, verdict, contract) if state.has_work else _of_the_start(run, verdict)
    measured = replace(measured, tree=run.checkout.snapshot(), head=run.head())
    run.record(measured)
    if measured.why:
        take_back(run)


def _of_the_start(run: Run, verdict: Verdict) -> Measured:
    if not verdict.holds:
        how = findings.summary(findings.most_serious(verdict.findings))
        cure = "Make it green first, or pass --known-failures."
        raise CheckError(f"The check must hold before a number is improved, and it is {how}. {cure}")
    run.watcher.show("phase", "measuring")
    gauge = Gauge(run.checks().checker, run.settings.measure or "", run.settings.metric)
    try:
        figure = gauge.figure()
    except NoNumber as failure:
        printed = f" It printed:\n{failure.output}" if failure.output else ""
        raise CheckError(f"The measuring command gives no number: {failure.why}{printed}") from None
    unseen, unit = _figure_on_unseen_cases(run)
    _warn_of_unguarded_programs(run)
    name = gauge.name or ""
    return Measured(
        0, "", value=figure.value, measurements=gauge.count, best=figure, name=name, holdout=unseen, holdout_unit=unit
    )


def _figure_on_unseen_cases(run: Run) -> tuple[Figure | None, str]:
    """Give the figure and its unit."""
    command = run.holdout_metric()
    if not command:
        return None, ""
    gauge = unseen_gauge(run.checks(), command)
    try:
        return gauge.figure(), gauge.unit
    except NoNumber as failure:
        run.watcher.show("private", f"{failure.why}\n{failure.output}")
        raise CheckError("The command of --holdout-metric gives no number.") from None


def _warn_of_unguarded_programs(run: Run) -> None:
    """Warn if none of the programs that the measuring command runs is frozen: one of them prints the number."""
    programs = []
    for path, _ in named_paths(run.settings.measure or "", run.checkout.cwd):
        name = frozen.name_of(path, run.workspace.root)
        if os.path.isfile(path) and name.endswith(frozen.PROGRAMS) and not os.path.isabs(name):
            programs.append(name)
    files = run.checks().files
    if programs and not any(files.is_frozen(name, run.state.baseline) for name in programs):
        cure = "To forbid that, pass --protect."
        run.note(f"warning: the agent may edit {listed(programs)}, which the measure runs. {cure}")


def _of_a_round(run: Run, meter: Meter, verdict: Verdict, contract: Contract) -> Measured:
    # After a finding of an earlier stage, the metric stage has not refreshed the best tree's number.
    # If there is no number, the round is to blame, so the best tree is measured once the round is taken back.
    with suppress(NoNumber):
        meter.refresh_the_best(verdict.tree)
    measured = Measured(run.state.round, "", best=meter.best, measurements=meter.gauge.count)
    if not meter.differs_from_the_best(verdict.tree):
        return measured
    gain = meter.gain
    if gain and not verdict.findings and not missing_stages(verdict, contract):
        return replace(measured, value=gain.value, kept=True, gain=gain.amount, margin=gain.margin)
    return replace(measured, value=gain.value if gain else None, why=_why_it_is_not_kept(verdict))


def _why_it_is_not_kept(verdict: Verdict) -> str:
    found = findings.most_serious(verdict.findings)
    if not found:  # only the review can fail to run
        return "there was no budget to ask the reviewer"
    if found[0].kind is Kind.NO_GAIN:
        return found[0].text
    if verdict.objection:
        return f"the reviewer objects: {verdict.objection}"
    return f"the check is {findings.summary(found)}" if verdict.green else f"the check is red ({verdict.failure})"
