"""Work out the settings of a flow and its parts, start the flow, and resume it after a stop."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from untilgreen.config import sandbox_options
from untilgreen.core import Options, Scope, Settings, Texts, UsageError, text
from untilgreen.core.flow import schedule
from untilgreen.core.flow.events import FINAL_CHECK, FIRST_CHECK, OF_THE_WHOLE, Backlog, FlowResumed, FlowStarted, Node
from untilgreen.core.flow.result import left_out_lines
from untilgreen.core.flow.state import FlowState
from untilgreen.core.options import parser
from untilgreen.core.records import JOURNAL_FORMAT
from untilgreen.engine import Plan, config, confinement, job
from untilgreen.engine.entries import driver
from untilgreen.flows import starting_point
from untilgreen.flows.attempt import CHECK_CACHE
from untilgreen.flows.cluster import access, bundle
from untilgreen.flows.flow import FREE_KINDS, Display, Flow
from untilgreen.system import Identity, Journal, Repository, Workspace, branch_name, new_run_id, places

FLAGS = parser.all_but(Scope.SINGLE)
NO_TRIES = "the parts of a graph, tickets or a comparison are each tried once."
# Turns off --test-first and the ratchet. At the top of a file those are for the parts, not for the final check.
NO_METHOD: Options = {"test_first": False, "hidden_tests": False}
NO_METHOD |= dict.fromkeys(("minimize", "maximize", "metric", "target"))
BACKLOG_COPY = "backlog"  # in the flow's folder
_OF_THE_AGENT = ("agent", "agent_cmd", "model", "base_url", "agent_args", "fallback", "max_tokens", "max_cost")


class Blueprint(NamedTuple):
    kind: str
    plan: Plan  # the caps of the whole, its final check, and the parts' defaults
    nodes: Sequence[Node]
    jobs: int
    agents: Sequence[Settings]  # the settings of each part that calls an agent
    base: str = ""  # the commit to start from, if that is not what the user sees
    experiment: Mapping[str, Any] = {}  # the fields of FlowStarted that only a comparison has
    backlog: Backlog | None = None
    backlog_content: bytes = b""
    before_merging: str = ""

    def started(self, run: str, parent: str | None = None) -> FlowStarted:
        return FlowStarted(
            format=JOURNAL_FORMAT,
            kind=self.kind,
            run=run,
            root=str(Workspace.around(self.plan.cwd).root),
            cwd=str(self.plan.cwd),
            settings=self.plan.settings,
            parent=parent,
            base=self.base,
            owner=Identity.of(os.getpid()),
            nodes=tuple(self.nodes),
            jobs=self.jobs,
            backlog=self.backlog,
            before_merging=self.before_merging,
            **self.experiment,
        )


def _plan(cwd: Path, where: str, *layers: Mapping[str, Any]) -> Plan:
    if any(layer.get("best_of") for layer in layers):
        raise UsageError(f'{where}: best-of does not work here: {NO_TRIES} Drop it, or use: loop "TASK" --best-of N')
    try:
        planned = config.plan(cwd, *layers, {"worktree": False, "commit": False})  # the flow makes both itself
        return planned.tried_once(NO_TRIES)
    except UsageError as error:
        raise UsageError(f"{where}: {error}") from None


class Planner:
    """Settings for a flow and its parts. A part's own keys beat the flags, which beat the top of the file."""

    def __init__(self, cwd: Path, file: Path, *layers: Mapping[str, Any], has_trials: bool = False) -> None:
        if not has_trials and any(layer.get("cluster") for layer in layers):
            raise UsageError(f"{file}: {config.NO_CLUSTER}")
        self.layers = layers
        self.plan = _plan(cwd, str(file), *layers, NO_METHOD, {} if has_trials else {"cluster": None})
        self.agents: list[Settings] = []
        self._scripts = tuple(f"/{path}" for path in starting_point.scripts_of(self.plan))

    def part(self, own: Mapping[str, Any], where: str, has_agent: bool = True) -> Options:
        """Find the settings in which the part differs from the flow."""
        whole = self.plan.settings
        for key in ("jobs", "cluster"):
            if key in own:
                raise UsageError(f"{where}: {key} holds for all parts together. Move it to the top of the file.")
        # A part with its own check writes no report for the final check, and must not edit that check's scripts.
        for_own_check = {"junit": None, "protect": self._scripts} if {"until", "while"} & set(own) else {}
        settings = _plan(self.plan.cwd, where, *self.layers, OF_THE_WHOLE, for_own_check, own).settings
        sandbox_options.require_the_same(whole, settings, where)
        if has_agent:
            self.add_agents([settings])
        inherited = {**whole.to_json(), **OF_THE_WHOLE}
        return {name: value for name, value in settings.to_json().items() if value != inherited[name]}

    def add_agents(self, agents: Iterable[Settings]) -> None:
        """Remember these agents for the preflight, which checks that each can keep to the flow's caps."""
        caps = {"max_tokens": self.plan.settings.max_tokens, "max_cost": self.plan.settings.max_cost}
        given_caps = {name: cap for name, cap in caps.items() if cap}
        self.agents += [settings.updated(given_caps) for settings in agents]


