"""From a flow's file and flags to its start; and stopping and resuming one from another process."""

import os
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from untilgreen.core import options, schedule, text, values
from untilgreen.core.errors import UsageError
from untilgreen.core.flow import FlowState, Node, fold
from untilgreen.core.options import Option
from untilgreen.core.records import FINAL_OUTCOMES, Stop
from untilgreen.core.settings import Settings
from untilgreen.engine import config, driver
from untilgreen.engine.config import Plan
from untilgreen.flows import isolated, scheduler
from untilgreen.flows.flow import OF_THE_WHOLE, Display, Flow
from untilgreen.system.journal import Journal, new_run_id
from untilgreen.system.processes import Identity
from untilgreen.system.workspace import Workspace
from untilgreen.system.worktrees import Repository
from untilgreen.verify import holdout

JOBS = Option("jobs", values.count, "N", "parts at a time (also -j N)")
_NOT_FLAGS = ("prompt", "prompt-file", "repeat", "judge", "worktree", "commit", "confirm", "gate-commits")
FLAGS = (JOBS, *(option for option in options.RUN_OPTIONS if option.name not in _NOT_FLAGS))
_PATIENCE_SECONDS = 30


def key(name: str, read: Any) -> Option:
    """One that only a file has."""
    return Option(name, read, "", "")


class Blueprint(NamedTuple):
    """A flow that has not started."""

    kind: str
    plan: Plan  # the caps of the whole, its final check, and the parts' defaults
    nodes: Sequence[Node]
    jobs: int
    agents: Sequence[Settings]  # of each part that calls one
    base: str = "HEAD"
    about: Mapping[str, Any] = {}  # more for the first record


def _plan(cwd: Path, where: str, *layers: Mapping[str, Any]) -> Plan:
    try:
        return config.plan(cwd, *layers, {"worktree": False, "commit": False})  # the flow sees to both
    except UsageError as error:
        raise UsageError(f"{where}: {error}") from None


class Planner:
    """Settings for a flow and its parts. A part's own keys beat the flags, which beat the top of the file."""

    def __init__(self, cwd: Path, file: Path, *layers: Mapping[str, Any]) -> None:
        self.layers = layers
        self.plan = _plan(cwd, str(file), *layers)
        self.agents: list[Settings] = []
        self._scripts = tuple(f"/{path}" for path in isolated.scripts_of(self.plan))

    def part(self, own: Mapping[str, Any], where: str, has_agent: bool = True) -> dict[str, Any]:
        """The settings in which the part differs from the flow."""
        whole = self.plan.settings
        # With a check of its own, it does not write the final check's report, and must not touch its scripts.
        apart = {"junit": None, "protect": self._scripts} if {"until", "while"} & set(own) else {}
        settings = _plan(self.plan.cwd, where, *self.layers, OF_THE_WHOLE, apart, own).settings
        self.add_agents([settings] if has_agent else [])
        usual = {**whole.to_json(), **OF_THE_WHOLE}
        return {name: value for name, value in settings.to_json().items() if value != usual[name]}

    def add_agents(self, agents: Iterable[Settings]) -> None:
        """Each must be able to keep to the caps of the whole."""
        caps = {"max_tokens": self.plan.settings.max_tokens, "max_cost": self.plan.settings.max_cost}
        self.agents += [settings.updated({name: cap for name, cap in caps.items() if cap}) for settings in agents]


def _preflight(agents: Iterable[Settings], cwd: Path) -> None:
    """Once for each different agent."""
    kept = ("agent", "agent_cmd", "model", "base_url", "agent_args", "max_tokens", "max_cost")
    for settings in {tuple(getattr(found, name) for name in kept): found for found in agents}.values():
        driver.preflight_agent(settings, cwd)


