"""Put stored versions of files in place: for good, or for one check, with the agent's back afterwards.

For a swap, both versions are stored and noted before anything moves. The note's lock tells a swap in progress
from one whose process died; any later command finishes the second kind.
"""

import fcntl
import json
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from untilgreen.core import Entries, Entry
from untilgreen.core.records import EXECUTABLE, LINK, are_stored
from untilgreen.system import places
from untilgreen.system.git.snapshot_scope import as_spelled, other_spellings
from untilgreen.system.git.snapshots import USUAL_PERMISSIONS, Snapshots
from untilgreen.system.workspace import Workspace

NOTE = "swap.json"
_Plan = dict[str, tuple[Entry | None, Entry | None]]  # for each path: our version, and the one that was there


def put_all(snapshots: Snapshots, files: Entries) -> None:
    permissions = snapshots.permissions()
    for path in sorted(files, key=lambda path: files[path] is not None):  # removals first: they may be in the way
        if entry := files[path]:
            put(snapshots, path, entry, permissions.get(path, USUAL_PERMISSIONS))
        elif not _in_place_of_a_folder(snapshots, path) and as_spelled(snapshots.root, [path]):
            _clear_the_way(snapshots, path)
            snapshots.sight.place_of(path).unlink(missing_ok=True)


def put(snapshots: Snapshots, path: str, entry: Entry, permissions: int) -> None:
    """Write the entry at `path`. Its fresh mtime is what makes cargo and make rebuild."""
    content = snapshots.read(entry)
    _clear_the_way(snapshots, path)
    target = snapshots.sight.place_of(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = temporary_for(target)
    temporary.unlink(missing_ok=True)
    if entry.mode == LINK:
        os.symlink(content, os.fsencode(temporary))
    else:
        temporary.touch(0o600)
        temporary.write_bytes(content)
        temporary.chmod(permissions | (permissions >> 2 & 0o111 if entry.mode == EXECUTABLE else 0))
    os.replace(temporary, target)


def _clear_the_way(snapshots: Snapshots, path: str) -> None:
    """Make the path fit for a file of that very spelling. What stands there and was not stored is moved aside."""
    root, target = snapshots.root, snapshots.root / path
    if obstacle := _in_place_of_a_folder(snapshots, path):  # never write through a link
        _move_aside(obstacle)
    for folder in reversed(Path(path).parents[:-1]):
        if not as_spelled(root, [str(folder)]):
            os.rename(root / str(folder).swapcase(), root / folder)
    drop_bytecode(target)
    is_a_folder = os.path.isdir(target) and not os.path.islink(target)
    if is_a_folder:
        for inner, _, _ in os.walk(target, topdown=False):
            with suppress(OSError):  # only if it is empty
                os.rmdir(inner)
    if os.path.lexists(target) and (is_a_folder or not as_spelled(root, [path])):
        _move_aside(target)


def _move_aside(path: Path) -> None:
    os.rename(path, f"{path}.in-the-way-{os.urandom(2).hex()}")


def current(snapshots: Snapshots, paths: Collection[str]) -> Entries:
    """Store what `put` would replace: like git, it does not look behind a link to a folder."""
    reachable = [path for path in paths if not _in_place_of_a_folder(snapshots, path)]
    return {**dict.fromkeys(paths), **snapshots.store_files(reachable)}


def _in_place_of_a_folder(snapshots: Snapshots, path: str) -> Path | None:
    parents = [] if os.path.isabs(path) else reversed(Path(path).parents[:-1])
    folders = (snapshots.root / parent for parent in parents if str(parent) != snapshots.sight.link_above(str(parent)))
    return next((folder for folder in folders if os.path.islink(folder) or os.path.isfile(folder)), None)


def temporary_for(target: Path) -> Path:
    return target.with_name(f".{target.name[:200]}.untilgreen")


def drop_bytecode(source: Path) -> None:
    """Delete a module's cache, which Python trusts for a file of the same size that was written in the same second."""
    if source.suffix != ".py":
        return
    prefix = os.environ.get("PYTHONPYCACHEPREFIX")
    for cache in (source.parent / "__pycache__", *([Path(f"{prefix}/{source.parent}")] if prefix else [])):
        with suppress(OSError):
            for name in os.listdir(cache):
                if name.startswith(f"{source.stem}.") and name.endswith(".pyc"):
                    os.unlink(cache / name)


@contextmanager
def applied(workspace: Workspace, snapshots: Snapshots, ours: Entries) -> Iterator[dict[str, str]]:
    """Swap in the files, but for those that cannot be stored.

    What it yields gains, afterwards, a notice for each one that someone wrote meanwhile.
    """
    notices: dict[str, str] = {}
    with open(workspace.folder / "swap.lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        ours = {**dict.fromkeys(other_spellings(snapshots.root, [path for path in ours if ours[path]])), **ours}
        theirs = current(snapshots, ours)
        plan = {path: (ours[path], theirs[path]) for path in ours if are_stored(ours[path], theirs[path])}
        snapshots.note_permissions(plan)
        places.write_whole(workspace.folder / NOTE, json.dumps(plan).encode())
        try:
            put_all(snapshots, {path: ours[path] for path in plan})
            yield notices
        finally:
            notices.update(_swap_back(workspace, snapshots))


def recover(workspace: Workspace) -> list[str]:
    """Finish a swap whose process died. Returns what to tell the user."""
    if not (workspace.folder / NOTE).exists():
        return []
    with suppress(BlockingIOError), open(workspace.folder / "swap.lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if (workspace.folder / NOTE).exists():
            notice = "A run died while the original tests were in place; the agent's versions are back."
            return [notice, *_swap_back(workspace, Snapshots(workspace)).values()]
    return []


def _swap_back(workspace: Workspace, snapshots: Snapshots) -> dict[str, str]:
    plan = msgspec.convert(json.loads((workspace.folder / NOTE).read_bytes()), _Plan)
    found, untouched, notices = current(snapshots, plan), {}, {}
    for path, (ours, theirs) in plan.items():
        with suppress(OSError):
            temporary_for(snapshots.sight.place_of(path)).unlink()
        if found[path] == ours:
            untouched[path] = theirs
        elif found[path] != theirs:
            notices[path] = f"{path} was written during the swap and is left as it is"
            if theirs:
                saved = workspace.folder / "set-aside" / theirs.blob[:12] / path.lstrip("/")
                put(snapshots, str(saved), theirs, 0o600)
                notices[path] += f"; the agent's version is {saved}"
    put_all(snapshots, untouched)
    (workspace.folder / NOTE).unlink()
    return notices
