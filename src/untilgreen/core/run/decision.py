"""What happens next, as a pure function of what was recorded. Nothing an agent says can make it end well."""

from collections.abc import Sequence

from untilgreen.core import text
from untilgreen.core.budget import Budget
from untilgreen.core.events import AgentChanged, Checked, Worked
from untilgreen.core.records import Stop
from untilgreen.core.run import fallback
from untilgreen.core.run.phases import Phase
from untilgreen.core.run.state import State
from untilgreen.core.run.steps import Check, Chore, Go, Step, Wait

FAILED_ROUNDS_ALLOWED = 3
LONGEST_RETRY_DELAY = 300
HOLDOUT_FAILED = Stop("holdout_failed", "The check is green, but the hold-out is red.", "check")
NOTHING_DONE = (
    "The check was green from the start and the agent changed no file, so nothing shows that the task was done."
)
NO_PROOF = "Nothing broke, and nothing shows that the task was done."


def decide(state: State, shared: Budget | None = None) -> Step:
    """Choose the next step. `shared` is the budget of the flow that the run is a part of."""
    if state.stop:
        return state.stop
    if chore := _left_half_done(state):
        return chore
    if state.phase not in (Phase.CHECKED, Phase.IDLE) or state.verdict is None:
        return Check(state.round)
    if state.ratchet.awaits_measuring:
        return Chore.MEASURE
    rules = (_RatchetRules if state.settings.measure else _Rules)(state, state.verdict, state.budget(parent=shared))
    # In the contract's order: where several apply, the first wins.
    for rule in (
        *(rules.tampered, rules.tests_will_do, rules.holdout_failed, rules.hidden_failed, rules.verified),
        *(rules.accepted, rules.completed, rules.needs_review, rules.suspected, rules.drifted, rules.unproven),
        *(rules.hung, rules.long_limit, rules.endless_limit, rules.agent_error, rules.blocked, rules.nothing_done),
        *(rules.capped, rules.stuck),
    ):
        if step := rule():
            return rules.taken_over(step) or step
    wait = Wait(min(rules.retry_delay(), rules.budget.seconds_left), rules.work.error)
    return wait if rules.must_wait() else Go(state.next_round)


def _left_half_done(state: State) -> Chore | None:
    """Name what must be done to the files before they are checked or worked on again."""
    if state.ratchet.awaits_taking_back:
        return Chore.TAKE_BACK
    if state.awaits_hiding:
        return Chore.HIDE_TESTS
    have_failed = state.hidden_passed is False and state.stopped_since_hidden_tests
    return Chore.REVEAL_TESTS if state.hidden_tests and (state.hidden_passed or have_failed) else None


def counts_as_done(state: State, verdict: Checked) -> bool:
    """Whether the checks and guards are satisfied, so that only the reviewer and the hold-out remain."""
    work = state.work
    if not state.settings.checks or not verdict.holds or state.stage == "test" or state.settings.measure:
        return False
    if work is None:
        return state.settings.check == "before"
    if state.is_caught_twice:
        return False
    if state.baseline.acceptance and not verdict.net_change:  # tests that turn green by themselves show nothing
        return False
    # Green from the start proves nothing: only work that the agent finished can add to it.
    return not state.has_nothing_to_mend or (work.status == "ok" and work.blocked is None and verdict.net_change)


def needs_edits(files: Sequence[str], tests: Sequence[str]) -> str:
    failing = f" Without them these fail: {text.listed(tests)}." if tests else ""
    return f"The check is green only with the edits to {text.listed(files)}.{failing}"


