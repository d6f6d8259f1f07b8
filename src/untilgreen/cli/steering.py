"""The command that adds to a run's task."""

from contextlib import closing

from untilgreen.cli import common
from untilgreen.core import Arguments, Option, UsageError
from untilgreen.core.options import values
from untilgreen.engine import Context, Run, inbox
from untilgreen.system import Journal


@common.command(Option("run", values.words, "RUN", "another run than this workspace's latest"))
def say_command(arguments: Arguments) -> None:
    """loop say "TEXT" [--run RUN]

    Add to the task of a run that is going on or stopped, from its next round on.
    Said to a flow, it goes to each of its parts.
    """
    remark = common.only_word(arguments, "remark")
    if remark is None:
        raise UsageError('Say what, in quotes: loop say "use the csv module"')
    journal = Journal.find(common.workspace(), arguments.values.get("run"))
    common.refuse_an_audit(journal)
    state = journal.flow_state() if journal.is_flow else journal.state()
    if state.is_final:
        raise UsageError(f"Run {journal.run} ended {state.ending.outcome}, which is final. Start a new run.")
    inbox.leave(journal, remark)
    if state.stop and not journal.is_flow and journal.acquire():
        with closing(journal):
            Run(journal, Context()).read_inbox()
    then = "in its next round" if journal.is_live() else f"once it goes on: loop resume {journal.run}"
    common.show(f"Run {journal.run} will have that {then}")
