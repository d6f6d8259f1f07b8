"""--fallback: which agent is working, and which one takes over when it cannot go on."""

import math
from typing import NamedTuple

from msgspec import Struct

from untilgreen.core.events import AgentChanged
from untilgreen.core.records import Usage

LONGEST_WAIT = 60  # for a provider's limit, while another agent could work
CHANGE_SECONDS = 10  # what a change of agents counts as, towards --max-wait


class Shift(NamedTuple):
    """What one agent, on one model, has done in a run."""

    rounds: int = 0
    usage: Usage = Usage()

    def plus(self, rounds: int, usage: Usage) -> "Shift":
        return Shift(self.rounds + rounds, self.usage.plus(usage))


class Agents(Struct):
    """Position 0 is the first agent, and its fallbacks follow."""

    position: int = 0
    away_until: dict[int, float] = {}  # when each replaced agent can work again; infinity if waiting will not help
    shifts: dict[tuple[str, str | None], Shift] = {}  # by agent and model

    def changed(self, event: AgentChanged) -> None:
        self.away_until[self.position] = event.back_at or math.inf
        self.position = event.position

    def count(self, agent: str, model: str | None, rounds: int, usage: Usage) -> None:
        so_far = self.shifts.get((agent, model), Shift())
        self.shifts[agent, model] = so_far.plus(rounds, usage)

    def seconds_away(self, position: int, now: float) -> float:
        return max(0, self.away_until.get(position, 0) - now)

    def first_to_return(self, fallbacks: int, now: float) -> int | None:
        """Choose the other agent that can work soonest. Among agents that can work now, that is the first in order."""
        waits = {position: self.seconds_away(position, now) for position in range(fallbacks + 1)}
        others = [position for position, wait in waits.items() if position != self.position and wait != math.inf]
        return min(others, key=waits.__getitem__, default=None)
