"""Runs of a ratchet on a simulated number, through the real judgement of noise and the real decision."""

from random import Random
from typing import NamedTuple

from untilgreen.core import Settings, State, Stop, events
from untilgreen.core.done.verdict import StageResult, Verdict
from untilgreen.core.ratchet import noise
from untilgreen.core.ratchet.events import BestJudged, Figure, Measured, TakenBack
from untilgreen.core.run.contract import contract_of
from untilgreen.core.run.decision import decide
from untilgreen.core.run.steps import Check, Chore


class Simulated(NamedTuple):
    verified: bool
    measurements: int  # in its rounds


def simulate(random: Random, rounds: int, noise_share: float, true_gain: float) -> Simulated:
    """Every round's change lowers the number by `true_gain`, as a share, and every measurement has normal noise."""
    state = State(settings=Settings(until=("true",), minimize="measure", max=rounds, stuck=0))
    green = Verdict(stages=tuple(StageResult(stage, "") for stage in contract_of(state).stages), green=True)
    pairs = []

    def pair():
        pairs.append((random.gauss(1, noise_share), random.gauss(1 - true_gain, noise_share)))
        return pairs[-1]

    def measured():
        if not state.work:
            return Measured(0, "", best=Figure(1, steady=False))
        gain = noise.judge(pair, -1)
        return Measured(state.round, "", value=gain.value, kept=gain.is_real, why="" if gain.is_real else "no gain")

    while not isinstance(step := decide(state), Stop):
        if isinstance(step, Check):
            state.apply(green)
            state.apply(measured())
        elif step is Chore.TAKE_BACK:
            state.apply(TakenBack(state.round, "", ""))
        elif step is Chore.JUDGE_THE_BEST:
            state.apply(BestJudged(green))
        else:
            state.apply(events.RoundStarted(step.round))
            state.apply(events.Worked(step.round, ""))
    return Simulated(step.outcome == "verified", 2 * len(pairs))
