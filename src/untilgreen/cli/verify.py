"""loop verify [TICKET]

Judge the tree by the rubric in loop.toml: a line per criterion, of one ticket or
of all, then whether the verification is unchanged since the latest rubric tag.
Exits only 0 or 1.
"""

import os
import sys
from pathlib import Path

from untilgreen.cli import common
from untilgreen.core import options, values
from untilgreen.core.errors import Interrupted, UsageError
from untilgreen.core.options import Option
from untilgreen.core.settings import Settings
from untilgreen.core.text import listed, one_line
from untilgreen.engine.config import in_ci
from untilgreen.system.git import git, git_try
from untilgreen.system.secrets import check_environment
from untilgreen.system.supervisor import Supervisor
from untilgreen.system.textfiles import decode, parse_toml
from untilgreen.verify import project, rubric, tally
from untilgreen.verify.check import Checker
from untilgreen.views.terminal import say

OPTIONS = (Option("base", values.words, "REF", "judge by this commit's rubric, as a gate on a pull request does"),)


def main(argv: list[str]) -> int:
    try:
        return 0 if _verified(argv) else 1
    except (Exception, Interrupted) as error:
        common.refuse(error, as_json=False)
        return 1


def _verified(argv: list[str]) -> bool:
    arguments = options.parse(argv, OPTIONS)
    root, name, base = common.workspace().root, common.only_word(arguments, "ticket"), arguments.values.get("base")
    if base:
        commit = git_try(root, "rev-parse", "--verify", "--end-of-options", f"{base}^{{commit}}") or ""
        if not commit:
            raise UsageError(f"git does not know {one_line(base, 60)}. Fetch it first.")
    else:
        pinned = rubric.pinned_commit(root)
        commit = rubric.latest_commit(root) if pinned is None else pinned
    # The frozen rubric says what counts as verification, so an edited one cannot talk its way out.
    frozen = _rubric_at(commit, root) if commit else None
    found = frozen if base and frozen else project.load(root, common.here())
    if not found.tickets:
        raise UsageError("There is no rubric. Add a [ticket.NAME] with criteria to loop.toml.")
    passed = all([judge(found, ticket) for ticket in ([found.ticket(name)] if name else found.tickets.values())])  # noqa: C419
    if not commit:
        say("verification not frozen yet: `loop freeze` tags it", sys.stdout)
        return passed
    changed = rubric.changed_since(commit, root, frozen or found)
    since = base or "the latest rubric tag"
    cure = "" if base else ". If that is meant, commit it and run `loop freeze`"
    verdict = f"CHANGED since {since}: {listed(changed)}{cure}" if changed else f"unchanged since {since}"
    say(f"verification {verdict}", sys.stdout)
    return passed and not changed


def _rubric_at(commit: str, root: Path) -> project.Project | None:
    for path in project.places(root, common.here()):
        stored = f"{commit}:{path.relative_to(root)}"
        if git_try(root, "cat-file", "-e", stored) is not None:
            return project.parse(parse_toml(decode(git(root, "cat-file", "blob", stored), stored), stored), path)
    return None


def judge(found: project.Project, ticket: project.Ticket, quiet: bool = False) -> bool:
    settings = Settings(hide_keys=in_ci() and "LOOP_RUN_ID" not in os.environ)  # a run has made its own choice
    settings = settings.updated({**found.options, **ticket.options})
    env = check_environment(settings.hide_keys)
    checker = Checker(Supervisor(f"verify{os.getpid()}"), found.folder, env, settings.check_timeout)
    passed = True
    for name, command in ticket.criteria.items():
        result = checker.run(command)
        passed = passed and result.passed
        if not quiet:
            verdict = "pass" if result.passed else f"FAIL ({result.status})"
            say(
                f"{ticket.name} {name} {verdict}: {one_line(command, 100)} {tally.stated(result.tally)}".strip(),
                sys.stdout,
            )
            for line in [] if result.passed else result.digest.text(2500).splitlines():
                say(tally.QUOTED + line, sys.stdout)
    return passed
