"""The result object that `--json` prints, of a run, and the advice that goes with each outcome."""

import shlex
from collections.abc import Iterable, Mapping
from typing import TypedDict

from msgspec import convert, to_builtins

from untilgreen.core.events import Checked, Extras
from untilgreen.core.ratchet.state import Ratchet
from untilgreen.core.records import FORMAT, Proof, UsageJson
from untilgreen.core.run.state import JobState, Shift, State

_RESUME_COMMANDS = {"omp": "/until", "pi": "/loop", "claude": "untilgreen", "codex": "untilgreen"}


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


class TestsJson(TypedDict):
    total: int
    fixed: list[str] | None
    broken: list[str] | None
    still_failing: list[str] | None
    missing: list[str] | None
    added: list[str] | None
    flaky: list[str] | None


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
    metric: MetricJson | None
    agents: list[AgentJson]


def shared_result(state: JobState, live: bool, advice: str, rounds: int, files_changed: Iterable[str]) -> Result:
    stop = state.stop
    status, reason = ("running", "The run is going on.") if live else ("dead", "The runner died before the run ended.")
    return {
        "format": FORMAT,
        "run": state.run or None,
        "status": "stopped" if stop else status,
        "outcome": stop.outcome if stop else None,
        "exit_code": stop.exit_code if stop else None,
        "decided_by": stop.decided_by if stop else None,
        "reason": stop.reason if stop else reason,
        "next": advice if stop or not live else "",
        "rounds": rounds,
        "seconds": round(state.seconds, 2),
        "files_changed": sorted(files_changed),
        "usage": state.usage.to_json(),
    }


def run_result(state: State, live: bool = False) -> RunResult:
    """`live` tells a run that is going on from one whose runner died."""
    verdict, baseline = state.verdict or Checked(0, ""), state.baseline
    changed = baseline.touched if state.files_changed is None else state.files_changed
    return {
        **shared_result(state, live, _run_advice(state) if state.run else "", state.round, changed),
        "green_at_start": state.green_at_start,
        "failure": verdict.failure,
        "guards": _guards_in_force(state),
        "watched_edits": list(verdict.edited),
        "adopted_edits": sorted(baseline.adopted),
        "doubted_edits": sorted(baseline.doubted),
        "tampering_rounds": sorted(state.tampering_rounds),
        "holdout": verdict.holdout,
        "tests": convert(to_builtins(verdict.tests), TestsJson) if verdict.tests else None,
        "tests_known": verdict.tests.known if verdict.tests else None,
        "proof": state.proof if state.stop and state.stop.outcome == "verified" else None,
        "suspect": convert(to_builtins(verdict.suspect), list[SuspectJson]),
        "acceptance": list(baseline.acceptance),
        "metric": _metric(state.ratchet),
        "agents": agents_json(state.shifts),
        **state.extras,
    }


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
    settings, baseline = state.settings, state.baseline
    guards = {
        "frozen_files": baseline.originals,
        "watched_files": baseline.originals and settings.checks,
        "tests_ran": baseline.reference.runners or settings.junit,
        "toolchain": baseline.toolchain,
        "suspect_lines": baseline.start,
        "rubric": baseline.rubric_commit,
        "holdout": settings.holdout,
        "holdout_metric": settings.holdout_metric,
        "hidden_tests": state.hidden_tests or state.hidden_passed,
        "review": settings.review,
        "sandbox": settings.sandbox,
    }
    return [name for name, in_force in guards.items() if in_force]


def _resume_command(state: State) -> str:
    """Write the command that goes on, with each cap that was reached doubled."""
    words = [_RESUME_COMMANDS.get(state.entry, "loop"), "resume", state.run if state.settings.worktree else ""]
    words += [cap.raised for cap in state.reached_caps(state.budget())]
    words.append("--holdout CMD" if state.settings.holdout else "")
    words.append("--holdout-metric CMD" if state.settings.holdout_metric else "")
    return " ".join(filter(None, words))


def _without_tests_first(state: State) -> str:
    settings = state.settings
    task = settings.task if len(settings.task) <= 200 and settings.task.isprintable() else "TASK"
    checks = [
        word for flag in ("until", "while") for check in settings.to_json()[flag] for word in (f"--{flag}", check)
    ]
    if state.entry in ("pi", "omp"):
        return f"{_RESUME_COMMANDS[state.entry]} {shlex.join(checks)} --no-test-first {task}"
    return shlex.join(["loop", "run", task, *checks, "--no-test-first"])


def _advice_on_the_method(state: State, resume: str) -> str:
    outcome, gave_up = state.ending.outcome, state.ending.decided_by == "agent"
    if outcome == "blocked" and gave_up and state.stage == "test":
        return f"If no test can show this task, run it without new ones: {_without_tests_first(state)}"
    if outcome == "blocked" and gave_up and state.baseline.acceptance:
        return f"Settle what the agent asks for; if a new test is wrong, mend it yourself. To go on: {resume}"
    if outcome == "needs_review" and state.hidden_tests and state.hidden_passed is False:
        return f"A model's test can be wrong too: mend or delete any that is. To have the agent meet the rest: {resume}"
    if outcome == "check_error" and state.settings.measure and not state.ratchet.start:
        return "Mend that, and start a new run."
    return ""


def _run_advice(state: State) -> str:
    resume = _resume_command(state)
    if advice := _advice_on_the_method(state, resume):
        return advice
    asked = state.ending.decided_by == "agent"
    take = "Review the changes and commit them." if state.files_changed else ""
    if "branch" in state.extras:
        take = f"To take it: git merge {state.extras['branch']}"
    elif "worktree" in state.extras:
        return f"The work is on no branch. Take it from {state.extras['worktree']}"
    if state.settings.worktree and state.ending.outcome == "check_error" and not state.verdict:
        return "Start a new run, with a --setup that gives the check what it needs."
    return {
        "verified": take,
        "accepted": "No script checked this work: read it before you rely on it.",
        "completed": "",
        "stuck": f"Look at what fails, or make the task or the check more precise. To go on: {resume}",
        "blocked": f"Settle {'what the agent asks for' if asked else 'that'}. To go on: {resume}",
        "needs_review": _review_advice(state.verdict or Checked(0, ""), resume),
        "tampered": "Do not trust this work. If the task needs such a change, start again with --allow GLOB.",
        "holdout_failed": "The work fits the visible check only. Strengthen that check, then start a new run.",
        "agent_error": f"Mend the agent's key, credit or set-up, or wait for the limit to lift. Then: {resume}",
    }.get(state.stop.outcome if state.stop else "", f"To go on: {resume}")


def _review_advice(verdict: Checked, resume: str) -> str:
    def allowing(paths: Iterable[str]) -> str:
        return resume + "".join(f" --allow {shlex.quote('/' + _literal_glob(path))}" for path in dict.fromkeys(paths))

    if verdict.unproven:
        return f"Have the check's script print the runner's output when it passes too. Then: {resume}"
    if verdict.drift:
        return f"Put that right, and resume. Or, if the change is meant: {allowing(verdict.drift)}"
    if verdict.suspected:
        return f"Read those lines. If they are right: {allowing(line.path for line in verdict.alarming)}"
    return f"Read the diff. If the edits are right: {allowing(verdict.needed_edits)}"


def _literal_glob(path: str) -> str:
    return "".join(f"\\{char}" if char in "[]*?\\" else char for char in path.lstrip("/"))
