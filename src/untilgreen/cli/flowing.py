"""The commands that start a flow, and `loop resume`, which is for flows and single runs."""

import os
from collections.abc import Sequence
from pathlib import Path

from untilgreen.cli import common
from untilgreen.cli.driving import drive, drive_flow, reopen, run_flow, start_flow
from untilgreen.config import sandbox_options
from untilgreen.core import FORMAT, Arguments, Option, Options, Scope, UsageError, text
from untilgreen.core.flow import comparison
from untilgreen.core.flow.events import Node
from untilgreen.core.flow.result import left_out_lines
from untilgreen.core.options import parser, values
from untilgreen.engine import config
from untilgreen.flows import compare, every, graph, planning, tickets
from untilgreen.flows.planning import FLAGS, Blueprint
from untilgreen.system import Journal
from untilgreen.views import flows as view
from untilgreen.views.flow_terminal import FlowTerminal
from untilgreen.views.terminal import Terminal


def _show_plan(blueprint: Blueprint, shown: Sequence[str], **more: object) -> int:
    record: dict[str, object] = {"format": FORMAT, "dry_run": True, "kind": blueprint.kind, "jobs": blueprint.jobs}
    record["settings"] = blueprint.plan.settings.to_json()
    record["parts"] = blueprint.nodes
    record.update(blueprint.experiment, **more)
    common.show("\n".join(shown), record, blueprint.plan.json)
    return 0


@common.command(*(option for option in FLAGS if option.name not in ("while", "check", "junit")))
def tasks_command(arguments: Arguments) -> int:
    """loop tasks [FILE] [options]

    Work through the red tickets of loop.toml, each once its prerequisites are green,
    and commit them on a new branch. A ticket is done only by its criteria, and only
    if the green ones stay green. --until adds to the final check.

    With FILE, a Markdown checklist or a prd.json, take its open items instead. Each
    is a task under the project's check, unless it has a line `until: CMD`, and is
    ticked in the commit that holds its work.
    """
    file = common.only_word(arguments, "file")
    if file is None:
        blueprint = tickets.of_the_rubric(common.here(), arguments.values)
    else:
        blueprint = tickets.of_a_backlog(file, common.here(), arguments.values)
    if not blueprint.plan.dry_run:
        return run_flow(blueprint)
    which = "these" if file else "the red ones of these"
    shown = [f"Would take {which}, {blueprint.jobs} at a time:"]
    shown += [_ticket_line(node) for node in blueprint.nodes if node.kind == "ticket"]
    shown += blueprint.plan.warnings
    if not blueprint.backlog:
        return _show_plan(blueprint, shown)
    left_out = blueprint.backlog.left_out
    shown += left_out_lines(blueprint.backlog.path, left_out, most=None)
    return _show_plan(blueprint, shown, left_out=left_out)


def _ticket_line(node: Node) -> str:
    line = f"  {view.label(node.name, node.text)}"
    if node.settings.get("test_first"):
        line += " [test first]"
    prerequisites = node.needs[1:]  # every ticket first needs the first check
    if prerequisites:
        line += f" (after {text.listed(prerequisites)})"
    return line


@common.command(*FLAGS)
def graph_command(arguments: Arguments) -> int:
    """loop graph FILE [options]

    Run a graph of scripts, agent loops, reviews and approvals, each in a worktree of
    its own. The final check runs on the merged result, which is left on a new branch.
    --dry-run checks the file, prints it as Mermaid, and says whether a graph pays.
    """
    name = common.only_word(arguments, "file")
    if not name:
        raise UsageError("Name the graph's file: loop graph FILE")
    blueprint = graph.load(Path(name), common.here(), arguments.values)
    if not blueprint.plan.dry_run:
        return run_flow(blueprint)
    answers = comparison.rate_graph(blueprint.nodes)
    questions = comparison.questions([*answers, (None, "`loop compare` measures it")])
    mermaid = view.mermaid(blueprint.nodes)
    shown = ["```mermaid", mermaid, "```", "", *view.rating(questions)]
    return _show_plan(blueprint, shown, mermaid=mermaid, questions=questions)


@common.command(
    parser.switch("init", "write a one-against-several file for this project (compare.toml)"),
    *compare.OWN_OPTIONS,
    compare.SHARD,
    Option("save", values.words, "FILE", "copy the journal to FILE, for `loop report FILE...` on another machine"),
    *FLAGS,
)
def compare_command(arguments: Arguments) -> int:
    """loop compare FILE [options]  |  loop compare --init [FILE]

    Measure ways of working against each other: each arm is tried several times from
    the same commit, and judged from outside. Exit 0 means that every trial was
    measured, not that it passed.
    """
    given = arguments.values
    name = common.only_word(arguments, "file")
    cure = "Name a new file, in a folder of yours."
    if given.get("init"):
        name = name or "compare.toml"
        common.write_new(name, compare.template(common.here(), given).encode(), cure, "create")
        common.show(f"Wrote {name}. Read its prompts, then run: loop compare {name}")
        return 0
    if not name:
        raise UsageError("Name the comparison's file: loop compare FILE. `loop compare --init` writes one.")
    blueprint = compare.load(Path(name), common.here(), given)
    if blueprint.plan.dry_run:
        heading = f"Would run these trials from commit {blueprint.base[:10]}, {blueprint.jobs} at a time:"
        trials = [f"  {node.name}" for node in blueprint.nodes]
        return _show_plan(blueprint, [heading, *trials])
    if "save" not in given:
        return run_flow(blueprint)
    common.write_new(given["save"], b"", cure, "create")  # a bad path fails now, not after the trials
    os.unlink(given["save"])
    flow = start_flow(blueprint)
    try:
        return drive_flow(flow, blueprint.plan.json)
    finally:
        Path(given["save"]).write_bytes(flow.journal.path.read_bytes())


@common.command(
    *parser.within(Scope.RESUME),
    Option("approve", values.several, "NODE", "approve a graph's node that waits for it (repeatable)"),
    parser.JOBS,
    parser.JSON,
    parser.VERBOSE,
)
def resume_command(arguments: Arguments) -> int:
    """loop resume [RUN] [options]

    Go on with a run that was capped, stopped or killed. Rounds, tokens and time
    already spent stay spent, so caps are totals: after --max 3, --max 6 adds three.
    Of a graph, tickets, a comparison or a best of N, no part that was finished is repeated.
    """
    journal = common.chosen_run(arguments)
    given = sandbox_options.anchored(arguments.values, common.here())
    sandbox_options.require_on_resume(journal.started.settings, given)
    parent = journal.started.parent
    if parent:
        raise UsageError(f"Run {journal.run} is a part of another. Resume that one: loop resume {parent}")
    if journal.is_flow:
        flow = planning.resume(journal, given, FlowTerminal(given.get("verbose", False)))
        return drive_flow(flow, given.get("json", False))
    return _resume_run(journal, given)


def _resume_run(journal: Journal, given: Options) -> int:
    if {"approve", "jobs"} & set(given):
        raise UsageError(f"Run {journal.run} is a single loop, so --approve and -j do not apply. Drop them.")
    if given.get("cluster"):
        raise UsageError(config.NO_CLUSTER)
    if not journal.is_live():
        every.require_time_to_resume(journal.state(), given)
    terminal = Terminal(given.get("verbose", False))
    return drive(reopen(journal, given, terminal), terminal, given.get("json", False))
