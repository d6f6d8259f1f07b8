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
        prompt = f"Do {ticket.name}.\n{ticket.options.get('prompt', ticket.description)}".strip()
        task = {} if "prompt_file" in ticket.options else {"prompt": prompt}
        title = f"{ticket.name}: {ticket.description}".strip(": ")
        tickets.append(ticket._replace(description=title, options={**ticket.options, **task}))
    return _blueprint(found, tickets, flags, f"{found.folder / project.NAME}, ticket")


def of_a_backlog(file: str, cwd: Path, flags: Options) -> Blueprint:
    found, repository = _project(cwd), Repository(Workspace.around(cwd).root)
    place, data = _backlog_file(file, repository)
    items = backlog.read(data, file)
    names = _names(items, file)
    _refuse_a_second_night(place.path, set(names), repository)
    known = {item.id: names.get(key) for key, item in items.items()}
    tickets = []
    for key, name in names.items():
        item = items[key]
        if unknown := [needed for needed in item.needs if needed not in known]:
            raise UsageError(f"{file}, item {name}: it depends on {text.listed(unknown)}, which is no item. Mend that.")
        task = f"{item.task}\n\nThis is one item of {place.path}. Do no other, and leave that file as it is."
        own = {"prompt": task, "until": item.until, **(NO_METHOD if item.until else {})}
        tickets.append(Ticket(name, item.title, {}, tuple(filter(None, map(known.get, item.needs))), own))
    blueprint = _blueprint(found, tickets, flags, f"{file}, item")
    boxes = {name: key for key, name in names.items()}
    nodes = [replace(node, box=boxes.get(node.name, "")) for node in blueprint.nodes]
    if any(item.parallel for item in items.values()):
        nodes = _in_turn(nodes, {name for key, name in names.items() if items[key].parallel})
    return blueprint._replace(nodes=nodes, backlog=place, backlog_content=data)


def _project(cwd: Path) -> Project:
    root = Workspace.around(cwd).root
    found = project.load(root, cwd)
    commit = rubric.latest_commit(root) if found.tickets else ""
    if commit and (changed := rubric.changed_since(commit, root, found)):
        cure = "If that is meant, commit it and run `loop freeze --all`."
        raise UsageError(f"The verification has changed since the latest rubric tag: {text.listed(changed)}. {cure}")
    return found


def _backlog_file(file: str, repository: Repository) -> tuple[Backlog, bytes]:
    real, root = Path(os.path.realpath(file)), repository.root
    if not real.is_file():
        raise UsageError(f"There is no file {text.one_line(file, 80)}. Name a Markdown checklist or a prd.json.")
    read_text(file)  # which refuses what is too large, or no text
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
    """Name the open items, by key: each by its own id, or else by its place among all."""
    numbered = enumerate(items.items(), 1)
    names = {key: item.id or f"item-{number}" for number, (key, item) in numbered if item.ticks}
    if not names:
        form = 'An open one is a line such as "- [ ] Add CSV export", outside code blocks, or a story of a prd.json.'
        raise UsageError(f"{file} has no open item{': all are done.' if items else f'. {form}'}")
    if len(names) > graph.MOST_NODES:
        raise UsageError(f"{file} has {len(names):,} open items, and the most is {graph.MOST_NODES:,}. Split it.")
    graph.require_names(names.values(), f"{file}, item")
    return names


def _refuse_a_second_night(path: str, open_keys: set[str], repository: Repository) -> None:
    """Refuse to do again what an earlier run has ticked on a branch that is not merged."""
    unmerged = git_try(repository.root, "for-each-ref", "--no-merged=HEAD", "--format=%(refname:lstrip=2)") or ""
    for run in (run for run in reversed(Workspace(repository.root).runs()) if branch_name(run) in unmerged.split()):
        branch, done = branch_name(run), set()
        with suppress(OSError, LoopError):
            started = Journal(run).started
            if isinstance(started, FlowStarted) and started.backlog and started.backlog.path == path:
                there = backlog.read(repository.read(branch, path) or b"", path)
                done = {key for key, item in there.items() if not item.ticks} & open_keys
        if done:
            cause = f"Branch {branch} has {text.plural(len(done), 'item')} of {path} done, and is not merged."
            cure = f"Take it (git merge {branch}), go on (loop resume {run}), or drop it (git branch -D {branch})."
            raise UsageError(f"{cause} {cure}")


def _in_turn(nodes: Sequence[Node], parallel: set[str]) -> list[Node]:
    """Let only neighbours that are marked [P] run side by side."""
    before: Texts = ()
    group: Texts = ()
    ordered = []
    for node in nodes:
        if not parallel.issuperset((node.name, *group)):
            before, group = group, ()
        group = (*group, node.name)
        ordered.append(replace(node, after=before))
    return ordered


def _criteria(ticket: Ticket) -> Texts:
    return (*ticket.criteria.values(), *ticket.options.get("until", ()))


def _blueprint(found: Project, tickets: Sequence[Ticket], flags: Options, where: str) -> Blueprint:
    projects = Settings(until=found.options.get("until", ()))
    every = [command for ticket in tickets for command in _criteria(ticket)]
    if not all(map(_criteria, tickets)):
        projects = config.plan(found.folder, flags, NO_METHOD, {"worktree": False, "commit": False}).settings
        if not projects.until:
            raise UsageError("A task with no criteria runs under the project's check. Give that with --until CMD.")
        every += projects.until
    elif not projects.until and not found.tickets and (found.folder / rubric.DEFAULT_CHECK).exists():
        projects = Settings(until=(rubric.DEFAULT_CHECK,))
    final = {"until": tuple(dict.fromkeys((*every, *flags.get("until", ())))), "junit": projects.junit}
    planner = Planner(found.folder, found.folder / project.NAME, flags, final)
    asked = config.layered(found.options, flags)
    nodes = [_node(ticket, projects, asked, planner, f"{where} {ticket.name}") for ticket in tickets]
    nodes = schedule.in_order([Node(FIRST_CHECK, "survey", settings={"until": projects.until}), *nodes], where)
    nodes.append(Node(FINAL_CHECK, "final", tuple(node.name for node in nodes)))
    return Blueprint("tasks", planner.plan, nodes, flags.get("jobs", 1), planner.agents)


def _node(ticket: Ticket, projects: Settings, asked: Options, planner: Planner, where: str) -> Node:
    if criteria := _criteria(ticket):
        own = {**ticket.options, "until": criteria, "criteria": criteria, "check": "before"}
    else:
        asked = config.layered(asked, ticket.options)
        has_its_proof = asked.get("minimize") or asked.get("maximize") or ticket.options.get("fix")
        usual = {"junit": projects.junit, "test_first": asked.get("test_first", not has_its_proof)}
        own = {**usual, **ticket.options, "until": projects.until, "check": "after"}
    title = text.one_line(ticket.description, 72)
    return Node(ticket.name, "ticket", (FIRST_CHECK, *ticket.needs), title, settings=planner.part(own, where))
