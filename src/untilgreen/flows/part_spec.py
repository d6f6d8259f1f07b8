"""What one attempt at a flow's part is given: a spec, which can be sent to another process, and a link to the flow."""

from collections.abc import Callable
from typing import Protocol

from msgspec import Struct

from untilgreen.core import Budget, FlowState, Settings, Texts
from untilgreen.core.done.exemptions import Exemptions
from untilgreen.core.events import Event
from untilgreen.core.flow import schedule
from untilgreen.core.flow.events import Arm, Backlog, FlowStarted, Node
from untilgreen.core.flow.state import Part
from untilgreen.engine import Watcher

_WITHOUT_NEW_TESTS = {"test_first": False, "proof": False, "hidden_tests": False}


class PartSpec(Struct, frozen=True):
    node: Node
    before: Part  # how the part stands as the attempt begins
    settings: Settings  # the part's own, with the whole task in the prompt
    heads: Texts  # the branches that it starts from
    flow: str
    root: str  # of the repository
    cwd: str
    base: str
    users_root: str  # differs from `root` in a graph that is run for a trial
    judged_by: Settings  # for the flow's final check, and for a trial's
    holdout: str | None = None
    resumed_with: Texts = ()  # the keys that resumes have changed
    arm: Arm | None = None
    tickets: dict[str, Settings] = {}  # for the survey
    unseen_holdout: str | None = None  # the outermost flow's, which a sandbox hides from every part
    backlog: Backlog | None = None
    caches_checks: bool = False
    ratchets: dict[str, str] = {}  # for the final check: the run of each part that has improved a number
    accepts: bool = False  # `loop accept` is at work, so no worker is called
    exemptions: Exemptions = Exemptions()  # for the final check
    # In a best of N
    tries: dict[str, Part] = {}  # the verified tries, the best first
    writer: Part | None = None  # of the tests
    winner: str | None = None  # once it has been judged
    holdout_metric: str | None = None


class Link(Protocol):
    """What a part can ask of its flow while it runs."""

    part: str
    record: Callable[[Event], None]
    budget: Callable[[], Budget]

    def green_criteria(self) -> Texts: ...

    def heed_stop(self) -> None:
        """Raise Interrupted if the flow was stopped or has crashed."""

    def watcher(self) -> Watcher: ...

    def run_graph(self, started: FlowStarted) -> FlowState:
        """Run a flow of this part's own, whose spending counts as the part's."""


def spec_for(state: FlowState, node: Node, outputs: list[str], users_root: str, holdout: str | None) -> PartSpec:
    """Describe a part that has just been started. `outputs` are the outputs of the nodes that it needs."""
    is_judged_by_the_holdout = node.kind in ("final", "trial", "winner") and not _lacks_tickets(state, node)
    return PartSpec(
        node=node,
        before=state.parts[node.name],
        settings=_settings_with_the_task(state, node, outputs),
        heads=() if state.kind == "tasks" else schedule.inputs(state, node),
        flow=state.run,
        root=state.root,
        cwd=state.cwd,
        base=state.started.base,
        users_root=users_root,
        judged_by=_final_settings(state, node),
        holdout=holdout if is_judged_by_the_holdout else None,
        resumed_with=tuple(state.changes),
        arm=state.started.arms.get(node.arm or ""),
        tickets=_tickets(state) if node.kind == "survey" else {},
        backlog=state.started.backlog,
        # A graph's check may read other nodes' outputs, and a comparison measures the time that its checks take.
        caches_checks=state.kind in ("tasks", "best-of"),
        ratchets=_ratchets(state) if node.kind == "final" else {},
        accepts=bool(state.accepting),
        exemptions=state.exemptions,
        tries=_verified_tries(state) if node.kind == "winner" else {},
        writer=_writer(state, node),
        winner=state.winner,
    )


def _lacks_tickets(state: FlowState, node: Node) -> bool:
    """Whether the flow is `loop tasks`, and some part that the node needs has not passed."""
    return state.kind == "tasks" and any(state.parts[name].status != "passed" for name in node.needs)


def _final_settings(state: FlowState, node: Node) -> Settings:
    until = dict.fromkeys([*state.settings.until, *state.kept_green])
    settings = state.settings.updated({"until": tuple(until)})
    if state.kind != "tasks":
        return settings
    criteria: list[str] = []
    if _lacks_tickets(state, node):  # so only what became green is judged
        excuses = settings.excuses_old_failures
        settings = settings.updated({"until": state.green_criteria(), "fix": (), "known_failures": excuses})
    elif state.has_old_failures and not settings.excuses_old_failures:
        criteria += state.settings.until  # the user has not let any of these fail
    if state.has_old_failures:
        settings = settings.updated({"known_failures": True})
    passed = state.having("passed") if node.kind == "final" else []
    for name in passed:
        own = state.settings_of(state.nodes[name])
        criteria += own.criteria
        if own.excuses_old_failures and not own.criteria:  # that ticket ran under the project's check
            settings = settings.updated({"known_failures": True})
    return settings.updated({"criteria": tuple(criteria)})


def _tickets(state: FlowState) -> dict[str, Settings]:
    return {name: state.settings_of(node) for name, node in state.nodes.items() if node.kind == "ticket"}


def _ratchets(state: FlowState) -> dict[str, str]:
    latest_runs = {}
    for name in state.having("passed"):
        runs = list(state.parts[name].runs)
        if runs and state.settings_of(state.nodes[name]).measure:
            latest_runs[name] = runs[-1]
    return latest_runs


def _verified_tries(state: FlowState) -> dict[str, Part]:
    return {name: state.parts[name] for name in schedule.verified_tries(state)}


def _writer(state: FlowState, node: Node) -> Part | None:
    for name in node.needs:
        if state.nodes[name].kind == "tests":
            return state.parts[name]
    return None


def _settings_with_the_task(state: FlowState, node: Node, outputs: list[str]) -> Settings:
    settings = state.settings_of(node)
    if node.kind == "review":  # a reviewer sees the earlier nodes' tasks, and never what their agents said
        earlier = [other for other in schedule.ancestors(state.nodes, node.name) if other.kind == "prompt"]
        tasks = "\n\n".join(state.settings_of(other).task for other in earlier)
        return settings.updated({"prompt": tasks or node.text, "until": (), "while": ()})
    if node.kind != "prompt":
        return settings
    part = state.parts[node.name]
    sections = [settings.task, *outputs]
    if part.carried:  # a later node failed, and this node's own work may not be why
        sections.append(f"# Why this is back with you\n{part.carried}")
        settings = settings.updated({**_WITHOUT_NEW_TESTS, "check": "after", "may_change_nothing": True})
    elif part.repeated and not settings.measure:  # an earlier node was redone, and this node's work may still be good
        settings = settings.updated({**_WITHOUT_NEW_TESTS, "check": "before"})
    return settings.updated({"prompt": "\n\n".join(sections)})
