"""The events of a run, and those that every job has. Each is one line of the journal; docs/journal.md lists them."""

from enum import Enum
from typing import ClassVar, TypedDict

from msgspec import UNSET, Struct, UnsetType, field

from untilgreen.core.options.settings import Options, Settings, Texts
from untilgreen.core.records import Entries, Proof, Status, Stop, Suspect, Tally, Tests, Toolchain, UsageJson


class Author(Enum):
    """Whose an edit is. engine.authorship has the rule."""

    AGENT = "agent"
    PERSON = "person"
    UNKNOWN = "unknown"


class Event(Struct, frozen=True, kw_only=True, tag_field="type"):
    """The base of all events. A record of an unknown type is read as one, and only moves the clock."""

    free_text: ClassVar[Texts] = ()  # the only fields in which secrets are masked
    time: float = 0  # the journal stamps it
    alive_until: float | UnsetType = UNSET  # the time from then to this event was not spent


# Of runs and flows alike


class Began(Event, frozen=True, kw_only=True, omit_defaults=True):
    free_text = ("settings", "label")
    format: int
    kind: str
    run: str
    root: str
    cwd: str
    settings: Settings
    label: str | None = None  # what kind of figures these are
    parent: str | None = None  # the flow that it is a part of
    base: str = ""  # the commit that its worktrees start from


class Note(Event, frozen=True, tag="note"):
    free_text = ("text",)
    text: str


class Woke(Event, frozen=True, omit_defaults=True, tag="woke"):
    """Brings the clock up to date, after a wait or a death."""

    recheck: bool = False


class Extras(TypedDict, total=False):
    wrap_up: str
    commit: str | None
    commit_note: str
    branch: str
    worktree: str  # where the work stays, if it could not be put on a branch


class Stopped(Event, frozen=True, tag="stopped"):
    free_text = ("reason", "extras")
    outcome: str
    reason: str
    decided_by: str | None = None
    signal: int = 0
    interrupted_by: str = ""
    files_changed: Texts | UnsetType = UNSET
    extras: Extras | UnsetType = UNSET

    @property
    def stop(self) -> Stop:
        return Stop(self.outcome, self.reason, self.decided_by, self.signal, self.interrupted_by)


# Of a run


class Started(Began, frozen=True, kw_only=True, tag="started"):
    entry: str  # driver, shell, or the host of a gate
    conversation: str | None = None  # in a gate
    dirty: Texts = ()  # under --commit: the files that the user had changed before
    checkout: str | None = None  # under --worktree: the user's own root, and the folder there
    checkout_cwd: str = ""


class Snapshot(Event, frozen=True, omit_defaults=True, tag="snapshot"):
    tree: str
    changed: Texts = ()  # outside a round, but counted as the agent's work
    next_author: Author | None = None  # of the edits from here on
    toolchain: Toolchain | None = None  # as the person gets it


class Guarded(Event, frozen=True, omit_defaults=True, tag="guarded"):
    """Sets or moves the baseline. What is None stays as it was; see core.baseline."""

    originals: str
    tree: str | None = None
    frozen: Entries | None = None
    rubric: dict[str, str] | None = None
    rubric_commit: str | None = None
    check_outputs: Texts | None = None
    doubted: Entries | None = None
    reference: Tally | None = None
    adopted: Texts | None = None  # the guarded files among the person's edits
    edited: Texts | None = None  # all of the person's edits
    start: str | None = None
    toolchain: Toolchain | None = None
    best: str | None = None  # under a ratchet: the best tree, with the person's edits
    acceptance: Texts | None = None


class RoundStarted(Event, frozen=True, tag="round_started"):
    round: int
    context: str = "fresh"  # or kept, or summary
    by_user: bool = False  # it began with the user's own message


class Spent(Event, frozen=True, tag="usage"):
    usage: UsageJson
    round: int = 0
    by: str = "agent"


class Undone(Event, frozen=True, tag="undone"):
    """Changes that the agent may not make were saved as a patch and taken back."""

    round: int
    files: Texts
    patch: str
    left: Texts = ()  # those of the files that could not be stored, and so stay changed
    product: bool = False  # they were the product's, which the writer of tests may not change; that is no tampering


class Worked(Event, frozen=True, tag="worked"):
    """The agent's part of a round."""

    free_text = ("error", "denied", "blocked", "leftovers", "last_words")
    round: int
    tree: str
    status: Status = "ok"
    error: str = ""
    denied: str = ""
    session: str | None = None
    retry_at: float | None = None
    blocked: str | None = None  # the reason that it gave for giving up
    claims_done: bool = False  # heard only under --judge self
    next_delay: float | None = None  # heard only under `every auto`
    changed: Texts = ()
    leftovers: Texts = ()
    last_words: str = ""  # the end of its reply
    seconds: float = 0

    @property
    def unfinished(self) -> bool:
        """Whether the round is to be repeated under its own number."""
        return self.status in ("cut", "limited", "refused")

    @property
    def turned_away(self) -> bool:
        """Whether the provider never let the agent work, so that there is nothing new to check."""
        return self.status in ("limited", "refused") and not self.changed