def start(blueprint: Blueprint, display: Display) -> Flow:
    plan = blueprint.plan
    repository = Repository(Workspace.around(plan.cwd).root)
    base = repository.commit(blueprint.base)
    warnings = isolated.vet(plan, repository, base)
    hidden = isolated.portable_holdout(plan.holdout, repository.root, plan.cwd)
    _preflight(blueprint.agents, plan.cwd)
    about = {"base": base, "jobs": blueprint.jobs, "settings": plan.settings.to_json(), **blueprint.about}
    nodes = [node._asdict() for node in blueprint.nodes]
    flow = Flow.start(new_run_id(), blueprint.kind, plan.cwd, display, hidden, nodes=nodes, **about)
    for warning in warnings:
        flow.record("note", text=warning)
    return flow


def _take_over(journal: Journal, display: Display) -> Flow:
    """Once the flow's processes have ended. The parts of a killed flow end by themselves, in a moment."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not journal.acquire():
        if time.monotonic() > deadline:
            raise UsageError(f"Run {journal.run} has not stopped yet. See `loop status {journal.run}`.")
        time.sleep(0.05)
    flow = Flow(journal, display)
    if not flow.state.stop:
        flow.record("woke", alive_until=journal.path.stat().st_mtime)
        for name in flow.state.having("running"):
            scheduler.recover(flow, flow.state.nodes[name])
        flow.record("stopped", **Stop("interrupted", "The runner died.", signal=2)._asdict())
    journal.stop_request.unlink(missing_ok=True)
    return flow


def request_stop(journal: Journal, display: Display) -> FlowState:
    journal.stop_request.touch()
    flow = _take_over(journal, display)
    journal.close()
    return flow.state


def is_live(state: FlowState) -> bool:
    return not state.stop and Identity(*state.owner).alive()


def resume(journal: Journal, given: Mapping[str, Any], display: Display) -> Flow:
    """`given` are options by Option.key. No part that has passed is repeated."""
    if is_live(fold(journal.records())):
        raise UsageError(f"Run {journal.run} is still going. Wait for it, or end it with `loop stop`.")
    flow = _take_over(journal, display)
    state, root, approved = flow.state, flow.repository.root, given.get("approve", ())
    if state.stop and state.stop.outcome in FINAL_OUTCOMES:
        raise UsageError(f"Run {state.run} ended {state.stop.outcome}, which is final. Start a new run.")
    for name in set(approved).difference(waiting := state.having("waiting")):
        cure = f"Waiting: {text.listed(waiting)}." if waiting else "No node is; drop --approve."
        raise UsageError(f"Node {text.one_line(name, 60)} is not waiting for an approval. {cure}")
    hidden = given.get("holdout") or (holdout.configured(root) if state.settings.holdout else None)
    if state.settings.holdout and not hidden:
        raise UsageError(f"Run {state.run} has a hold-out, which is never recorded. Give it again: --holdout CMD")
    flow.holdout = isolated.portable_holdout(hidden, root, flow.cwd)
    changes = _changes(state, given)
    if changes.get("max_tokens") or changes.get("max_cost"):
        nodes = [node for node in state.nodes.values() if node.kind not in scheduler.FREE]
        _preflight((flow.settings(node).updated(changes) for node in nodes), flow.cwd)
    again = [*schedule.unfinished(state), *state.having("not_taken")]
    again += [name for name, node in state.nodes.items() if node.kind == "final" and name not in again]
    for branch in {flow.branch(), *filter(None, (state.parts[name].branch for name in again))}:
        flow.repository.require_unused(branch)
    resumed = {"jobs": given.get("jobs", state.jobs), "owner": Identity.of(os.getpid())}
    flow.record("resumed", settings=changes, again=[name for name in again if name not in approved], **resumed)
    for name in approved:
        scheduler.approve(flow, name)
    return flow


def _changes(state: FlowState, given: Mapping[str, Any]) -> dict[str, Any]:
    recorded = state.settings.to_json()
    changes = {name: value for name, value in given.items() if name in recorded and name != "holdout"}
    changes.update({"holdout": True} if "holdout" in given and not state.settings.holdout else {})
    if state.kind == "compare" and (other := sorted(changes.keys() - OF_THE_WHOLE.keys())):
        flag = other[0].replace("_", "-")
        raise UsageError(f"--{flag} would make later trials unlike the earlier ones. Start a new comparison.")
    return {**changes, **{name: (*recorded[name], *changes[name]) for name in ("allow", "protect") if name in changes}}
