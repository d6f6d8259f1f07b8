"""What the user should do next, after each way in which a run can end."""

import shlex

from untilgreen.core import cures
from untilgreen.core.done import findings
from untilgreen.core.done.exemptions import for_findings
from untilgreen.core.done.outcome import ACCEPTED, VERIFIED
from untilgreen.core.options.settings import Settings
from untilgreen.core.records import FAULTS
from untilgreen.core.run.state import State
from untilgreen.core.text import exact_glob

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
    if state.settings.audit:
        return _after_an_audit(state)
    outcome = state.ending.outcome
    resume = _resume_command(state)
    if "worktree" in state.extras and "branch" not in state.extras:
        return f"The work is on no branch. Take it from {state.extras['worktree']}"
    if outcome == VERIFIED or (outcome == ACCEPTED and state.settings.checks):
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


def _after_an_audit(state: State) -> str:
    """An audit is never resumed. The user mends the work or allows files, and audits again."""
    outcome = state.ending.outcome
    if not state.stop:
        return f"To remove its worktree: loop stop {state.run}"
    if outcome in (*FAULTS, "agent_error", "blocked"):
        return "" if outcome == "interrupted" else "Mend that, and audit again."
    found = findings.most_serious(state.verdict.findings) if state.verdict else []
    files = for_findings(found).files
    if outcome in ("needs_review", "tampered") and files:
        flags = shlex.join(f"--allow={exact_glob(path)}" for path in files)
        return f"Read those changes. If they are right, audit again with: {flags}"
    if outcome == "tampered":
        return "Do not trust this work."
    if _is_red_on_both(state):
        return "The check is red on the base too, so the work may not be the cause."
    return "Read the work before you take it: loop diff" if outcome == "needs_review" else ""


def _is_red_on_both(state: State) -> bool:
    verdicts = (state.first_verdict, state.verdict)
    return state.has_work and not any(verdict and verdict.green for verdict in verdicts)


def _on_the_findings(state: State, resume: str) -> str:
    """Give the advice of the findings that need review, if the run has ended on such."""
    found = state.findings_to_review if state.ending.outcome == "needs_review" else []
    if not found:
        return ""
    return findings.advice(found, resume=resume, accept=_accept_command(state), diff=f"{_program(state)} diff")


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


def _accept_command(state: State) -> str:
    return " ".join([_program(state), "accept", *_what_names_the_run(state)])


def _program(state: State) -> str:
    """Name what takes the subcommands `accept` and `diff`. A Stop hook has neither."""
    return _COMMAND_BY_ENTRY[state.entry] if state.entry in ("pi", "omp") else "loop"


def _what_names_the_run(state: State) -> list[str]:
    """List the arguments that a later command needs in order to go on with this run."""
    run_name = [state.run] if state.settings.worktree else []
    return [*run_name, *holdout_flags(state.settings)]


def holdout_flags(settings: Settings) -> list[str]:
    """A hold-out is never recorded, so a later command must give it again."""
    flags = ["--holdout CMD"] if settings.holdout else []
    if settings.holdout_metric:
        flags.append("--holdout-metric CMD")
    return flags


def _resume_command(state: State) -> str:
    """Write the command that goes on, with each cap that was reached doubled."""
    command = _COMMAND_BY_ENTRY.get(state.entry, "loop")
    raised_caps = [cap.raised for cap in state.reached_caps(state.budget()) if cap.raised]
    return " ".join([command, "resume", *_what_names_the_run(state), *raised_caps])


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
