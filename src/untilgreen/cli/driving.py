"""Drive a run or a flow to its end, report the result, and return the exit code."""

from pathlib import Path

from untilgreen.cli import common
from untilgreen.core import Options, State, UsageError, run_result
from untilgreen.core.flow.result import flow_result
from untilgreen.engine import Context, Run, accepting, loop
from untilgreen.engine.ending.closing import notify
from untilgreen.engine.entries import driver
from untilgreen.flows import local, planning, worktree_run
from untilgreen.flows.cluster import executor
from untilgreen.flows.every import Timer
from untilgreen.flows.flow import Flow
from untilgreen.flows.planning import Blueprint
from untilgreen.system import Journal, adopt_orphans
from untilgreen.views import flows as view
from untilgreen.views import pr_report
from untilgreen.views.flow_terminal import FlowTerminal
from untilgreen.views.terminal import Terminal, say


def reopen(journal: Journal, given: Options, terminal: Terminal) -> Run:
    common.refuse_an_audit(journal)
    adopt_orphans()
    if tree := worktree_run.worktree_of(journal):
        return worktree_run.reopen(journal, tree, given, terminal)
    return driver.reopen(journal, given, Context(terminal))


def reopen_and_accept(journal: Journal, given: Options, terminal: Terminal) -> Run:
    common.refuse_an_audit(journal)
    state = journal.state()
    accepting.require_a_review(state)
    if not worktree_run.worktree_of(journal):  # the branch of a worktree is changed only by its user
        accepting.require_the_files_as_shown(state)
    run = reopen(journal, given, terminal)
    with run.stopping_on_failure():
        accepting.accept(run, state.findings_to_review)
    return run


def drive(run: Run, terminal: Terminal, as_json: bool, opener: loop.Opener | None = None) -> int:
    """Drive the run to its end. If it needs review and a person is there, go on as they choose."""
    state = _drive_to_a_stop(run, opener)
    holdouts = {"holdout": run.context.holdout, "holdout_metric": run.context.holdout_metric}
    given = {key: command for key, command in holdouts.items() if command}
    while accepting.awaits_an_answer(state) and terminal.has_a_person():
        choice = terminal.review(state)
        journal = Journal(state.run)
        if choice.accepts:
            state = _drive_to_a_stop(reopen_and_accept(journal, given, terminal), accepting.with_no_round)
        elif choice.remark:
            run = reopen(journal, given, terminal)
            accepting.send_back(run, choice.remark)
            state = _drive_to_a_stop(run)
        else:
            break
    return report_end(state, terminal, as_json)


def _drive_to_a_stop(run: Run, opener: loop.Opener | None = None) -> State:
    usual_opener = Timer().opening if run.settings.every else loop.opening
    state = driver.drive(run, opener or usual_opener)
    if not run.context.worktree:
        return state
    recorded = worktree_run.put_away(run.journal, run.context.worktree)
    return recorded if recorded.stop else state  # the end may be only in memory, if it could not be written


def report_end(state: State, terminal: Terminal, as_json: bool) -> int:
    terminal.finish(state)
    result = run_result(state)
    if problem := notify(state.settings, result, Path(state.cwd)):
        terminal.say(problem)
    return common.exit_with(result, as_json)


def start_flow(blueprint: Blueprint) -> Flow:
    return planning.start(blueprint, FlowTerminal(blueprint.plan.verbose))


def drive_flow(flow: Flow, as_json: bool) -> int:
    state = executor.drive(flow) if flow.state.settings.cluster else local.drive(flow)
    result = flow_result(state)
    pull_request = _write_the_pull_request(flow) if state.kind == "tasks" and state.branch else ""
    say("\n".join(["", *view.report(result, in_full=False, pull_request=pull_request)]))
    if problem := notify(flow.state.settings, result, common.here()):
        say(problem)
    return common.exit_with(result, as_json)


def _write_the_pull_request(flow: Flow) -> str:
    """Save the description of the flow's branch beside its logs, and give the file's path."""
    path = flow.journal.logs / "pull-request.md"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(pr_report.pull_request([flow.journal]) + "\n", "utf-8")
    except (OSError, UsageError) as error:  # the flow has ended, and its result must still be told
        say(f"warning: the text for the pull request could not be written: {error}")
        return ""
    return str(path)


def run_flow(blueprint: Blueprint) -> int:
    return drive_flow(start_flow(blueprint), blueprint.plan.json)
