"""The contract: what a piece of work must pass to be done."""

from collections.abc import Mapping
from enum import Enum

from msgspec import Struct
from msgspec.structs import replace

from untilgreen.core.done.findings import Finding


class Stage(Enum):
    """One test that work is put to. The judge runs the stages in this order, and outcome.py describes them."""

    DRAFT = "draft"  # judges the tests that were written first, and is in no contract for the work itself
    CHECK = "check"
    GUARDS = "guards"
    CHANGE = "change"
    HIDDEN_TESTS = "hidden_tests"
    PROOF = "proof"
    METRIC = "metric"
    REVIEW = "review"
    HOLDOUT = "holdout"
    HOLDOUT_METRIC = "holdout_metric"
    OPINION = "opinion"


CHECK_AND_GUARDS = (Stage.CHECK, Stage.GUARDS)
HOLDOUTS = (Stage.HOLDOUT, Stage.HOLDOUT_METRIC)


class Contract(Struct, frozen=True):
    stages: tuple[Stage, ...]
    # The change stage enforces these two.
    needs_a_change: bool = False
    needs_a_finished_round: bool = False
    leaves_expectations_open: bool = False  # in a try: only the winner is shown to the tester
    # What the user has asked for and has not got, whatever the stages find. An example is a target that is not reached.
    unmet_demands: tuple[Finding, ...] = ()

    def only(self, *stages: Stage) -> "Contract":
        kept = tuple(stage for stage in self.stages if stage in stages)
        return replace(self, stages=kept)

    def without(self, *stages: Stage) -> "Contract":
        kept = tuple(stage for stage in self.stages if stage not in stages)
        return replace(self, stages=kept)


def required(stages: Mapping[Stage, object]) -> tuple[Stage, ...]:
    """List the stages whose condition is true, in the order in which they run."""
    return tuple(stage for stage in Stage if stages.get(stage))
