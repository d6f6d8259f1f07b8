"""The caps on time, tokens and cost, for runs and flows alike. A part is also held to its flow's."""

import math
from typing import NamedTuple

from untilgreen.core import text
from untilgreen.core.options.settings import Settings
from untilgreen.core.records import Usage


class Cap(NamedTuple):
    words: str
    raised: str = ""  # the option that doubles it


class Budget(NamedTuple):
    settings: Settings
    seconds: float  # spent so far
    usage: Usage
    unreported: bool = False  # the agent has worked, and reported no usage
    parent: "Budget | None" = None

    @property
    def seconds_left(self) -> float:
        own = (self.settings.for_ or math.inf) - self.seconds
        return min(own, self.parent.seconds_left) if self.parent else own

    def spending_caps(self) -> dict[str, float]:
        """Name the caps on tokens and cost that apply, by Option.key, the parent's included."""
        inherited = self.parent.spending_caps() if self.parent else {}
        own = {"max_tokens": self.settings.max_tokens, "max_cost": self.settings.max_cost}
        return inherited | {key: cap for key, cap in own.items() if cap}

    def reached(self) -> list[Cap]:
        """List every cap that has been reached, the one on time first."""
        return self.out_of_time() + self.overspent()

    def out_of_time(self) -> list[Cap]:
        most = self.settings.for_
        if most and self.seconds >= most:
            doubled = text.duration(2 * max(most, round(self.seconds)))
            return [Cap(f"the cap of {text.duration(most)}", f"--for {doubled}")]
        return self.parent.out_of_time() if self.parent else []

    def overspent(self) -> list[Cap]:
        """List the caps on tokens and cost that have been reached. One that cannot be enforced counts."""
        settings, tokens, cost = self.settings, self.usage.tokens or 0, self.usage.cost or 0
        caps = []
        if settings.max_tokens and tokens >= settings.max_tokens:
            caps.append(Cap(f"the cap of {settings.max_tokens:,} tokens", f"--max-tokens {2 * tokens}"))
        if settings.max_cost and cost >= settings.max_cost:
            doubled = text.dollars(2 * cost).removeprefix("$")
            caps.append(Cap(f"the cap of {text.dollars(settings.max_cost)}", f"--max-cost {doubled}"))
        if settings.max_cost and self.usage.unpriced:
            caps.append(Cap("a cap on cost that cannot be enforced (no cost is reported)"))
        if self.unreported and self.spending_caps():
            caps.append(Cap("a budget that cannot be enforced (no usage is reported)"))
        return caps + self.parent.overspent() if self.parent else caps
