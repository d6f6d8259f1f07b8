"""`loop compare`: read a comparison's file into trials, and measure one."""

import json
import re
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any

from untilgreen import agents
from untilgreen.core import comparison, options, values
from untilgreen.core.errors import UsageError
from untilgreen.core.flow import FlowState, Node
from untilgreen.core.options import FILE_OPTIONS, Option
from untilgreen.core.records import Stop
from untilgreen.core.state import State
from untilgreen.core.usage import Usage
from untilgreen.engine import config
from untilgreen.flows import graph, scheduler
from untilgreen.flows.attempt import Attempt, judgement, stop_of
from untilgreen.flows.flow import OF_THE_WHOLE, Flow
from untilgreen.flows.planning import JOBS, Blueprint, Planner, key
from untilgreen.system.journal import Journal
from untilgreen.system.textfiles import read_toml
from untilgreen.system.workspace import Workspace
from untilgreen.system.worktrees import Repository, Worktree
from untilgreen.verify import project, rubric
from untilgreen.verify.project import anchored

DEFAULT_TRIALS = 3
MOST_TRIALS = 1000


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
_ARM_KEYS = (*FILE_OPTIONS, key("graph", values.words), key("delegation", values.choice("required", "forbidden")))


def load(path: Path, cwd: Path, flags: Mapping[str, Any]) -> Blueprint:
    keys = (*FILE_OPTIONS, *OWN_OPTIONS, JOBS, key("arm", options.tables))
    top = anchored(options.from_table(read_toml(path), str(path), keys), path)
    tables, given = top.pop("arm", {}), {**top, **flags}
    if len(tables) < 2:
        raise UsageError(f"{path} needs two arms or more to compare. Add [arm.NAME], with what differs in it.")
    graph.require_names(tables, f"{path}, arm")
    trials = given.get("trials", DEFAULT_TRIALS)
    if trials * len(tables) > MOST_TRIALS:
        raise UsageError(f"{path}: trials comes to {trials * len(tables):,} in all. The most is {MOST_TRIALS:,}.")
    planner = Planner(cwd, path, top, flags)
    arms = {name: _arm(table, f"{path}, arm {name}", path, planner) for name, table in tables.items()}
    # Turn by turn, so that an hour's load hits all arms alike; a shard is a stretch of that, so a machine's does.
    nodes = [Node(f"{name}-{number}", "trial", arm=name) for number in range(1, trials + 1) for name in arms]
    shard, shards = given.get("shard", (1, 1))
    nodes = nodes[(shard - 1) * len(nodes) // shards : shard * len(nodes) // shards]
    root = Workspace.around(cwd).root
    base = Repository(root).commit(given.get("base") or rubric.latest_commit(root) or "HEAD")
    experiment = json.dumps([base, trials, arms, planner.plan.settings.updated(OF_THE_WHOLE), given.get("label")])
    about = {"arms": arms, "trials": trials, "shard": [shard, shards], "label": given.get("label")}
    about["fingerprint"] = sha256(experiment.encode()).hexdigest()[:16]
    return Blueprint("compare", planner.plan, nodes, given.get("jobs", 1), planner.agents, base, about)


def _arm(table: Mapping[str, Any], where: str, path: Path, planner: Planner) -> dict[str, Any]:
    own = anchored(options.from_table(table, where, _ARM_KEYS), path)
    arm = {"delegation": own.pop("delegation", None), "nodes": [], "jobs": 1}
    if "graph" not in own:
        return {**arm, "settings": planner.part(own, where)}
    if {"prompt", "prompt_file"} & set(own):
        raise UsageError(f"{where}: it has a graph and a prompt. Keep one: the graph's nodes have the prompts.")
    # The comparison's caps and -j are for all its trials together; the graph's own are for each trial.
    shared = [{k: v for k, v in layer.items() if k not in (*OF_THE_WHOLE, "jobs")} for layer in planner.layers]
    try:
        inner = graph.load(path.parent / own.pop("graph"), planner.plan.cwd, *shared, own)
    except UsageError as error:
        raise UsageError(f"{where}, graph: {error}") from None
    if waits := [node.name for node in inner.nodes if node.kind == "approve"]:
        raise UsageError(f"{where}: node {waits[0]} of its graph is an approval, which no trial waits for. Drop it.")
    planner.add_agents(inner.agents)
    nodes = [node._asdict() for node in inner.nodes]
    return {**arm, "settings": inner.plan.settings.to_json(), "nodes": nodes, "jobs": inner.jobs}


def attempt_trial(attempt: Attempt) -> Stop:
    """Nothing of a trial reaches the user's repository, where the next one could find it."""
    flow, arm = attempt.flow, attempt.flow.state.started["arms"][attempt.node.arm]
    with attempt.worktree(flow.base) as tree:
        if arm["nodes"]:
            ending, work, seconds = _run_graph(attempt, tree, arm)
        else:
            state = attempt.drive(tree, attempt.settings)
            ending, work, seconds = stop_of(state), tree.commit(state.touched, "The trial's work"), state.seconds
        cut_short = ending.outcome == "capped" and min(flow.left()) <= 0
        if cut_short or attempt.found["halts"] or ending.outcome in scheduler.ERRORS:
            return ending
        runs = [Journal(run).state() for run in attempt.part.runs if f"{run}-".startswith(f"{attempt.name}-")]
        settings = flow.settings()._replace(check="after")
        judged = attempt.judge(Repository(tree.root), flow.base, work, settings, flow.holdout)
    verdict = judgement(judged, "the trial's work")
    if verdict.outcome in scheduler.ERRORS:
        return verdict
    # The judge overrules the arm, but knows nothing of a cheat that was undone, or of an agent that gave up.
    if ending.outcome == "tampered" or (ending.exit_code and (verdict.outcome == "capped" or judged.green_at_start)):
        verdict = ending
    figures = {"passed": verdict.outcome == "verified", "seconds": round(seconds, 3), **_figures(runs, judged, arm)}
    attempt.found["figures"] = {**figures, "commits": attempt.found["commits"]}
    attempt.found["files_changed"] = judged.closing.get("files_changed", ())
    return verdict


def _run_graph(attempt: Attempt, tree: Worktree, arm: Mapping[str, Any]) -> tuple[Stop, str, float]:
    outer, name = attempt.flow, attempt.node.name
    inside = tree.root / outer.cwd.relative_to(outer.repository.root)
    about = {"settings": {**arm["settings"], "holdout": False}, "nodes": arm["nodes"], "jobs": arm["jobs"]}
    about.update(base=outer.base, parent=outer.state.run)
    flow = Flow.start(attempt.name, "graph", inside, outer.display.of_flow(name), None, **about)
    flow.outer = (outer, name)
    state = scheduler.drive(flow)
    parts = state.parts.values()
    attempt.found.update(halts=any(part.halts for part in parts), commits=sum(part.commits for part in parts))
    assert state.stop
    return state.stop, flow.repository.find(flow.branch()) or outer.base, max(0, state.seconds - _setup_time(state))


def _setup_time(state: FlowState) -> float:
    """Set-ups that ran side by side delayed the graph only once."""
    longest: dict[str, float] = {}
    for name, node in state.nodes.items():
        longest[name] = state.parts[name].setup_seconds + max((longest[other] for other in node.needs), default=0)
    return max(longest.values())


def _figures(runs: list[State], judged: State, arm: Mapping[str, Any]) -> dict[str, Any]:
    usage, calls = Usage(), []
    for run in runs:
        usage = usage.plus(run.usage)
        steps = (step for number in range(1, run.round + 1) for step in Journal(run.run).steps(number))
        calls += [step["subagents"] for step in steps if step.get("subagents")]
    seen = any(not run.settings.agent_cmd for run in runs)  # a plain command shows no tool calls
    broken = {"required": "" if calls else "no subagent call was seen", "forbidden": "it delegated" if calls else ""}
    why = broken.get(arm["delegation"])
    return {
        "invalid": f"delegation is {arm['delegation']}, and {why}." if why else "",
        "check": bool(judged.verdict and judged.verdict.green),
        "holdout": judged.verdict.holdout if judged.verdict else None,
        "tampered": any(run.tampering_rounds for run in (*runs, judged)),
        "files": len(judged.closing.get("files_changed", ())),
        "subagent_calls": len(calls) if seen else None,
        "subagents": sum(calls) if seen else None,
        **comparison.usage_figures(usage),
    }


def template(cwd: Path, flags: Mapping[str, Any]) -> str:
    """One agent against several, on the project's own check and its first ticket."""
    import tomli_w

    found = project.load(Workspace.around(cwd).root, cwd)
    settings, ticket = config.plan(cwd, flags).settings, next(iter(found.tickets.values()), None)
    task, check = settings.task, {"until": list(settings.until), "while": list(settings.while_)}
    if ticket and "until" not in flags:
        task = ticket.options.get("prompt", f"Do {ticket.name}. {ticket.description}").strip()
        check = {"until": list(ticket.criteria.values())} if found.folder == cwd else check
    # Of the others, pi and the built-in agent have no tool to delegate with.
    agent = settings.agent if settings.agent in ("omp", "claude", "codex") else None
    agent = agent or next((name for name in ("omp", "claude", "codex") if agents.installed(name)), "omp")
    split = "Give the code to one subagent, and its tests to another that does not see the code. Then integrate."
    arms = {
        "one": {"prompt": f"{task}\n\nDo it all yourself, with no subagents.", "delegation": "forbidden"},
        "several": {"prompt": f"{task}\n\n{split}", "delegation": "required"},
    }
    top = {"trials": flags.get("trials", DEFAULT_TRIALS), "agent": agent, **{k: v for k, v in check.items() if v}}
    heading = "# One agent against several. Give both the same task, one that the check is red without.\n"
    return heading + tomli_w.dumps({**top, "arm": arms}, multiline_strings=True)