def _preflight(agents: Iterable[Settings], cwd: Path) -> None:
    distinct = {}  # parts that use the same agent in the same way need only one preflight
    for settings in agents:
        key = tuple(getattr(settings, name) for name in _OF_THE_AGENT)
        distinct[key] = settings
    for settings in distinct.values():
        driver.preflight(settings, cwd)


def _starting_point(blueprint: Blueprint, repository: Repository) -> starting_point.StartingPoint:
    if blueprint.base:
        return starting_point.of_a_commit(repository, blueprint.base)
    backlog = [blueprint.backlog.path] if blueprint.backlog else []  # which is committed with its first tick
    return starting_point.of_the_checkout(repository, except_for=backlog)


def start(blueprint: Blueprint, display: Display) -> Flow:
    plan = blueprint.plan
    repository = Repository(Workspace.around(plan.cwd).root)
    origin = _starting_point(blueprint, repository)
    starting_point.vet(plan, repository, origin.commit)
    if plan.settings.cluster:
        bundle.require_sendable(repository, origin.commit)
    holdout = starting_point.portable_holdout(plan.holdout, repository.root, plan.cwd)
    holdout_metric = starting_point.portable_holdout(plan.holdout_metric, repository.root, plan.cwd)
    confinement.require(plan.settings, plan.cwd, holdout)
    if plan.settings.cluster:  # the workers use their own agents, so ours need no preflight
        access.require(plan.settings.cluster)
    else:
        _preflight(blueprint.agents, plan.cwd)
    started = blueprint._replace(base=origin.commit, before_merging=origin.before_merging).started(new_run_id())
    flow = Flow(job.create(started), display, holdout, holdout_metric=holdout_metric)
    if blueprint.backlog:
        (flow.journal.folder / BACKLOG_COPY).write_bytes(blueprint.backlog_content)
    display.recorded(started, flow.state)
    flow.note(*plan.warnings, *origin.notes)
    if blueprint.backlog:
        flow.note(*left_out_lines(blueprint.backlog.path, blueprint.backlog.left_out))
    return flow


