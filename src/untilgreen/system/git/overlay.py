"""Write stored versions of files to the working tree: permanently, or as a swap that is undone after one check.

Before a swap changes any file, both versions are stored and listed in a note. The swap holds a lock, so a note with no
lock means that the process died. Any later command then undoes the swap.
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
_Plan = dict[str, tuple[Entry | None, Entry | None]]  # for each path: the swapped-in version and the agent's


def put_all(snapshots: Snapshots, files: Entries) -> None:
    """Write each file, or delete it if its entry is None."""
    permissions = snapshots.permissions()
    for path, entry in files.items():  # deletions first: those files may be in the way
        if entry is None:
            _delete(snapshots, path)
    for path, entry in files.items():
        if entry is not None:
            put(snapshots, path, entry, permissions.get(path, USUAL_PERMISSIONS))


def _delete(snapshots: Snapshots, path: str) -> None:
    if _blocking_parent(snapshots, path) or not as_spelled(snapshots.root, [path]):
        return  # the path leads to some other file
    _clear_the_way(snapshots, path)
    snapshots.sight.place_of(path).unlink(missing_ok=True)


def put(snapshots: Snapshots, path: str, entry: Entry, permissions: int) -> None:
    """Write the entry at `path`. The file gets a fresh mtime, which makes cargo and make rebuild."""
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
        if entry.mode == EXECUTABLE:
            permissions |= (permissions & 0o444) >> 2  # whoever may read the file may run it
        temporary.chmod(permissions)
    os.replace(temporary, target)


def _clear_the_way(snapshots: Snapshots, path: str) -> None:
    """Make room for a file at `path`, in exactly that case. Obstacles were not stored, so they are moved aside."""
    root = snapshots.root
    target = root / path
    if obstacle := _blocking_parent(snapshots, path):  # never write through a link
        _move_aside(obstacle)
    for folder in _parents_from_the_top(path):
        if not as_spelled(root, [folder]):  # the disk ignores case, and has the folder in another case
            os.rename(root / folder.swapcase(), root / folder)
    drop_bytecode(target)
    is_a_folder = os.path.isdir(target) and not os.path.islink(target)
    if is_a_folder:
        _remove_empty_folders(target)
    if not os.path.lexists(target):
        return
    if is_a_folder or not as_spelled(root, [path]):
        _move_aside(target)


def _parents_from_the_top(path: str) -> list[str]:
    parents = Path(path).parents[:-1]  # the last is "." or "/"
    return [str(parent) for parent in reversed(parents)]


def _remove_empty_folders(top: Path) -> None:
    for folder, _, _ in os.walk(top, topdown=False):
        with suppress(OSError):  # it is not empty
            os.rmdir(folder)


def _move_aside(path: Path) -> None:
    os.rename(path, f"{path}.in-the-way-{os.urandom(2).hex()}")


def current(snapshots: Snapshots, paths: Collection[str]) -> Entries:
    """Store what `put` would replace: like git, do not look behind a link to a folder."""
    reachable = [path for path in paths if not _blocking_parent(snapshots, path)]
    return {**dict.fromkeys(paths), **snapshots.store_files(reachable)}


def _blocking_parent(snapshots: Snapshots, path: str) -> Path | None:
    """Find a file or link that stands where `path` needs a folder. A link that snapshots follow does not count."""
    if os.path.isabs(path):
        return None
    for parent in _parents_from_the_top(path):
        if snapshots.sight.link_above(parent) == parent:
            continue
        place = snapshots.root / parent
        if os.path.islink(place) or os.path.isfile(place):
            return place
    return None


def temporary_for(target: Path) -> Path:
    return target.with_name(f".{target.name[:200]}.untilgreen")


def drop_bytecode(source: Path) -> None:
    """Delete a module's cache, which Python trusts for a file of the same size that was written in the same second."""
    if source.suffix != ".py":
        return
    caches = [source.parent / "__pycache__"]
    if prefix := os.environ.get("PYTHONPYCACHEPREFIX"):
        caches.append(Path(f"{prefix}/{source.parent}"))
    for cache in caches:
        with suppress(OSError):
            for name in os.listdir(cache):
                if name.startswith(f"{source.stem}.") and name.endswith(".pyc"):
                    os.unlink(cache / name)


@contextmanager
def applied(workspace: Workspace, snapshots: Snapshots, files: Entries) -> Iterator[dict[str, str]]:
    """Swap in the files, except those that cannot be stored, and swap back at the end.

    Yields a dict that, after the swap back, holds a notice for each file that someone wrote meanwhile.
    """
    notices: dict[str, str] = {}
    with open(workspace.folder / "swap.lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        plan = _plan_swap(snapshots, files)
        snapshots.note_permissions(plan)
        places.write_whole(workspace.folder / NOTE, json.dumps(plan).encode())
        try:
            put_all(snapshots, {path: swapped_in for path, (swapped_in, _) in plan.items()})
            yield notices
        finally:
            notices.update(_swap_back(workspace, snapshots))


def _plan_swap(snapshots: Snapshots, files: Entries) -> _Plan:
    to_write = [path for path, entry in files.items() if entry]
    wanted: Entries = dict.fromkeys(other_spellings(snapshots.root, to_write))  # to be deleted
    wanted.update(files)
    existing = current(snapshots, wanted)
    plan = {}
    for path, entry in wanted.items():
        if are_stored(entry, existing[path]):
            plan[path] = (entry, existing[path])
    return plan


def recover(workspace: Workspace) -> list[str]:
    """Undo a swap whose process died. Returns what to tell the user."""
    if not (workspace.folder / NOTE).exists():
        return []
    with suppress(BlockingIOError), open(workspace.folder / "swap.lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if (workspace.folder / NOTE).exists():
            notice = "A run died while the original tests were in place; the agent's versions are back."
            return [notice, *_swap_back(workspace, Snapshots(workspace)).values()]
    return []


def _swap_back(workspace: Workspace, snapshots: Snapshots) -> dict[str, str]:
    """Restore the agent's versions, except of files that were written during the swap. Returns a notice for those."""
    note = workspace.folder / NOTE
    plan = msgspec.convert(json.loads(note.read_bytes()), _Plan)
    on_disk = current(snapshots, plan)
    to_restore = {}
    notices = {}
    for path, (swapped_in, agents_version) in plan.items():
        with suppress(OSError):
            temporary_for(snapshots.sight.place_of(path)).unlink()
        if on_disk[path] == swapped_in:
            to_restore[path] = agents_version
        elif on_disk[path] != agents_version:
            notices[path] = f"{path} was written during the swap and is left as it is"
            if agents_version:
                saved = workspace.folder / "set-aside" / agents_version.blob[:12] / path.lstrip("/")
                put(snapshots, str(saved), agents_version, 0o600)
                notices[path] += f"; the agent's version is {saved}"
    put_all(snapshots, to_restore)
    note.unlink()
    return notices
