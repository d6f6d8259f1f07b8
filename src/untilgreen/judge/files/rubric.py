"""The rubric: tickets' criteria, written first and frozen under a git tag."""

import os
from collections.abc import Mapping
from pathlib import Path

from untilgreen.config import project
from untilgreen.judge.files import frozen
from untilgreen.judge.files.conventions import Globs
from untilgreen.system import is_repository
from untilgreen.system.git.commands import differing_from, git, git_try, names, stored_in

TAGS = "refs/tags/rubric/"
TAG_NAME = "tag rubric/"  # how a tag is named in a list of files
PIN_VARIABLE = "LOOP_RUBRIC"  # "COMMIT ROOT": a run's checks judge by this commit, wherever the tags point by now
DEFAULT_CHECK = "./verificar.sh"


def tags(root: Path) -> dict[str, str]:
    """Read each rubric tag's name and object."""
    if not is_repository(root):
        return {}
    listing = git_try(root, "for-each-ref", "--format=%(refname) %(objectname)", TAGS) or ""
    return dict(line.removeprefix(TAGS).split(" ") for line in listing.splitlines())


def latest_commit(root: Path) -> str:
    """Find the newest commit that has a rubric tag. Empty if there is none."""
    if not is_repository(root):
        return ""
    return git_try(root, "rev-list", "-1", "--date-order", "--tags=rubric/*") or ""


def pinned_commit(root: Path) -> str | None:
    """Return the commit that an enclosing run of this workspace pinned: empty if it had no tag, None if no run."""
    commit, _, pinned_root = os.environ.get(PIN_VARIABLE, "").partition(" ")
    return commit.strip("-") if pinned_root == str(root) else None


def pin(commit: str, root: Path) -> dict[str, str]:
    return {PIN_VARIABLE: f"{commit or '-'} {root}"}


def moved_tags(root: Path, pinned: Mapping[str, str]) -> list[str]:
    return sorted({name for name, _ in pinned.items() ^ tags(root).items()})


def restore_tags(root: Path, wanted: Mapping[str, str | None], patch: Path) -> None:
    for name, target in wanted.items():
        with open(patch, "a") as file:
            file.write(f"# {TAG_NAME}{name} pointed to {tags(root).get(name, 'nothing')}\n")
        if target:
            git_try(root, "update-ref", TAGS + name, target)
        else:
            git_try(root, "update-ref", "-d", TAGS + name)


def changed_since(commit: str, root: Path, found: project.Project, untracked: bool = False) -> list[str]:
    """List the verification files that differ from that commit's: the rubric, the scripts, and `protect` globs.

    A named file that the commit lacks may be the task's to write, so the file counts only with `untracked`.
    """
    checks = found.options.get("until", (DEFAULT_CHECK,))
    deciding = frozen.deciding_files(checks, root, found.folder, found)
    named = {*deciding, *frozen.possibly_deciding([*checks, DEFAULT_CHECK], root, found)}
    protected = Globs(found.options.get("protect", ()), root, found.folder)
    stored = stored_in(root, commit)
    present = names(git(root, "ls-files", "-zco", "--exclude-standard"))
    paths = named.intersection([*stored, *present] if untracked else stored)
    paths.update(path for path in (*stored, *present) if path in protected)
    settings_files = [path for path in deciding if os.path.basename(path) == project.NAME]
    paths.update(path for path in settings_files if not os.path.isabs(path))
    return differing_from(root, commit, paths)


def describe(found: project.Project, asked: str) -> str:
    """Describe the tickets that `asked` names or quotes, or else all, so that a reviewer demands no others."""
    tickets = list(found.tickets.values())
    mentioned = [ticket for ticket in tickets if _is_mentioned(ticket, asked)]
    lines = []
    for ticket in mentioned or tickets:
        lines.append(f"{ticket.name}: {ticket.description}")
        lines += [f"- {name}: `{command}`" for name, command in ticket.criteria.items()]
    return "\n".join(lines)


def _is_mentioned(ticket: project.Ticket, text: str) -> bool:
    prompt = ticket.options.get("prompt")
    return ticket.name in text or (prompt is not None and prompt in text)
