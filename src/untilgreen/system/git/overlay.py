"""Write stored versions of files to the working tree: permanently, or as a swap that is undone after one check.

Before a swap changes any file, both versions are stored and listed in a note. The swap holds a lock, so a note with no
lock means that the process died. Any later command then undoes the swap. `loop restore --in-place` uses the same note,
so that a later command finishes its work.
"""

import fcntl
import json
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from untilgreen.core import Blocked, Entries, Entry
from untilgreen.core.records import LINK, are_stored
from untilgreen.system import places
from untilgreen.system.git.snapshot_scope import as_spelled, other_spellings
from untilgreen.system.git.snapshots import USUAL_PERMISSIONS, Snapshots, file_mode
from untilgreen.system.workspace import Workspace

NOTE = "swap.json"
_NOTICE = "swap.txt"  # what to tell the user, if the note is not that of an ordinary swap
_PUT_OFF = "swap-put-off.json"  # the part of a swap that could not be undone, because another branch was checked out
_Plan = dict[str, tuple[Entry | None, Entry | None]]  # for each path: the passing version, and the version to end with


def put_all(snapshots: Snapshots, files: Entries) -> None:
    """Write each file, or delete it if its entry is None."""
    snapshots.workspace.require_own_branch()
    _put_all(snapshots, files)


def _put_all(snapshots: Snapshots, files: Entries) -> None:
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
        temporary.chmod(file_mode(entry, permissions))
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
    workspace.require_own_branch()
    with _locked(workspace):
        plan = _plan_swap(snapshots, files)
        snapshots.note_permissions(plan)
        (workspace.folder / _NOTICE).unlink(missing_ok=True)
        (workspace.folder / _PUT_OFF).unlink(missing_ok=True)
        places.write_whole(workspace.folder / NOTE, json.dumps(plan).encode())
        try:
            _put_all(snapshots, {path: swapped_in for path, (swapped_in, _) in plan.items()})
            yield notices
        except BaseException:
            workspace.tell(*_swap_back(workspace, snapshots).values())  # the caller will not get to it
            raise
        notices.update(_swap_back(workspace, snapshots))


@contextmanager
def _locked(workspace: Workspace) -> Iterator[None]:
    with open(workspace.folder / "swap.lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def is_applied(workspace: Workspace) -> bool:
    """Whether files are swapped now. Swaps cannot be nested."""
    return (workspace.folder / NOTE).exists()


def in_both(first: Entries, second: Entries) -> set[str]:
    """List the paths that have the same version in both."""
    return {path for path in first.keys() & second.keys() if first[path] == second[path]}


@contextmanager
def finished_after_a_crash(snapshots: Snapshots, files: Entries, notice: str) -> Iterator[None]:
    """Wrap the writing of these files. If it is cut short, the next command finishes it and shows the notice."""
    folder = snapshots.workspace.folder
    with _locked(snapshots.workspace):
        swap = _plan_swap(snapshots, files)
        plan = {path: (present, wanted) for path, (wanted, present) in swap.items()}
        places.write_whole(folder / _NOTICE, os.fsencode(notice))
        places.write_whole(folder / NOTE, json.dumps(plan).encode())
        yield
        (folder / NOTE).unlink()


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
    if not is_applied(workspace):
        return []
    with suppress(BlockingIOError), open(workspace.folder / "swap.lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if is_applied(workspace):
            notice = "A run died while the original tests were in place; the agent's versions are back."
            with suppress(FileNotFoundError):
                notice = os.fsdecode((workspace.folder / _NOTICE).read_bytes())
            return [notice, *_swap_back(workspace, Snapshots(workspace)).values()]
    return []


def finish_on_own_branch(snapshots: Snapshots) -> list[str]:
    """Undo the rest of a swap during which another branch was checked out. Returns what to tell the user."""
    workspace = snapshots.workspace
    if not (workspace.folder / _PUT_OFF).exists():
        return []
    with _locked(workspace):
        (workspace.folder / _PUT_OFF).rename(workspace.folder / NOTE)
        return list(_swap_back(workspace, snapshots).values())


def _swap_back(workspace: Workspace, snapshots: Snapshots) -> dict[str, str]:
    """Put the earlier versions back. What was written during the swap is kept: returns a notice for each such file."""
    note = workspace.folder / NOTE
    plan = msgspec.convert(json.loads(note.read_bytes()), _Plan)
    on_disk = current(snapshots, plan)
    to_restore = {}
    notices = {}
    for path, (swapped_in, earlier) in plan.items():
        with suppress(OSError):
            temporary_for(snapshots.sight.place_of(path)).unlink()
        if on_disk[path] == earlier:
            continue
        if on_disk[path] == swapped_in:
            to_restore[path] = earlier
            continue
        with_both = snapshots.merge(swapped_in, earlier, on_disk[path])
        if with_both and with_both != on_disk[path] and _is_on_own_branch(workspace):
            to_restore[path] = with_both
            notices[path] = f"{path} was written during the swap, and that edit is kept"
        else:
            notices[path] = _set_aside(snapshots, path, earlier)
    _put_all(snapshots, to_restore)
    if notices and not _is_on_own_branch(workspace):
        put_off = {path: plan[path] for path in notices}
        places.write_whole(workspace.folder / _PUT_OFF, json.dumps(put_off).encode())
    note.unlink()
    return notices


def _is_on_own_branch(workspace: Workspace) -> bool:
    with suppress(Blocked):
        workspace.require_own_branch()
        return True
    return False


def _set_aside(snapshots: Snapshots, path: str, earlier: Entry | None) -> str:
    """Save the version that cannot go back in its place. Returns a notice."""
    notice = f"{path} was written during the swap and is left as it is"
    if not earlier:
        return notice
    saved = snapshots.workspace.folder / "set-aside" / earlier.blob[:12] / path.lstrip("/")
    put(snapshots, str(saved), earlier, 0o600)
    return f"{notice}; the version from before the swap is {saved}"
