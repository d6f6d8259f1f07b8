"""Drive a run or a flow to its end, report the result, and return the exit code."""

from pathlib import Path

from untilgreen.cli import common
from untilgreen.core import State, run_result
from untilgreen.core.flow.result import flow_result
from untilgreen.engine import Run, loop
from untilgreen.engine.ending.closing import notify
from untilgreen.engine.entries import driver
from untilgreen.flows import local, planning, worktree_run
from untilgreen.flows.cluster import executor
from untilgreen.flows.every import Timer
from untilgreen.flows.flow import Flow
from untilgreen.flows.planning import Blueprint
from untilgreen.views import flows as view
from untilgreen.views.flow_terminal import FlowTerminal
from untilgreen.views.terminal import Terminal, say


def drive(run: Run, terminal: Terminal, as_json: bool) -> int:
    opener = Timer().opening if run.settings.every else loop.opening
    state = driver.drive(run, opener)
    if run.context.worktree:
        recorded = worktree_run.put_away(run.journal, run.context.worktree)
        if recorded.stop:  # otherwise the end could not be written to the journal, and is only in memory
            state = recorded
    return report_end(state, terminal, as_json)


def report_end(state: State, terminal: Terminal, as_json: bool) -> int:
    terminal.finish(state)
    result = run_result(state)
    if problem := notify(state.settings.on_stop, result, Path(state.cwd)):
        terminal.say(problem)
    return common.exit_with(result, as_json)


def start_flow(blueprint: Blueprint) -> Flow:
    return planning.start(blueprint, FlowTerminal(blueprint.plan.verbose))


def drive_flow(flow: Flow, as_json: bool) -> int:
    state = executor.drive(flow) if flow.state.settings.cluster else local.drive(flow)
    result = flow_result(state)
    say("\n".join(["", *view.report(result)]))
    if problem := notify(flow.state.settings.on_stop, result, common.here()):
        say(problem)
    return common.exit_with(result, as_json)


def run_flow(blueprint: Blueprint) -> int:
    return drive_flow(start_flow(blueprint), blueprint.plan.json)
