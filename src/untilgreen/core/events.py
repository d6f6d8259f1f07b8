"""The events of a run, and those that every job has.

Each event is one line of the journal; docs/reference/journal.md lists them.
Other events are in core/done/verdict.py and core/ratchet/events.py, and in tester_calls.py, review.py and
safekeeping.py under core/run/.
"""

from enum import Enum
from typing import ClassVar, TypedDict

from msgspec import UNSET, Struct, UnsetType

from untilgreen.core.options.settings import Options, Settings, Texts
from untilgreen.core.records import Entries, Status, Stop, Tally, Toolchain, UsageJson


class Author(Enum):
    """Who made an edit. engine/authorship.py has the rule."""

    AGENT = "agent"
    PERSON = "person"
    UNKNOWN = "unknown"


class Event(Struct, frozen=True, kw_only=True, tag_field="type"):
    """The base of all events. A record of an unknown type is read as a plain Event, which only moves the clock."""

    free_text: ClassVar[Texts] = ()  # the only fields in which secrets are masked
    time: float = 0  # the journal stamps it
    alive_until: float | UnsetType = UNSET  # after a crash: the time from then to this event is not counted


# Of runs and flows alike


class Began(Event, frozen=True, kw_only=True, omit_defaults=True):
    free_text = ("settings", "label")
    format: int
    kind: str
    run: str
    root: str
    cwd: str
    settings: Settings
    label: str | None = None  # says in reports what kind of figures these are, such as "replayed"
    parent: str | None = None  # the flow that it is a part of
    base: str = ""  # the commit that its worktrees start from
    before_merging: str = ""  # the command that clears the user's uncommitted work out of a merge's way


class Note(Event, frozen=True, tag="note"):
    free_text = ("text",)
    text: str


class Woke(Event, frozen=True, omit_defaults=True, tag="woke"):
    """Brings the clock up to date, after a wait or a crash."""

    recheck: bool = False


class Extras(TypedDict, total=False):
    wrap_up: str
    commit: str | None
    commit_note: str
    branch: str
    worktree: str  # where the work stays, if it could not be put on a branch
    patch: str  # of an audit: the file that holds the tester's tests


class Stopped(Event, frozen=True, tag="stopped"):
    free_text = ("reason", "extras")
    outcome: str
    reason: str
    decided_by: str | None = None
    signal: int = 0
    interrupted_by: str = ""
    files_changed: Texts | UnsetType = UNSET
    extras: Extras | UnsetType = UNSET
    head: str | UnsetType = UNSET  # the user's commit, so that a later run can tell what the user has committed since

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
    toolchain: Toolchain | None = None  # at the moment when the workspace is handed to the person


class Guarded(Event, frozen=True, omit_defaults=True, tag="guarded"):
    """Sets or moves the baseline. A field that is None leaves its part of the baseline as it was."""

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
    hidden_tests: Texts | None = None
    inherited_from: str | None = None


class WorkBrought(Event, frozen=True, tag="work_brought"):
    """Work that was done elsewhere was put in place to be judged. No agent was called."""

    tree: str
    changed: Texts
    source: str  # the name of the try, or of what is audited


class Restored(Event, frozen=True, tag="restored"):
    """`loop restore --in-place` brought back files that the agent had written. They are still the agent's work."""

    tree: str


class RoundStarted(Event, frozen=True, tag="round_started"):
    round: int
    context: str = "fresh"  # or kept, or summary
    by_user: bool = False  # the round began with the user's own message


class Spent(Event, frozen=True, tag="usage"):
    usage: UsageJson
    round: int = 0
    by: str = "agent"


class Undone(Event, frozen=True, tag="undone"):
    """Changes that the agent may not make were saved as a patch and undone."""

    round: int
    files: Texts
    patch: str
    left: Texts = ()  # the files that could not be stored, and so stay changed
    product: bool = False  # the writer of the tests changed the product, which is not tampering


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
    blocked: str | None = None  # the reason that it gave for giving up, or why it says that a test is wrong
    claims_done: bool = False  # used only by --judge self
    next_delay: float | None = None  # used only by `loop every auto`
    changed: Texts = ()
    leftovers: Texts = ()
    last_words: str = ""  # the end of its reply
    writes_confined: bool | None = None  # by default, not by --sandbox; unknown after a crash
    uncounted: bool = False  # see Reply.is_uncounted
    seconds: float = 0

    @property
    def unfinished(self) -> bool:
        """Whether the round is to be repeated under its own number."""
        return self.status in ("cut", "limited", "refused")

    @property
    def turned_away(self) -> bool:
        """Whether the provider never let the agent work, so that there is nothing new to check."""
        return self.status in ("limited", "refused") and not self.changed


class TestsReturned(Event, frozen=True, tag="tests_returned"):
    """The person has read the new tests, and sends them back to their writer."""

    free_text = ("remark",)
    remark: str


class TestsAccepted(Event, frozen=True, tag="tests_accepted"):
    """The writer's tests are part of the baseline from here on, and a fresh context does the work."""

    baseline: Guarded
    sealed: Entries = {}  # hidden tests that 0.1.0 wrote before the work; see engine/methods/sealed_tests.py


class AgentChanged(Event, frozen=True, tag="agent_changed"):
    free_text = ("reason",)
    position: int  # 0 is the first agent, and then come its fallbacks
    reason: str
    back_at: float | None = None  # when the previous agent's limit lifts; None if waiting will not help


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
    """A turn that the user began changed nothing, so it does not count as a round."""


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
    settings: Options  # only the settings that change
    entry: str
    recheck: bool = True


class Published(Event, frozen=True, tag="published"):
    """After the stop, a worktree's work was put on its branch, or an audit's new tests in a patch."""

    free_text = ("extras",)
    extras: Extras
