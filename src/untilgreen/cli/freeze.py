"""loop freeze TICKET | --all

Tag the current commit rubric/TICKET. From then on `loop verify` is red if the
verification differs from it. Freeze before the work, while the ticket is red.
"""

import sys

from untilgreen.cli import common
from untilgreen.cli.verify import judge
from untilgreen.core import options
from untilgreen.core.errors import UsageError
from untilgreen.core.text import listed
from untilgreen.system.git import git_try
from untilgreen.verify import project, rubric
from untilgreen.views.terminal import say

OPTIONS = (options.switch("all", "freeze every ticket"),)


def main(argv: list[str]) -> int:
    arguments = options.parse(argv, OPTIONS)
    root, name = common.workspace().root, common.only_word(arguments, "ticket")
    found = project.load(root, common.here())
    if not found.tickets:
        raise UsageError("There is no rubric. Add a [ticket.NAME] with criteria to loop.toml.")
    if bool(name) == bool(arguments.values.get("all")):
        raise UsageError(f"Name one ticket ({listed(list(found.tickets))}), or pass --all.")
    tickets = [found.ticket(name)] if name else list(found.tickets.values())
    if rubric.pinned_commit(root) is not None:
        raise UsageError("A run has pinned this rubric, so it cannot be frozen again from inside the run.")
    commit = git_try(root, "rev-parse", "--verify", "-q", "HEAD")
    if not commit:
        raise UsageError("A rubric is frozen at a commit, and there is none here. Commit loop.toml and its tests.")
    if changed := rubric.changed_since(commit, root, found, untracked=True):
        raise UsageError(f"Verification files are not committed: {listed(changed)}. Commit them, then freeze.")
    for ticket in tickets:
        if judge(found, ticket, quiet=True):
            say(f"warning: {ticket.name} is already green, so its criteria will not show that work was done")
        rubric.freeze(root, ticket.name)
        say(f"rubric/{ticket.name} is at {commit[:10]}", sys.stdout)
    return 0
