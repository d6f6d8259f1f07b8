"""The result object that `--json` prints of a flow, and the advice that goes with it."""

from collections.abc import Iterable, Sequence
from typing import TypedDict

from msgspec import convert
from msgspec.structs import asdict

from untilgreen.core import cures
from untilgreen.core.done.outcome import DONE, VERIFIED
from untilgreen.core.flow import comparison, schedule
from untilgreen.core.flow.events import FINAL_CHECK, Figures, Node
from untilgreen.core.flow.state import FlowState, Part
from untilgreen.core.records import Proof, Usage, UsageJson
from untilgreen.core.run.advice import holdout_flags
from untilgreen.core.run.fallback import Shift
from untilgreen.core.run.result import (
    AcceptedJson,
    AgentJson,
    HiddenTestsJson,
    MetricJson,
    Result,
    TestsJson,
    accepted_json,
    agents_json,
    shared_result,
)
from untilgreen.core.text import listed, plural

_MOST_OMISSIONS = 10  # in the closing lines
_MOST_REVIEWS = 3


class PartResult(TypedDict):
    name: str
    kind: str
    status: str  # see Part in core/flow/state.py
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
    changed_tests: list[str]
    accepted_by_user: list[AcceptedJson]
    # Only a backlog has these two
    backlog: str
    left_out: list[str]
    comparison: comparison.Json  # only a comparison has it
    # Only a best of N has these, which are its winner's
    winner: str | None
    tests: TestsJson | None
    metric: MetricJson | None
    acceptance: list[str]
    hidden_tests: HiddenTestsJson | None
    holdout: bool | None


def flow_result(state: FlowState, live: bool = False) -> FlowResult:
    parts = [_part_result(node, state.parts[name]) for name, node in state.nodes.items()]
    rounds = sum(part["rounds"] for part in parts)
    shared = shared_result(state, live, _flow_advice(state), rounds, _flow_changes(state))
    result = FlowResult(**shared, kind=state.kind, base=state.started.base, branch=state.branch, parts=parts)  # type: ignore[typeddict-item]
    result["proof"] = state.proof if result["outcome"] == VERIFIED else None
    result["agents"] = _agents(state)
    result["changed_tests"] = [] if state.kind == "compare" else list(state.exemptions.changed_tests)
    result["accepted_by_user"] = [accepted_json(found) for part in state.parts.values() for found in part.accepted]
    if state.started.backlog:
        result["backlog"] = state.started.backlog.path
        result["left_out"] = list(state.started.backlog.left_out)
    if state.kind == "compare":
        trials = [(part["arm"], part["figures"]) for part in parts if part["arm"] and part["figures"]]
        result["comparison"] = comparison.summary(state.started, trials)
    if state.kind == "best-of":
        _add_the_winner(result, state)
    return result


def left_out_lines(file: str, left_out: Sequence[str], most: int | None = _MOST_OMISSIONS) -> list[str]:
    """Say what no agent is given of a backlog."""
    if not left_out:
        return []
    shown = [f"  {omission}" for omission in left_out[:most]]
    if len(shown) < len(left_out):
        shown.append(f"  and {plural(len(left_out) - len(shown), 'other line')}")
    return [f"Left out of {file}:", *shown]


def _add_the_winner(result: FlowResult, state: FlowState) -> None:
    shown = state.parts[FINAL_CHECK].shown if state.winner else None
    result["winner"] = state.winner
    result["tests"] = shown["tests"] if shown else None
    result["metric"] = shown["metric"] if shown else None
    result["acceptance"] = shown["acceptance"] if shown else []
    result["hidden_tests"] = shown.get("hidden_tests") if shown else None
    result["holdout"] = shown["holdout"] if shown else None


def _agents(state: FlowState) -> list[AgentJson]:
    """Add up what each agent has done in the parts' runs."""
    totals: dict[tuple[str, str | None], Shift] = {}
    shifts: list[AgentJson] = []
    for part in state.parts.values():
        for shifts_of_a_run in part.agents.values():
            shifts += shifts_of_a_run
    for shift in shifts:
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
    if outcome in DONE:
        return _how_to_take(state, "it")
    if state.is_final:
        return "Do not trust this work. Start a new run."
    take = _how_to_take(state, "what is done") if state.started.backlog else ""
    holdouts = holdout_flags(state.settings)
    if to_review := schedule.to_review(state):
        review = _how_to_review(state, to_review)
        if set(schedule.unfinished(state)) <= {*to_review, FINAL_CHECK} or state.kind == "best-of":
            return f"{take}\n{review}".lstrip()
        take = f"{take}\n{review}"
    words = [f"loop resume {state.run}"]
    words += [f"--approve {name}" for name in state.having("waiting")]
    words += [cap.raised for cap in state.budget().reached()] or [_more_rounds(state)]
    command = " ".join(filter(None, [*words, *holdouts]))
    reasons = [part.reason for part in state.parts.values()]
    return f"{take}\nTo go on: {cures.applied(command, *reasons)}".lstrip()


def _how_to_review(state: FlowState, names: list[str]) -> str:
    holdouts = holdout_flags(state.settings)
    lines = []
    for name in names[:_MOST_REVIEWS]:
        part = [] if name == FINAL_CHECK else [name]
        diff = " ".join(["loop diff", state.run, *part])
        accept = " ".join(["loop accept", state.run, *(part if len(names) > 1 else []), *holdouts])
        lines.append(f"Read the work with `{diff}`. If it is right: {accept}")
    if others := names[_MOST_REVIEWS:]:
        lines.append(f"Do the same for {listed(others)}.")
    return "\n".join(lines)


def _how_to_take(state: FlowState, what: str) -> str:
    if not state.branch:
        return ""
    backlog = state.started.backlog
    first = ""
    if backlog and not backlog.is_committed and not state.before_merging:
        first = f", move your uncommitted {backlog.path} aside, then"
    return f"To take {what}{first}: {state.merge_command(state.branch)}"


def _more_rounds(state: FlowState) -> str:
    """Write the option that doubles the most rounds or attempts that a capped part has had."""
    capped = [part for part in state.parts.values() if part.outcome == "capped" and not part.figures]
    attempts = [part.returns + 1 for part in capped if part.returns]
    rounds = [count for part in capped for count in part.runs.values()]
    most = max([0, *attempts, *rounds])
    return f"--max {2 * most}" if most else ""
