"""The commands that act on recorded runs."""

import json
import os
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from untilgreen.cli import common, naming
from untilgreen.core import FORMAT, Arguments, Option, Options, UsageError, duration, plural, text
from untilgreen.core.flow.result import flow_result
from untilgreen.core.options import parser, values
from untilgreen.core.run.result import Result, run_result
from untilgreen.engine import cleaning, request_stop
from untilgreen.flows import worktree_run
from untilgreen.flows.flow import stop_flow
from untilgreen.system import Journal, Workspace, mask_text
from untilgreen.views import flows, lines
from untilgreen.views.closing import closing_lines
from untilgreen.views.document import as_junit, as_markdown, as_text
from untilgreen.views.flow_report import report_on
from untilgreen.views.flow_terminal import FlowTerminal
from untilgreen.views.page import as_html
from untilgreen.views.pr_report import pull_request
from untilgreen.views.report_blocks import Detail
from untilgreen.views.terminal import Terminal, say

_FORMATS = {".txt": "text", ".md": "md", ".json": "json", ".xml": "junit", ".html": "html"}
OLD_SECONDS = 7 * 86400


@common.command(parser.switch("all", "list this workspace's runs, the latest last"), parser.JSON)
def status_command(arguments: Arguments) -> None:
    """loop status [RUN] | --all

    Show how a run stands (by default this workspace's latest).
    """
    as_json = arguments.values.get("json", False)
    if arguments.values.get("all"):
        if arguments.words:
            raise UsageError("--all lists every run. Drop it, or drop the run's name.")
        return _list_all(as_json)
    journal = common.chosen_run(arguments)
    live = journal.is_live()
    if as_json:
        common.print_json(_result(journal))
    elif journal.is_flow:
        found = flow_result(journal.flow_state(), live)
        heading = f"run {journal.run}: {found['kind']}"
        common.show("\n".join([heading, *flows.report(found)]))
    else:
        state = journal.state()
        terminal = Terminal(stream=sys.stdout)
        terminal.say(f"run {state.run}: {lines.opening(state.settings)}")
        if live and not state.stop:
            terminal.say(lines.progress(state, lines.phase(state)))
        terminal.finish(state, live, in_full=True)


def _result(journal: Journal) -> dict[str, object]:
    live = journal.is_live()
    result = flow_result(journal.flow_state(), live) if journal.is_flow else run_result(journal.state(), live)
    return {"kind": journal.started.kind, **result}


def _list_all(as_json: bool) -> None:
    workspace = common.workspace()
    results = []
    for journal in map(Journal, workspace.runs()):
        if not journal.path.exists():
            continue
        try:
            results.append(_result(journal))
        except UsageError as error:  # one damaged journal must not keep the others from being listed
            say(f"warning: {error}")
    rows = [["run", "kind", "outcome", "reason"]]
    for result in results:
        cells = (result["run"], result["kind"], result["outcome"] or result["status"], result["reason"])
        rows.append([text.one_line(str(cell), 70) for cell in cells])
    table = "\n".join(text.aligned(rows)) if results else f"No run has been recorded in {workspace.root}."
    common.show(table, {"format": FORMAT, "runs": results}, as_json)


@common.command(parser.JSON)
def stop_command(arguments: Arguments) -> None:
    """loop stop [RUN]

    End a run (by default this workspace's latest) and everything that it started.
    `loop resume` goes on from there.
    """
    journal = common.chosen_run(arguments)
    if journal.is_flow:
        earlier_end = journal.flow_state().stop
        result, closing = _stop_flow(journal)
    else:
        earlier_end = journal.state().stop
        result, closing = _stop_run(journal)
    shown = [f"Run {journal.run} had already ended.", closing[0]] if earlier_end else closing
    common.show("\n".join(shown), result, arguments.values.get("json", False))


def _stop_flow(journal: Journal) -> tuple[Result, list[str]]:
    state = stop_flow(journal, FlowTerminal())
    result = flow_result(state)
    return result, flows.closing(result)


def _stop_run(journal: Journal) -> tuple[Result, list[str]]:
    state = request_stop(journal)
    if tree := worktree_run.worktree_of(journal):
        state = worktree_run.put_away(journal, tree)
    return run_result(state), closing_lines(state)


@common.command(
    Option(
        "format",
        values.choice(*_FORMATS.values(), "pr"),
        "NAME",
        "text, md, json, junit, html or pr (by FILE's ending; text)",
    ),
    Option("output", values.words, "FILE", "write to FILE, which must be new"),
    parser.switch("with-streams", "add the agents' raw streams"),
    parser.switch("with-holdout", "add a failed hold-out's command and output"),
    parser.switch("json", "the same as --format json"),
)
def report_command(arguments: Arguments) -> None:
    """loop report [RUN] [ITEM] [options]  |  loop report JOURNAL_FILE... [options]

    Everything that a run recorded (by default this workspace's latest): verdict,
    rounds, diffs, tool calls, cost and check output. With an ITEM of a backlog or a
    graph, only that item's run. Several journal files are the shards of one
    comparison, and are merged.
      loop report --output report.html
      loop report --format pr             # the description of a pull request
    """
    given, words = arguments
    output = given.get("output")
    chosen = _chosen_format(given)
    journals = _journals(words)
    detail = Detail(given.get("with_streams", False), given.get("with_holdout", False))
    content = _rendered(journals, detail, chosen)
    if output:
        _write(output, content)
    elif chosen == "json":  # JSON has no control characters to strip, and must not be altered
        common.print_json(json.loads(content))
    else:
        common.show(content)


