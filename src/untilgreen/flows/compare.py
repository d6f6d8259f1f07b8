"""`loop compare`: read a comparison's file into trials, and measure one."""

import json
import re
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec
import tomli_w

from untilgreen import agents
from untilgreen.config import project, sandbox_options
from untilgreen.core import FILE_OPTIONS, FlowState, Option, Settings, State, Usage, UsageError
from untilgreen.core.flow.events import OF_THE_WHOLE, Arm, Figures, Node
from untilgreen.core.options import parser, values
from untilgreen.core.records import FAULTS, Stop
from untilgreen.engine import config
from untilgreen.flows import graph
from untilgreen.flows.attempt import Attempt, Judgement
from untilgreen.flows.cluster import access
from untilgreen.flows.planning import Blueprint, Planner
from untilgreen.judge.files import rubric
from untilgreen.system import Journal, Repository, Workspace, Worktree, branch_name, read_toml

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
_ARM_KEYS = (*FILE_OPTIONS, Option("graph", values.words), Option("delegation", values.choice("required", "forbidden")))


def load(path: Path, cwd: Path, flags: Mapping[str, Any]) -> Blueprint:
    keys = (*FILE_OPTIONS, *OWN_OPTIONS, Option("arm", parser.tables))
    top = project.anchored(parser.from_table(read_toml(path), str(path), keys), path)
    tables, given = top.pop("arm", {}), {**top, **flags}
    if len(tables) < 2:
        raise UsageError(f"{path} needs two arms or more to compare. Add [arm.NAME], with what differs in it.")
    graph.require_names(tables, f"{path}, arm")
    trials = given.get("trials", DEFAULT_TRIALS)
    if trials * len(tables) > MOST_TRIALS:
        raise UsageError(f"{path}: trials comes to {trials * len(tables):,} in all. The most is {MOST_TRIALS:,}.")
    planner = Planner(cwd, path, top, flags, has_trials=True)
    arms = {name: _arm(table, f"{path}, arm {name}", path, planner) for name, table in tables.items()}
    # Turn by turn, so that an hour's load hits all arms alike; a shard is a stretch of that, so a machine's does.
    nodes = [Node(f"{name}-{number}", "trial", arm=name) for number in range(1, trials + 1) for name in arms]
    shard, shards = given.get("shard", (1, 1))
    nodes = nodes[(shard - 1) * len(nodes) // shards : shard * len(nodes) // shards]
    root = Workspace.around(cwd).root
    base = Repository(root).commit(given.get("base") or rubric.latest_commit(root) or "HEAD")
    label = given.get("label")
    fingerprint = _fingerprint([base, trials, msgspec.to_builtins(arms), _stated(planner.plan.settings), label])
    experiment = {"arms": arms, "trials": trials, "shard": (shard, shards), "label": label, "fingerprint": fingerprint}
    jobs = given.get("jobs", min(len(nodes), access.MOST_JOBS) if planner.plan.settings.cluster else 1)
    return Blueprint("compare", planner.plan, nodes, jobs, planner.agents, base, experiment)


def _fingerprint(described: object) -> str:
    return sha256(json.dumps(described).encode()).hexdigest()[:16]


def _stated(settings: Settings) -> Mapping[str, object]:
    """Return the settings that all shards must share."""
    return settings.updated(OF_THE_WHOLE).to_json()


def _arm(table: Mapping[str, Any], where: str, path: Path, planner: Planner) -> Arm:
    own = project.anchored(parser.from_table(table, where, _ARM_KEYS), path)
    delegation = own.pop("delegation", None)
    if "graph" not in own:
        return Arm(delegation, (), 1, planner.part(own, where))
    if {"prompt", "prompt_file"} & set(own):
        raise UsageError(f"{where}: it has a graph and a prompt. Keep one: the graph's nodes have the prompts.")
    # The comparison's caps and -j are for all its trials together; the graph's own are for each trial.
    shared = [{k: v for k, v in layer.items() if k not in (*OF_THE_WHOLE, "jobs")} for layer in planner.layers]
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


def trial(attempt: Attempt) -> Stop:
    spec, arm = attempt.spec, attempt.spec.arm
    assert arm
    with attempt.worktree(spec.base) as tree:
        ending, work, seconds, runs = _as_a_graph(attempt, tree, arm) if arm.nodes else _as_a_loop(attempt, tree)
        was_cut_short = ending.outcome == "capped" and attempt.link.budget().reached()
        if was_cut_short or attempt.found.halts or ending.outcome in FAULTS:
            return ending
        settings = spec.judged_by.updated({"check": "after"})
        judged = attempt.judge(Repository(tree.root), spec.base, work, settings, "the trial's work")
    if not any(run.hidden_tests and run.hidden_passed is False for run in runs):  # which the judge has not seen
        ending = _final_word(ending, judged)
    attempt.found.proof = "metric" if any(run.ratchet.kept for run in runs) else judged.proof
    attempt.found.files_changed = judged.files_changed
    attempt.found.figures = _figures(runs, judged, arm, ending.outcome == "verified", seconds, attempt.found.commits)
    return ending


def _final_word(own: Stop, judged: Judgement) -> Stop:
    """Let the judge overrule the arm, except on what it cannot know: a cheat that was undone, or giving up."""
    knows_less = judged.stop.outcome == "capped" or judged.green_at_start
    return own if own.outcome == "tampered" or (own.exit_code and knows_less) else judged.stop


def _as_a_loop(attempt: Attempt, tree: Worktree) -> tuple[Stop, str, float, list[State]]:
    state = attempt.drive(tree, attempt.settings)
    return state.ending, tree.commit(state.baseline.touched, "The trial's work"), state.seconds, [state]


def _as_a_graph(attempt: Attempt, tree: Worktree, arm: Arm) -> tuple[Stop, str, float, list[State]]:
    plan = config.Plan(Settings().updated({**arm.settings, "holdout": False}), attempt.checkout(tree).cwd)
    blueprint = Blueprint("graph", plan, arm.nodes, arm.jobs, (), attempt.spec.base)
    state = attempt.link.run_graph(blueprint.started(tree.name, attempt.spec.flow))
    parts = state.parts.values()
    attempt.found.halts = any(part.halts for part in parts)
    attempt.found.commits = sum(part.commits for part in parts)
    work = Repository(tree.root).find(branch_name(state.run)) or attempt.spec.base
    runs = [Journal(run).state() for part in parts for run in part.runs]
    return state.ending, work, max(0, state.seconds - _setup_time(state)), runs


def _setup_time(state: FlowState) -> float:
    """Add up the longest chain of set-ups: those that ran side by side delayed the graph only once."""
    longest: dict[str, float] = {}
    for name, node in state.nodes.items():
        longest[name] = state.parts[name].setup_seconds + max((longest[other] for other in node.needs), default=0)
    return max(longest.values())


def _figures(runs: list[State], judged: Judgement, arm: Arm, passed: bool, seconds: float, commits: int) -> Figures:
    usage, calls = Usage(), []
    for run in runs:
        usage = usage.plus(run.usage)
        calls += [step["subagents"] for step in Journal(run.run).steps(range(run.round + 1)) if step.get("subagents")]
    shows_tools = not all(run.settings.agent_cmd for run in runs)  # a plain command does not
    return Figures(
        passed=passed,
        invalid=_broken_rule(arm.delegation, bool(calls)),
        check=judged.green,
        holdout=judged.holdout,
        tampered=judged.stop.outcome == "tampered" or any(run.tampering_rounds for run in runs),
        seconds=round(seconds, 3),
        files=len(judged.files_changed),
        commits=commits,
        subagent_calls=len(calls) if shows_tools else None,
        subagents=sum(calls) if shows_tools else None,
        tokens=usage.tokens,
        cost=usage.to_json()["cost"] or None,
        cache_share=usage.cache_share,
        estimated=usage.estimated,
        partial=usage.partial,
    )


def _broken_rule(delegation: str | None, delegated: bool) -> str:
    if delegation == "required" and not delegated:
        return "delegation is required, and no subagent call was seen."
    return "delegation is forbidden, and it delegated." if delegation == "forbidden" and delegated else ""
