"""The result object that `--json` prints of a flow, and the advice that goes with it."""

from collections.abc import Iterable
from typing import TypedDict

from msgspec import convert
from msgspec.structs import asdict

from untilgreen.core import cures
from untilgreen.core.flow import comparison
from untilgreen.core.flow.events import FINAL_CHECK, Figures, Node
from untilgreen.core.flow.state import FlowState, Part
from untilgreen.core.records import Proof, Usage, UsageJson
from untilgreen.core.run.fallback import Shift
from untilgreen.core.run.result import AgentJson, MetricJson, Result, TestsJson, agents_json, shared_result


class PartResult(TypedDict):
    name: str
    kind: str
    status: str  # see core.flow.events.Part
    outcome: str | None
    reason: str
    branch: str | None
    files_changed: list[str]
    runs: list[str]
    rounds: int
    seconds: float
    usage: UsageJson
    needs: list[str]
    when: str | None
    on_fail: str | None
    arm: str | None
    figures: Figures | None
    proof: Proof | None
    title: str | None  # of a ticket
    lines: int | None  # that a try has added and removed
    metric: MetricJson | None  # of a try, by its own measurements


class FlowResult(Result, total=False):
    kind: str
    base: str
    branch: str | None
    parts: list[PartResult]
    proof: Proof | None
    agents: list[AgentJson]
    comparison: comparison.Json  # only a comparison has it
    # Only a best of N has these, which are its winner's
    winner: str | None
    tests: TestsJson | None
    metric: MetricJson | None
    acceptance: list[str]
    holdout: bool | None


def flow_result(state: FlowState, live: bool = False) -> FlowResult:
    parts = [_part_result(node, state.parts[name]) for name, node in state.nodes.items()]
    rounds = sum(part["rounds"] for part in parts)
    shared = shared_result(state, live, _flow_advice(state), rounds, _flow_changes(state))
    result = FlowResult(**shared, kind=state.kind, base=state.started.base, branch=state.branch, parts=parts)  # type: ignore[typeddict-item]
    result["proof"] = state.proof if result["outcome"] == "verified" else None
    result["agents"] = _agents(state)
    if state.kind == "compare":
        trials = [(part["arm"], part["figures"]) for part in parts if part["arm"] and part["figures"]]
        result["comparison"] = comparison.summary(state.started, trials)
    if state.kind == "best-of":
        result.update({"winner": state.winner, "tests": None, "metric": None, "acceptance": [], "holdout": None})
        if state.winner and (shown := state.parts[FINAL_CHECK].shown):
            result["tests"], result["metric"] = shown["tests"], shown["metric"]
            result["acceptance"], result["holdout"] = shown["acceptance"], shown["holdout"]
    return result


def _agents(state: FlowState) -> list[AgentJson]:
    """Add up what each agent has done in the parts' runs."""
    totals: dict[tuple[str, str | None], Shift] = {}
    for shift in (shift for part in state.parts.values() for shifts in part.agents.values() for shift in shifts):
        who = (shift["agent"], shift["model"])
        totals[who] = totals.get(who, Shift()).plus(shift["rounds"], Usage(**shift["usage"]))
    return agents_json(totals)


def _flow_changes(state: FlowState) -> Iterable[str]:
    if state.kind == "compare":
        return ()
    if state.kind == "best-of":
        return state.parts[FINAL_CHECK].files_changed
    by_any_part = {path for part in state.parts.values() for path in part.files_changed}
    return state.parts[FINAL_CHECK].files_changed or by_any_part


def _part_result(node: Node, part: Part) -> PartResult:
    shown: dict[str, object] = {"runs": list(part.runs), "rounds": sum(part.runs.values())}
    shown["when"] = " ".join(node.when) or None
    shown["title"] = node.text if node.kind == "ticket" else None
    shown |= {key: part.shown and part.shown.get(key) for key in ("lines", "metric")}
    spent = {"seconds": round(part.seconds, 2), "usage": part.usage.to_json()}
    return convert(asdict(node) | asdict(part) | shown | spent, PartResult)  # which drops the other fields


def _flow_advice(state: FlowState) -> str:
    outcome = state.stop.outcome if state.stop else None
    if state.started.merged or outcome == "completed":
        return ""
    if outcome == "verified":
        return _how_to_take(state, "it")
    if state.is_final:
        return "Do not trust this work. Start a new run."
    words = [f"loop resume {state.run}", *(f"--approve {name}" for name in state.having("waiting"))]
    words += [cap.raised for cap in state.budget().reached()] or [_more_rounds(state)]
    failed_hidden_tests = state.winner and state.parts[FINAL_CHECK].hidden_tests_failed
    words.append("--allow GLOB" if outcome == "needs_review" and not failed_hidden_tests else "")
    words.append("--holdout CMD" if state.settings.holdout else "")
    words.append("--holdout-metric CMD" if state.settings.holdout_metric else "")
    take = _how_to_take(state, "what is done") if state.started.backlog else ""
    if failed_hidden_tests:
        take = "A model's test can be wrong too: mend or delete any that is. The winner's agent must meet the rest."
    resume = cures.applied(" ".join(filter(None, words)), *(part.reason for part in state.parts.values()))
    return f"{take}\nTo go on: {resume}".lstrip()


def _how_to_take(state: FlowState, what: str) -> str:
    if not state.branch:
        return ""
    backlog = state.started.backlog
    first = ""
    if backlog and not backlog.is_committed and not state.before_merging:
        first = f", move your uncommitted {backlog.path} aside, then"
    return f"To take {what}{first}: {state.merge_command(state.branch)}"


def _more_rounds(state: FlowState) -> str:
    capped = [part for part in state.parts.values() if part.outcome == "capped" and not part.figures]
    attempts = [part.returns + 1 for part in capped if part.returns]
    most = max([0, *attempts, *(rounds for part in capped for rounds in part.runs.values())])
    return f"--max {2 * most}" if most else ""
