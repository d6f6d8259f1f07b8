"""How often a ratchet takes noise for a gain, how often it keeps a true one, and the measurements that this costs."""

from collections.abc import Iterator
from random import Random
from statistics import fmean

from benchmarks.measuring import Figure
from tests.methods.simulation import simulate

RUNS = 5000


def figures() -> Iterator[Figure]:
    random = Random(0)
    for name, rounds, noise, gain, target in (
        ("20 rounds that change nothing end with a gain, at 2% noise", 20, 0.02, 0, {"at_most": 2}),
        ("a true gain of 10% is kept, at 2% noise", 1, 0.02, 0.1, {"at_least": 95}),
        ("a true gain of 10% is kept, at 5% noise", 1, 0.05, 0.1, {"at_least": 75}),
        ("a true gain of 3% is kept, at 2% noise", 1, 0.02, 0.03, {"at_least": 50}),
    ):
        runs = [simulate(random, rounds, noise, gain) for _ in range(RUNS)]
        cost = f"simulated; {fmean(run.measurements for run in runs) / rounds:.1f} measurements a round"
        yield Figure(name, 100 * fmean(run.verified for run in runs), "%", cost, **target)
