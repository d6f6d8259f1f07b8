"""The events of a flow: a graph, a list of tickets, a comparison or a best of N."""

from typing import ClassVar, TypedDict

from msgspec import Struct

from untilgreen.core.done.exemptions import Exemptions
from untilgreen.core.done.findings import Finding
from untilgreen.core.events import Began, Event
from untilgreen.core.options.settings import Options, Scope, Settings, Texts, keys_in
from untilgreen.core.records import Proof, UsageJson
from untilgreen.core.run.result import AgentJson, HiddenTestsJson, MetricJson, TestsJson

FLOW_KINDS = ("graph", "tasks", "compare", "best-of")
FIRST_CHECK, FINAL_CHECK = "first check", "final check"  # with a space, which no name of the user's has
# The defaults of the settings that apply to a flow as a whole. A part has these values unless it states its own.
OF_THE_WHOLE = {key: Settings().to_json()[key] for key in keys_in(Scope.WHOLE)}


class Node(Struct, frozen=True):
    """What one part of a flow is to do."""

    free_text: ClassVar[Texts] = ("text", "settings")
    name: str
    kind: str  # prompt, run, review or approve; ticket; trial; tests, try and winner; survey and final
    needs: Texts = ()
    text: str = ""  # the script, what to review for, or what to approve
    when: Texts = ()  # a node, and the status that it must have
    on_fail: str | None = None
    attempts: int = 1
    settings: Options = {}  # those that differ from the flow's
    arm: str | None = None
    after: Texts = ()  # nodes that it waits for, however they end
    box: str = ""  # its key in the backlog
    joined_boxes: Texts = ()  # the keys of the items that are done and ticked together with it


class Backlog(Struct, frozen=True):
    """The file that a flow's tickets come from."""

    free_text: ClassVar[Texts] = ("left_out",)
    path: str  # from the repository's root
    is_committed: bool = True
    left_out: Texts = ()  # what no agent is given, each with its line and the reason


class Arm(Struct, frozen=True):
    """One of the ways of working that a comparison measures."""

    free_text: ClassVar[Texts] = ("settings",)
    delegation: str | None
    nodes: tuple[Node, ...]  # if it is a graph
    jobs: int
    settings: Options


class Figures(TypedDict):
    passed: bool
    invalid: str  # why it is left out, if it is
    check: bool
    holdout: bool | None
    tampered: bool
    seconds: float
    files: int
    commits: int
    subagent_calls: int | None
    subagents: int | None
    tokens: int | None
    cost: float | None
    cache_share: float | None
    estimated: bool
    partial: bool


class _ShownSinceFormat2(TypedDict, total=False):
    hidden_tests: HiddenTestsJson | None


class Shown(_ShownSinceFormat2):
    """What a try's run has shown, or the winner's final check. All but `lines` are as in a run's result."""

    lines: int  # added and removed
    tests: TestsJson | None
    metric: MetricJson | None
    acceptance: list[str]
    holdout: bool | None


class FlowStarted(Began, frozen=True, kw_only=True, tag="started"):
    owner: tuple[int, float]  # the runner's pid and start time
    nodes: tuple[Node, ...]
    jobs: int
    backlog: Backlog | None = None
    # Of a comparison
    arms: dict[str, Arm] = {}
    trials: int = 0
    shard: tuple[int, ...] = ()  # its number, and how many there are
    fingerprint: str = ""  # equal for the shards of one comparison
    merged: tuple[int, ...] = ()  # the shards that a report has put together


class PartStarted(Event, frozen=True, tag="part_started"):
    part: str
    attempt: str


class PartRan(Event, frozen=True, tag="part_run"):
    part: str
    run: str
    rounds: int


class PartSpent(Event, frozen=True, tag="usage"):
    part: str
    usage: UsageJson


class PartEnded(Event, frozen=True, tag="part_ended"):
    """How an attempt ended. From `heads` on, a field that is None leaves the part's value as it was."""

    free_text = ("reason", "failure", "agents", "findings")
    part: str
    status: str
    outcome: str | None
    reason: str
    decided_by: str | None = None
    halts: bool = False
    seconds: float = 0
    setup_seconds: float = 0
    commits: int = 0
    heads: Texts | None = None
    branch: str | None = None
    failure: str | None = None
    files_changed: Texts | None = None
    figures: Figures | None = None
    proof: Proof | None = None
    shown: Shown | None = None
    findings: tuple[Finding, ...] = ()  # that a review would be about
    exemptions: Exemptions | None = None
    agents: dict[str, list[AgentJson]] = {}  # by run
    conflicting: str = ""  # the commit of a ticket that was done, but does not fit what has landed meanwhile


class SentBack(Event, frozen=True, tag="sent_back"):
    part: str
    to: str
    again: Texts


class SentToMerge(Event, frozen=True, tag="sent_to_merge"):
    """A ticket gets a new run, in which an agent fits its work to what has landed meanwhile."""

    part: str


class KeptGreen(Event, frozen=True, tag="kept_green"):
    """Those of the project's own checks that every ticket must keep as green as they are at the base."""

    free_text = ("checks",)
    checks: Texts
    has_old_failures: bool = False  # some of them are red at the base, on named tests


class FlowPublished(Event, frozen=True, tag="published"):
    branch: str
    winner: str | None = None  # the try whose work it holds


class FlowResumed(Event, frozen=True, tag="resumed"):
    free_text = ("settings",)
    settings: Options  # those that change
    again: Texts
    jobs: int
    owner: tuple[int, float]
    accepted: Texts = ()  # the parts whose findings `loop accept` has accepted
