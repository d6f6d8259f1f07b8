"""The steps that a decision can ask for, beside a Stop. engine.loop takes them."""

from enum import Enum, auto
from typing import NamedTuple

from untilgreen.core.events import AgentChanged
from untilgreen.core.records import Stop


class Check(NamedTuple):
    round: int


class Go(NamedTuple):
    round: int


class Wait(NamedTuple):
    seconds: float
    reason: str


class Chore(Enum):
    """What the engine does between a verdict and the next round. Each can be done again after a kill."""

    ACCEPT_TESTS = auto()
    HIDE_TESTS = auto()
    REVEAL_TESTS = auto()
    MEASURE = auto()
    TAKE_BACK = auto()
    HOLD_OUT = auto()


Step = Check | Go | Wait | Chore | AgentChanged | Stop
