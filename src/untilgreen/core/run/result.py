"""The result object that `--json` prints of a run."""

from collections.abc import Iterable, Mapping
from typing import TypedDict

from msgspec import convert, to_builtins
from msgspec.structs import replace

from untilgreen.core.done.contract import HOLDOUTS
from untilgreen.core.done.findings import Finding
from untilgreen.core.done.outcome import VERIFIED
from untilgreen.core.done.verdict import Verdict
from untilgreen.core.events import Extras
from untilgreen.core.job_state import JobState
from untilgreen.core.ratchet.state import Ratchet
from untilgreen.core.records import FORMAT, Proof, UsageJson
from untilgreen.core.run.advice import advice_for
from untilgreen.core.run.fallback import Shift
from untilgreen.core.run.state import State


class Result(TypedDict):
    format: int
    run: str | None
    status: str  # stopped, running or dead; only the first has an outcome
    outcome: str | None
    exit_code: int | None
    decided_by: str | None
    reason: str
    next: str
    rounds: int
    seconds: float
    files_changed: list[str]
    usage: UsageJson


class _ChangedTestsJson(TypedDict, total=False):
    changed: list[str]  # a best of N that 0.1.0 stored has no such key


class TestsJson(_ChangedTestsJson):
    total: int
    fixed: list[str] | None
    broken: list[str] | None
    still_failing: list[str] | None
    missing: list[str] | None
    added: list[str] | None
    flaky: list[str] | None


class HiddenTestsJson(TypedDict):
    files: list[str]
    found: list[str]


class AcceptedJson(TypedDict):
    kind: str
    text: str
    files: list[str]
    tests: list[str]


class SuspectJson(TypedDict):
    path: str
    line: int
    what: str


class MetricJson(TypedDict):
    name: str | None
    start: float
    best: float
    best_round: int
    kept: list[int]
    gain: float
    interval: tuple[float, float]  # of the gain, at 95%


class AgentJson(TypedDict):
    agent: str
    model: str | None
    rounds: int
    usage: UsageJson


class AuditJson(TypedDict):
    ref: str | None  # None is the working tree
    commit: str
    base: str
    base_commit: str
    proving: list[str]  # the new tests that fail on the old code
    findings: list[AcceptedJson]


class RunResult(Result, Extras):
    green_at_start: bool
    failure: str
    guards: list[str]
    watched_edits: list[str]
    adopted_edits: list[str]
    doubted_edits: list[str]
    tampering_rounds: list[int]
    holdout: bool | None
    tests: TestsJson | None
    tests_known: str | None
    proof: Proof | None
    suspect: list[SuspectJson]
    acceptance: list[str]
    hidden_tests: HiddenTestsJson | None
    accepted_by_user: list[AcceptedJson]
    metric: MetricJson | None
    agents: list[AgentJson]
    audit: AuditJson | None


def shared_result(state: JobState, live: bool, advice: str, rounds: int, files_changed: Iterable[str]) -> Result:
    """Write the keys that the result of a run and the result of a flow both have."""
    result: Result = {
        "format": FORMAT,
        "run": state.run or None,
        "status": "stopped",
        "outcome": None,
        "exit_code": None,
        "decided_by": None,
        "reason": "",
        "next": advice,
        "rounds": rounds,
        "seconds": round(state.seconds, 2),
        "files_changed": sorted(files_changed),
        "usage": state.usage.to_json(),
    }
    if state.stop:
        result["outcome"] = state.stop.outcome
        result["exit_code"] = state.stop.exit_code
        result["decided_by"] = state.stop.decided_by
        result["reason"] = state.stop.reason
    elif live:
        result.update({"status": "running", "reason": "The run is going on.", "next": ""})
    else:
        result.update({"status": "dead", "reason": "The runner died before the run ended."})
    return result


