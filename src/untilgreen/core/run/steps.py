"""The steps that a decision can ask for. engine/loop.py takes them."""

from enum import Enum, auto
from typing import NamedTuple

from untilgreen.core.events import AgentChanged
from untilgreen.core.records import Stop


class Check(NamedTuple):
    """Have the judge give a verdict on the files as they are."""

    round: int


class Go(NamedTuple):
    """Have the agent work."""

    round: int


class Wait(NamedTuple):
    seconds: float
    reason: str


class Chore(Enum):
    """What the engine does between a verdict and the next round. Each chore can be done again after a crash."""

    ACCEPT_TESTS = auto()
    CALL_THE_TESTER = auto()
    VET_HIDDEN_TESTS = auto()
    JOIN_SEALED_TESTS = auto()
    TAKE_BACK = auto()
    JUDGE_THE_BEST = auto()


Step = Check | Go | Wait | Chore | AgentChanged | Stop
