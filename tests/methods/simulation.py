"""Runs of a ratchet on a simulated number, through the real judgement of noise and the real decision."""

from random import Random
from typing import NamedTuple

from untilgreen.core import Settings, State, Stop, events
from untilgreen.core.ratchet import noise
from untilgreen.core.run.decision import decide
from untilgreen.core.run.steps import Check, Chore


class Simulated(NamedTuple):
    verified: bool
    measurements: int  # in its rounds


def simulate(random: Random, rounds: int, noise_share: float, true_gain: float) -> Simulated:
    """Every round's change lowers the number by `true_gain`, as a share, and every measurement has normal noise."""
    state, pairs = State(settings=Settings(until=("true",), minimize="measure", max=rounds, stuck=0)), []

    def pair():
        pairs.append((random.gauss(1, noise_share), random.gauss(1 - true_gain, noise_share)))
        return pairs[-1]

    while not isinstance(step := decide(state), Stop):
        if isinstance(step, Check):
            state.apply(events.Checked(state.round, "tree", green=True))
        elif step is Chore.MEASURE and not state.work:
            state.apply(events.Measured(0, "tree", best=events.Figure(1, steady=False)))
        elif step is Chore.MEASURE:
            gain = noise.judge(pair, -1)
            state.apply(
                events.Measured(state.round, "tree", "", gain.value, gain.is_real, "" if gain.is_real else "no")
            )
        elif step is Chore.TAKE_BACK:
            state.apply(events.TakenBack(state.round, "tree", ""))
        else:
            state.apply(events.RoundStarted(step.round))
            state.apply(events.Worked(step.round, "tree"))
    return Simulated(step.outcome == "verified", 2 * len(pairs))
