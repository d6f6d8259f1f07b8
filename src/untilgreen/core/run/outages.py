"""What a run does while its provider is limited or down: wait, hand over to a fallback, or give up."""

from untilgreen.core import text
from untilgreen.core.events import AgentChanged, Worked
from untilgreen.core.records import Stop
from untilgreen.core.run.fallback import LONGEST_WAIT
from untilgreen.core.run.state import State
from untilgreen.core.run.tester_calls import TesterEnded

LONGEST_RETRY_DELAY = 300
_NEGLIGIBLE_SECONDS = 0.01


def delay_before_next_round(state: State) -> float | None:
    """Tell how long the run must wait for the provider, or None if it need not wait."""
    return _delay_after(state, None if state.owes_a_round else state.work)


def delay_before_the_tester(state: State) -> float | None:
    return _delay_after(state, state.tester_calls.fault)


def _delay_after(state: State, call: Worked | TesterEnded | None) -> float | None:
    still_limited = state.agents.seconds_away(state.agents.position, state.now)  # a fallback that has taken over again
    if still_limited > _NEGLIGIBLE_SECONDS:
        return still_limited
    if call is None or call.status != "limited" or state.streaks.waiting_until:
        return None
    doubled = state.settings.retry_delay * 2.0 ** min(state.streaks.waits, 30)
    own_delay = min(doubled, LONGEST_RETRY_DELAY, _wait_left(state))
    stated_by_the_provider = (call.retry_at or 0) - state.now
    return max(own_delay, stated_by_the_provider)


def _wait_left(state: State) -> float:
    return state.settings.max_wait - state.streaks.waited


def quicker_agent(state: State, delay: float, error: str) -> AgentChanged | None:
    """Find a fallback that can work sooner than an agent that must wait for `delay` seconds."""
    waited = state.streaks.waited
    is_short = delay + waited <= LONGEST_WAIT
    has_waited_enough = waited >= max(state.settings.max_wait, LONGEST_WAIT)
    has_not_tried_yet = state.owes_a_round and not state.tester_calls.fault
    if is_short or has_waited_enough or has_not_tried_yet:
        return None
    position = state.next_agent()
    back_at = state.now + delay
    if position is None or state.agents.away_until.get(position, 0) >= back_at:
        return None
    return AgentChanged(position, f"it is limited: {error}", max(back_at, state.now + LONGEST_WAIT))


def endless_wait(state: State, delay: float, error: str) -> Stop | None:
    left = _wait_left(state)
    if left >= 0.001 and delay <= left:
        return None
    limit = text.duration(state.settings.max_wait)
    return Stop("agent_error", f"The provider's limit outlasts --max-wait ({limit}): {error}.")