class Checked(Event, frozen=True, tag="checked"):
    """The verifier's verdict on a round, with the opinion and the hold-out that followed. Round 0 is the start."""

    free_text = ("failure", "dodged", "objection")
    round: int
    tree: str
    green: bool = False  # by the exit status of every check, but for known failures
    failure: str = ""  # how the check failed, in a line
    signature: str = ""  # equal for failures that differ only in times and addresses
    timed_out: bool = False
    tally: Tally = Tally()
    dodged: str = ""  # why a green does not count
    unproven: str = ""  # why nothing shows that the tests ran, where that is no fault of the agent's
    hung: bool = False  # it timed out after its runner had reported no failure
    edited: Texts = ()  # guarded files that differ from their originals; looked for only when green
    needs_edited_tests: bool = field(default=False, name="leaning")  # it is green only with those edits
    needed: Texts = ()  # those of the edits that it needs, where that can be narrowed
    dependent: Texts = ()  # the tests that fail without them
    doubted: Texts = ()  # those of the edits that may be the person's
    tests: Tests | None = None
    as_a_start: str = ""  # its results, stored as Baseline.start is, where a later stage or run may begin from them
    proof: Proof | None = None  # known only when it holds
    suspect: tuple[Suspect, ...] = ()
    suspected: bool = False  # those lines are why a green does not count
    drift: dict[str, str] = {}  # or these changes to the toolchain are, by path
    opinion: bool | None = None  # of the reviewer or the judge, where one was asked
    objection: str = ""
    unreadable: bool = False  # the opinion is a no only because it could not be read
    holdout: bool | None = None
    draft: Texts | None = None  # of a round that wrote tests: their files if they will do, else none, and an objection
    hidden: bool | None = None  # whether the hidden tests passed
    net_change: bool = False  # the agent's work, taken together, changed some file; known only when green
    seconds: float = 0
    reference: bool = False  # later counts of tests are compared with this one's
    reused: bool | UnsetType = UNSET  # only in old journals: a faulty copy of the verdict before it

    @property
    def holds(self) -> bool:
        is_doubtful = self.unproven or self.needs_edited_tests or self.suspected or self.drift
        return self.green and not (self.dodged or is_doubtful)

    @property
    def needed_edits(self) -> Texts:
        return self.needed or self.edited

    @property
    def alarming(self) -> list[Suspect]:
        return [line for line in self.suspect if line.alarming]


class TestsReturned(Event, frozen=True, tag="tests_returned"):
    """The person has read the new tests, and sends them back to their writer."""

    free_text = ("remark",)
    remark: str


class TestsAccepted(Event, frozen=True, tag="tests_accepted"):
    """The writer's tests are part of the baseline from here on, and a fresh context does the work."""

    baseline: Guarded
    hidden: Entries = {}


class TestsHidden(Event, frozen=True, tag="tests_hidden"):
    """The hidden tests and their traces have left the workspace."""

    tree: str


class TestsRevealed(Event, frozen=True, tag="tests_revealed"):
    """The hidden tests have had their one run, and are back in the workspace."""

    baseline: Guarded


class Figure(Struct, frozen=True):
    value: float
    steady: bool = True  # every measurement gave the same


class Measured(Event, frozen=True, omit_defaults=True, tag="measured"):
    """The ratchet's judgement of the tree. Round 0 is the start. With no `why`, one that is not kept is the best."""

    free_text = ("why", "name")
    round: int
    tree: str
    head: str = ""  # the user's commit
    value: float | None = None
    kept: bool = False
    why: str = ""  # it is to be taken back
    gain: float = 0
    margin: float = 0  # half of the gain's 95% interval
    measurements: int = 0
    best: Figure | None = None  # of the best tree, at the start and after the person's edits
    name: str = ""  # at the start: of its METRIC line
    holdout: Figure | None = None  # at the start: on the unseen cases


class TakenBack(Event, frozen=True, tag="taken_back"):
    round: int
    tree: str
    patch: str
    leaves_ignored_files: bool = False  # which the round wrote, and which may move the best tree's number


class HeldOut(Event, frozen=True, tag="held_out"):
    """The hold-outs' verdict on a ratchet's best tree."""

    check: bool | None = None
    metric: bool | None = None


class AgentChanged(Event, frozen=True, tag="agent_changed"):
    free_text = ("reason",)
    position: int  # 0 is the first agent, and then come its fallbacks
    reason: str
    back_at: float | None = None  # when the limit of the one before lifts; None if waiting will not help it


class Remarked(Event, frozen=True, tag="remarked"):
    """The person has added to the task."""

    free_text = ("text",)
    text: str
    source: str = ""  # the name of its file, if it came by `loop say`


class Waiting(Event, frozen=True, tag="waiting"):
    free_text = ("reason",)
    seconds: float
    until: float
    reason: str = ""


class Idled(Event, frozen=True, tag="rested"):
    """A turn that the user began changed nothing, so it was no round."""


class Retasked(Event, frozen=True, tag="retasked"):
    free_text = ("prompt",)
    prompt: str


class TranscriptRead(Event, frozen=True, omit_defaults=True, tag="transcript"):
    offset: int
    host: str | None = None  # this and the path are given when the reading begins
    path: str | None = None


class ChatStarted(Event, frozen=True, tag="chat_started"):
    """The agent begins a turn while its run is stopped."""


class ChatEnded(Event, frozen=True, tag="chat_ended"):
    pass


class Resumed(Event, frozen=True, tag="resumed"):
    free_text = ("settings",)
    settings: Options  # those that change
    entry: str
    recheck: bool = True


class Published(Event, frozen=True, tag="published"):
    """After the stop, a worktree's work was put on its branch."""

    free_text = ("extras",)
    extras: Extras


JOB_EVENTS = (Note, Woke, Stopped)
RUN_EVENTS: tuple[type[Event], ...] = (
    *(*JOB_EVENTS, Started, Snapshot, Guarded, RoundStarted, Spent, Undone, Worked, Checked, Waiting, Idled),
    *(Retasked, TranscriptRead, ChatStarted, ChatEnded, Resumed, Published, Remarked, AgentChanged),
    *(TestsReturned, TestsAccepted, TestsHidden, TestsRevealed, Measured, TakenBack, HeldOut),
)
