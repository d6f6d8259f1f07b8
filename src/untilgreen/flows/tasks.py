"""`loop tasks`: the rubric's tickets as a flow. Its branch only ever moves from one green commit to the next."""

import fcntl
import os
from itertools import filterfalse
from pathlib import Path

from untilgreen.core import Options, Settings, Stop, UsageError, schedule, text
from untilgreen.core.events import Note
from untilgreen.core.flow import FINAL_CHECK, FIRST_CHECK, FlowPublished, KeptGreen, Node, PartEnded
from untilgreen.flows.attempt import Attempt
from untilgreen.flows.planning import Blueprint, Planner
from untilgreen.system import Repository, Workspace
from untilgreen.system.git import git_try
from untilgreen.verify import project, rubric


def load(cwd: Path, flags: Options) -> Blueprint:
    root = Workspace.around(cwd).root
    found = project.load(root, cwd).with_a_rubric()
    if (commit := rubric.latest_commit(root)) and (changed := rubric.changed_since(commit, root, found)):
        cure = "If that is meant, commit it and run `loop freeze --all`."
        raise UsageError(f"The verification has changed since the latest rubric tag: {text.listed(changed)}. {cure}")
    criteria = {name: (*t.criteria.values(), *t.options.get("until", ())) for name, t in found.tickets.items()}
    every = (*(command for commands in criteria.values() for command in commands), *flags.get("until", ()))
    path = found.folder / project.NAME
    planner = Planner(found.folder, path, flags, {"until": tuple(dict.fromkeys(every)), "junit": None})
    where = f"{path}, ticket"
    nodes = [_node(ticket, criteria[name], planner, f"{where} {name}") for name, ticket in found.tickets.items()]
    first = Node(FIRST_CHECK, "survey", settings={"until": found.options.get("until", ())})
    nodes = schedule.in_order([first, *nodes], where)
    nodes.append(Node(FINAL_CHECK, "final", tuple(node.name for node in nodes)))
    return Blueprint("tasks", planner.plan, nodes, flags.get("jobs", 1), planner.agents)


def _node(ticket: project.Ticket, criteria: tuple[str, ...], planner: Planner, where: str) -> Node:
    prompt = f"Do {ticket.name}.\n{ticket.options.get('prompt', ticket.description)}".strip()
    task = {} if "prompt_file" in ticket.options else {"prompt": prompt}
    own = planner.part({**ticket.options, **task, "until": criteria, "check": "before"}, where)
    title = text.one_line(f"{ticket.name}: {ticket.description}".strip(": "), 72)
    return Node(ticket.name, "ticket", (FIRST_CHECK, *ticket.needs), title, settings=own)


def survey(attempt: Attempt) -> Stop:
    """Find what is green already, of the tickets and of the project's own check, so that no ticket may break it."""
    tickets, passes = attempt.spec.tickets, dict[str, bool]()
    projects = attempt.settings.updated({"until": attempt.node.settings.get("until", ())})
    with attempt.worktree(attempt.spec.base) as tree:
        checkout = attempt.set_up(tree)
        for settings in (*tickets.values(), projects):
            for command in (command for command in settings.until if command not in passes):
                passes[command] = attempt.checker(checkout, settings).run(command).passed
    if attempt.link.budget().out_of_time():
        return Stop("capped", "The time ran out.")
    attempt.link.record(KeptGreen(tuple(filter(passes.get, projects.until))))
    for command in filterfalse(passes.get, projects.until):
        attempt.link.record(Note(f"The check of loop.toml, `{command}`, is red at the start, so it plays no part."))
    green = [name for name, settings in tickets.items() if all(map(passes.get, settings.until))]
    for name in green:
        attempt.link.record(PartEnded(name, "passed", "verified", "It was green at the start."))
    return Stop("completed", f"{len(tickets) - len(green)} of {text.plural(len(tickets), 'ticket')} red.")


def _keeping_the_others_green(attempt: Attempt) -> Settings:
    until = dict.fromkeys((*attempt.settings.until, *attempt.link.green_criteria()))
    return attempt.settings.updated({"until": tuple(until)})


def ticket(attempt: Attempt) -> Stop:
    repository, base, own, shared = attempt.repository, attempt.spec.base, attempt.own_branch, attempt.flows_branch
    settings = _keeping_the_others_green(attempt)
    ending = attempt.loop(repository.find(shared) or base, (), settings).ending
    if ending.outcome != "verified":
        return ending
    # One ticket lands at a time. The lock lasts until this process ends, by when the ticket is recorded as green.
    fcntl.flock(os.open(attempt.flows_files.folder / "landing.lock", os.O_CREAT | os.O_RDWR, 0o600), fcntl.LOCK_EX)
    last_green, together = repository.find(shared), _keeping_the_others_green(attempt)
    with attempt.worktree(base, [shared, own] if last_green else [own], suffix="-landing") as tree:
        if tree.start != repository.commit(own) or together != settings or attempt.is_resumed:
            # Its loop has not seen all of this: other tickets have landed, or the user has mended a conflict.
            base = last_green or base
            adds_nothing = git_try(tree.root, "diff-tree", "--quiet", base, tree.start) is not None
            together = together.updated({"check": "before" if adds_nothing else "after"})
            judged = attempt.judge(Repository(tree.root), base, tree.start, together, f"{own} merged into {shared}")
            if judged.stop.outcome != "verified":
                return judged.stop
        tree.publish(tree.start, shared)
    attempt.link.record(FlowPublished(shared))
    return ending
