"""`loop tasks`: the rubric's tickets as a flow. Its branch only ever moves from one green commit to the next."""

import fcntl
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from untilgreen.core import schedule, text
from untilgreen.core.errors import UsageError
from untilgreen.core.flow import FINAL_CHECK, FIRST_CHECK, Node
from untilgreen.core.records import Stop
from untilgreen.flows.attempt import Attempt, judgement, stop_of
from untilgreen.flows.flow import Flow
from untilgreen.flows.planning import Blueprint, Planner
from untilgreen.system.git import git_try
from untilgreen.system.workspace import Workspace
from untilgreen.system.worktrees import Repository
from untilgreen.verify import project, rubric


def load(cwd: Path, flags: Mapping[str, Any]) -> Blueprint:
    root = Workspace.around(cwd).root
    found = project.load(root, cwd)
    if not found.tickets:
        raise UsageError("There is no rubric. Add a [ticket.NAME] with a prompt and criteria to loop.toml.")
    if (commit := rubric.latest_commit(root)) and (changed := rubric.changed_since(commit, root, found)):
        raise UsageError(
            f"The verification has changed since the latest rubric tag: {text.listed(changed)}. "
            "If that is meant, commit it and run `loop freeze --all`."
        )
    criteria = {name: (*t.criteria.values(), *t.options.get("until", ())) for name, t in found.tickets.items()}
    every = (*(command for commands in criteria.values() for command in commands), *flags.get("until", ()))
    path = found.folder / project.NAME
    planner = Planner(found.folder, path, flags, {"until": tuple(dict.fromkeys(every)), "junit": None})
    where, nodes = f"{path}, ticket", []
    for name, ticket in found.tickets.items():
        prompt = f"Do {name}.\n{ticket.options.get('prompt', ticket.description)}".strip()
        task = {} if "prompt_file" in ticket.options else {"prompt": prompt}
        own = planner.part({**ticket.options, **task, "until": criteria[name], "check": "before"}, f"{where} {name}")
        title = text.one_line(f"{name}: {ticket.description}".strip(": "), 72)
        nodes.append(Node(name, "ticket", (FIRST_CHECK, *ticket.needs), title, settings=own))
    nodes = schedule.in_order([Node(FIRST_CHECK, "survey"), *nodes], where)
    nodes.append(Node(FINAL_CHECK, "final", [node.name for node in nodes]))
    return Blueprint("tasks", planner.plan, nodes, flags.get("jobs", 1), planner.agents)


def green_criteria(flow: Flow, *more: str) -> tuple[str, ...]:
    """`more`, then those of the tickets that are green."""
    green = [node for node in map(flow.state.nodes.__getitem__, flow.state.having("passed")) if node.kind == "ticket"]
    return tuple(dict.fromkeys((*more, *(command for node in green for command in flow.settings(node).until))))


def attempt_survey(attempt: Attempt) -> Stop:
    """Find the tickets that are green already, so that no other may break them."""
    flow, passes = attempt.flow, dict[str, bool]()
    tickets = [node for node in flow.state.nodes.values() if node.kind == "ticket"]
    with attempt.worktree(flow.base) as tree:
        inside = attempt.set_up(tree)
        for node in tickets:
            settings = flow.settings(node)
            for command in (command for command in settings.until if command not in passes):
                passes[command] = attempt.checker(tree, inside, settings).run(command).passed
    if flow.left().seconds <= 0:
        return Stop("capped", "The time ran out.")
    green = [node.name for node in tickets if all(passes[command] for command in flow.settings(node).until)]
    for name in green:
        flow.record("part_ended", part=name, status="passed", outcome="verified", reason="It was green at the start.")
    return Stop("completed", f"{len(tickets) - len(green)} of {text.plural(len(tickets), 'ticket')} red.")


def attempt_ticket(attempt: Attempt) -> Stop:
    flow, repository = attempt.flow, attempt.flow.repository
    settings = attempt.settings._replace(until=green_criteria(flow, *attempt.settings.until))
    ending = stop_of(attempt.loop(repository.find(flow.branch()) or flow.base, (), settings))
    if ending.outcome != "verified":
        return ending
    # One ticket lands at a time. The lock lasts until this process ends, by when the ticket is recorded as green.
    fcntl.flock(os.open(flow.journal.folder / "landing.lock", os.O_CREAT | os.O_RDWR, 0o600), fcntl.LOCK_EX)
    flow.refresh()
    own, last_green = flow.branch(attempt.node.name), repository.find(flow.branch())
    with attempt.worktree(flow.base, [flow.branch(), own] if last_green else [own]) as tree:
        criteria = green_criteria(flow, *attempt.settings.until)
        if tree.start != repository.commit(own) or criteria != settings.until or attempt.went_on:
            # Its loop has not seen all of this: other tickets have landed, or the user has mended a conflict.
            base = last_green or flow.base
            adds_nothing = git_try(tree.root, "diff-tree", "--quiet", base, tree.start) is not None
            together = settings._replace(until=criteria, check="before" if adds_nothing else "after")
            judged = attempt.judge(Repository(tree.root), base, tree.start, together)
            if (verdict := judgement(judged, f"{own} merged into {flow.branch()}")).outcome != "verified":
                return verdict
        tree.publish(tree.start, flow.branch())
    flow.record("published", branch=flow.branch())
    return ending
