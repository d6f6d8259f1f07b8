"""The events of a flow (a graph, a list of tickets, a comparison or a best of N), and the state that they fold into."""

from collections.abc import Iterable, Sequence
from typing import ClassVar, TypedDict

from msgspec import Struct
from msgspec.structs import replace

from untilgreen.core import text
from untilgreen.core.errors import UsageError
from untilgreen.core.events import JOB_EVENTS, Began, Event, Stopped
from untilgreen.core.records import Proof, Stop, Usage, UsageJson
from untilgreen.core.result import AgentJson, MetricJson, TestsJson
from untilgreen.core.settings import Options, Scope, Settings, Texts, keys_in
from untilgreen.core.state import JobState

FLOW_KINDS = ("graph", "tasks", "compare", "best-of")
FIRST_CHECK, FINAL_CHECK = "first check", "final check"  # with a space, which no name of the user's has
# A part has these only if it states them itself.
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


class Backlog(Struct, frozen=True):
    """The file that a flow's tickets come from."""

    path: str  # from the repository's root
    is_committed: bool = True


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


class Shown(TypedDict):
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
    """How an attempt ended. See core.flow.Part; from `heads` on, what is None stays as it was."""

    free_text = ("reason", "failure", "agents")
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
    agents: dict[str, list[AgentJson]] = {}  # by run


class SentBack(Event, frozen=True, tag="sent_back"):
    part: str
    to: str
    again: Texts


class KeptGreen(Event, frozen=True, tag="kept_green"):
    """Those of the project's own checks that are green at the base, and that every ticket must keep so."""

    free_text = ("checks",)
    checks: Texts


class FlowPublished(Event, frozen=True, tag="published"):
    branch: str
    winner: str | None = None  # the try whose work it holds


class FlowResumed(Event, frozen=True, tag="resumed"):
    free_text = ("settings",)
    settings: Options  # those that change
    again: Texts
    jobs: int
    owner: tuple[int, float]


FLOW_EVENTS: tuple[type[Event], ...] = (
    *JOB_EVENTS,
    *(FlowStarted, PartStarted, PartRan, PartSpent, PartEnded, SentBack, KeptGreen, FlowPublished, FlowResumed),
)


class Part(Struct):
    """How a node stands."""

    status: str = "pending"  # running, passed, failed, skipped, not_taken, waiting (for an approval), or lost
    outcome: str | None = None
    reason: str = ""
    decided_by: str | None = None
    halts: bool = False  # its failure would be every other part's too
    attempt: str = ""  # the name of its latest attempt's worktree and run, while that can be gone on with
    runs: dict[str, int] = {}  # each run's rounds
    branch: str | None = None
    heads: Texts = ()  # the branches that hold its work and all that came before it
    failure: str = ""  # the digest that a back edge carries
    returns: int = 0  # how often it has sent the work back
    repeated: bool = False  # because of a back edge
    carried: str = ""  # the failure that was sent back to it
    seconds: float = 0
    setup_seconds: float = 0
    usage: Usage = Usage()
    files_changed: Texts = ()
    commits: int = 0  # that its agent made
    figures: Figures | None = None  # of a trial that was measured
    proof: Proof | None = None  # if it is verified
    shown: Shown | None = None  # in a best of N
    agents: dict[str, list[AgentJson]] = {}  # by run

    def begin_again(self, status: str = "pending") -> None:
        self.status, self.outcome, self.reason, self.halts = status, None, "", False

    def end(self, event: PartEnded) -> None:
        self.status, self.outcome, self.reason = event.status, event.outcome, event.reason
        self.decided_by, self.halts, self.commits = event.decided_by, event.halts, event.commits
        self.seconds += event.seconds
        self.setup_seconds += event.setup_seconds
        self.heads, self.branch = event.heads or self.heads, event.branch or self.branch
        self.failure = self.failure if event.failure is None else event.failure
        self.files_changed = self.files_changed if event.files_changed is None else event.files_changed
        self.figures, self.shown = event.figures or self.figures, event.shown or self.shown
        self.agents = self.agents | event.agents
        self.proof = event.proof if event.outcome == "verified" else None


