"""The judging part of a round: call the judge with the run's contract, act on its findings, and record the verdict."""

import time
from functools import partial

from msgspec.structs import replace

from untilgreen.core import Baseline, State, Tally
from untilgreen.core.done.contract import CHECK_AND_GUARDS, HOLDOUTS, Contract, Stage
from untilgreen.core.done.exemptions import for_findings
from untilgreen.core.done.findings import Kind
from untilgreen.core.done.verdict import Verdict
from untilgreen.core.ratchet.events import BestJudged
from untilgreen.core.run.contract import awaits_its_first_work, contract_of
from untilgreen.engine import first_check, frozen_edits
from untilgreen.engine.methods import ratchet, test_first
from untilgreen.engine.opinions import Opinions
from untilgreen.engine.run import Run
from untilgreen.judge import Checks
from untilgreen.judge.case import Checked, Judgement, StageFunction, Work
from untilgreen.judge.check.known_failures import start_of
from untilgreen.judge.files import conventions
from untilgreen.judge.judge import judge
from untilgreen.judge.stages import holdout
from untilgreen.judge.stages.metric import Meter

_MOST_FILES_IN_A_DIFF = 500


def judge_the_files(run: Run) -> str:
    """Judge the files as they are, and record the verdict.

    Returns the output of a hold-out that failed. That output stays off the disk until the run has stopped.
    """
    state = run.state
    if state.is_writing_tests and state.has_work:
        test_first.judge_the_draft(run)
        return ""
    began = time.monotonic()
    checks = run.checks()
    at_the_start = first_check.begin(run, checks) if first_check.is_due(state) else None
    meter = Meter(checks, state.baseline, state.ratchet)
    contract = _contract_for_now(state)
    judgement = _judge(run, checks, meter, contract, at_the_start)
    if _claims_the_edits(run, judgement.verdict) or frozen_edits.doubt_the_persons(run, checks, judgement.verdict):
        meter = Meter(checks, state.baseline, state.ratchet)
        judgement = _judge(run, checks, meter, contract, tree=judgement.verdict.tree)

    verdict = _act_on(run, checks, judgement)
    run.record(replace(verdict, round=state.round, seconds=round(time.monotonic() - began, 3)))
    if verdict.finding(Kind.AWAITS_TESTER):  # if it changes no file, this run of the check still holds
        run.checked = Checked(verdict.tree, judgement.evidence)
    if run.settings.measure:
        ratchet.record_measurement(run, meter, verdict, contract)
    return judgement.failed_holdout


def judge_the_best(run: Run) -> str:
    """Finish the verdict on a ratchet's best tree, with the stages that its rounds leave out."""
    state = run.state
    assert state.ratchet.best_verdict
    checks = run.checks()
    meter = Meter(checks, state.baseline, state.ratchet)
    earlier = Judgement(state.ratchet.best_verdict, feedback=run.logs.feedback())
    judgement = _judge(run, checks, meter, contract_of(state), earlier, run.checkout.snapshot())
    verdict = _act_on(run, checks, judgement)
    run.record(BestJudged(replace(verdict, round=earlier.verdict.round)))
    return judgement.failed_holdout


def _contract_for_now(state: State) -> Contract:
    """Leave out the stages that cannot matter yet, because they are costly or may run only once."""
    contract = contract_of(state)
    is_a_ratchet = bool(state.settings.measure)
    if awaits_its_first_work(state) or (is_a_ratchet and not state.has_work):
        return contract.only(*CHECK_AND_GUARDS)
    return contract.without(*HOLDOUTS) if is_a_ratchet else contract


def _judge(
    run: Run, checks: Checks, meter: Meter, contract: Contract, earlier: Judgement | None = None, tree: str = ""
) -> Judgement:
    state = run.state
    gave_up_because = state.work.blocked if state.work and not state.owes_a_round else None
    earlier_verdicts = filter(None, (state.first_verdict, state.verdict))
    work = Work(
        tree or state.tree,
        state.first_tree,
        is_finished=_is_finished(state),
        undone=state.undone.files if state.undone and state.settings.audit else (),
        gave_up_because=gave_up_because,
        red_trees=tuple(verdict.tree for verdict in earlier_verdicts if verdict.finding(Kind.RED)),
        tester=state.tester,
        accepted_kinds=for_findings(state.accepted).kinds,
        checked=run.checked,
    )
    run.checked = None
    return judge(checks, state.baseline, work, contract, _given_stages(run, meter), earlier)


