"""`loop accept`, the answer to a run that needs review."""

from untilgreen.cli import common, driving
from untilgreen.core import Arguments, UsageError
from untilgreen.core.options import parser
from untilgreen.engine import accepting
from untilgreen.flows import planning
from untilgreen.views.flow_terminal import FlowTerminal
from untilgreen.views.terminal import Terminal


@common.command(*parser.named("holdout", "holdout-metric"), parser.JSON, parser.VERBOSE)
def accept_command(arguments: Arguments) -> int:
    """loop accept [RUN] [options]

    Accept exactly what a run that ended `needs_review` has named, and finish the run,
    with its commit. Of a flow, each part that needs review is accepted and finished.
    The check runs again, and no worker is called.
    """
    journal = common.chosen_run(arguments)
    given = arguments.values
    as_json = given.get("json", False)
    verbose = given.get("verbose", False)
    if parent := journal.started.parent:
        raise UsageError(f"Run {journal.run} is a part of another. Accept that one: loop accept {parent}")
    if journal.is_flow:
        flow = planning.resume(journal, given, FlowTerminal(verbose), accepts=True)
        return driving.drive_flow(flow, as_json)
    terminal = Terminal(verbose)
    run = driving.reopen_and_accept(journal, given, terminal)
    return driving.drive(run, terminal, as_json, accepting.with_no_round)
