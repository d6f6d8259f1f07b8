"""The commands that start a flow, and the one that resumes a flow or a run."""

import os
from collections.abc import Sequence
from pathlib import Path

from untilgreen.cli import common
from untilgreen.cli.running import drive
from untilgreen.config import sandbox_options
from untilgreen.core import Arguments, Option, Scope, UsageError, text
from untilgreen.core.flow import comparison
from untilgreen.core.flow.result import flow_result
from untilgreen.core.options import parser, values
from untilgreen.engine import Context, Plan, config
from untilgreen.engine.ending.closing import notify
from untilgreen.engine.entries import driver
from untilgreen.flows import best_of, compare, every, graph, local, planning, tickets, worktree_run
from untilgreen.flows.cluster import executor
from untilgreen.flows.flow import Flow
from untilgreen.flows.planning import FLAGS, Blueprint
from untilgreen.system import adopt_orphans
from untilgreen.views import flows as view
from untilgreen.views.terminal import Terminal, say


def start_flow(blueprint: Blueprint) -> Flow:
    return planning.start(blueprint, view.FlowTerminal(blueprint.plan.verbose))


def drive_flow(flow: Flow, as_json: bool) -> int:
    found = flow_result(executor.drive(flow) if flow.state.settings.cluster else local.drive(flow))
    say("\n".join(["", *view.report(found)]))
    if problem := notify(flow.state.settings.on_stop, found, common.here()):
        say(problem)
    return common.exit_with(found, as_json)


def run_best_of(plan: Plan) -> int:
    return drive_flow(start_flow(best_of.blueprint(plan)), plan.json)


def _show_plan(blueprint: Blueprint, shown: Sequence[str], **more: object) -> int:
    about = {"kind": blueprint.kind, "jobs": blueprint.jobs, "settings": blueprint.plan.settings.to_json()}
    record = {"format": 1, "dry_run": True, **about, "parts": blueprint.nodes, **blueprint.experiment, **more}
    common.show("\n".join(shown), record, blueprint.plan.json)
    return 0


@common.command(*(option for option in FLAGS if option.name not in ("while", "check", "junit")))
def tasks_command(arguments: Arguments) -> int:
    """loop tasks [FILE] [options]

    Work through the red tickets of loop.toml, each once its prerequisites are green,
    and commit them on a new branch. A ticket is done only by its criteria, and only
    if the green ones stay green. --until adds to the final check.

    With FILE, a Markdown checklist or a prd.json, take its open items instead. Each
    runs test-first under the project's check, unless it has a line `until: CMD` or
    you pass --no-test-first, and is ticked in the commit that holds its work.
    """
    given, file, cwd = arguments.values, common.only_word(arguments, "file"), common.here()
    blueprint = tickets.of_the_rubric(cwd, given) if file is None else tickets.of_a_backlog(file, cwd, given)
    if not blueprint.plan.dry_run:
        return drive_flow(start_flow(blueprint), blueprint.plan.json)
    shown = [f"Would take {'these' if file else 'the red ones of these'}, {blueprint.jobs} at a time:"]
    for node in blueprint.nodes[1:-1]:
        how = " [test first]" if node.settings.get("test_first") else ""
        shown.append(f"  {node.text}{how}" + (f" (after {text.listed(node.needs[1:])})" if node.needs[1:] else ""))
    return _show_plan(blueprint, shown)


@common.command(*FLAGS)
def graph_command(arguments: Arguments) -> int:
    """loop graph FILE [options]

    Run a graph of scripts, agent loops, reviews and approvals, each in a worktree of
    its own. The final check runs on the merged result, which is left on a new branch.
    --dry-run checks the file, prints it as Mermaid, and says whether a graph pays.
    """
    if not (name := common.only_word(arguments, "file")):
        raise UsageError("Name the graph's file: loop graph FILE")
    blueprint = graph.load(Path(name), common.here(), arguments.values)
    if not blueprint.plan.dry_run:
        return drive_flow(start_flow(blueprint), blueprint.plan.json)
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
    given, name = arguments.values, common.only_word(arguments, "file")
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
        return _show_plan(blueprint, [heading, *(f"  {node.name}" for node in blueprint.nodes)])
    if "save" not in given:
        return drive_flow(start_flow(blueprint), blueprint.plan.json)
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
    journal, given = common.chosen_run(arguments), sandbox_options.anchored(arguments.values, common.here())
    sandbox_options.require_on_resume(journal.started.settings, given)
    parent, verbose, as_json = journal.started.parent, given.get("verbose", False), given.get("json", False)
    if parent:
        raise UsageError(f"Run {journal.run} is a part of another. Resume that one: loop resume {parent}")
    if journal.is_flow:
        return drive_flow(planning.resume(journal, given, view.FlowTerminal(verbose)), as_json)
    if {"approve", "jobs"} & set(given):
        raise UsageError(f"Run {journal.run} is a single loop, so --approve and -j do not apply. Drop them.")
    if given.get("cluster"):
        raise UsageError(config.NO_CLUSTER)
    if not journal.is_live():
        every.require_time_to_resume(journal.state(), given)
    adopt_orphans()
    terminal, tree = Terminal(verbose), worktree_run.worktree_of(journal)
    if tree:
        return drive(worktree_run.reopen(journal, tree, given, terminal), terminal, as_json)
    return drive(driver.reopen(journal, given, Context(terminal)), terminal, as_json)
