"""The caps on time, tokens and cost, for runs and flows alike. A part of a flow is also held to the flow's caps."""

import math
from typing import NamedTuple

from untilgreen.core import text
from untilgreen.core.options.settings import Settings
from untilgreen.core.records import Usage


class Cap(NamedTuple):
    words: str  # how messages name the cap
    raised: str = ""  # the option that would double the cap, such as "--for 4h"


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
        """Return the caps on tokens and cost by Option.key, including the parent's caps."""
        inherited = self.parent.spending_caps() if self.parent else {}
        own = {"max_tokens": self.settings.max_tokens, "max_cost": self.settings.max_cost}
        return inherited | {key: cap for key, cap in own.items() if cap}

    def reached(self) -> list[Cap]:
        """List every cap that has been reached. The cap on time comes first."""
        return self.out_of_time() + self.overspent()

    def out_of_time(self) -> list[Cap]:
        limit = self.settings.for_
        if limit and self.seconds >= limit:
            doubled = 2 * max(limit, round(self.seconds))
            return [Cap(f"the cap of {text.duration(limit)}", f"--for {text.duration(doubled)}")]
        return self.parent.out_of_time() if self.parent else []

    def overspent(self) -> list[Cap]:
        """List the caps on tokens and cost that have been reached. A cap that cannot be enforced counts too."""
        settings = self.settings
        tokens = self.usage.tokens or 0
        cost = self.usage.cost or 0
        caps = []
        if settings.max_tokens and tokens >= settings.max_tokens:
            words = f"the cap of {settings.max_tokens:,} tokens"
            caps.append(Cap(words, f"--max-tokens {2 * tokens}"))
        if settings.max_cost and cost >= settings.max_cost:
            doubled = text.dollars(2 * cost).removeprefix("$")
            caps.append(Cap(f"the cap of {text.dollars(settings.max_cost)}", f"--max-cost {doubled}"))
        if settings.max_cost and self.usage.unpriced:
            caps.append(Cap("a cap on cost that cannot be enforced (no cost is reported)"))
        if self.unreported and self.spending_caps():
            caps.append(Cap("a budget that cannot be enforced (no usage is reported)"))
        if self.parent:
            caps += self.parent.overspent()
        return caps
