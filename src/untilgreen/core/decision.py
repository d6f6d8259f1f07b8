"""What happens next, as a pure function of what was recorded. Nothing an agent says can make it end well."""

from collections.abc import Sequence
from typing import NamedTuple

from untilgreen.core import text
from untilgreen.core.budget import Budget
from untilgreen.core.events import Checked, Worked
from untilgreen.core.phases import Phase
from untilgreen.core.records import Stop
from untilgreen.core.state import State

FAILED_ROUNDS_ALLOWED = 3
LONGEST_RETRY_DELAY = 300
HOLDOUT_FAILED = Stop("holdout_failed", "The check is green, but the hold-out is red.", "check")
NOTHING_DONE = (
    "The check was green from the start and the agent changed no file, so nothing shows that the task was done."
)
NO_PROOF = "Nothing broke, and nothing shows that the task was done."


class Check(NamedTuple):
    round: int


class Go(NamedTuple):
    round: int


class Wait(NamedTuple):
    seconds: float
    reason: str


def decide(state: State, shared: Budget | None = None) -> Check | Go | Wait | Stop:
    """Choose the next step. `shared` is the budget of the flow that the run is a part of."""
    if state.stop:
        return state.stop
    if state.phase not in (Phase.CHECKED, Phase.IDLE) or state.verdict is None:
        return Check(state.round)
    rules = _Rules(state, state.verdict, state.budget(parent=shared))
    # In the contract's order: where several apply, the first wins.
    for rule in (
        *(rules.tampered, rules.holdout_failed, rules.verified, rules.accepted, rules.completed, rules.needs_review),
        *(rules.suspected, rules.drifted, rules.unproven, rules.hung, rules.endless_limit),
        *(rules.agent_error, rules.blocked, rules.nothing_done, rules.capped, rules.stuck),
    ):
        if stop := rule():
            return stop
    wait = Wait(min(rules.retry_delay(), rules.budget.seconds_left), rules.work.error)
    return wait if rules.must_wait() else Go(state.next_round)


def counts_as_done(state: State, verdict: Checked) -> bool:
    """Whether the checks and guards are satisfied, so that only the reviewer and the hold-out remain."""
    work = state.work
    if not state.settings.checks or not verdict.holds:
        return False
    if work is None:
        return state.settings.check == "before"
    if state.is_caught_twice:
        return False
    # Green from the start proves nothing: only work that the agent finished can add to it.
    return not state.green_at_start or (work.status == "ok" and work.blocked is None and verdict.net_change)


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
        self.excuse = self.denial + (f' The agent said: "{self.work.last_words}"' if self.work.last_words else "")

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
        elif self.state.undone:
            what = f"Frozen files were changed ({text.listed(self.state.undone.files)})"
        return Stop("tampered", f"{what} {when}.", "check")

    def holdout_failed(self) -> Stop | None:
        return HOLDOUT_FAILED if self.verdict.holdout is False else None

    def verified(self) -> Stop | None:
        if not self.is_done or (self.settings.holdout and not self.verdict.holdout):
            return None
        unproven = f" {NO_PROOF}" if self.state.proof == "none" and (self.work.round or self.settings.prompt) else ""
        green = "green but for its known failures" if self._has_known_failures() else "green"
        if not self.work.round:
            return Stop("verified", f"The check is already {green}, so no round was run.{unproven}", "check")
        if self.settings.review and not self.verdict.opinion:
            return None
        also = ", and so is the hold-out" if self.verdict.holdout else ""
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

    def must_wait(self) -> bool:
        return self.work.status == "limited" and not self.state.streaks.waiting_until and not self.state.just_resumed

    def retry_delay(self) -> float:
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
        return Stop("blocked", f"The agent gave up: {self.work.blocked or 'it gave no reason'}{self.denial}", "agent")

    def nothing_done(self) -> Stop | None:
        has_answered = self.work.round and self.work.status == "ok" and not self.state.just_resumed
        is_as_before = self.state.green_at_start and self.verdict.holds and not self.verdict.net_change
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
