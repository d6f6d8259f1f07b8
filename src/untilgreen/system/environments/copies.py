"""Copy installed packages and ignored files into a worktree.

A worktree never has a hard link to a file of the user's: a write through that link would change the user's
environment, and with uv or pnpm the cache behind all their projects. Each installed file is copied once into a pool
in the state folder instead, and worktrees link to that copy. Files that installers rewrite in place are not shared.
"""

import fcntl
import os
import shutil
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from untilgreen.system import places
from untilgreen.system.environments.relocation import Relocation
from untilgreen.system.process.supervisor import Pulse

POOL = "packages"  # in the state folder
_LARGEST_REWRITTEN = 2**20
# The files directly inside these folders say what is installed and where the project is.
_INSTALLERS_FOLDERS = {"node_modules", ".bin", "site-packages"}
_INSTALLERS_FILES = {"RECORD", "direct_url.json", "lock.yaml"}  # Poetry uninstalls by the full paths in a RECORD
# These folders in node_modules start empty, because they describe the user's checkout.
_CACHES = {".cache", ".vite", ".vite-temp", ".vitest", ".tmp"}
_POLL_SECONDS = 0.02

PlaceFile = Callable[[os.DirEntry[str], str], None]


def copy_packages(source: Path, target: Path, relocation: Relocation, pulse: Pulse) -> None:
    """Give a worktree its own version of a folder of installed packages."""
    top_folders = (str(source), str(source / "bin"))
    with _locked_pool(pulse) as pool:

        def place_file(entry: os.DirEntry[str], copy: str) -> None:
            if _belongs_to_the_installer(entry, top_folders):
                _copy_file(entry.path, copy, relocation)
            else:
                _link(_pooled(entry, pool), copy)

        _copy_folder(str(source), str(target), relocation, place_file, pulse)


def copy_own(source: Path, target: Path, relocation: Relocation, pulse: Pulse) -> None:
    """Copy a file, a link or a folder, and share nothing."""

    def place_file(entry: os.DirEntry[str], copy: str) -> None:
        _copy_file(entry.path, copy, relocation)

    target.parent.mkdir(parents=True, exist_ok=True)
    if source.is_symlink():
        target.symlink_to(relocation.link(str(source), str(target)))
    elif source.is_dir():
        _copy_folder(str(source), str(target), relocation, place_file, pulse)
    elif source.is_file():
        _copy_file(str(source), str(target), relocation)


def prune_the_pool() -> None:
    """Delete the copies that no worktree links to."""
    if not (places.state_dir() / POOL).is_dir():
        return
    with _locked_pool(lambda: None) as pool, os.scandir(pool) as entries:
        for entry in entries:
            if not entry.name.startswith(".") and entry.stat().st_nlink == 1:
                os.unlink(entry.path)


def _copy_folder(source: str, target: str, relocation: Relocation, place_file: PlaceFile, pulse: Pulse) -> None:
    pulse()
    os.makedirs(target)
    holds_node_packages = source.endswith("/node_modules")
    for entry in _entries(source):
        copy = f"{target}/{entry.name}"
        if holds_node_packages and entry.name in _CACHES and entry.is_dir():
            os.mkdir(copy)
            continue
        # A file that the user's check cannot read either, or that a tool has just deleted, is not needed.
        with suppress(FileNotFoundError, PermissionError):
            if entry.is_symlink():
                os.symlink(relocation.link(entry.path, copy), copy)
            elif entry.is_dir():
                _copy_folder(entry.path, copy, relocation, place_file, pulse)
            elif entry.is_file():
                place_file(entry, copy)


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return list(entries)


def _belongs_to_the_installer(entry: os.DirEntry[str], top_folders: tuple[str, ...]) -> bool:
    folder, _, name = entry.path.rpartition("/")
    _, _, folder_name = folder.rpartition("/")
    is_in_its_place = folder_name in _INSTALLERS_FOLDERS or name in _INSTALLERS_FILES or folder in top_folders
    return is_in_its_place and entry.stat().st_size <= _LARGEST_REWRITTEN


def _copy_file(source: str, copy: str, relocation: Relocation) -> None:
    """Copy a file with its permissions and its time, which build tools and Python's bytecode go by."""
    content = relocation.content(Path(source).read_bytes())
    places.write_whole(Path(copy), content, 0o600)
    shutil.copystat(source, copy)


def _link(pooled: str, copy: str) -> None:
    try:
        os.link(pooled, copy)
    except OSError:  # some file systems have no hard links
        shutil.copy2(pooled, copy)


def _pooled(entry: os.DirEntry[str], pool: str) -> str:
    """Find the pool's copy of a file. The copy is made anew if a worktree has written to it."""
    original = entry.stat()
    copy = f"{pool}/{original.st_dev:x}-{original.st_ino:x}-{original.st_ctime_ns:x}"
    with suppress(FileNotFoundError):
        if _looks(os.stat(copy)) == _looks(original):
            return copy
        os.unlink(copy)
    shutil.copyfile(entry.path, copy)
    os.chmod(copy, stat.S_IMODE(original.st_mode))
    os.utime(copy, ns=(original.st_atime_ns, original.st_mtime_ns))  # last, so that a half-made copy never matches
    return copy


def _looks(file: os.stat_result) -> tuple[int, int, int]:
    return file.st_size, file.st_mtime_ns, file.st_mode


@contextmanager
def _locked_pool(pulse: Pulse) -> Iterator[str]:
    """Take turns, so that worktrees that are prepared at the same time do not each copy the same file."""
    pool = places.private_folder(POOL)
    with open(pool / ".lock", "a") as lock:
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            pulse()
            time.sleep(_POLL_SECONDS)
        yield str(pool)