def _is_finished(state: State) -> bool:
    """Whether the agent has ended its round by itself and not given up, or the user has accepted the work as it is."""
    work = state.work
    has_just_been_accepted = state.accepted and state.owes_a_round
    if work is None or has_just_been_accepted:
        return True
    return work.status == "ok" and work.blocked is None


def _given_stages(run: Run, meter: Meter) -> dict[Stage, StageFunction]:
    """Give the judge the stages that need an agent, or a command or files that only the run has."""
    opinions = Opinions(run)
    stages: dict[Stage, StageFunction] = {
        Stage.METRIC: meter.stage,
        Stage.REVIEW: opinions.review_stage,
        Stage.OPINION: opinions.opinion_stage,
    }
    if run.settings.measure:
        stages[Stage.REVIEW] = partial(ratchet.review_stage, meter, opinions.review_stage)
    if command := run.holdout():
        stages[Stage.HOLDOUT] = partial(holdout.stage, command)
    if command := run.holdout_metric():
        stages[Stage.HOLDOUT_METRIC] = partial(meter.holdout_stage, command)
    return stages


def _claims_the_edits(run: Run, verdict: Verdict) -> bool:
    """Ask a person who is there whether the edits that stand against the work are theirs."""
    if frozen := verdict.finding(Kind.FROZEN):
        return run.authorship.claims_frozen(frozen.files)
    if verdict.finding(Kind.EDITED, Kind.DOUBTED):
        return run.authorship.claims_watched(verdict.edited)
    return False


def _act_on(run: Run, checks: Checks, judgement: Judgement) -> Verdict:
    """Undo what the check did to frozen files, and save what people and agents read. Gives the verdict to record."""
    state = run.state
    verdict = judgement.verdict
    run.note(*judgement.notices)
    run.logs.save_feedback(judgement.feedback)
    _save_the_needed_edits(run, verdict)
    if judgement.failed_holdout:
        run.watcher.show("private", judgement.failed_holdout)
    tree = verdict.tree
    if verdict.finding(Kind.FROZEN):
        changes = checks.files.frozen_changes(state.baseline, state.tree, tree, by_check=True)
        if changes.names:  # an audit's own changes were undone before the check
            tree = run.authorship.undo(changes)
    is_the_reference = not judgement.evidence.green and _is_a_better_reference(state.baseline, verdict.tally)
    return replace(verdict, tree=tree, start=_stored_results(run, judgement), reference=is_the_reference)


def _save_the_needed_edits(run: Run, verdict: Verdict) -> None:
    finding = verdict.finding(Kind.EDITED, Kind.DOUBTED)
    needed = finding.files[:_MOST_FILES_IN_A_DIFF] if finding else ()
    inside_the_workspace = [path for path in needed if not path.startswith("/")]
    if inside_the_workspace:
        diff = run.checkout.snapshots.diff(run.state.baseline.originals, verdict.tree, inside_the_workspace)
        run.logs.save(run.logs.folder() / "watched.diff", diff.decode(errors="replace"))


def _stored_results(run: Run, judgement: Judgement) -> str:
    """Store a green's results: to tell the tester's tests from the others, or for the conversation's next baseline."""
    verdict = judgement.verdict
    is_the_next_baseline = run.context.interactive and verdict.holds and not run.settings.excuses_old_failures
    if not (is_the_next_baseline or verdict.finding(Kind.AWAITS_TESTER)):
        return ""
    if not judgement.evidence.commands:  # the verdict was itself taken over from an earlier green
        return judgement.verdict.start
    return start_of(judgement.evidence, run.settings).stored(run.checkout.snapshots)


def _is_a_better_reference(baseline: Baseline, tally: Tally) -> bool:
    """Whether this is the first complete run of the original tests, which could not load at the start."""
    has_a_reference = baseline.reference.runners and baseline.reference.complete
    if has_a_reference or not (tally.runners and tally.complete and tally.failed):
        return False
    are_the_originals = not baseline.doubted and not any(map(conventions.kind, baseline.touched))
    return are_the_originals
