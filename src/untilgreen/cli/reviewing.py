"""`loop accept`, the answer to a run that needs review."""

from untilgreen.cli import common, driving, naming
from untilgreen.core import Arguments, FlowState, Texts, UsageError, listed
from untilgreen.core.flow import schedule
from untilgreen.core.options import parser
from untilgreen.engine import accepting
from untilgreen.flows import planning
from untilgreen.views.flow_terminal import FlowTerminal
from untilgreen.views.terminal import Terminal


@common.command(*parser.named("holdout", "holdout-metric"), parser.JSON, parser.VERBOSE)
def accept_command(arguments: Arguments) -> int:
    """loop accept [RUN] [ITEM] [options]

    Accept exactly what a run that ended `needs_review` has named, and finish the run,
    with its commit. Of a flow, each part that needs review is accepted and finished,
    or only the ITEM that you name. The check runs again, and no worker is called.
    """
    journal, part = naming.run_and_part(arguments.words)
    given = arguments.values
    as_json = given.get("json", False)
    verbose = given.get("verbose", False)
    if parent := journal.started.parent:
        raise UsageError(f"Run {journal.run} is a part of another. Accept that one: loop accept {parent}")
    if journal.is_flow:
        flow = planning.resume(journal, given, FlowTerminal(verbose), _to_accept(journal.flow_state(), part))
        return driving.drive_flow(flow, as_json)
    terminal = Terminal(verbose)
    run = driving.reopen_and_accept(journal, given, terminal)
    return driving.drive(run, terminal, as_json, accepting.with_no_round)


def _to_accept(state: FlowState, part: str | None) -> Texts:
    waiting = schedule.to_review(state) if state.stop else []
    if not waiting:
        raise UsageError(f"No part of run {state.run} is waiting for a review. See `loop status {state.run}`.")
    if part and part not in waiting:
        raise UsageError(f"{part} is not waiting for a review. These are: {listed(waiting)}.")
    return (part,) if part else tuple(waiting)
