"""Remove recorded runs, and the snapshots that only they needed."""

import re
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from untilgreen.core import UsageError, listed
from untilgreen.core.events import Started
from untilgreen.core.flow.events import PartRan, PartStarted
from untilgreen.engine import only_copies
from untilgreen.system import Journal, Snapshots, Workspace, places
from untilgreen.system.git import overlay
from untilgreen.system.git.commands import environment, git


class Recorded(NamedTuple):
    journal: Journal
    root: Path
    parts: set[str]  # the runs of a flow


def recorded_runs() -> tuple[dict[str, Recorded], dict[str, str]]:
    """Return the readable runs by name, and for each unreadable run the reason."""
    readable = {}
    unreadable = {}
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
    """List a run's parts and then the run, so that an interrupted removal leaves no part without its flow."""
    members = []
    for part in sorted(runs[run].parts):
        if part in runs:
            members += _family(part, runs)
    return [*members, runs[run]]


def _why_needed(member: Recorded) -> str:
    run = member.journal.run
    workspace = Workspace(member.root)
    claim = workspace.recorded_claim()
    if claim and claim.run == run:
        return "it is still going" if claim.owner.alive() else f"its runner died; `loop stop {run}` clears up after it"
    if overlay.is_applied(workspace):
        return f"tests are swapped in {member.root}; `loop status` there puts them back"
    worktrees = places.state_dir() / "worktrees"
    if any((worktrees / name).exists() for name in (run, *member.parts)):
        return f"it still has a worktree; `loop stop {run}` puts that work on a branch"
    return ""


def _why_irreplaceable(member: Recorded) -> str:
    files = only_copies.held_by(member.journal, users_root(member.journal))
    if not files:
        return ""
    cure = f"save what you need, as with `loop restore {member.journal.run} --to DIR`, and pass --force"
    return f"it holds the only copy of {listed(files)}; {cure}"


def users_root(journal: Journal) -> Path:
    """Find the user's own workspace, also for a run in a worktree."""
    started = journal.started
    if started.parent and Journal(started.parent).path.exists():
        return users_root(Journal(started.parent))
    if isinstance(started, Started) and started.checkout:
        return Path(started.checkout)
    return Path(started.root)


def remove_all(
    chosen: list[str], runs: dict[str, Recorded], refused: dict[str, str], dry_run: bool, force: bool
) -> tuple[list[str], dict[str, str]]:
    """Remove the chosen runs with their parts. Return the removed runs, and why each other run must stay."""
    removed = []
    kept = {}
    for run in chosen:
        if reason := refused.get(run) or _remove(_family(run, runs), dry_run, force):
            kept[run] = reason
        else:
            removed += [member.journal.run for member in _family(run, runs)]
    return removed, kept


def _remove(members: list[Recorded], dry_run: bool, force: bool) -> str:
    """Remove a run and all its parts, or nothing. Return the reason if the run must stay."""
    with ExitStack() as held:
        for member in reversed(members):  # holding a journal keeps `loop resume` out
            held.callback(member.journal.close)
            if not member.journal.acquire():
                return "it is still going"
            if reason := _why_needed(member):
                return reason
            if not force and (reason := _why_irreplaceable(member)):
                return reason
        if dry_run:
            return ""
        for member in members:
            places.remove_tree(member.journal.logs)
            places.remove_tree(member.journal.folder)
    return ""


def prune_snapshots(root: Path) -> None:
    """Delete the snapshots that no remaining run refers to. A workspace that is in use is left for next time."""
    workspace = Workspace(root)
    store = Snapshots(workspace).store
    if not store.exists():
        return
    with workspace.locked():
        if workspace.recorded_claim() or overlay.is_applied(workspace):
            return
        journals = [Journal(run).path for run in workspace.runs()]
        journals = [path for path in journals if path.exists()]
        if journals:
            notes = [note for path in journals for note in path.parent.glob(only_copies.REPLACED)]
            _prune_store(store, [*journals, *notes, *store.glob("latest")])
        else:
            _delete_store(store)


def _delete_store(store: Path) -> None:
    # HEAD goes first: without HEAD, a half-deleted store is not mistaken for a complete store.
    for name in ("HEAD", "latest", "index"):
        (store / name).unlink(missing_ok=True)
    places.remove_tree(store)


def _prune_store(store: Path, files: list[Path]) -> None:
    """Keep every object whose id appears anywhere in these files, so a damaged or newer journal loses nothing."""
    object_ids = set()
    for path in files:
        object_ids.update(re.findall(rb"\b[0-9a-f]{40}\b", path.read_bytes()))
    env = {**environment(), "GIT_DIR": str(store)}
    query = b"\n".join([*object_ids, b""])
    answers = git(store, "cat-file", "--batch-check", stdin=query, env=env).decode().splitlines()
    existing = [line[:40] for line in answers if not line.endswith("missing")]
    git(store, "prune", "--expire=now", *existing, env=env)