def resume(journal: Journal, given: Options, display: Display, accepted: Texts = ()) -> Flow:
    """Make a stopped or dead flow ready to go on. No part that has passed is repeated.

    If the user has `accepted` parts, only those go on, and then the final check.
    """
    state = journal.flow_state()
    root = Path(state.root)
    approved = given.get("approve", ())
    patience = 0 if journal.is_live() and not state.stop else job.PATIENCE_SECONDS  # a dead flow's parts end soon
    with job.taking_over(journal, patience):
        holdout = holdout_metric = None
        if not state.is_final:
            holdout = job.find_holdout(state, given.get("holdout"), root)
            holdout_metric = _holdout_metric(state, given)
        holdout = starting_point.portable_holdout(holdout, root, Path(state.cwd))
        holdout_metric = starting_point.portable_holdout(holdout_metric, root, Path(state.cwd))
        flow = Flow(journal, display, holdout, holdout_metric=holdout_metric)
        flow.require_resumable()
        if not flow.state.stop:
            flow.recover_from_crash()
        journal.stop_request.unlink(missing_ok=True)
        changes = _vetted_changes(flow.state, given)
        again = _to_do_again(flow, approved)
        if accepted:
            again = tuple(name for name in again if name in accepted or _waited_for_others(state, name))
        if state.kind == "tasks" and changes.keys() & {"known_failures", "fix"}:  # more of the check can be kept green
            again = tuple(dict.fromkeys((FIRST_CHECK, *again)))
        places.remove_tree(journal.folder / CHECK_CACHE)  # the person may have mended what the checks run on
        jobs = given.get("jobs", state.jobs)
        flow.record(FlowResumed(changes, again, jobs, Identity.of(os.getpid()), accepted))
    for name in approved:
        flow.approve(name)
    return flow


def _waited_for_others(state: FlowState, name: str) -> bool:
    return name == FINAL_CHECK or state.parts[name].status in ("skipped", "not_taken")


def _holdout_metric(state: FlowState, given: Options) -> str | None:
    command: str | None = given.get("holdout_metric")
    if state.settings.holdout_metric and not command:
        cure = "Give it again: --holdout-metric CMD"
        raise UsageError(f"Run {state.run} has a hidden measure, which is never recorded. {cure}")
    if command and not state.settings.holdout_metric:
        raise UsageError("--holdout-metric is for a single run or --best-of, and from its start. Drop it.")
    return command


def _vetted_changes(state: FlowState, given: Options) -> Options:
    agents = [state.settings_of(node) for node in state.nodes.values() if node.kind not in FREE_KINDS]
    if "target" in given and not any(settings.measure for settings in agents):
        raise UsageError("--target needs a number, and no part of this run measures one. Drop it.")
    # Where parts have agents of their own, --agent replaces those too, even if it names the flow's.
    is_mixed = any(settings.agent != state.settings.agent for settings in agents)
    recorded = state.settings.updated({"agent": None}) if is_mixed else state.settings
    changes = recorded.changes_on_resume(given)
    if changes.get("fix"):
        changes["known_failures"] = True
    confinement.require(state.settings.updated(changes), Path(state.cwd))
    if state.kind == "compare":
        _require_same_trials(changes)
    if changes.get("cluster") and state.kind not in ("compare", "best-of"):
        raise UsageError(config.NO_CLUSTER)
    if cluster := state.settings.updated(changes).cluster:
        if not schedule.has_chosen(state):  # once a winner is chosen, nothing more runs on the cluster
            access.require(cluster)
    elif any(map(changes.get, _OF_THE_AGENT)):
        _preflight((settings.updated(changes) for settings in agents), Path(state.cwd))
    return changes


def _require_same_trials(changes: Options) -> None:
    harmless = OF_THE_WHOLE.keys() - {"fix"}
    if others := sorted(changes.keys() - harmless):
        flag = others[0].replace("_", "-")
        raise UsageError(f"--{flag} would make later trials unlike the earlier ones. Start a new comparison.")


def _to_do_again(flow: Flow, approved: Sequence[str]) -> tuple[str, ...]:
    state = flow.state
    waiting = state.having("waiting")
    for name in approved:
        if name not in waiting:
            cure = f"Waiting: {text.listed(waiting)}." if waiting else "No node is; drop --approve."
            raise UsageError(f"Node {text.one_line(name, 60)} is not waiting for an approval. {cure}")
    finals = [name for name, node in state.nodes.items() if node.kind == "final"]
    again = dict.fromkeys([*schedule.unfinished(state), *state.having("not_taken"), *finals])
    if schedule.has_chosen(state):  # no other try may take the winner's place
        again = {FINAL_CHECK: None}
    flow.repository.require_unused(branch_name(state.run))
    for name in again:
        if branch := state.parts[name].branch:
            flow.repository.require_unused(branch)
    return tuple(name for name in again if name not in approved)