def run_result(state: State, live: bool = False) -> RunResult:
    """`live` tells a run that is going on from a run whose process has crashed."""
    verdict = verdict_to_show(state)
    baseline = state.baseline
    changed = baseline.touched if state.files_changed is None else state.files_changed
    advice = advice_for(state) if state.run else ""
    tests = verdict.tests
    tests_json = None
    if tests:
        with_all_changes = replace(tests, changed=state.changed_tests)
        tests_json = convert(to_builtins(with_all_changes), TestsJson)
    return {
        **shared_result(state, live, advice, state.round, changed),
        "green_at_start": state.green_at_start,
        "failure": verdict.failure,
        "guards": _guards_in_force(state),
        "watched_edits": list(verdict.edited),
        "adopted_edits": sorted(baseline.adopted),
        "doubted_edits": sorted(baseline.doubted),
        "tampering_rounds": sorted(state.tampering_rounds),
        "holdout": holdouts_passed(verdict),
        "tests": tests_json,
        "tests_known": tests.known if tests else None,
        "proof": state.proof if state.ending.outcome == VERIFIED else None,
        "suspect": convert(to_builtins(verdict.suspect), list[SuspectJson]),
        "acceptance": list(baseline.acceptance),
        "hidden_tests": _hidden_tests(state),
        "accepted_by_user": list(map(accepted_json, state.accepted)),
        "metric": _metric(state.ratchet),
        "agents": agents_json(state.agents.shifts),
        "audit": _audit(state, verdict),
        **state.extras,
    }


def _audit(state: State, verdict: Verdict) -> AuditJson | None:
    audit = state.settings.audit
    if audit is None:
        return None
    findings = verdict.findings if state.has_work else []
    return {
        "ref": audit.ref,
        "commit": audit.commit,
        "base": audit.base,
        "base_commit": audit.base_commit,
        "proving": list(verdict.proving),
        "findings": list(map(accepted_json, findings)),
    }


def _hidden_tests(state: State) -> HiddenTestsJson | None:
    tests = state.tester.tests
    if not (state.tester_calls.latest or tests.files):
        return None
    return {"files": list(tests.files), "found": list(tests.found)}


def accepted_json(finding: Finding) -> AcceptedJson:
    return {
        "kind": finding.kind.value,
        "text": finding.text,
        "files": list(finding.files),
        "tests": list(finding.tests),
    }


def verdict_to_show(state: State) -> Verdict:
    """Choose the verdict that explains the run's ending. For a ratchet that may be the verdict on a discarded round."""
    is_about_the_last_round = state.ending.outcome in ("tampered", "needs_review", "check_error")
    if is_about_the_last_round and not state.ratchet.is_best_judged:
        return state.verdict or Verdict()
    return state.standing_verdict or Verdict()


def holdouts_passed(verdict: Verdict) -> bool | None:
    """Whether every hold-out that ran has passed, or None if no hold-out ran."""
    results = [verdict.passed(stage) for stage in HOLDOUTS]
    ran = [passed for passed in results if passed is not None]
    return all(ran) if ran else None


def agents_json(shifts: Mapping[tuple[str, str | None], Shift]) -> list[AgentJson]:
    return [
        {"agent": agent, "model": model, "rounds": shift.rounds, "usage": shift.usage.to_json()}
        for (agent, model), shift in shifts.items()
    ]


def _metric(ratchet: Ratchet) -> MetricJson | None:
    if ratchet.start is None:
        return None
    return {
        "name": ratchet.name or None,
        "start": ratchet.start.value,
        "best": ratchet.best.value,
        "best_round": max(ratchet.kept, default=0),
        "kept": list(ratchet.kept),
        "gain": ratchet.gain,
        "interval": (ratchet.gain - ratchet.margin, ratchet.gain + ratchet.margin),
    }


def _guards_in_force(state: State) -> list[str]:
    settings = state.settings
    baseline = state.baseline
    guards = {
        "frozen_files": baseline.originals,
        "watched_files": baseline.originals and settings.checks,
        "tests_ran": baseline.reference.runners or settings.junit,
        "toolchain": baseline.toolchain,
        "suspect_lines": baseline.start,
        "rubric": baseline.rubric_commit,
        "holdout": settings.holdout,
        "holdout_metric": settings.holdout_metric,
        "hidden_tests": state.tester.tests.files,
        "review": settings.review,
        "sandbox": settings.sandbox,
        "confined_writes": state.writes_confined,
    }
    return [name for name, in_force in guards.items() if in_force]
