"""Do one trial of a comparison, and measure it."""

from functools import reduce
from typing import NamedTuple

from untilgreen.core import FAULTS, FlowState, Settings, State, Stop, Usage
from untilgreen.core.done.contract import Stage
from untilgreen.core.done.exemptions import Exemptions
from untilgreen.core.done.outcome import ACCEPTED, DONE
from untilgreen.core.flow.events import Arm, Figures
from untilgreen.engine import Plan
from untilgreen.flows import final_check
from untilgreen.flows.attempt import Attempt
from untilgreen.flows.final_check import FinalCheck
from untilgreen.flows.planning import Blueprint
from untilgreen.system import Journal, Repository, Worktree, branch_name


class _Work(NamedTuple):
    """What an arm has made of the task."""

    ending: Stop
    commit: str
    seconds: float
    runs: list[State]


def trial(attempt: Attempt) -> Stop:
    spec = attempt.spec
    assert spec.arm
    with attempt.worktree(spec.base) as tree:
        work = _as_a_graph(attempt, tree, spec.arm) if spec.arm.nodes else _as_a_loop(attempt, tree)
        was_cut_short = work.ending.outcome == "capped" and attempt.link.budget().reached()
        if was_cut_short or attempt.found.halts or work.ending.outcome in FAULTS:
            return work.ending
        settings = spec.judged_by.updated({"check": "after"})
        source = Repository(tree.root)
        exemptions = reduce(Exemptions.plus, (run.exemptions for run in work.runs), Exemptions())
        judged = final_check.of_a_commit(
            attempt, source, spec.base, work.commit, settings, "the trial's work", exemptions
        )
    ending = work.ending if _explains_more(work, judged) else judged.stop
    has_a_gain = any(run.ratchet.kept for run in work.runs)
    attempt.found.proof = "metric" if has_a_gain else judged.verdict.proof or "none"
    attempt.found.files_changed = judged.files_changed
    attempt.found.figures = _figures(attempt, spec.arm, work, judged, ending)
    return ending


def _explains_more(work: _Work, judged: FinalCheck) -> bool:
    """Whether the arm knows what the final check cannot see, such as a cheat that was undone, or a lack of proof."""
    if not work.ending.exit_code:
        return work.ending.outcome == ACCEPTED and judged.stop.outcome in DONE
    if work.ending.outcome == "tampered":
        return True
    has_met_a_tester = any(run.tester_calls.latest for run in work.runs)
    if has_met_a_tester and judged.stop.outcome in DONE:
        return True
    return judged.stop.outcome == "capped" or judged.green_at_start  # the arm knows why it gave up


def _as_a_loop(attempt: Attempt, tree: Worktree) -> _Work:
    state = attempt.drive(tree, attempt.settings)
    commit = tree.commit(state.baseline.touched, "The trial's work")
    return _Work(state.ending, commit, state.seconds, [state])


def _as_a_graph(attempt: Attempt, tree: Worktree, arm: Arm) -> _Work:
    spec = attempt.spec
    settings = Settings().updated({**arm.settings, "holdout": False})
    cwd = tree.root / attempt.folder
    cwd.mkdir(parents=True, exist_ok=True)
    blueprint = Blueprint("graph", Plan(settings, cwd), arm.nodes, arm.jobs, (), spec.base)
    state = attempt.link.run_graph(blueprint.started(tree.name, spec.flow))
    parts = state.parts.values()
    attempt.found.halts = any(part.halts for part in parts)
    attempt.found.commits = sum(part.commits for part in parts)
    commit = Repository(tree.root).find(branch_name(state.run)) or spec.base
    runs = [Journal(run).state() for part in parts for run in part.runs]
    seconds = max(0, state.seconds - _setup_time(state))
    return _Work(state.ending, commit, seconds, runs)


def _setup_time(state: FlowState) -> float:
    """Add up the longest chain of set-ups. Set-ups that ran side by side delayed the graph only once."""
    longest: dict[str, float] = {}
    for name, node in state.nodes.items():
        before = max((longest[needed] for needed in node.needs), default=0)
        longest[name] = before + state.parts[name].setup_seconds
    return max(longest.values())


def _figures(attempt: Attempt, arm: Arm, work: _Work, judged: FinalCheck, ending: Stop) -> Figures:
    usage = Usage()
    delegations: list[int] = []  # how many subagents each call started
    for run in work.runs:
        usage = usage.plus(run.usage)
        steps = Journal(run.run).steps(range(run.round + 1))
        delegations += [step["subagents"] for step in steps if step.get("subagents")]
    shows_tools = not all(run.settings.agent_cmd for run in work.runs)  # a plain command does not
    has_tampered = judged.stop.outcome == "tampered" or any(run.tampering_rounds for run in work.runs)
    return Figures(
        passed=ending.outcome in DONE,
        invalid=_broken_rule(arm.delegation, bool(delegations)),
        check=judged.judgement.evidence.green,
        holdout=judged.verdict.passed(Stage.HOLDOUT),
        tampered=has_tampered,
        seconds=round(work.seconds, 3),
        files=len(judged.files_changed),
        commits=attempt.found.commits,
        subagent_calls=len(delegations) if shows_tools else None,
        subagents=sum(delegations) if shows_tools else None,
        tokens=usage.tokens,
        cost=usage.to_json()["cost"] or None,
        cache_share=usage.cache_share,
        estimated=usage.estimated,
        partial=usage.partial,
    )


def _broken_rule(delegation: str | None, has_delegated: bool) -> str:
    if delegation == "required" and not has_delegated:
        return "delegation is required, and no subagent call was seen."
    if delegation == "forbidden" and has_delegated:
        return "delegation is forbidden, and it delegated."
    return ""
