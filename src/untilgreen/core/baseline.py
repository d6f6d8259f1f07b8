"""The baseline: what a tree is judged against."""

from msgspec import Struct
from msgspec.structs import replace

from untilgreen.core.events import Guarded
from untilgreen.core.options.settings import Texts
from untilgreen.core.records import Entries, Tally, Toolchain

# An event that has one of these fields replaces the baseline's value. It adds to the other fields.
_REPLACED_FIELDS = (
    "frozen",
    "rubric",
    "rubric_commit",
    "doubted",
    "reference",
    "start",
    "toolchain",
    "acceptance",
    "hidden_tests",
    "inherited_from",
)


class Baseline(Struct, frozen=True):
    """The trusted state of the project, and who has changed which files since."""

    originals: str = ""  # the snapshot whose tests a green must hold with; empty until the baseline is taken
    frozen: Entries = {}
    rubric: dict[str, str] = {}  # the git object of each rubric tag
    rubric_commit: str = ""
    check_outputs: frozenset[str] = frozenset()  # files that the check wrote by itself
    reference: Tally = Tally()  # the counts of the original tests, which later counts are compared with
    start: str = ""  # the blob that holds each test's result at the start; see judge/check/baseline_results.py
    toolchain: Toolchain = {}
    green: bool = False
    acceptance: Texts = ()  # the files of the tests that were written first
    hidden_tests: Texts = ()  # the files of the tester's tests
    touched: frozenset[str] = frozenset()  # files that the agent has changed at some time
    adopted: frozenset[str] = frozenset()  # guarded files that the person has changed
    doubted: Entries = {}  # guarded files that either of them may have changed, as they were found
    inherited_from: str = ""  # where the unverified work came from that was set aside to take this baseline

    @property
    def written_tests(self) -> Texts:
        """The files of the tests that another context wrote for this task. No --allow lets the worker change them."""
        return self.acceptance + self.hidden_tests

    def moved_by(self, event: Guarded) -> "Baseline":
        replaced = {}
        for name in _REPLACED_FIELDS:
            value = getattr(event, name)
            if value is not None:
                replaced[name] = value
        if event.adopted:  # the person may have removed tests, so the old counts no longer bind
            replaced["reference"] = Tally(self.reference.runners, complete=False)
        check_outputs = self.check_outputs.union(event.check_outputs or ())
        adopted = self.adopted.union(event.adopted or ())
        return replace(self, originals=event.originals, check_outputs=check_outputs, adopted=adopted, **replaced)
