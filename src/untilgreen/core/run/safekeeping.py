"""What a run records to keep the user's work safe: its branch, the branch's tip, and copies of ignored files."""

from msgspec import Struct

from untilgreen.core.events import Event
from untilgreen.core.options.settings import Texts
from untilgreen.core.records import Entry


class OnBranch(Event, frozen=True, tag="on_branch"):
    """The branch that the run works on."""

    branch: str  # empty if HEAD is detached
    commit: str  # empty if the branch has no commit yet
    others: Texts = ()  # the other branches that exist, here or on a remote


class HeadMoved(Event, frozen=True, tag="head_moved"):
    before: str
    after: str
    in_a_round: bool


class Loss(Struct, frozen=True):
    """An ignored file of the user's that was deleted or overwritten during the run."""

    path: str
    version: Entry | None  # None if there was no room for a copy
    round: int  # `loop restore --round` with this number has that version


class IgnoredSaved(Event, frozen=True, tag="ignored_saved"):
    """The copies of the user's ignored files. They have a tree of their own, so that no diff can show them."""

    tree: str
    round: int  # the latest round when this tree was first recorded
    losses: tuple[Loss, ...] = ()  # all that stand so far
    duplicates: Texts = ()  # the files of the work that have the content of an ignored file, as after `mv .env old`


class WorkLost(Event, frozen=True, tag="work_lost"):
    """The files in which the agent has removed uncommitted lines of the user's. The snapshots have those lines."""

    files: Texts


RECORDS: dict[str, type[Event]] = {
    "on_branch": OnBranch,
    "head_moved": HeadMoved,
    "ignored_saved": IgnoredSaved,
    "work_lost": WorkLost,
}


class Safekeeping(Struct):
    start: OnBranch | None = None
    head: str = ""
    ignored: IgnoredSaved | None = None
    lost_work: Texts = ()

    @property
    def losses(self) -> tuple[Loss, ...]:
        return self.ignored.losses if self.ignored else ()

    @property
    def private_files(self) -> set[str]:
        """The files in the snapshots whose content comes from an ignored file, and so may be secret."""
        duplicates = self.ignored.duplicates if self.ignored else ()
        return {*duplicates, *(loss.path for loss in self.losses)}

    def apply(self, event: Event) -> None:
        match event:
            case OnBranch():
                self.start = event
                self.head = event.commit
            case HeadMoved():
                self.head = event.after
            case IgnoredSaved():
                self.ignored = event
            case WorkLost():
                self.lost_work = event.files
