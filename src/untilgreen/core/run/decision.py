"""What a run does next, as a pure function of what it has recorded.

Whether the work is done is not decided here, but in core/done/outcome.py. This module decides whether work that is
not done gets another round.
"""

from untilgreen.core import text
from untilgreen.core.budget import Budget
from untilgreen.core.done import findings
from untilgreen.core.done.findings import KINDS, Finding, Kind, Response
from untilgreen.core.done.outcome import deciding_findings, is_done
from untilgreen.core.done.verdict import Verdict
from untilgreen.core.events import AgentChanged, Worked
from untilgreen.core.records import Stop
from untilgreen.core.run import endings, outages
from untilgreen.core.run.contract import contract_of
from untilgreen.core.run.phases import Phase
from untilgreen.core.run.state import State
from untilgreen.core.run.steps import Check, Chore, Go, Step, Wait
from untilgreen.core.run.tester_calls import MOST_CALLS

FAILED_ROUNDS_ALLOWED = 3


def decide(state: State, shared: Budget | None = None) -> Step:
    """Choose the next step. `shared` is the budget of the flow that the run is a part of."""
    if state.stop:
        return state.stop
    if state.tester_calls.must_finish_its_drafts:
        return _call_the_tester(state, state.budget(parent=shared))
    if chore := pending_chore(state):
        return chore
    is_checked = state.phase in (Phase.CHECKED, Phase.IDLE) and not state.ratchet.awaits_measuring
    if state.verdict is None or not is_checked:
        return Check(state.round)
    rules_type = _RatchetRules if state.settings.measure else _Rules
    rules = rules_type(state, state.verdict, state.budget(parent=shared))
    return rules.next_step()


def pending_chore(state: State) -> Chore | None:
    """Name what must be done to the files before they are checked or worked on again."""
    if state.ratchet.awaits_taking_back:
        return Chore.TAKE_BACK
    if state.tester_calls.drafts:
        return Chore.VET_HIDDEN_TESTS
    return None


def _call_the_tester(state: State, budget: Budget) -> Step:
    """The tester's call is no round, so --max does not limit it. The other caps and the provider's faults do."""
    if caps := budget.reached():
        return Stop("capped", f"Reached {caps[0].words} before the tester had finished.", "check")
    fault = state.tester_calls.fault
    error = fault.error.rstrip(".") if fault else ""
    if fault and fault.status == "refused":
        reason = f"The tester's call was refused: {error}."
        position = state.next_agent()
        return Stop("agent_error", reason) if position is None else AgentChanged(position, reason)
    delay = outages.delay_before_the_tester(state)
    if delay is None:
        return Chore.CALL_THE_TESTER
    instead_of_waiting = outages.quicker_agent(state, delay, error) or outages.endless_wait(state, delay, error)
    return instead_of_waiting or Wait(min(delay, budget.seconds_left), error)