class FlowState(JobState, kw_only=True):
    started: FlowStarted
    jobs: int = 1
    owner: tuple[int, float] = (0, 0)
    changes: Options = {}  # what resumes have changed
    nodes: dict[str, Node] = {}
    parts: dict[str, Part] = {}
    launches: int = 0
    kept_green: Texts = ()
    branch: str | None = None
    winner: str | None = None

    @property
    def kind(self) -> str:
        return self.started.kind

    def having(self, *statuses: str) -> list[str]:
        return [name for name, part in self.parts.items() if part.status in statuses]

    def settings_of(self, node: Node) -> Settings:
        """Work out a part's settings: the flow's, then its own, then those of resumes."""
        usual = {**OF_THE_WHOLE, "known_failures": self.settings.excuses_old_failures}
        if node.arm:  # a resume does not change the experiment
            return self.settings.updated({**usual, **self.started.arms[node.arm].settings, "holdout": False})
        own = node.settings
        resumed = {key: value for key, value in self.changes.items() if key in own or key not in OF_THE_WHOLE}
        for key in own.keys() & resumed.keys() & set(keys_in(Scope.ADDS)):
            resumed[key] = (*own[key], *resumed[key])
        return self.settings.updated({**usual, **own, **resumed, "holdout": False, "holdout_metric": False})

    @property
    def proof(self) -> Proof:
        """Why a green now shows that the work was done: the first proof that a part has."""
        if self.kind == "best-of":
            return self.parts[FINAL_CHECK].proof or "none"
        return next((part.proof for part in self.parts.values() if part.proof and part.proof != "none"), "none")

    def green_criteria(self) -> Texts:
        green = [self.nodes[name] for name in self.having("passed") if self.nodes[name].kind == "ticket"]
        criteria = (command for node in green for command in self.settings_of(node).until)
        return tuple(dict.fromkeys([*criteria, *self.kept_green]))

    def apply(self, event: Event) -> None:
        super().apply(event)
        match event:
            case FlowStarted():
                self.jobs, self.owner = event.jobs, event.owner
                self.nodes = {node.name: node for node in event.nodes}
                self.parts = {name: Part() for name in self.nodes}
            case PartStarted():
                self.parts[event.part].begin_again("running")
                self.parts[event.part].attempt = event.attempt
                self.launches += 1
            case PartRan():
                self.parts[event.part].runs[event.run] = event.rounds
            case PartSpent():
                part, spent = self.parts[event.part], Usage(**event.usage)
                self.usage, part.usage = self.usage.plus(spent), part.usage.plus(spent)
            case PartEnded():
                self.parts[event.part].end(event)
            case SentBack():
                self._send_back(event)
            case KeptGreen():
                self.kept_green = event.checks
            case FlowPublished():
                self.branch, self.winner = event.branch, event.winner
            case FlowResumed():
                self.stop, self.jobs, self.owner = None, event.jobs, event.owner
                self.changes.update(event.settings)
                self.settings = self.settings.updated(event.settings)
                for name in event.again:
                    self.parts[name].begin_again()

    def _send_back(self, event: SentBack) -> None:
        sender, target = self.parts[event.part], self.parts[event.to]
        sender.returns += 1
        for part in (self.parts[name] for name in event.again):
            part.repeated = part.repeated or part.status == "passed"
            part.attempt = part.carried = ""
            part.begin_again()
        target.carried = f"Node {event.part} failed. {sender.failure or sender.reason}"
        target.heads = tuple(dict.fromkeys([*target.heads, *sender.heads]))


def fold(history: Iterable[Event]) -> FlowState:
    started, *rest = history
    assert isinstance(started, FlowStarted)
    state = FlowState(started=started)
    for event in (started, *rest):
        state.apply(event)
    return state


def merge_shards(shards: Sequence[Sequence[Event]]) -> list[Event]:
    """Join the shards of a comparison. The whole is `completed` only if every shard is there and was completed."""
    histories = _by_number(shards)
    states = {number: fold(history) for number, history in histories.items()}
    first = next(iter(states.values())).started
    nodes, count = tuple(node for state in states.values() for node in state.started.nodes), first.shard[1]
    merged: list[Event] = [replace(first, nodes=nodes, shard=(1, 1), merged=tuple(states))]
    problems = [Stop("blocked", f"Shard {n}/{count} is missing.") for n in range(1, count + 1) if n not in states]
    for number, state in states.items():
        # As if each had been resumed from the one before, so that their times add up.
        merged.append(FlowResumed({}, (), state.jobs, state.owner, time=state.started_at, alive_until=0))
        merged += histories[number][1:]
        stop = state.stop or Stop("interrupted", "Its runner died.", signal=2)
        if stop.outcome != "completed":
            problems.append(stop._replace(reason=f"Shard {number}/{count}: {stop.reason}"))
    ending = Stop("completed", f"Measured {text.plural(len(nodes), 'trial')} in {text.plural(count, 'shard')}.")
    if problems:
        ending = problems[0]._replace(reason=" ".join(stop.reason for stop in problems))
    return [*merged, Stopped(*ending, time=merged[-1].time)]


def _by_number(shards: Sequence[Sequence[Event]]) -> dict[int, Sequence[Event]]:
    found, comparisons = {}, set()
    for history in shards:
        first = history[0]
        if not (isinstance(first, FlowStarted) and first.kind == "compare"):
            raise UsageError("Only the shards of a comparison can be merged. Report on other runs one at a time.")
        number, count = first.shard
        comparisons.add((first.fingerprint, count))
        if len(comparisons) > 1:
            cure = "Run each with the same file, commit and options."
            raise UsageError(f"These are shards of different comparisons. {cure}")
        if number in found:
            raise UsageError(f"Shard {number}/{count} is given twice. Name each shard once.")
        found[number] = history
    return dict(sorted(found.items()))
