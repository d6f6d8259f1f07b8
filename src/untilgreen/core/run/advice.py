"""What the user should do next, after each way in which a run can end."""

import shlex

from untilgreen.core import cures
from untilgreen.core.done import findings
from untilgreen.core.done.findings import KINDS
from untilgreen.core.done.outcome import ACCEPTED, VERIFIED
from untilgreen.core.run.state import State

_COMMAND_BY_ENTRY = {"omp": "/until", "pi": "/loop", "claude": "untilgreen", "codex": "untilgreen"}
_LONGEST_QUOTED_TASK = 200
_BY_OUTCOME = {
    ACCEPTED: "No script checked this work: read it before you rely on it.",
    "completed": "",
    "stuck": "Look at what fails, or make the task or the check more precise. To go on: {resume}",
    "blocked": "Settle that. To go on: {resume}",
    "tampered": "Do not trust this work. If the task needs such a change, start again with --allow GLOB.",
    "holdout_failed": "The work fits the visible check only. Strengthen that check, then start a new run.",
    "agent_error": "Mend the agent's key, credit or set-up, or wait for the limit to lift. Then: {resume}",
}


def advice_for(state: State) -> str:
    outcome = state.ending.outcome
    resume = _resume_command(state)
    if "worktree" in state.extras and "branch" not in state.extras:
        return f"The work is on no branch. Take it from {state.extras['worktree']}"
    if outcome == VERIFIED:
        return _how_to_take_the_work(state)
    if outcome == "blocked" and state.ending.decided_by == "agent":
        return _after_giving_up(state, resume)
    if outcome == "check_error" and (cured := cures.applied(resume, state.ending.reason)) != resume:
        return f"To go on: {cured}"
    if outcome == "check_error" and state.settings.measure and not state.ratchet.start:
        return "Mend that, and start a new run."
    if outcome == "check_error" and state.settings.worktree and not state.verdict:
        return "Mend that in your checkout, and start a new run."
    general = _BY_OUTCOME.get(outcome, "To go on: {resume}")
    return _on_the_findings(state, resume) or general.format(resume=resume)


def _on_the_findings(state: State, resume: str) -> str:
    """Give the advice of the findings that ended the run, if findings did and they have any."""
    for verdict in filter(None, (state.standing_verdict, state.verdict)):  # they differ only in a ratchet
        found = findings.most_serious(verdict.findings)
        if found and KINDS[found[0].kind].outcome == state.ending.outcome:
            return findings.advice(found, resume)
    return ""


def _how_to_take_the_work(state: State) -> str:
    if "branch" in state.extras:
        return f"To take it: {state.merge_command(state.extras['branch'])}"
    return "Review the changes and commit them." if state.files_changed else ""


def _after_giving_up(state: State, resume: str) -> str:
    if state.is_writing_tests:
        return f"If no test can show this task, run it without new ones: {_command_without_tests_first(state)}"
    if state.baseline.acceptance:
        return f"Settle what the agent asks for; if a new test is wrong, mend it yourself. To go on: {resume}"
    return f"Settle what the agent asks for. To go on: {resume}"


def _resume_command(state: State) -> str:
    """Write the command that goes on, with each cap that was reached doubled."""
    settings = state.settings
    words = [_COMMAND_BY_ENTRY.get(state.entry, "loop"), "resume"]
    if settings.worktree:
        words.append(state.run)
    words += [cap.raised for cap in state.reached_caps(state.budget()) if cap.raised]
    if settings.holdout:
        words.append("--holdout CMD")
    if settings.holdout_metric:
        words.append("--holdout-metric CMD")
    return " ".join(words)


def _command_without_tests_first(state: State) -> str:
    settings = state.settings
    can_be_quoted = len(settings.task) <= _LONGEST_QUOTED_TASK and settings.task.isprintable()
    task = settings.task if can_be_quoted else "TASK"
    checks = []
    for command in settings.until:
        checks += ["--until", command]
    for command in settings.while_:
        checks += ["--while", command]
    if state.entry in ("pi", "omp"):
        return f"{_COMMAND_BY_ENTRY[state.entry]} {shlex.join(checks)} --no-test-first {task}"
    return shlex.join(["loop", "run", task, *checks, "--no-test-first"])
