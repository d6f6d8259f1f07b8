"""`loop audit`, which judges work that already exists."""

from untilgreen.cli import common, driving
from untilgreen.core import Arguments, Option
from untilgreen.core.options import parser, values
from untilgreen.flows.audit import planning, subject
from untilgreen.flows.audit.running import Auditor
from untilgreen.system import adopt_orphans
from untilgreen.views.terminal import Terminal


@common.command(
    Option("base", values.words, "REF", "the branch that the work is compared with (the default branch)"),
    *planning.OF_THE_JUDGE,
    *planning.TASK,
    *planning.OF_THE_TESTER,
    parser.JSON,
    parser.VERBOSE,
)
def audit_command(arguments: Arguments) -> int:
    """loop audit [REF] [--base REF] [options]

    Judge work that already exists, as a run would judge its agent's: a branch or a
    commit, or else the working tree. The check and loop.toml come from the base, and
    nothing changes in your checkout. No agent is called, unless --prompt gives the
    task: a tester then writes tests of it, which are offered as a patch.
      loop audit feature --base main
    """
    flags = dict(arguments.values)
    repository = subject.repository_at(common.workspace().root)
    audit = subject.find(repository, common.only_word(arguments, "branch or commit"), flags.pop("base", None))
    plan = planning.plan(repository, common.here(), audit, flags)
    adopt_orphans()
    terminal = Terminal(plan.verbose, may_ask=False)
    auditor = Auditor(plan, terminal)
    return driving.drive(auditor.run, terminal, plan.json, auditor.opener)