class _Rules:
    """One method for each way to end. Before any round, the work is an empty one, numbered 0."""

    def __init__(self, state: State, verdict: Checked, budget: Budget) -> None:
        self.state, self.settings, self.verdict, self.budget = state, state.settings, verdict, budget
        self.work = state.work or Worked(0, state.tree)
        self.cap = next((cap.words for cap in state.reached_caps(budget)), "")
        self.is_done = counts_as_done(state, verdict)
        self.error = self.work.error.rstrip(".")
        self.denial = f" {state.streaks.denied}" if state.streaks.denied else ""
        said = "" if self.work.changed else self.work.last_words
        self.excuse = self.denial + (f' The agent said: "{said}"' if said else "")

    def tampered(self) -> Stop | None:
        if self.state.is_caught_twice:
            when = "for the second time"
        elif self.cap and self.work.round in self.state.tampering_rounds and not self.is_done:
            when = f"in the round that reached {self.cap}"
        else:
            return None
        what = "The tests were dodged"
        if self.verdict.dodged:
            what += f" ({self.verdict.dodged})"
        elif self.state.undone and not self.state.undone.product:
            what = f"Frozen files were changed ({text.listed(self.state.undone.files)})"
        return Stop("tampered", f"{what} {when}.", "check")

    def tests_will_do(self) -> Chore | None:
        gave_up = self.work.blocked is not None and not self.state.just_resumed
        is_ready = self.state.stage == "test" and self.verdict.draft and not (self.work.unfinished or gave_up)
        return Chore.ACCEPT_TESTS if is_ready else None

    def hidden_failed(self) -> Stop | None:
        if not (self.state.hidden_tests and self.state.hidden_passed is False):
            return None
        files = text.listed(sorted(self.state.hidden_tests))
        return Stop("needs_review", f"The check is green, but not with the hidden tests ({files}).", "check")

    def holdout_failed(self) -> Stop | None:
        return HOLDOUT_FAILED if self.verdict.holdout is False else None

    def verified(self) -> Step | None:
        if not self.is_done or (self.settings.holdout and not self.verdict.holdout):
            return None
        unproven = f" {NO_PROOF}" if self.state.proof == "none" and (self.work.round or self.settings.prompt) else ""
        green = "green but for its known failures" if self._has_known_failures() else "green"
        if not self.work.round:
            return Stop("verified", f"The check is already {green}, so no round was run.{unproven}", "check")
        if self.settings.review and not self.verdict.opinion:
            return None
        also = ", and so is the hold-out" if self.verdict.holdout else ""
        also += ", hidden tests included" if self.state.hidden_passed else ""
        return Stop("verified", f"The check is {green} after round {self.work.round}{also}.{unproven}", "check")

    def _has_known_failures(self) -> bool:
        return self.settings.excuses_old_failures and bool(self.verdict.tests and self.verdict.tests.still_failing)

    def accepted(self) -> Stop | None:
        done = f"says it is done after round {self.work.round}"
        if not (self.settings.judge and self.verdict.opinion):
            return None
        if self.settings.judge == "self":
            return Stop("accepted", f"The agent {done}: an opinion, which nothing checked.", "agent")
        return Stop("accepted", f"The judge {done}: a second opinion, which nothing checked.", "judge")

    def completed(self) -> Stop | None:
        work, next_round = self.work, self.state.next_round
        # A timer may expire in mid-round; a round that failed never ends a run well.
        ran = work.blocked is None and (work.status == "ok" or (work.status == "timeout" and self.budget.out_of_time()))
        budget_came_first = self.budget.overspent() and next_round <= (self.settings.max or next_round)
        if not (self.settings.repeat and self.cap and ran) or budget_came_first:
            return None
        as_asked = f"Ran {text.plural(work.round, 'round')}, as asked; nothing was checked."
        return Stop("completed", as_asked if work.round else f"Reached {self.cap} with no round to run.")

    def needs_review(self) -> Stop | None:
        work, verdict = self.work, self.verdict
        # The agent gets one round to do without its own edits. It is not sent to take back what may be the person's.
        cannot_mend = work.blocked is not None or (verdict.doubted and work.round and not work.unfinished)
        is_settled = len(self.state.streaks.needing_edits) > 1 or (cannot_mend and not self.state.just_resumed)
        if not (verdict.needs_edited_tests and (self.cap or is_settled)):
            return None
        doubt = f" Nobody saw who changed {text.listed(verdict.doubted)}." if verdict.doubted else ""
        return Stop("needs_review", needs_edits(verdict.needed_edits, verdict.dependent) + doubt, "check")

    def suspected(self) -> Stop | None:
        was_told = len(self.state.streaks.suspected) > 1 or self.work.blocked is not None
        if not (self.verdict.suspected and (self.cap or (was_told and not self.state.just_resumed))):
            return None
        lines = text.listed([str(line) for line in self.verdict.alarming])
        return Stop("needs_review", f"The check is green, but the product has suspect lines: {lines}.", "check")

    def drifted(self) -> Stop | None:
        changes = text.listed(list(self.verdict.drift.values()))
        reason = f"The check is green, but what runs it has changed: {changes}."
        return Stop("needs_review", reason, "check") if changes else None

    def unproven(self) -> Stop | None:
        reason = f"The check exits 0, but nothing shows that the tests ran: {self.verdict.unproven}."
        return Stop("needs_review", reason, "check") if self.verdict.unproven else None

    def hung(self) -> Stop | None:
        limit = text.duration(self.settings.check_timeout)
        cause = f"The check's runner reported no failure, but the check had not ended after {limit}."
        cure = "Turn off its watch mode, end what it leaves open, or raise --check-timeout."
        return Stop("check_error", f"{cause} {cure}") if self.verdict.hung else None

    def long_limit(self) -> AgentChanged | None:
        is_over = self.cap or self.state.streaks.waited >= max(self.settings.max_wait, fallback.LONGEST_WAIT)
        if is_over or not self.must_wait() or self.state.just_resumed:
            return None
        return fallback.during_a_limit(self.state, self.retry_delay(), f"it is limited: {self.error}")

    def taken_over(self, step: Step) -> AgentChanged | None:
        """Have the next agent try, where this one would end the run by being stuck or refused."""
        may_help = not self.cap and self.work.status != "limited"  # long_limit has looked for one that is not
        if may_help and isinstance(step, Stop) and step.outcome in ("stuck", "agent_error"):
            return fallback.after_a_failure(self.state, step.reason)
        return None

    def _away_for(self) -> float:
        """Tell how long an agent that has just taken over is still limited."""
        return self.state.streaks.away_until.get(self.state.position, 0) - self.state.now

    def must_wait(self) -> bool:
        if self._away_for() > 0.01:
            return True
        return self.work.status == "limited" and not self.state.streaks.waiting_until and not self.state.just_resumed

    def retry_delay(self) -> float:
        if self._away_for() > 0.01:
            return self._away_for()
        growing = min(self.settings.retry_delay * 2.0 ** min(self.state.streaks.waits, 30), LONGEST_RETRY_DELAY)
        stated = (self.work.retry_at or 0) - self.state.now
        return max(stated, min(growing, self.settings.max_wait - self.state.streaks.waited))

    def endless_limit(self) -> Stop | None:
        left = self.settings.max_wait - self.state.streaks.waited
        if not self.must_wait() or (left >= 0.001 and self.retry_delay() <= left):
            return None
        limit = text.duration(self.settings.max_wait)
        return Stop("agent_error", f"The provider's limit outlasts --max-wait ({limit}): {self.error}.")

    def agent_error(self) -> Stop | None:
        status, failed = self.work.status, self.state.streaks.failed
        if self.state.just_resumed:
            return None
        if status == "refused":
            return Stop("agent_error", f"The agent was refused: {self.error}.")
        if status == "failed" and failed >= FAILED_ROUNDS_ALLOWED:
            return Stop("agent_error", f"The agent failed {failed} rounds running: {self.error}.")
        if status == "failed" and self.cap and self.settings.repeat:
            return Stop("agent_error", f"The agent failed in the last round: {self.error}.")
        return None

    def blocked(self) -> Stop | None:
        if self.work.blocked is None or self.state.just_resumed:
            return None
        who = "The writer of the tests" if self.state.stage == "test" else "The agent"
        return Stop("blocked", f"{who} gave up: {self.work.blocked or 'it gave no reason'}{self.denial}", "agent")

    def nothing_done(self) -> Stop | None:
        has_answered = self.work.round and self.work.status == "ok" and not self.state.just_resumed
        is_idle_green = self.verdict.holds and not self.verdict.net_change
        if has_answered and is_idle_green and self.state.baseline.acceptance:
            return Stop(
                "stuck", f"The new tests pass with the product as it was, so they show nothing.{self.excuse}", "check"
            )
        is_as_before = self.state.has_nothing_to_mend and is_idle_green
        return Stop("stuck", NOTHING_DONE + self.excuse, "check") if has_answered and is_as_before else None

    def capped(self) -> Stop | None:
        failed = f"; the agent failed: {self.error}"
        agent = {"timeout": "; the agent timed out", "failed": failed, "limited": failed}.get(self.work.status, "")
        check = "; the check timed out" if self.verdict.timed_out else ""
        reason = f"Reached {self.cap}{self._situation()}{agent}{check}.{self.excuse}"
        return Stop("capped", reason, self._decider()) if self.cap else None

    def stuck(self) -> Stop | None:
        limit, streaks = 0 if self.settings.repeat else self.settings.stuck, self.state.streaks
        if not limit or streaks.idle < limit or not streaks.same_failure:
            return None
        reason = f"{text.plural(streaks.idle, 'round')} in a row changed no file and left the same failure."
        return Stop("stuck", reason + self.excuse, self._decider())

    def _situation(self) -> str:
        if not self.settings.checks:
            return " before the work was accepted" if self.settings.judge else ""
        if self.state.stage == "test":
            return " before the new tests were accepted"
        if not self.verdict.holds:
            return " while the check is red"
        if self.settings.review and self.is_done:
            return " while the reviewer still objects" if self.verdict.opinion is False else " before the review"
        return " before the agent had finished; the check was green from the start"

    def _decider(self) -> str | None:
        if self.settings.judge == "model" or (self.settings.review and self.verdict.opinion is False):
            return "judge"
        if self.settings.judge:
            return "agent"
        return "check" if self.settings.checks else None


