"""What a tree is judged against, and how an event moves that."""

from msgspec import Struct
from msgspec.structs import replace

from untilgreen.core.events import Guarded
from untilgreen.core.options.settings import Texts
from untilgreen.core.records import Entries, Tally, Toolchain

_STATED_WHOLE = ("frozen", "rubric", "rubric_commit", "doubted", "reference", "start", "toolchain", "acceptance")


class Baseline(Struct, frozen=True):
    """It holds only what is trusted, and what is known of the edits since."""

    originals: str = ""  # the snapshot whose tests a green must hold with; empty until the baseline is taken
    frozen: Entries = {}
    rubric: dict[str, str] = {}  # each tag's object
    rubric_commit: str = ""
    check_outputs: frozenset[str] = frozenset()  # files that the check wrote by itself
    reference: Tally = Tally()  # the run of the original tests that later ones are compared with
    start: str = ""  # the blob that says which tests did what then; see judge.check.baseline_results
    toolchain: Toolchain = {}
    green: bool = False
    acceptance: Texts = ()  # the files of the tests that were written first
    touched: frozenset[str] = frozenset()  # files that the agent has changed at some time
    adopted: frozenset[str] = frozenset()  # guarded files that the person has changed
    doubted: Entries = {}  # guarded files that one or the other has changed, as they were found

    def moved_by(self, event: Guarded) -> "Baseline":
        stated = {name: value for name in _STATED_WHOLE if (value := getattr(event, name)) is not None}
        if event.adopted:  # the person's own tests may be fewer
            stated["reference"] = Tally(self.reference.runners, complete=False)
        outputs, adopted = self.check_outputs.union(event.check_outputs or ()), self.adopted.union(event.adopted or ())
        return replace(self, originals=event.originals, check_outputs=outputs, adopted=adopted, **stated)
