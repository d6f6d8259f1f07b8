"""Put a stored version of a file in place, so that no tool goes on using the version that was there."""

import os
from contextlib import suppress
from pathlib import Path

from untilgreen.system.snapshots import EXECUTABLE, LINK, Entry, Snapshots


def put(snapshots: Snapshots, path: str, entry: Entry | None) -> None:
    """Write the entry at `path`, or remove the file for None. Its fresh mtime is what makes cargo and make rebuild."""
    target = snapshots.root / path
    if obstacle := _in_place_of_a_folder(snapshots.root, path):  # never write through a link
        if entry is None:
            return
        os.unlink(obstacle)
    drop_bytecode(target)
    if os.path.isdir(target) and not os.path.islink(target):
        for folder, _, _ in os.walk(target, topdown=False):
            with suppress(OSError):  # only if it is empty
                os.rmdir(folder)
        with suppress(FileNotFoundError):  # it held only empty folders
            os.rename(target, f"{target}.in-the-way-{os.urandom(2).hex()}")
    if entry is None:
        target.unlink(missing_ok=True)
        return
    content = snapshots.read(entry)
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = temporary_for(target)
    temporary.unlink(missing_ok=True)
    if entry.mode == LINK:
        os.symlink(content, os.fsencode(temporary))
    else:
        readable = (target.stat().st_mode & 0o666 if target.is_file() and not target.is_symlink() else 0o644) | 0o600
        temporary.write_bytes(content)
        temporary.chmod(readable | (readable >> 2 & 0o111 if entry.mode == EXECUTABLE else 0))
    os.replace(temporary, target)


def current(snapshots: Snapshots, path: str) -> Entry | None:
    """What `put` would replace: like git, it does not look behind a link to a folder."""
    return None if _in_place_of_a_folder(snapshots.root, path) else snapshots.on_disk(path)


def _in_place_of_a_folder(root: Path, path: str) -> Path | None:
    parents = [] if os.path.isabs(path) else [root / parent for parent in reversed(Path(path).parents[:-1])]
    return next((parent for parent in parents if os.path.islink(parent) or os.path.isfile(parent)), None)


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
