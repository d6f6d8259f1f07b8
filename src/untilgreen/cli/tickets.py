"""`loop verify` and `loop freeze`: the commands that act on the rubric in loop.toml."""

import os
from pathlib import Path

from untilgreen.cli import common
from untilgreen.config import project
from untilgreen.core import Arguments, Option, Settings, UsageError, listed, one_line
from untilgreen.core.options import parser, values
from untilgreen.engine import consent
from untilgreen.judge import Checker, Checks, Evidence, Ran
from untilgreen.judge.files import rubric
from untilgreen.judge.runners import Reading, loop_verify
from untilgreen.system import Checkout, Repository, Supervisor, unconfined
from untilgreen.system.git.commands import git, git_try
from untilgreen.views.terminal import say


@common.command(Option("base", values.words, "REF", "judge by this commit's rubric, as a gate on a pull request does"))
def verify_command(arguments: Arguments) -> int:
    """loop verify [TICKET]

    Judge the tree by the rubric in loop.toml: a line per criterion, of one ticket or
    of all, then whether the verification is unchanged since the latest rubric tag.
    Exits only 0 or 1.
    """
    root = common.workspace().root
    name = common.only_word(arguments, "ticket")
    base = arguments.values.get("base")
    commit = _commit_to_judge_by(root, base)
    # The frozen rubric says which files count as verification, so an edit to loop.toml cannot exempt a file.
    frozen = project.at_commit(Repository(root), commit, common.here()) if commit else None
    found = frozen if base and frozen else project.load(root, common.here())
    found = found.with_a_rubric()
    passed = True
    for ticket in found.with_criteria(name):
        evidence = check(found, ticket)
        passed = passed and evidence.green
        for criterion, ran in zip(ticket.criteria, evidence.commands, strict=True):
            _show(f"{ticket.name} {criterion}", ran)
            loop_verify.hand_on(Reading(ran.tally, ran.results))
    is_unchanged = _report_changes(commit, root, frozen or found, base)
    return 0 if passed and is_unchanged else 1


def _commit_to_judge_by(root: Path, base: str | None) -> str:
    pinned = Repository(root).commit(base) if base else rubric.pinned_commit(root)
    return rubric.latest_commit(root) if pinned is None else pinned


def _report_changes(commit: str, root: Path, found: project.Project, base: str | None) -> bool:
    """Print whether the verification has changed since the commit. Return True if it is unchanged."""
    if not commit:
        common.show("verification not frozen yet: `loop freeze` tags it")
        return True
    changed = rubric.changed_since(commit, root, found)
    since = base or "the latest rubric tag"
    if not changed:
        common.show(f"verification unchanged since {since}")
        return True
    cure = "" if base else ". If that is meant, commit it and run `loop freeze`"
    common.show(f"verification CHANGED since {since}: {listed(changed)}{cure}")
    return False


def check(found: project.Project, ticket: project.Ticket) -> Evidence:
    """Run a ticket's criteria. It takes no snapshot, since it is often the check of a run that has the workspace."""
    criteria = {"until": tuple(ticket.criteria.values()), "while": ()}
    checkout = Checkout(found.folder, supervisor=Supervisor(f"verify{os.getpid()}"), policy_for=unconfined)
    settings = Settings().updated({**found.options, **ticket.options, **criteria})
    is_in_a_run = "LOOP_RUN_ID" in os.environ  # which has made its own choice
    may_have_keys = is_in_a_run or (not settings.hide_keys and consent.lets_the_check_have_keys(checkout.root))
    return Checks(Checker(checkout, settings.updated({"hide_keys": not may_have_keys}))).run()


def _show(name: str, ran: Ran) -> None:
    verdict = "pass" if ran.passed else f"FAIL ({ran.status})"
    heading = f"{name} {verdict}: {one_line(ran.command, 100)} {loop_verify.stated(ran.tally)}".strip()
    output = "" if ran.passed else ran.digest.text(2500)
    quoted = [loop_verify.QUOTED + line for line in output.splitlines()]
    common.show("\n".join([heading, *quoted]))


@common.command(parser.switch("all", "freeze every ticket"))
def freeze_command(arguments: Arguments) -> None:
    """loop freeze TICKET | --all

    Tag the current commit rubric/TICKET. From then on `loop verify` is red if the
    verification differs from it. Freeze before the work, while the ticket is red.
    """
    root = common.workspace().root
    name = common.only_word(arguments, "ticket")
    found = project.load(root, common.here()).with_a_rubric()
    if bool(name) == bool(arguments.values.get("all")):
        raise UsageError(f"Name one ticket ({listed(list(found.tickets))}), or pass --all.")
    tickets = found.with_criteria(name)
    if rubric.pinned_commit(root) is not None:
        raise UsageError("A run has pinned this rubric, so it cannot be frozen again from inside the run.")
    commit = git_try(root, "rev-parse", "--verify", "-q", "HEAD")
    if not commit:
        raise UsageError("A rubric is frozen at a commit, and there is none here. Commit loop.toml and its tests.")
    if changed := rubric.changed_since(commit, root, found, untracked=True):
        raise UsageError(f"Verification files are not committed: {listed(changed)}. Commit them, then freeze.")
    for ticket in tickets:
        if check(found, ticket).green:
            say(f"warning: {ticket.name} is already green, so its criteria will not show that work was done")
        git(root, "update-ref", rubric.TAGS + ticket.name, "HEAD")
        common.show(f"rubric/{ticket.name} is at {commit[:10]}")
