"""The events of a ratchet."""

from msgspec import Struct

from untilgreen.core.done.verdict import Verdict
from untilgreen.core.events import Event
from untilgreen.core.options.settings import Texts


class Figure(Struct, frozen=True):
    value: float
    steady: bool = True  # every measurement gave the same value


class Measured(Event, frozen=True, omit_defaults=True, tag="measured"):
    """What becomes of the tree that was just judged. Round 0 is the start.

    The tree is `kept`, or it is to be taken back and `why` says so. With neither, it is the best tree already.
    """

    free_text = ("why", "name", "holdout_unit")
    round: int
    tree: str
    head: str = ""  # the user's commit
    value: float | None = None
    kept: bool = False
    why: str = ""
    gain: float = 0
    margin: float = 0  # half of the gain's 95% interval
    measurements: int = 0
    best: Figure | None = None  # of the best tree, at the start and whenever it is measured anew
    name: str = ""  # at the start: the figure's name, with its unit
    holdout: Figure | None = None  # at the start: the number on the unseen cases
    holdout_unit: str = ""  # only the unit, since that figure's name may give a case away


class TakenBack(Event, frozen=True, tag="taken_back"):
    round: int
    tree: str
    patch: str
    leaves_ignored_files: bool = False  # the round wrote some, and they may move the best tree's number
    files: Texts = ()


class BestJudged(Event, frozen=True, tag="best_judged"):
    """The best tree's verdict, finished with the stages that run only at the end."""

    verdict: Verdict
