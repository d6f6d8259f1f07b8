"""`loop compare`: read a comparison's file into trials. trials.py does one trial."""

import json
import re
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec
import tomli_w

from untilgreen import __version__, agents
from untilgreen.config import project, sandbox_options
from untilgreen.core import FILE_OPTIONS, Option, Settings, UsageError
from untilgreen.core.flow.events import OF_THE_WHOLE, Arm, Node
from untilgreen.core.options import parser, values
from untilgreen.engine import config
from untilgreen.flows import graph
from untilgreen.flows.cluster import access
from untilgreen.flows.planning import Blueprint, Planner
from untilgreen.judge.files import rubric
from untilgreen.system import Repository, Workspace, read_toml

DEFAULT_TRIALS = 3
MOST_TRIALS = 1000
_DELEGATING_AGENTS = ("omp", "claude", "codex")  # pi and the built-in agent have no tool to delegate with


def _shard(value: object) -> list[int]:
    found = re.fullmatch(r"([0-9]{1,4})/([0-9]{1,4})", str(value).strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise ValueError("this shard and their number, such as 2/4")
    return [int(found[1]), int(found[2])]


SHARD = Option("shard", _shard, "K/N", "run the Kth of N shares of the trials")
OWN_OPTIONS = (
    Option("trials", values.count, "N", f"trials of each arm ({DEFAULT_TRIALS})"),
    Option("base", values.words, "REF", "the commit that trials start from (the latest rubric tag, or HEAD)"),
    Option("label", values.words, "TEXT", "what kind of figures these are; every report says so"),
)
_ARM_KEYS = (*FILE_OPTIONS, Option("graph", values.words), Option("delegation", values.choice("required", "forbidden")))


def load(path: Path, cwd: Path, flags: Mapping[str, Any]) -> Blueprint:
    keys = (*FILE_OPTIONS, *OWN_OPTIONS, Option("arm", parser.tables))
    top = project.anchored(parser.from_table(read_toml(path), str(path), keys), path)
    tables = top.pop("arm", {})
    given = {**top, **flags}
    if len(tables) < 2:
        raise UsageError(f"{path} needs two arms or more to compare. Add [arm.NAME], with what differs in it.")
    graph.require_names(tables, f"{path}, arm")
    trials = given.get("trials", DEFAULT_TRIALS)
    if trials * len(tables) > MOST_TRIALS:
        raise UsageError(f"{path}: trials comes to {trials * len(tables):,} in all. The most is {MOST_TRIALS:,}.")
    planner = Planner(cwd, path, top, flags, has_trials=True)
    arms = {name: _arm(table, f"{path}, arm {name}", path, planner) for name, table in tables.items()}
    shard, shards = given.get("shard", (1, 1))
    nodes = _trials_of_a_shard(list(arms), trials, shard, shards)
    root = Workspace.around(cwd).root
    base = Repository(root).commit(given.get("base") or rubric.latest_commit(root) or "HEAD")
    label = given.get("label")
    shared_settings = _stated(planner.plan.settings)
    fingerprint = _fingerprint([__version__, base, trials, msgspec.to_builtins(arms), shared_settings, label])
    experiment = {"arms": arms, "trials": trials, "shard": (shard, shards), "label": label, "fingerprint": fingerprint}
    jobs = given.get("jobs", min(len(nodes), access.MOST_JOBS) if planner.plan.settings.cluster else 1)
    return Blueprint("compare", planner.plan, nodes, jobs, planner.agents, base, experiment)


def _trials_of_a_shard(arms: list[str], trials: int, shard: int, shards: int) -> list[Node]:
    """The arms take turns, and a shard is one stretch of that order. So a slow hour or machine affects them alike."""
    nodes = []
    for number in range(1, trials + 1):
        nodes += [Node(f"{arm}-{number}", "trial", arm=arm) for arm in arms]
    start = (shard - 1) * len(nodes) // shards
    end = shard * len(nodes) // shards
    return nodes[start:end]


def _fingerprint(described: object) -> str:
    return sha256(json.dumps(described).encode()).hexdigest()[:16]


def _stated(settings: Settings) -> Mapping[str, object]:
    """Return the settings that all shards must share."""
    return settings.updated({**OF_THE_WHOLE, "kept_from_keys": ()}).to_json()


def _arm(table: Mapping[str, Any], where: str, path: Path, planner: Planner) -> Arm:
    own = project.anchored(parser.from_table(table, where, _ARM_KEYS), path)
    delegation = own.pop("delegation", None)
    if "graph" not in own:
        return Arm(delegation, (), 1, planner.part(own, where))
    if {"prompt", "prompt_file"} & set(own):
        raise UsageError(f"{where}: it has a graph and a prompt. Keep one: the graph's nodes have the prompts.")
    # The comparison's caps and -j are for all its trials together; the graph's own are for each trial.
    not_inherited = (*OF_THE_WHOLE, "jobs")
    shared = []
    for layer in planner.layers:
        shared.append({key: value for key, value in layer.items() if key not in not_inherited})
    shared.append({"known_failures": planner.plan.settings.excuses_old_failures, "fix": ()})
    try:
        inner = graph.load(path.parent / own.pop("graph"), planner.plan.cwd, *shared, own)
    except UsageError as error:
        raise UsageError(f"{where}, graph: {error}") from None
    if waits := [node.name for node in inner.nodes if node.kind == "approve"]:
        raise UsageError(f"{where}: node {waits[0]} of its graph is an approval, which no trial waits for. Drop it.")
    sandbox_options.require_the_same(planner.plan.settings, inner.plan.settings, f"{where}, graph")
    planner.add_agents(inner.agents)
    return Arm(delegation, tuple(inner.nodes), inner.jobs, inner.plan.settings.to_json())


def template(cwd: Path, flags: Mapping[str, Any]) -> str:
    """Write a file that sets one agent against several, on the project's own check and its first ticket."""
    found = project.load(Workspace.around(cwd).root, cwd)
    settings = config.plan(cwd, flags).settings
    ticket = next(iter(found.tickets.values()), None)
    task = settings.task
    check = {"until": list(settings.until), "while": list(settings.while_)}
    if ticket and "until" not in flags:
        task = ticket.options.get("prompt", f"Do {ticket.name}. {ticket.description}").strip()
        if found.folder == cwd:
            check = {"until": list(ticket.criteria.values())}
    agent = settings.agent
    if agent not in _DELEGATING_AGENTS:
        agent = next(filter(agents.installed, _DELEGATING_AGENTS), "omp")
    split = "Give the code to one subagent, and its tests to another that does not see the code. Then integrate."
    arms = {
        "one": {"prompt": f"{task}\n\nDo it all yourself, with no subagents.", "delegation": "forbidden"},
        "several": {"prompt": f"{task}\n\n{split}", "delegation": "required"},
    }
    top = {"trials": flags.get("trials", DEFAULT_TRIALS), "agent": agent}
    top |= {key: commands for key, commands in check.items() if commands}
    heading = "# One agent against several. Give both the same task, one that the check is red without.\n"
    return heading + tomli_w.dumps({**top, "arm": arms}, multiline_strings=True)