def _chosen_format(given: Options) -> str:
    if given.get("json"):
        if given.get("format", "json") != "json":
            raise UsageError("--json and --format name different formats. Keep one.")
        return "json"
    suffix = Path(given.get("output", "")).suffix.lower()
    return str(given.get("format") or _FORMATS.get(suffix, "text"))


def _journals(words: Sequence[str]) -> list[Journal]:
    if any(map(_is_a_path, words)) or (len(words) > 1 and Journal(words[1]).path.exists()):  # several runs are shards
        return list(map(_journal, words))
    return [naming.run_of(words)]


def _is_a_path(word: str) -> bool:
    return os.path.isfile(word) or "/" in word or word.endswith(".jsonl")


def _journal(word: str) -> Journal:
    if not _is_a_path(word):
        return Journal.find(common.workspace(), word)
    if not os.access(word, os.R_OK) or not os.path.isfile(word):
        raise UsageError(f"Cannot read the journal {word}. Check the path: it names a journal.jsonl, not its folder.")
    return Journal.at(Path(word))


def _rendered(journals: list[Journal], detail: Detail, format: str) -> str:
    if format == "pr":
        return pull_request(journals)
    report = report_on(journals, detail)
    if format == "json":
        return mask_text(json.dumps(report.to_json()))
    if format == "junit":
        return as_junit(report.cases())
    renderers = {"text": as_text, "md": as_markdown, "html": as_html}
    return renderers[format](report.document())


def _write(name: str, content: str) -> None:
    if os.path.lexists(name):
        raise UsageError(f"{name} exists, and nothing is overwritten. Delete it, or name another file.")
    common.write_new(name, f"{content}\n".encode(), "Name a file in a folder that you can write.")
    say(f"The report is in {os.path.abspath(name)}")


@common.command(
    Option("older-than", values.duration_or_zero, "TIME", "runs that have been idle that long (7d; 0 is every run)"),
    parser.switch("all", "of every workspace"),
    parser.switch("force", "also runs that hold the only copy of a file"),
    parser.switch("dry-run", "say what would go, and remove nothing"),
    parser.JSON,
)
def clean_command(arguments: Arguments) -> int:
    """loop clean [RUN...] [options]

    Remove the named runs, or this workspace's old ones: journals, logs, and the
    snapshots that no other run needs. Branches and your files are not touched.
    """
    given, words = arguments
    if words and given.keys() & {"older_than", "all"}:
        raise UsageError("Name the runs, or choose them with --older-than and --all. Not both.")
    given = {"older_than": OLD_SECONDS, "dry_run": False, "force": False, **given}
    workspace = common.workspace()
    named = [Journal.find(workspace, word).run for word in dict.fromkeys(words)]
    removed, kept = _remove(named, workspace, given)
    _tell(removed, kept, given)
    return 2 if named and kept else 0


def _remove(named: list[str], workspace: Workspace, given: Options) -> tuple[list[str], dict[str, str]]:
    """Remove the named runs, or else the old runs. Return the removed runs, and why each other run stays."""
    runs, unreadable = cleaning.recorded_runs()
    parts = {}
    for name, run in runs.items():
        parts.update(dict.fromkeys(run.parts, f"it is a part of {name}, and goes with that"))
    candidates = {*runs, *unreadable}.difference(parts)
    if not given.get("all"):
        candidates.intersection_update(workspace.runs())
    chosen = named or [run for run in sorted(candidates) if _idle_seconds(run) >= given["older_than"]]
    removed, kept = cleaning.remove_all(chosen, runs, parts | unreadable, given["dry_run"], given["force"])
    if not given["dry_run"]:
        roots = {runs[run].root for run in removed}
        for root in {workspace.root, *roots}:
            cleaning.prune_snapshots(root)
    return removed, kept


def _idle_seconds(run: str) -> float:
    return time.time() - Journal(run).path.stat().st_mtime


def _tell(removed: list[str], kept: dict[str, str], given: Options) -> None:
    verb = "Would remove" if given["dry_run"] else "Removed"
    shown = [f"{verb} {run}" for run in removed]
    shown += [f"Kept {run}: {reason}" for run, reason in kept.items()]
    if shown:
        shown.append(f"{verb} {plural(len(removed), 'run')}, with logs and snapshots.")
    else:
        age = duration(given["older_than"])
        shown.append(f"No run has been idle for {age}. --older-than TIME and --all reach further.")
    say("\n".join(shown), sys.stderr if given.get("json") else sys.stdout)
    if given.get("json"):
        common.print_json({"format": FORMAT, "dry_run": given["dry_run"], "removed": removed, "kept": kept})
