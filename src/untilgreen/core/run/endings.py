"""The sentence with which a run ends, for each way in which the decision can end it."""

from collections.abc import Sequence

from untilgreen.core import text
from untilgreen.core.done import findings
from untilgreen.core.done.contract import Stage
from untilgreen.core.done.ending import NO_PROOF, ending
from untilgreen.core.done.findings import KINDS, Finding, Kind
from untilgreen.core.done.outcome import ACCEPTED, VERIFIED
from untilgreen.core.done.verdict import Verdict
from untilgreen.core.events import Worked
from untilgreen.core.ratchet.rules import gain_in_words
from untilgreen.core.records import Stop
from untilgreen.core.run.contract import contract_of
from untilgreen.core.run.state import State


def on_its_verdict(state: State, cap: str = "") -> Stop:
    """End the run with the outcome of its verdict, whatever that is. `cap` names a cap that has ended a ratchet."""
    verdict = state.standing_verdict or Verdict()
    stop = ending(verdict, contract_of(state), _where(state))
    if stop.outcome == ACCEPTED and state.settings.judge:
        return stop._replace(reason=_why_accepted(state), decided_by=_decider(state))
    if stop.outcome == VERIFIED and state.settings.measure:
        return stop._replace(reason=_why_the_number_is_verified(state, cap))
    if stop.outcome == VERIFIED:
        return stop._replace(reason=_why_verified(state, verdict))
    return stop


def _where(state: State) -> str:
    if state.round:
        return f" after round {state.round}"
    if state.settings.audit and state.brought_from:
        return f" on {state.brought_from}"
    return f" on the work of {state.brought_from}" if state.brought_from else ""


def _why_verified(state: State, verdict: Verdict) -> str:
    green = "green"
    if state.settings.excuses_old_failures and verdict.tests and verdict.tests.still_failing:
        green = "green but for its known failures"
    if state.has_work:
        holdout = ", and so is the hold-out" if verdict.passed(Stage.HOLDOUT) else ""
        hidden_tests = ", hidden tests included" if state.tester.tests.files else ""
        reason = f"The check is {green}{_where(state)}{holdout}{hidden_tests}."
    else:
        reason = f"The check is already {green}, so no round was run."
    had_a_task = state.has_work or state.settings.prompt
    return f"{reason} {NO_PROOF}" if had_a_task and state.proof == "none" else reason


def _why_the_number_is_verified(state: State, cap: str) -> str:
    ratchet = state.ratchet
    if not ratchet.kept:
        return f"The number is {text.figure(ratchet.best.value)}, which meets the target with no change. {NO_PROOF}"
    reason = f"{gain_in_words(ratchet, state.settings)}, and the check is green."
    if state.settings.target is not None:
        return f"{reason} That meets the target."
    if cap:
        return f"{reason} Reached {cap}."
    return f"{reason} {_rounds_with_no_gain(state)}." if state.streaks.no_gain else reason


def _why_accepted(state: State) -> str:
    says = f"says it is done after round {state.round}"
    if state.settings.judge == "self":
        return f"The agent {says}: an opinion, which nothing checked."
    return f"The judge {says}: a second opinion, which nothing checked."


def on_findings(state: State, found: Sequence[Finding]) -> Stop:
    outcome = KINDS[found[0].kind].outcome
    reason = findings.reason(found)
    if outcome == "stuck":
        reason += _excuse(state)
    decided_by = None if outcome == "check_error" else "check"
    return Stop(outcome, reason, decided_by)


def tampered(state: State, when: str) -> Stop:
    verdict = state.verdict or Verdict()
    dodge = verdict.finding(Kind.FROZEN, Kind.DODGED) if verdict.green else None
    if dodge:
        what = f"The tests were dodged ({dodge.text})"
    elif state.undone and not state.undone.product:
        what = f"Frozen files were changed ({text.listed(state.undone.files)})"
    else:
        what = "The tests were dodged"
    return Stop("tampered", f"{what} {when}.", "check")


def blocked(state: State, work: Worked) -> Stop:
    who = "The writer of the tests" if state.is_writing_tests else "The agent"
    reason = work.blocked or "it gave no reason"
    return Stop("blocked", f"{who} gave up: {reason}{_denial(state)}", "agent")


def capped(state: State, work: Worked, cap: str) -> Stop:
    parts = [f"Reached {cap}{_situation(state)}"]
    if work.status == "timeout":
        parts.append("the agent timed out")
    elif work.status in ("failed", "limited"):
        parts.append(f"the agent failed: {work.error.rstrip('.')}")
    if state.verdict and state.verdict.timed_out:
        parts.append("the check timed out")
    return Stop("capped", f"{'; '.join(parts)}.{_excuse(state)}", _decider(state))


def stuck(state: State) -> Stop:
    if state.settings.measure:
        reason = f"{_rounds_with_no_gain(state)}{_situation(state)}."
    else:
        reason = f"{text.plural(state.streaks.idle, 'round')} in a row changed no file and left the same failure."
    return Stop("stuck", reason + _excuse(state), _decider(state))


def _rounds_with_no_gain(state: State) -> str:
    return f"{text.plural(len(state.streaks.no_gain), 'round')} in a row gained nothing"


def _situation(state: State) -> str:
    """Say what was still missing when the run gave up."""
    settings = state.settings
    verdict = state.standing_verdict or Verdict()
    if state.untold_remarks and (verdict.holds or not settings.checks):
        return f" before the agent was told: {text.one_line(state.untold_remarks[0])}"
    if not settings.checks:
        return " before the work was accepted" if settings.judge else ""
    if settings.measure:
        return _situation_of_a_ratchet(state, verdict)
    if state.is_writing_tests:
        return " before the new tests were accepted"
    if not verdict.holds:
        with_hidden_tests = " with the tester's tests" if state.tester.tests.files else ""
        return f" while the check is red{with_hidden_tests}"
    if verdict.finding(Kind.TESTER_REJECTS):
        return " while the tester still objects"
    if verdict.passed(Stage.REVIEW) is False:
        return " while the reviewer still objects"
    if settings.review and verdict.passed(Stage.CHANGE):
        return " before the review"
    return " before the agent had finished; the check was green from the start"


def _situation_of_a_ratchet(state: State, best_verdict: Verdict) -> str:
    if not best_verdict.holds:
        return ", and the check is red with your own edits"
    best = text.figure(state.ratchet.best.value)
    if state.settings.target is None:
        return f", with the number still at {best}"
    return f", at {best} with {text.figure(state.settings.target)} to reach"


def _denial(state: State) -> str:
    return f" {state.streaks.denied}" if state.streaks.denied else ""


def _excuse(state: State) -> str:
    """Give what may explain a round that changed nothing: a refused permission, and the agent's last words."""
    work = state.work
    if work and work.last_words and not work.changed:
        return f'{_denial(state)} The agent said: "{work.last_words}"'
    return _denial(state)


def _decider(state: State) -> str | None:
    settings = state.settings
    verdict = state.verdict or Verdict()
    is_rejected = verdict.passed(Stage.REVIEW) is False or verdict.finding(Kind.TESTER_REJECTS)
    if settings.judge == "model" or (is_rejected and not settings.measure):
        return "judge"
    if settings.judge:
        return "agent"
    return "check" if settings.checks else None
