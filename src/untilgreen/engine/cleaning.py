"""Remove recorded runs, and the snapshots that only they needed."""

import re
from contextlib import ExitStack, closing
from pathlib import Path
from typing import NamedTuple

from untilgreen.core import UsageError
from untilgreen.core.flow.events import PartRan, PartStarted
from untilgreen.system import Journal, Snapshots, Workspace, places
from untilgreen.system.git import overlay
from untilgreen.system.git.commands import environment, git


class Recorded(NamedTuple):
    journal: Journal
    root: Path
    parts: set[str]  # the runs of a flow


def recorded_runs() -> tuple[dict[str, Recorded], dict[str, str]]:
    readable, unreadable = {}, {}
    for path in sorted((places.state_dir() / "runs").glob("*/journal.jsonl")):
        journal = Journal(path.parent.name)
        try:
            events = journal.events()
        except (UsageError, OSError) as error:
            unreadable[journal.run] = f"it cannot be read: {error}"
            continue
        parts = {event.attempt for event in events if isinstance(event, PartStarted)}
        parts.update(event.run for event in events if isinstance(event, PartRan))
        readable[journal.run] = Recorded(journal, Path(journal.started.root), parts)
    return readable, unreadable


def _family(run: str, runs: dict[str, Recorded]) -> list[Recorded]:
    """List a run after all its parts, so that a removal that is cut short leaves none without its flow."""
    parts = [member for part in sorted(runs[run].parts & runs.keys()) for member in _family(part, runs)]
    return [*parts, runs[run]]


def _why_needed(member: Recorded) -> str:
    run, workspace = member.journal.run, Workspace(member.root)
    if (claim := workspace.recorded_claim()) and claim.run == run:
        return "it is still going" if claim.owner.alive() else f"its runner died; `loop stop {run}` clears up after it"
    if (workspace.folder / overlay.NOTE).exists():
        return f"tests are swapped in {member.root}; `loop status` there puts them back"
    if any((places.state_dir() / "worktrees" / name).exists() for name in (run, *member.parts)):
        return f"it still has a worktree; `loop stop {run}` puts that work on a branch"
    return ""


def remove_all(
    chosen: list[str], runs: dict[str, Recorded], refused: dict[str, str], dry_run: bool
) -> tuple[list[str], dict[str, str]]:
    """Remove the chosen runs with their parts. Returns those that went, and why each of the others must stay."""
    removed, kept = [], {}
    for run in chosen:
        if reason := refused.get(run) or _remove(_family(run, runs), dry_run):
            kept[run] = reason
        else:
            removed += [member.journal.run for member in _family(run, runs)]
    return removed, kept


def _remove(members: list[Recorded], dry_run: bool) -> str:
    """Remove all of a family or none of it. Returns why it must stay, if it must."""
    with ExitStack() as held:
        for member in reversed(members):  # holding a journal keeps `loop resume` out
            if not held.enter_context(closing(member.journal)).acquire():
                return "it is still going"
            if reason := _why_needed(member):
                return reason
        if dry_run:
            return ""
        for member in members:
            places.remove_tree(member.journal.logs)
            places.remove_tree(member.journal.folder)
    return ""


def prune_snapshots(root: Path) -> None:
    """Drop what no remaining run of the workspace names. A workspace that is in use is left for next time."""
    workspace = Workspace(root)
    store = Snapshots(workspace).store
    if not store.exists():
        return
    with workspace.locked():
        if workspace.recorded_claim() or (workspace.folder / overlay.NOTE).exists():
            return
        journals = [path for path in (Journal(run).path for run in workspace.runs()) if path.exists()]
        if not journals:
            (store / "HEAD").unlink(missing_ok=True)  # first: without it, nobody takes the rest for a whole store
            (store / "latest").unlink(missing_ok=True)
            (store / "index").unlink(missing_ok=True)
            places.remove_tree(store)
            return
        env = {**environment(), "GIT_DIR": str(store)}
        # Whatever looks like an object's name is kept, so a damaged or newer journal loses nothing.
        files = (*journals, *store.glob("latest"))
        named = {name for path in files for name in re.findall(rb"\b[0-9a-f]{40}\b", path.read_bytes())}
        found = git(store, "cat-file", "--batch-check", stdin=b"\n".join([*named, b""]), env=env).decode().splitlines()
        git(store, "prune", "--expire=now", *(line[:40] for line in found if not line.endswith("missing")), env=env)