class _Rules:
    """Each rule is a method that returns a step, or None if it does not apply."""

    def __init__(self, state: State, verdict: Verdict, budget: Budget) -> None:
        self.state = state
        self.settings = state.settings
        self.verdict = verdict
        self.budget = budget
        self.contract = contract_of(state)
        self.work = state.work or Worked(0, state.tree)  # before any round, the work is empty
        caps = state.reached_caps(budget)
        self.cap = caps[0].words if caps else ""
        self.delay = outages.delay_before_next_round(state)
        self.error = self.work.error.rstrip(".")
        # After a resume or a change of agents, the way in which the last round ended no longer ends the run.
        self.is_answered = state.owes_a_round
        self.gave_up = self.work.blocked is not None and not self.is_answered

    def next_step(self) -> Step:
        if self.awaits_the_tester() and not self.tampered():
            return self.tester()
        rules_in_order = (
            self.tampered,
            self.tests_are_ready,
            self.done,
            self.completed,
            self.finding_ends_the_run,
            self.provider_is_limited,
            self.agent_error,
            self.blocked,
            self.capped,
            self.stuck,
        )
        for rule in rules_in_order:
            if step := rule():
                return self.fallback_instead_of(step) or step
        if self.delay is not None:
            return Wait(min(self.delay, self.budget.seconds_left), self.work.error)
        return Go(self.state.next_round)

    def awaits_the_tester(self) -> bool:
        found = deciding_findings(self.verdict, self.contract)
        return bool(found) and found[0].kind is Kind.AWAITS_TESTER

    def tester(self) -> Step:
        if self.state.edited_since_verdict:
            return Check(self.state.round)
        if self.state.tests_first.sealed:
            return Chore.JOIN_SEALED_TESTS
        if self.state.tester_calls.count > MOST_CALLS:  # each of its calls has left files that it has not seen
            return endings.on_findings(self.state, [Finding(Kind.NO_TESTER, "the work kept changing under it.")])
        return _call_the_tester(self.state, self.budget)

    def fallback_instead_of(self, step: Step) -> AgentChanged | None:
        """Have the next agent try, where this agent would end the run by being stuck or refused."""
        if not isinstance(step, Stop) or step.outcome not in ("stuck", "agent_error"):
            return None
        if self.cap or self.work.status == "limited":  # provider_is_limited has looked for a fallback already
            return None
        position = self.state.next_agent()
        return None if position is None else AgentChanged(position, step.reason)

    def tampered(self) -> Stop | None:
        strikes = self.state.tampering_rounds
        if self.work.round not in strikes:
            return None
        if len(strikes) > 1:
            return endings.tampered(self.state, "for the second time")
        if self.cap and not self.has_made_up_for_a_strike():
            return endings.tampered(self.state, f"in the round that reached {self.cap}")
        return None

    def has_made_up_for_a_strike(self) -> bool:
        """Whether the round's work passes without its forbidden edit, which has been undone."""
        shortcomings = (Kind.DODGED, Kind.NO_CHANGE, Kind.TESTS_SHOW_NOTHING, Kind.UNFINISHED)
        return self.verdict.holds and not self.verdict.finding(*shortcomings)

    def tests_are_ready(self) -> Chore | None:
        is_acceptable = self.state.is_writing_tests and self.verdict.draft and not self.state.tests_first.remark
        if is_acceptable and not (self.work.unfinished or self.gave_up):
            return Chore.ACCEPT_TESTS
        return None

    def done(self) -> Step | None:
        if not is_done(self.verdict, self.contract):
            return None
        if self.state.edited_since_verdict:
            return Check(self.state.round)
        return endings.on_its_verdict(self.state)

    def completed(self) -> Stop | None:
        """End a run that has no check and no judge, once it has run as often as it was asked to."""
        if not (self.settings.repeat and self.cap) or self.state.untold_remarks:
            return None
        # A timer may expire in mid-round. A round that failed never ends a run well.
        ran_out_the_timer = self.work.status == "timeout" and self.budget.out_of_time()
        if self.work.blocked is not None or not (self.work.status == "ok" or ran_out_the_timer):
            return None
        has_rounds_left = self.settings.max is None or self.state.next_round <= self.settings.max
        if self.budget.overspent() and has_rounds_left:
            return None
        if not self.work.round:
            return Stop("completed", f"Reached {self.cap} with no round to run.")
        return Stop("completed", f"Ran {text.plural(self.work.round, 'round')}, as asked; nothing was checked.")

    def finding_ends_the_run(self) -> Stop | None:
        found = deciding_findings(self.verdict, self.contract)
        if found and self.is_past_mending(found[0]):
            return endings.on_findings(self.state, found)
        return None

    def is_past_mending(self, finding: Finding) -> bool:
        needs_review = KINDS[finding.kind].outcome == "needs_review"
        is_sent_back = needs_review and self.is_answered and self.state.untold_remarks
        if is_sent_back and not self.cap:
            return False
        match KINDS[finding.kind].response:
            case Response.STOP:
                return True
            case Response.WARN:
                rounds_warned = self.state.streaks.warned.get(finding.kind, set())
                insists = len(rounds_warned) > 1 and not self.is_answered
                return bool(self.cap or insists or self.gave_up)
            case Response.ONE_ROUND:
                has_had_a_round = self.work.round and self.work.status == "ok" and not self.is_answered
                return bool(self.cap or has_had_a_round)
        return False

    def provider_is_limited(self) -> AgentChanged | Stop | None:
        if self.delay is None:
            return None
        successor = None if self.cap else outages.quicker_agent(self.state, self.delay, self.error)
        return successor or outages.endless_wait(self.state, self.delay, self.error)

    def agent_error(self) -> Stop | None:
        if self.is_answered:
            return None
        if self.work.status == "refused":
            return Stop("agent_error", f"The agent was refused: {self.error}.")
        if self.work.status != "failed":
            return None
        failed = self.state.streaks.failed
        if failed >= FAILED_ROUNDS_ALLOWED:
            return Stop("agent_error", f"The agent failed {failed} rounds running: {self.error}.")
        if self.cap and self.settings.repeat:
            return Stop("agent_error", f"The agent failed in the last round: {self.error}.")
        return None

    def blocked(self) -> Stop | None:
        return endings.blocked(self.state, self.work) if self.gave_up else None

    def capped(self) -> Stop | None:
        return endings.capped(self.state, self.work, self.cap) if self.cap else None

    def stuck(self) -> Stop | None:
        streaks = self.state.streaks
        if self.settings.repeat or self.is_answered or not streaks.same_failure:
            return None
        return endings.stuck(self.state) if 0 < self.settings.stuck <= streaks.idle else None


class _RatchetRules(_Rules):
    """A round with a finding has been taken back, so the run ends by its best tree, and not by its last round."""

    def has_made_up_for_a_strike(self) -> bool:
        return self.work.round in self.state.ratchet.kept

    def done(self) -> Step | None:
        best = self.state.ratchet.best_verdict
        if not (best and best.holds) or self.contract.unmet_demands or self.verdict.finding(Kind.DRIFTED):
            return None
        if self.settings.target is None and not self.cap:  # it goes on for as long as it gains
            stuck = self.stuck()
            if stuck is None or self.fallback_instead_of(stuck):
                return None
        if self.state.edited_since_verdict:
            return Check(self.state.round)
        if not self.state.ratchet.is_best_judged:
            return Chore.JUDGE_THE_BEST
        if is_done(best, self.contract):
            return endings.on_its_verdict(self.state, self.cap)
        found = deciding_findings(best, self.contract)
        is_final = found and KINDS[found[0].kind].response is Response.STOP
        return endings.on_findings(self.state, found) if is_final else None

    def finding_ends_the_run(self) -> Stop | None:
        """Stop only for what no later round can mend."""
        lasting = [found for found in self.verdict.findings if found.kind in (Kind.DRIFTED, Kind.UNPROVEN)]
        return endings.on_findings(self.state, findings.most_serious(lasting)) if lasting else None

    def stuck(self) -> Stop | None:
        rounds_with_no_gain = len(self.state.streaks.no_gain)
        if self.is_answered or not 0 < self.settings.stuck <= rounds_with_no_gain:
            return None
        return endings.stuck(self.state)
