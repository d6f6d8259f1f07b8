"""Tell a gain from noise, by measuring the best tree and the candidate in pairs.

docs/reference/ratchet.md has the figures.
"""

import math
from collections.abc import Callable
from statistics import fmean, stdev
from typing import NamedTuple

Pair = Callable[[], tuple[float, float]]  # measures the best tree, and the candidate
SCREENING_PAIRS = 5
SCREENING_T = 1.533  # Student's t, one-sided at 10%
# By number of confirming pairs: t to keep the candidate (one-sided, 0.5%), and t for the interval (two-sided, 5%).
CONFIRMING = {6: (4.032, 2.571), 10: (3.250, 2.262), 16: (2.947, 2.131)}
UNSEEN_PAIRS = 10
UNSEEN_T = 1.833  # one-sided at 5%, since the unseen cases are tested only once


class Gain(NamedTuple):
    is_real: bool
    value: float  # the candidate's mean measurement
    amount: float
    margin: float = 0  # half of the amount's 95% interval


class _Sample:
    def __init__(self, pair: Pair, better: int) -> None:
        self._pair = pair
        self._better = better
        self.values: list[float] = []
        self.gains: list[float] = []

    def grow_to(self, pairs: int) -> None:
        while len(self.gains) < pairs:
            best, candidate = self._pair()
            self.values.append(candidate)
            self.gains.append(self._better * (candidate - best))

    @property
    def standard_error(self) -> float:
        return stdev(self.gains) / math.sqrt(len(self.gains))

    def exceeds(self, t: float) -> bool:
        return fmean(self.gains) > t * self.standard_error

    def as_gain(self, is_real: bool, t: float = 0) -> Gain:
        return Gain(is_real, fmean(self.values), fmean(self.gains), t * self.standard_error)


def judge(pair: Pair, better: int) -> Gain:
    """Screen the candidate, then confirm it on fresh pairs: pairs that passed the screening overstate the gain."""
    screening = _Sample(pair, better)
    for pairs in range(2, SCREENING_PAIRS + 1):
        screening.grow_to(pairs)
        never_gained = max(screening.gains) <= 0
        if never_gained or (pairs > 2 and fmean(screening.gains) <= 0):
            return screening.as_gain(False)
    if not screening.exceeds(SCREENING_T):
        return screening.as_gain(False)
    pairs = _pairs_to_confirm(screening)
    confirming = _Sample(pair, better)
    confirming.grow_to(pairs)
    t_to_keep, t_for_interval = CONFIRMING[pairs]
    return confirming.as_gain(confirming.exceeds(t_to_keep), t_for_interval)


def _pairs_to_confirm(screening: _Sample) -> int:
    """Return the fewest pairs that should show a gain of the size that the screening saw."""
    for pairs, (t_to_keep, _) in CONFIRMING.items():
        if screening.exceeds(2 * t_to_keep * math.sqrt(SCREENING_PAIRS / pairs)):
            return pairs
    return max(CONFIRMING)


def shows_on_unseen_cases(pair: Pair, better: int) -> bool:
    sample = _Sample(pair, better)
    sample.grow_to(UNSEEN_PAIRS)
    return sample.exceeds(UNSEEN_T)
