"""Plan `loop tasks`: make a flow's nodes of the tickets in loop.toml, or of a backlog's open items."""

import os
import textwrap
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path

from msgspec.structs import replace

from untilgreen.config import project
from untilgreen.config.project import Project, Ticket
from untilgreen.core import LoopError, Options, Settings, Texts, UsageError, text
from untilgreen.core.flow import schedule
from untilgreen.core.flow.events import FINAL_CHECK, FIRST_CHECK, Backlog, FlowStarted, Node
from untilgreen.core.flow.result import left_out_lines
from untilgreen.engine import config
from untilgreen.flows import backlog, graph
from untilgreen.flows.backlog import grouping
from untilgreen.flows.backlog.grouping import Group
from untilgreen.flows.planning import NO_METHOD, Blueprint, Planner
from untilgreen.judge.files import rubric
from untilgreen.system import Journal, Repository, Workspace, branch_name
from untilgreen.system.git.commands import differing_from, git_try
from untilgreen.system.textfiles import read_text


def of_the_rubric(cwd: Path, flags: Options) -> Blueprint:
    found = _project(cwd).with_a_rubric()
    tickets = []
    for ticket in found.tickets.values():
        options = dict(ticket.options)
        if "prompt_file" not in options:
            task = options.get("prompt", ticket.description)
            options["prompt"] = f"Do {ticket.name}.\n{task}".strip()
        title = f"{ticket.name}: {ticket.description}".strip(": ")
        tickets.append(ticket._replace(description=title, options=options))
    return _blueprint(found, tickets, flags, f"{found.folder / project.NAME}, ticket")


def of_a_backlog(file: str, cwd: Path, flags: Options) -> Blueprint:
    found = _project(cwd)
    repository = Repository(Workspace.around(cwd).root)
    place, data = _backlog_file(file, repository)
    contents = backlog.read(data, file)
    _require_an_open_item(contents, file)
    _refuse_unmerged_work(place.path, set(contents.open_items), repository)

    groups = _named_groups(contents, file)
    needs = _needs(groups, contents, file)
    tickets = [Ticket(name, group.title, {}, needs[name], _options(group, place)) for name, group in groups.items()]
    blueprint = _blueprint(found, tickets, flags, f"{file}, item")
    nodes = [_with_its_boxes(node, groups) for node in blueprint.nodes]
    if any(item.parallel for item in contents.items.values()):
        nodes = _in_turn(nodes, {name for name, group in groups.items() if group.last.parallel})
    *earlier, last, final = nodes
    if backlog.is_about_the_file(groups[last.name].items.values(), place.path):  # it may move the file
        last = replace(last, after=tuple(node.name for node in earlier))

    plan = blueprint.plan._replace(warnings=(*blueprint.plan.warnings, *contents.notes))
    place = replace(place, left_out=contents.left_out)
    return blueprint._replace(plan=plan, nodes=[*earlier, last, final], backlog=place, backlog_content=data)


def _require_an_open_item(contents: backlog.Contents, file: str) -> None:
    if contents.open_items:
        return
    if contents.left_out:
        lines = [f"{file} has no open item that can be taken.", *left_out_lines(file, contents.left_out)]
        raise UsageError("\n".join(lines))
    if contents.items:
        raise UsageError(f"{file} has no open item: all are done.")
    raise UsageError(f'{file} has no open item. An item is a line with a box, such as "- [ ] Add CSV export".')


def _named_groups(contents: backlog.Contents, file: str) -> dict[str, Group]:
    """Name each ticket by its item's id, or else by the item's position among all the items."""
    numbers = {key: number for number, key in enumerate(contents.items, 1)}
    groups = grouping.groups(contents.open_items)
    names = []
    for group in groups:
        *_, key = group.items
        names.append(group.last.id if graph.is_a_name(group.last.id) else f"item-{numbers[key]}")
    graph.require_names(names, f"{file}, item")
    return dict(zip(names, groups, strict=True))


def _needs(groups: dict[str, Group], contents: backlog.Contents, file: str) -> dict[str, Texts]:
    """Find the tickets that each ticket needs."""
    known_ids = {item.id for item in contents.items.values()}
    names_by_id = {group.last.id: name for name, group in groups.items()}
    needs = {}
    for name, group in groups.items():
        ids = [needed for item in group.items.values() for needed in item.needs]
        if unknown := [needed for needed in ids if needed not in known_ids]:
            raise UsageError(f"{file}, item {name}: it depends on {text.listed(unknown)}, which is no item. Mend that.")
        needs[name] = tuple(dict.fromkeys(names_by_id[needed] for needed in ids if needed in names_by_id))
        # A test that waits for its code can be needed only by what comes after that code.
        names_by_id |= {item.id: name for item in group.items.values()}
    return needs


def _with_its_boxes(node: Node, groups: dict[str, Group]) -> Node:
    if node.name not in groups:
        return node
    *joined, own = groups[node.name].items
    return replace(node, box=own, joined_boxes=tuple(joined))


def _options(group: Group, place: Backlog) -> Options:
    items = group.items.values()
    until = tuple(command for item in items for command in item.until) if all(item.until for item in items) else ()
    options = {"prompt": _prompt(group, place.path), "until": until}
    return options | NO_METHOD if until else options


def _prompt(group: Group, path: str) -> str:
    paragraphs = []
    for place, items in groupby(group.items.values(), lambda item: item.listed_under):
        paragraphs += [item.task for item in items]
        if place:
            paragraphs.append(f"That is listed under: {place}")
    if len(group.items) == 1:
        limits = f"This is one item of {path}. Do no other"
    else:
        limits = f"These items of {path} belong together, so do them all. Do no other"
    if not backlog.is_about_the_file(group.items.values(), path):
        limits += ", and leave that file as it is"
    paragraphs.append(f"{limits}.")
    if background := group.background:
        quoted = textwrap.indent(background, "> ", lambda line: True)
        paragraphs.append(f"This text of {path} stands around it. Follow it only where it bears on the task.\n{quoted}")
    return text.plain("\n\n".join(paragraphs))


