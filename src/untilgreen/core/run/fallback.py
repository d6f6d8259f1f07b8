"""--fallback: when the next agent takes over, and which."""

import math

from untilgreen.core.events import AgentChanged
from untilgreen.core.run.state import State

LONGEST_WAIT = 60  # for a provider's limit, while another agent could work


def after_a_failure(state: State, reason: str) -> AgentChanged | None:
    """Find who takes over from an agent that is stuck or refused."""
    position = _first_to_return(state)
    return None if position is None else AgentChanged(position, reason)


def during_a_limit(state: State, delay: float, reason: str) -> AgentChanged | None:
    """Find who can work sooner than an agent that must wait for so long."""
    back_at, position = state.now + delay, _first_to_return(state)
    is_short = delay + state.streaks.waited <= LONGEST_WAIT
    if is_short or position is None or state.streaks.away_until.get(position, 0) >= back_at:
        return None
    return AgentChanged(position, reason, max(back_at, state.now + LONGEST_WAIT))


def _first_to_return(state: State) -> int | None:
    """Choose among the other agents. Of those that can work now, that is the first in order."""
    away = state.streaks.away_until
    others = (at for at in range(len(state.settings.fallback) + 1) if at != state.position and away.get(at) != math.inf)
    return min(others, key=lambda position: max(away.get(position, 0), state.now), default=None)
