"""The events of the tester's calls, and how far those calls have come."""

from msgspec import Struct

from untilgreen.core.done.tester import Answer, HiddenTests
from untilgreen.core.events import Event, Guarded
from untilgreen.core.options.settings import Texts
from untilgreen.core.records import Status

MOST_CALLS = 3  # between two rounds; a call that the provider turned away or that was interrupted does not count


class TesterStarted(Event, frozen=True, tag="tester_started"):
    tree: str


class TesterEnded(Event, frozen=True, omit_defaults=True, tag="tester_ended"):
    free_text = ("error",)
    status: Status
    drafts: Texts = ()  # the test files that it has written or added to, in this call and in unfinished ones before
    answer: Answer | None = None  # None if the tester is to be called again
    error: str = ""
    retry_at: float | None = None
    seconds: float = 0


class HiddenTestsKept(Event, frozen=True, tag="hidden_tests_kept"):
    tests: HiddenTests
    baseline: Guarded


class HiddenTestsRefused(Event, frozen=True, tag="hidden_tests_refused"):
    """The tester's tests have a fault of their own. It may mend them once, and then they are taken back."""

    free_text = ("objection",)
    objection: str
    patch: str = ""  # where the tests are saved, if they were taken back
    tree: str = ""  # the snapshot without them


class TesterCalls(Struct):
    latest: TesterEnded | None = None
    started_at: float = 0  # of the latest call
    count: int = 0  # since the latest round
    fault: TesterEnded | None = None  # the latest call, if its provider was limited or refused it
    # Tests that are written, and not yet kept or taken back
    drafts: Texts = ()
    tree_before_drafts: str = ""
    objection: str = ""  # which the tester has yet to answer
    has_had_an_objection: bool = False

    @property
    def must_finish_its_drafts(self) -> bool:
        """Whether the tester is called again before anything else, so that no worker sees half-written tests."""
        was_cut_short = self.latest is not None and self.latest.answer is None
        return bool(self.drafts) and (was_cut_short or bool(self.objection))

    def started(self, event: TesterStarted) -> None:
        self.started_at = event.time
        if not self.drafts:
            self.tree_before_drafts = event.tree

    def ended(self, event: TesterEnded) -> None:
        self.latest = event
        self.drafts = event.drafts
        self.fault = event if event.status in ("limited", "refused") else None
        if event.status in ("ok", "failed", "timeout"):
            self.count += 1
        if event.answer:
            self.objection = ""

    def refused(self, event: HiddenTestsRefused) -> None:
        self.has_had_an_objection = True
        if event.patch:
            self.drafts = ()
        else:
            self.objection = event.objection