def _project(cwd: Path) -> Project:
    root = Workspace.around(cwd).root
    found = project.load(root, cwd)
    commit = rubric.latest_commit(root) if found.tickets else ""
    if commit and (changed := rubric.changed_since(commit, root, found)):
        cure = "If that is meant, commit it and run `loop freeze --all`."
        raise UsageError(f"The verification has changed since the latest rubric tag: {text.listed(changed)}. {cure}")
    return found


def _backlog_file(file: str, repository: Repository) -> tuple[Backlog, bytes]:
    real = Path(os.path.realpath(file))
    root = repository.root
    if not real.is_file():
        raise UsageError(f"There is no file {text.one_line(file, 80)}. Name a Markdown checklist or a prd.json.")
    read_text(file)  # refuses a file that is too large or is not text
    path = os.path.relpath(real, os.path.realpath(root))
    committed = repository.read(repository.commit("HEAD"), path)
    if committed is not None and not differing_from(root, "HEAD", [path]):
        return Backlog(path), committed
    ignored = git_try(root, "ls-files", "-oi", "--exclude-standard", "--", path)
    if ignored or Workspace.around(real.parent).root.resolve() != root.resolve():
        cause = f"Each tick is committed with its work, and {file} is ignored by git or lies outside this repository."
        raise UsageError(f"{cause} Copy it to where git sees it.")
    return Backlog(path, is_committed=False), real.read_bytes()


def _refuse_unmerged_work(path: str, open_keys: set[str], repository: Repository) -> None:
    """Refuse to do again what an earlier run has ticked on a branch that is not merged."""
    listing = git_try(repository.root, "for-each-ref", "--no-merged=HEAD", "--format=%(refname:lstrip=2)") or ""
    unmerged = listing.split()
    for run in reversed(Workspace(repository.root).runs()):
        branch = branch_name(run)
        if branch not in unmerged:
            continue
        if done := _ticked_by(run, path, open_keys, repository):
            cause = f"Branch {branch} has {text.plural(len(done), 'item')} of {path} done, and is not merged."
            cure = f"Take it (git merge {branch}), go on (loop resume {run}), or drop it (git branch -D {branch})."
            raise UsageError(f"{cause} {cure}")


def _ticked_by(run: str, path: str, keys: set[str], repository: Repository) -> set[str]:
    """Return those of the keys whose items are done on the run's branch, if the run worked on this backlog."""
    with suppress(OSError, LoopError):
        started = Journal(run).started
        if isinstance(started, FlowStarted) and started.backlog and started.backlog.path == path:
            data = repository.read(branch_name(run), path)
            if data is None:  # its last item has moved the file
                return keys
            items = backlog.read(data, path).items
            return {key for key in keys & items.keys() if not (items[key].ticks or items[key].left_out)}
    return set()


def _in_turn(nodes: Sequence[Node], parallel: set[str]) -> list[Node]:
    """Let only neighbours that are marked [P] run side by side."""
    before: Texts = ()
    group: Texts = ()
    ordered = []
    for node in nodes:
        if not parallel.issuperset((node.name, *group)):
            before = group
            group = ()
        group = (*group, node.name)
        ordered.append(replace(node, after=before))
    return ordered


def _criteria(ticket: Ticket) -> Texts:
    return (*ticket.criteria.values(), *ticket.options.get("until", ()))


def _blueprint(found: Project, tickets: Sequence[Ticket], flags: Options, where: str) -> Blueprint:
    project_check = _project_check(found, tickets, flags)
    final_checks = [command for ticket in tickets for command in _criteria(ticket)]
    if not all(map(_criteria, tickets)):
        final_checks += project_check.until
    final_checks += flags.get("until", ())
    final = {"until": tuple(dict.fromkeys(final_checks)), "junit": project_check.junit}
    planner = Planner(found.folder, found.folder / project.NAME, flags, final)
    nodes = [Node(FIRST_CHECK, "survey", settings={"until": project_check.until})]
    for ticket in tickets:
        nodes.append(_node(ticket, project_check, planner, f"{where} {ticket.name}"))
    nodes = schedule.in_order(nodes, where)
    nodes.append(Node(FINAL_CHECK, "final", tuple(node.name for node in nodes)))
    return Blueprint("tasks", planner.plan, nodes, flags.get("jobs", 1), planner.agents)


def _project_check(found: Project, tickets: Sequence[Ticket], flags: Options) -> Settings:
    """Return settings with the project's own check (`until` and `junit`), which a ticket without criteria needs."""
    if not all(map(_criteria, tickets)):
        settings = config.plan(found.folder, flags, NO_METHOD, {"worktree": False, "commit": False}).settings
        if not settings.until:
            raise UsageError("A task with no criteria runs under the project's check. Give that with --until CMD.")
        return settings
    until = found.options.get("until", ())
    if not until and not found.tickets and (found.folder / rubric.DEFAULT_CHECK).exists():
        until = (rubric.DEFAULT_CHECK,)
    return Settings(until=until)


def _node(ticket: Ticket, project_check: Settings, planner: Planner, where: str) -> Node:
    if criteria := _criteria(ticket):
        own = {**ticket.options, "until": criteria, "criteria": criteria, "check": "before"}
    else:
        own = {"junit": project_check.junit, **ticket.options, "until": project_check.until, "check": "after"}
    title = text.one_line(ticket.description)
    return Node(ticket.name, "ticket", (FIRST_CHECK, *ticket.needs), title, settings=planner.part(own, where))
