"""loop.toml: a project's default options and its tickets."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from untilgreen.core import FILE_OPTIONS, Option, UsageError, did_you_mean, one_line
from untilgreen.core.options import parser, values
from untilgreen.system import Repository, read_toml
from untilgreen.system.textfiles import decode, parse_toml

NAME = "loop.toml"
SOURCE = "source_file"  # among a file's options: the path of that file


class Ticket(NamedTuple):
    name: str
    description: str
    criteria: dict[str, str]  # name -> command
    needs: tuple[str, ...]
    options: dict[str, Any]  # including its prompt


class Project(NamedTuple):
    folder: Path  # where loop.toml lies; criteria run there
    options: Mapping[str, Any] = {}
    tickets: Mapping[str, Ticket] = {}

    def with_a_rubric(self) -> "Project":
        if not self.tickets:
            raise UsageError("There is no rubric. Add a [ticket.NAME] with a prompt and criteria to loop.toml.")
        return self

    def with_criteria(self, name: str | None) -> list[Ticket]:
        """Return the named ticket, or with no name all the tickets that have criteria. Refuse if there is none."""
        chosen = [self.ticket(name)] if name else list(self.with_a_rubric().tickets.values())
        judgeable = [ticket for ticket in chosen if ticket.criteria]
        if not judgeable:
            raise UsageError(f'Ticket {chosen[0].name} has no criteria. Add one, such as criteria.A1 = "pytest -q".')
        return judgeable

    def ticket(self, name: str) -> Ticket:
        if name not in self.tickets:
            cure = did_you_mean(name, self.tickets) or f" Add one under [ticket.{one_line(name, 60)}]."
            raise UsageError(f"{self.folder / NAME} has no ticket {one_line(name, 60)}.{cure}")
        return self.tickets[name]


def places(root: Path, cwd: Path) -> list[Path]:
    """Where loop.toml is looked for, the nearest first."""
    return [folder / NAME for folder in (cwd, *cwd.parents) if folder.is_relative_to(root)]


def load(root: Path, cwd: Path) -> Project:
    for path in places(root, cwd):
        if os.path.lexists(path):
            return parse(read_toml(path), path)
    return Project(cwd)


def at_commit(repository: Repository, commit: str, cwd: Path) -> Project | None:
    """Read the nearest loop.toml as that commit has it."""
    for path in places(repository.root, cwd):
        name = str(path.relative_to(repository.root))
        content = repository.read(commit, name)
        if content is not None:
            where = f"{commit[:10]}:{name}"
            return parse(parse_toml(decode(content, where), where), path)
    return None


def _is_command(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip())


def _criteria(value: object) -> dict[str, str]:
    if not isinstance(value, dict) or not all(map(_is_command, value.values())):
        raise ValueError('named commands, such as criteria.A1 = "pytest -q"')
    return value


_TICKET_KEYS = (Option("description", values.words), Option("criteria", _criteria), Option("needs", values.several))


def parse(table: Mapping[str, Any], path: Path) -> Project:
    top = parser.from_table(table, str(path), (*FILE_OPTIONS, Option("ticket", parser.tables)))
    ticket_tables = top.pop("ticket", {})
    tickets = {name: _ticket(name, body, path) for name, body in ticket_tables.items()}
    for ticket in tickets.values():
        for needed in ticket.needs:
            if needed not in tickets:
                problem = f"needs {one_line(needed, 60)}, which is no ticket.{did_you_mean(needed, tickets)}"
                raise UsageError(f"{path}, ticket {ticket.name}: {problem}")
    return Project(path.parent, anchored(top, path), tickets)


def _ticket(name: str, table: Mapping[str, Any], path: Path) -> Ticket:
    where = f"{path}, ticket {one_line(name, 60)}"
    if not re.fullmatch(r"\w+([.-]+\w+)*", name) or ".." in name or name.endswith(".lock"):
        raise UsageError(f"{where}: the name becomes a git tag. Use letters, digits and hyphens.")
    options = parser.from_table(table, where, (*FILE_OPTIONS, *_TICKET_KEYS))
    if not any(options.get(key) for key in ("criteria", "prompt", "prompt_file", "description")):
        raise UsageError(f'{where}: it has no criteria and no prompt. Add one, such as criteria.A1 = "pytest -q".')
    description = options.pop("description", options.get("prompt", ""))
    criteria = options.pop("criteria", {})
    needs = options.pop("needs", ())
    return Ticket(name, description, criteria, needs, anchored(options, path))


def anchored(found: dict[str, Any], path: Path) -> dict[str, Any]:
    """Mark the options as those of the TOML file at `path`, and resolve `prompt_file` against its folder."""
    found = {**found, SOURCE: path}
    prompt_file = found.get("prompt_file", "-")
    if prompt_file == "-":
        return found
    return {**found, "prompt_file": str(path.parent / os.path.expanduser(prompt_file))}
