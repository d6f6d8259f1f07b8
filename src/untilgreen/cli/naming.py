"""Find the run, or the part of a flow, that the words of a command name."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from untilgreen.cli import common
from untilgreen.core import FlowState, UsageError, listed, one_line
from untilgreen.core.flow.events import FINAL_CHECK
from untilgreen.system import Journal, Workspace
from untilgreen.views.flows import label


def run_and_part(words: Sequence[str]) -> tuple[Journal, str | None]:
    """Read `[RUN] [ITEM]`. An item is given by its name, or by some words of its title."""
    if len(words) > 2:
        extra = one_line(words[2], 40)
        raise UsageError(
            f"Expected a run and an item, but there is also '{extra}'. Put text that has spaces in quotes."
        )
    workspace = common.workspace()
    journal, part = _of_one_word(workspace, words[0]) if words else (Journal.find(workspace), None)
    if len(words) == 2:
        if part or not journal.is_flow:
            raise UsageError("Name a flow's run and then its item, or the item alone. Put several words in quotes.")
        part = _part_of(journal.flow_state(), words[1])
        if not part:
            raise UsageError(f"Run {journal.run} has no item {one_line(words[1], 60)}. `loop status` lists them.")
    journal.learn_secrets()
    return journal, part


def run_of(words: Sequence[str]) -> Journal:
    """Find the run that holds the work that the words name: for a part, its latest run."""
    journal, part = run_and_part(words)
    if part is None or part == FINAL_CHECK:
        return journal
    found = journal.flow_state().parts[part]
    if not found.runs:
        raise UsageError(f"No agent has worked on {part} in run {journal.run}. {found.reason}".strip())
    *_, latest = found.runs
    its_journal = Journal.find(common.workspace(), latest)
    its_journal.learn_secrets()
    return its_journal


def _of_one_word(workspace: Workspace, word: str) -> tuple[Journal, str | None]:
    with suppress(UsageError):
        return Journal.find(workspace, word), None
    latest_flow = next(_flows(workspace), None)
    part = _part_of(latest_flow.flow_state(), word) if latest_flow else None
    if latest_flow and part:
        return latest_flow, part
    no_item = f", and run {latest_flow.run} has no such item" if latest_flow else ""
    raise UsageError(f"There is no run {one_line(word, 80)}{no_item}. `loop status --all` lists the runs.")


def _flows(workspace: Workspace) -> Iterator[Journal]:
    """Yield the workspace's flows, the latest first."""
    for journal in map(Journal, reversed(workspace.runs())):
        if journal.path.exists() and journal.is_flow:
            yield journal


def _part_of(state: FlowState, words: str) -> str | None:
    wanted = words.strip().casefold()
    for name in state.nodes:
        if name.casefold() == wanted:
            return name
    tickets = [node for node in state.nodes.values() if node.kind == "ticket"]
    matching = [node for node in tickets if re.search(rf"(?<![\w-]){re.escape(wanted)}(?!\w)", node.text.casefold())]
    if len(matching) > 1:
        labels = [label(node.name, node.text) for node in matching]
        raise UsageError(f"Several items have the words '{one_line(words, 60)}': {listed(labels)}. Give its name.")
    return matching[0].name if matching and wanted else None
