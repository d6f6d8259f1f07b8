"""A flow's state, which is computed from the events in its journal."""

from collections.abc import Iterable

from msgspec import Struct

from untilgreen.core.done.exemptions import Exemptions, for_findings
from untilgreen.core.done.findings import Finding
from untilgreen.core.done.outcome import VERIFIED
from untilgreen.core.events import Event, Remarked
from untilgreen.core.flow.events import (
    FINAL_CHECK,
    OF_THE_WHOLE,
    Figures,
    FlowPublished,
    FlowResumed,
    FlowStarted,
    KeptGreen,
    Node,
    PartEnded,
    PartRan,
    PartSpent,
    PartStarted,
    SentBack,
    SentToMerge,
    Shown,
)
from untilgreen.core.job_state import JobState
from untilgreen.core.options.settings import Options, Scope, Settings, Texts, keys_in
from untilgreen.core.records import Proof, Usage
from untilgreen.core.run.result import AgentJson


class EarlierWork(Struct, frozen=True):
    """A ticket's work that was done, but could not land."""

    commit: str
    run: str


class Part(Struct):
    """How a node stands."""

    status: str = "pending"  # running, passed, failed, skipped, not_taken, waiting (for an approval), or lost
    outcome: str | None = None
    reason: str = ""
    decided_by: str | None = None
    halts: bool = False  # its failure would be every other part's too
    attempt: str = ""  # the name of its latest attempt's worktree and run, as long as that run can be resumed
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
    findings: tuple[Finding, ...] = ()  # that it needs review for
    accepted: tuple[Finding, ...] = ()  # by the user
    exemptions: Exemptions = Exemptions()  # what its run has let through
    agents: dict[str, list[AgentJson]] = {}  # by run
    conflicting: str = ""  # as in PartEnded
    to_merge: EarlierWork | None = None  # after a conflict: the work that its present attempt starts from

    def begin_again(self, status: str = "pending") -> None:
        self.status = status
        self.outcome = None
        self.reason = ""
        self.halts = False
        self.conflicting = ""

    def begin_to_merge(self) -> None:
        self.to_merge = EarlierWork(self.conflicting, self.attempt)
        self.attempt = ""
        self.begin_again()

    def end(self, event: PartEnded) -> None:
        self.status = event.status
        self.outcome = event.outcome
        self.reason = event.reason
        self.decided_by = event.decided_by
        self.halts = event.halts
        self.commits = event.commits
        self.findings = event.findings
        self.conflicting = event.conflicting
        self.proof = event.proof if event.outcome == VERIFIED else None
        self.seconds += event.seconds
        self.setup_seconds += event.setup_seconds
        self.agents = self.agents | event.agents
        self.heads = event.heads or self.heads
        self.branch = event.branch or self.branch
        self.figures = event.figures or self.figures
        self.shown = event.shown or self.shown
        self.exemptions = event.exemptions or self.exemptions
        if event.failure is not None:
            self.failure = event.failure
        if event.files_changed is not None:
            self.files_changed = event.files_changed

    @property
    def all_exemptions(self) -> Exemptions:
        return self.exemptions.plus(for_findings(self.accepted))


class FlowState(JobState, kw_only=True):
    started: FlowStarted
    jobs: int = 1
    owner: tuple[int, float] = (0, 0)
    changes: Options = {}  # what resumes have changed
    nodes: dict[str, Node] = {}
    parts: dict[str, Part] = {}
    launches: int = 0
    kept_green: Texts = ()
    has_old_failures: bool = False  # in the checks that are kept green
    branch: str | None = None
    winner: str | None = None
    accepting: Texts = ()  # the parts that `loop accept` is finishing; while there are any, no worker is called
    reported_remarks: list[Remarked] = []  # they came too late for any agent, and the user has been told so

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
        if self.has_old_failures and own.get("criteria"):  # only its criteria say what it must mend
            usual["known_failures"] = True
        resumed = {key: value for key, value in self.changes.items() if key in own or key not in OF_THE_WHOLE}
        for key in own.keys() & resumed.keys() & set(keys_in(Scope.ADDS)):
            resumed[key] = (*own[key], *resumed[key])
        return self.settings.updated({**usual, **own, **resumed, "holdout": False, "holdout_metric": False})

    @property
    def proof(self) -> Proof:
        """Why a green now shows that the work was done: the first proof that a part has."""
        if self.kind == "best-of":
            return self.parts[FINAL_CHECK].proof or "none"
        for part in self.parts.values():
            if part.proof and part.proof != "none":
                return part.proof
        return "none"

    @property
    def exemptions(self) -> Exemptions:
        """What the final check lets through: all that was let through for the parts whose work it judges."""
        judged = [FINAL_CHECK] if self.kind == "best-of" else [*self.having("passed"), FINAL_CHECK]
        total = Exemptions()
        for name in filter(self.parts.__contains__, judged):
            total = total.plus(self.parts[name].all_exemptions)
        return total

    def green_criteria(self) -> Texts:
        criteria: list[str] = []
        for name in self.having("passed"):
            node = self.nodes[name]
            if node.kind == "ticket":
                criteria += self.settings_of(node).until
        return tuple(dict.fromkeys([*criteria, *self.kept_green]))

    def apply(self, event: Event) -> None:
        super().apply(event)
        match event:
            case FlowStarted():
                self.jobs = event.jobs
                self.owner = event.owner
                self.nodes = {node.name: node for node in event.nodes}
                self.parts = {name: Part() for name in self.nodes}
            case PartStarted():
                self.parts[event.part].begin_again("running")
                self.parts[event.part].attempt = event.attempt
                self.launches += 1
            case PartRan():
                self.parts[event.part].runs[event.run] = event.rounds
            case PartSpent():
                spent = Usage(**event.usage)
                self.usage = self.usage.plus(spent)
                part = self.parts[event.part]
                part.usage = part.usage.plus(spent)
            case PartEnded():
                self.parts[event.part].end(event)
            case SentBack():
                self._send_back(event)
            case SentToMerge():
                self.parts[event.part].begin_to_merge()
            case Remarked():
                self.reported_remarks.append(event)
            case KeptGreen():
                self.kept_green = event.checks
                self.has_old_failures = event.has_old_failures
            case FlowPublished():
                self.branch = event.branch
                self.winner = event.winner
            case FlowResumed():
                self._resumed(event)

    def _resumed(self, event: FlowResumed) -> None:
        self.stop = None
        self.jobs = event.jobs
        self.owner = event.owner
        self.changes.update(event.settings)
        self.settings = self.settings.updated(event.settings)
        self.accepting = event.accepted
        for name in event.accepted:
            self.parts[name].accepted += self.parts[name].findings
        for name in event.again:
            part = self.parts[name]
            part.begin_again()
            if not event.accepted:  # a worker may now change what was accepted
                part.accepted = ()

    def _send_back(self, event: SentBack) -> None:
        sender = self.parts[event.part]
        target = self.parts[event.to]
        sender.returns += 1
        for name in event.again:
            part = self.parts[name]
            part.repeated = part.repeated or part.status == "passed"
            part.attempt = ""
            part.carried = ""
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
