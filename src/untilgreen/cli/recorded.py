"""The commands that act on recorded runs."""

import json
import os
import sys
import time
from pathlib import Path

from untilgreen.cli import common
from untilgreen.core import FORMAT, Arguments, Option, Options, UsageError, duration, plural, text
from untilgreen.core.flow.result import flow_result
from untilgreen.core.options import parser, values
from untilgreen.core.run.result import Result, run_result
from untilgreen.engine import cleaning, job, request_stop
from untilgreen.flows import worktree_run
from untilgreen.flows.flow import Flow
from untilgreen.system import Journal, Workspace, mask_text
from untilgreen.views import flows, lines
from untilgreen.views.closing import closing_lines
from untilgreen.views.document import as_junit, as_markdown, as_text
from untilgreen.views.page import as_html
from untilgreen.views.run_report import Detail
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
        common.show("\n".join([f"run {journal.run}: {found['kind']}", *flows.report(found)]))
    else:
        state, terminal = journal.state(), Terminal(stream=sys.stdout)
        terminal.say(f"run {state.run}: {lines.opening(state.settings)}")
        if live and not state.stop:
            terminal.say(lines.progress(state, lines.phase(state)))
        terminal.finish(state, live)


def _result(journal: Journal) -> dict[str, object]:
    live = journal.is_live()
    result = flow_result(journal.flow_state(), live) if journal.is_flow else run_result(journal.state(), live)
    return {"kind": journal.started.kind, **result}


def _list_all(as_json: bool) -> None:
    workspace, found = common.workspace(), []
    for journal in (journal for journal in map(Journal, workspace.runs()) if journal.path.exists()):
        try:
            found.append(_result(journal))
        except UsageError as error:  # one damaged journal does not hide the others
            say(f"warning: {error}")
    rows = [(run["run"], run["kind"], run["outcome"] or run["status"], run["reason"]) for run in found]
    cells = [[text.one_line(str(cell), 70) for cell in row] for row in (("run", "kind", "outcome", "reason"), *rows)]
    table = "\n".join(text.aligned(cells)) if rows else f"No run has been recorded in {workspace.root}."
    common.show(table, {"format": 1, "runs": found}, as_json)


@common.command(parser.JSON)
def stop_command(arguments: Arguments) -> None:
    """loop stop [RUN]

    End a run (by default this workspace's latest) and everything that it started.
    `loop resume` goes on from there.
    """
    journal = common.chosen_run(arguments)
    found: Result
    if journal.is_flow:
        over = journal.flow_state().stop
        found = of_the_flow = flow_result(job.request_stop(journal, lambda: Flow(journal, flows.FlowTerminal())))
        closing = flows.closing(of_the_flow)
    else:
        over, state = journal.state().stop, request_stop(journal)
        if tree := worktree_run.worktree_of(journal):
            state = worktree_run.put_away(journal, tree)
        found, closing = run_result(state), closing_lines(state)
    shown = [f"Run {journal.run} had already ended.", closing[0]] if over else closing
    common.show("\n".join(shown), found, arguments.values.get("json", False))


@common.command(
    Option(
        "format", values.choice(*_FORMATS.values()), "NAME", "text, md, json, junit or html (by FILE's ending; text)"
    ),
    Option("output", values.words, "FILE", "write to FILE, which must be new"),
    parser.switch("with-streams", "add the agents' raw streams"),
    parser.switch("with-holdout", "add a failed hold-out's command and output"),
    parser.switch("json", "the same as --format json"),
)
def report_command(arguments: Arguments) -> None:
    """loop report [RUN | JOURNAL_FILE...] [options]

    Everything that a run recorded (by default this workspace's latest): verdict,
    rounds, diffs, tool calls, cost and check output. Several journal files are the
    shards of one comparison, and are merged.
      loop report --output report.html
    """
    given, words = arguments
    output = given.get("output")
    implied = "json" if given.get("json") else _FORMATS.get(Path(output or "").suffix.lower(), "text")
    chosen = given.get("format", implied)
    if given.get("json") and chosen != "json":
        raise UsageError("--json and --format name different formats. Keep one.")
    journals = [_journal(word) for word in words] or [Journal.find(common.workspace())]
    detail = Detail(given.get("with_streams", False), given.get("with_holdout", False))
    content = _rendered(journals, detail, chosen)
    if output:
        _write(output, content)
    elif chosen == "json":  # it has no control characters, and must stay as it is
        common.print_json(json.loads(content))
    else:
        common.show(content)


def _journal(word: str) -> Journal:
    if not (os.path.isfile(word) or "/" in word or word.endswith(".jsonl")):
        return Journal.find(common.workspace(), word)
    if not os.access(word, os.R_OK) or not os.path.isfile(word):
        raise UsageError(f"Cannot read the journal {word}. Check the path: it names a journal.jsonl, not its folder.")
    return Journal.at(Path(word))


def _rendered(journals: list[Journal], detail: Detail, format: str) -> str:
    report = flows.report_on(journals, detail)
    if format == "json":
        return mask_text(json.dumps(report.to_json()))
    if format == "junit":
        return as_junit(report.cases())
    return {"text": as_text, "md": as_markdown, "html": as_html}[format](report.document())


def _write(name: str, content: str) -> None:
    if os.path.lexists(name):
        raise UsageError(f"{name} exists, and nothing is overwritten. Delete it, or name another file.")
    common.write_new(name, f"{content}\n".encode(), "Name a file in a folder that you can write.")
    say(f"The report is in {os.path.abspath(name)}")


@common.command(
    Option("older-than", values.duration_or_zero, "TIME", "runs that have been idle that long (7d; 0 is every run)"),
    parser.switch("all", "of every workspace"),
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
    given = {"older_than": OLD_SECONDS, "dry_run": False, **given}
    workspace = common.workspace()
    named = [Journal.find(workspace, word).run for word in dict.fromkeys(words)]
    removed, kept = _remove(named, workspace, given)
    _tell(removed, kept, given)
    return 2 if named and kept else 0


def _remove(named: list[str], workspace: Workspace, given: Options) -> tuple[list[str], dict[str, str]]:
    """Remove the named runs, or else the old ones. Returns those that went, and why each of the others stays."""
    runs, unreadable = cleaning.recorded_runs()
    parts = {part: f"it is a part of {run}, and goes with that" for run in runs for part in runs[run].parts}
    whole = {*runs, *unreadable}.difference(parts)
    in_scope = whole if given.get("all") else whole.intersection(workspace.runs())
    old = [run for run in sorted(in_scope) if Journal(run).path.stat().st_mtime <= time.time() - given["older_than"]]
    removed, kept = cleaning.remove_all(named or old, runs, parts | unreadable, given["dry_run"])
    if not given["dry_run"]:
        for root in {workspace.root, *(runs[run].root for run in removed)}:
            cleaning.prune_snapshots(root)
    return removed, kept


def _tell(removed: list[str], kept: dict[str, str], given: Options) -> None:
    verb = "Would remove" if given["dry_run"] else "Removed"
    lines = [*(f"{verb} {run}" for run in removed), *(f"Kept {run}: {reason}" for run, reason in kept.items())]
    nothing = f"No run has been idle for {duration(given['older_than'])}. --older-than TIME and --all reach further."
    lines.append(f"{verb} {plural(len(removed), 'run')}, with logs and snapshots." if lines else nothing)
    say("\n".join(lines), sys.stderr if given.get("json") else sys.stdout)
    if given.get("json"):
        common.print_json({"format": FORMAT, "dry_run": given["dry_run"], "removed": removed, "kept": kept})
