"""Put the original tests in place for one check, and the agent's back afterwards, whatever happens between.

Both versions are stored and noted before anything moves. The note's lock tells a swap in progress
from one whose process died; any later command finishes the second kind.
"""

import fcntl
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from untilgreen.system import overwrite, places
from untilgreen.system.snapshots import Entry, Snapshots
from untilgreen.system.workspace import Workspace
from untilgreen.verify.frozen import Entries

NOTE = "swap.json"


@contextmanager
def swapped(workspace: Workspace, snapshots: Snapshots, ours: Entries) -> Iterator[dict[str, str]]:
    """Yields what, afterwards, holds each file that someone else wrote meanwhile, and what to tell the user."""
    problems: dict[str, str] = {}
    with open(workspace.folder / "swap.lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        plan = {path: [entry, overwrite.current(snapshots, path)] for path, entry in ours.items()}
        places.write_whole(workspace.folder / NOTE, json.dumps(plan).encode())
        try:
            for path, entry in sorted(ours.items(), key=lambda item: item[1] is not None):
                overwrite.put(snapshots, path, entry)
            yield problems
        finally:
            problems.update(_swap_back(workspace, snapshots))


def recover(workspace: Workspace) -> list[str]:
    """Finish a swap whose process died. Returns what to tell the user."""
    if not (workspace.folder / NOTE).exists():
        return []
    with open(workspace.folder / "swap.lock", "a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return []
        if not (workspace.folder / NOTE).exists():
            return []
        problems = _swap_back(workspace, Snapshots(workspace))
    return ["A run died while the original tests were in place; the agent's versions are back.", *problems.values()]


def _swap_back(workspace: Workspace, snapshots: Snapshots) -> dict[str, str]:
    problems = {}
    plan = json.loads((workspace.folder / NOTE).read_bytes())
    for path, versions in sorted(plan.items(), key=lambda item: item[1][1] is not None):
        ours, theirs = (Entry(*version) if version else None for version in versions)
        with suppress(OSError):
            overwrite.temporary_for(snapshots.root / path).unlink()
        found = overwrite.current(snapshots, path)
        if found == ours:
            overwrite.put(snapshots, path, theirs)
        elif found != theirs:
            problems[path] = f"{path} was written during the swap and is left as it is"
            if theirs:
                saved = workspace.folder / "set-aside" / theirs.blob[:12] / path
                overwrite.put(snapshots, str(saved), theirs)
                problems[path] += f"; the agent's version is {saved}"
    (workspace.folder / NOTE).unlink()
    return problems
