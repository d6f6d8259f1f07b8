"""Plan `loop tasks`: make a flow's nodes of the tickets in loop.toml, or of a backlog's open items."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from untilgreen.config import project
from untilgreen.config.project import Project, Ticket
from untilgreen.core import LoopError, Options, Settings, Texts, UsageError, text
from untilgreen.core.flow import schedule
from untilgreen.core.flow.events import FINAL_CHECK, FIRST_CHECK, Backlog, FlowStarted, Node
from untilgreen.engine import config
from untilgreen.flows import backlog, graph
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
    items = backlog.read(data, file)
    names = _names(items, file)
    _refuse_unmerged_work(place.path, set(names), repository)
    open_items = {name: items[key] for key, name in names.items()}
    names_by_id = {item.id: names.get(key) for key, item in items.items()}  # None for an item that is done
    tickets = []
    for key, name in names.items():
        item = items[key]
        if unknown := [needed for needed in item.needs if needed not in names_by_id]:
            raise UsageError(f"{file}, item {name}: it depends on {text.listed(unknown)}, which is no item. Mend that.")
        needed_names = [names_by_id[needed] for needed in item.needs]
        open_needs = tuple(needed for needed in needed_names if needed)
        tickets.append(Ticket(name, item.title, {}, open_needs, _item_options(item, place)))
    blueprint = _blueprint(found, tickets, flags, f"{file}, item")
    keys = {name: key for key, name in names.items()}
    nodes = [replace(node, box=keys.get(node.name, "")) for node in blueprint.nodes]
    if any(item.parallel for item in items.values()):
        parallel = {name for name, item in open_items.items() if item.parallel}
        nodes = _in_turn(nodes, parallel)
    return blueprint._replace(nodes=nodes, backlog=place, backlog_content=data)


def _item_options(item: backlog.Item, place: Backlog) -> Options:
    task = f"{item.task}\n\nThis is one item of {place.path}. Do no other, and leave that file as it is."
    options = {"prompt": task, "until": item.until}
    return options | NO_METHOD if item.until else options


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


def _names(items: dict[str, backlog.Item], file: str) -> dict[str, str]:
    """Return a name for each open item, by key: the item's id, or else its position among all the items."""
    names = {}
    for number, (key, item) in enumerate(items.items(), 1):
        if item.ticks:
            names[key] = item.id or f"item-{number}"
    if not items:
        form = 'An open one is a line such as "- [ ] Add CSV export", outside code blocks, or a story of a prd.json.'
        raise UsageError(f"{file} has no open item. {form}")
    if not names:
        raise UsageError(f"{file} has no open item: all are done.")
    if len(names) > graph.MOST_NODES:
        raise UsageError(f"{file} has {len(names):,} open items, and the most is {graph.MOST_NODES:,}. Split it.")
    graph.require_names(names.values(), f"{file}, item")
    return names


def _refuse_unmerged_work(path: str, open_keys: set[str], repository: Repository) -> None:
    """Refuse to do again what an earlier run has ticked on a branch that is not merged."""
    listing = git_try(repository.root, "for-each-ref", "--no-merged=HEAD", "--format=%(refname:lstrip=2)") or ""
    unmerged = listing.split()
    for run in reversed(Workspace(repository.root).runs()):
        branch = branch_name(run)
        if branch not in unmerged:
            continue
        if done := _ticked_by(run, path, repository) & open_keys:
            cause = f"Branch {branch} has {text.plural(len(done), 'item')} of {path} done, and is not merged."
            cure = f"Take it (git merge {branch}), go on (loop resume {run}), or drop it (git branch -D {branch})."
            raise UsageError(f"{cause} {cure}")


def _ticked_by(run: str, path: str, repository: Repository) -> set[str]:
    """Return the keys of the items that are done on the run's branch, if the run worked on this backlog."""
    with suppress(OSError, LoopError):
        started = Journal(run).started
        if isinstance(started, FlowStarted) and started.backlog and started.backlog.path == path:
            items = backlog.read(repository.read(branch_name(run), path) or b"", path)
            return {key for key, item in items.items() if not item.ticks}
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
    title = text.one_line(ticket.description, 72)
    return Node(ticket.name, "ticket", (FIRST_CHECK, *ticket.needs), title, settings=planner.part(own, where))