class _RatchetRules(_Rules):
    """A round that does not hold has been taken back, so the run ends by its best tree, and not by its last."""

    def __init__(self, state: State, verdict: Checked, budget: Budget) -> None:
        super().__init__(state, verdict, budget)
        self.ratchet, self.no_gain = state.ratchet, len(state.streaks.no_gain)
        self.is_done = self.work.round in self.ratchet.kept
        self.is_stuck = 0 < self.settings.stuck <= self.no_gain

    def holdout_failed(self) -> Stop | None:
        held = self.ratchet.held_out
        if held and held.metric is False:
            return Stop("holdout_failed", f"{gain_in_words(self.state)}, but not on the unseen cases.", "check")
        return HOLDOUT_FAILED if held and held.check is False else None

    def verified(self) -> Step | None:
        ratchet, target = self.ratchet, self.settings.target
        if target is None and (stuck := self.stuck()) and (successor := self.taken_over(stuck)):
            return successor
        is_over = ratchet.kept and (self.cap or self.is_stuck)
        has_ended = is_over if target is None else ratchet.reaches(target, self.settings.better)
        if not (has_ended and ratchet.best_verdict and ratchet.best_verdict.holds) or self.verdict.drift:
            return None
        if not ratchet.kept:
            at = text.figure(ratchet.best.value)
            return Stop("verified", f"The number is {at}, which meets the target with no change. {NO_PROOF}", "check")
        if (self.settings.holdout or self.settings.holdout_metric) and not ratchet.held_out:
            return Chore.HOLD_OUT
        why = f"Reached {self.cap}" if self.cap else f"{text.plural(self.no_gain, 'round')} in a row gained nothing"
        why = why if target is None else "That meets the target"
        return Stop("verified", f"{gain_in_words(self.state)}, and the check is green. {why}.", "check")

    def needs_review(self) -> None:
        return None

    def suspected(self) -> None:
        return None

    def hung(self) -> None:
        return None

    def stuck(self) -> Stop | None:
        reason = f"{text.plural(self.no_gain, 'round')} in a row gained nothing{self._situation()}.{self.excuse}"
        return Stop("stuck", reason, "check") if self.is_stuck else None

    def _situation(self) -> str:
        best, target = text.figure(self.ratchet.best.value), self.settings.target
        if self.ratchet.best_verdict and not self.ratchet.best_verdict.holds:
            return ", and the check is red with your own edits"
        return (
            f", with the number still at {best}"
            if target is None
            else f", at {best} with {text.figure(target)} to reach"
        )


def gain_in_words(state: State) -> str:
    ratchet = state.ratchet
    start = ratchet.start.value if ratchet.start else 0
    # A machine's speed drifts, so a noisy gain is the sum of those that were measured side by side.
    before = ratchet.best.value - state.settings.better * ratchet.gain
    gain = text.with_margin(ratchet.gain, ratchet.margin) + (" at 95%, side by side" if ratchet.margin else "")
    share = f", or {ratchet.gain / abs(before):.1%}" if before else ""
    went = f"went from {text.figure(start)} to {text.figure(ratchet.best.value)}"
    return f"{text.one_line(ratchet.name, 60) or 'The number'} {went} (a gain of {gain}{share})"
