"""Sort the files of the user's checkout that git does not track, by what a worktree does with them."""

import fnmatch
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from untilgreen.system import places
from untilgreen.system.environments.relocation import mentions_of
from untilgreen.system.git.commands import git, names
from untilgreen.system.git.snapshots import CACHES
from untilgreen.system.workspace import is_repository

MOST_BYTES_EACH = 20 * 2**20  # of one ignored file or folder
MOST_BYTES_IN_ALL = 100 * 2**20
_BYTES_FOR_AN_ENTRY = 4096  # so that a folder of very many tiny files counts as large too
_PACKAGE_FOLDERS = ("vendor", "*/vendor", ".yarn", ".yarn/cache", ".yarn/unplugged")  # if git ignores them
# What tools make again by themselves, and what is only a record of earlier runs.
_NOT_NEEDED = (
    *(cache.rstrip("/") for cache in CACHES),
    *(".tox", ".nox", ".gradle", ".next", ".turbo", ".nx", ".cache", ".eslintcache", "target"),
    *("coverage", "htmlcov", ".coverage", ".coverage.*", "*.log", "*.pyc", "*.pid", "*.tsbuildinfo", "worktrees"),
)
_SECRETS = (".env", ".env.local", ".env.*.local", ".envrc")  # never committed, even if the user forgot to ignore them


class Untracked(NamedTuple):
    """Paths from the checkout's root."""

    packages: list[str]  # folders of installed packages
    small: list[str]  # ignored files and folders that are copied
    large: list[str]  # files and folders that are not copied because of their size
    tied: list[str]  # ignored folders that name the checkout, as CMake's does: a copy would build the checkout's code
    new: list[str]  # files that are uncommitted work


def survey(root: Path) -> Untracked:
    ignored = _listing(root, "--ignored", "--exclude-standard", "--directory")
    packages = _package_folders(root, ignored)
    if Path.home().is_relative_to(root):  # a repository of dotfiles: whatever it does not track is private
        return Untracked([], [], [], [], [])
    not_work = [f"--exclude={cache}" for cache in CACHES]
    new = _outside(_listing(root, "--exclude-standard", *not_work), packages)
    secrets = [path for path in new if _is_named(path, _SECRETS)]
    new = [path for path in new if path not in secrets and _is_worth_having(root / path)]
    large_and_new = [path for path in new if _size(root / path) > MOST_BYTES_EACH]

    candidates = [path for path in _outside(_innermost(ignored), packages) if not _is_named(path, _NOT_NEEDED)]
    candidates = [path for path in candidates if _is_worth_having(root / path)]
    small, large = _by_size(root, [*secrets, *candidates])
    tied = [path for path in small if _is_tied_to(root, root / path)]
    return Untracked(
        packages=packages,
        small=[path for path in small if path not in tied],
        large=[*large, *large_and_new],
        tied=tied,
        new=[path for path in new if path not in large_and_new],
    )


def is_a_python_environment(folder: Path) -> bool:
    return os.path.exists(folder / "pyvenv.cfg") or os.path.exists(folder / "conda-meta")


def is_in_a_cache(path: str) -> bool:
    caches = [cache.rstrip("/") for cache in CACHES]
    return any(_is_named(part, caches) for part in path.split("/"))


def _listing(root: Path, *options: str) -> list[str]:
    return [name.rstrip("/") for name in names(git(root, "ls-files", "-z", "--others", *options))]


def _package_folders(root: Path, ignored: list[str]) -> list[str]:
    found = {path for path in ignored if any(fnmatch.fnmatchcase(path, name) for name in _PACKAGE_FOLDERS)}
    for path in (*ignored, *_listing(root, "--directory")):
        if os.path.basename(path) == "node_modules" or is_a_python_environment(root / path):
            found.add(path)
    folders = sorted(path for path in found if os.path.isdir(root / path))
    inside_another = tuple(f"{folder}/" for folder in folders)
    return [folder for folder in folders if not folder.startswith(inside_another)]


def _outside(paths: Iterable[str], folders: Iterable[str]) -> list[str]:
    prefixes = tuple(f"{folder}/" for folder in folders)
    return [path for path in paths if not f"{path}/".startswith(prefixes)]


def _innermost(paths: list[str]) -> list[str]:
    """Git also lists a folder that is not ignored itself, if everything in it is."""
    parents = {str(parent) for path in paths for parent in Path(path).parents}
    return [path for path in paths if path not in parents]


def _is_named(path: str, patterns: Iterable[str]) -> bool:
    name = os.path.basename(path)
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def _is_worth_having(path: Path) -> bool:
    state = places.state_dir()
    is_ours = state.is_relative_to(path)
    return not is_ours and (path.is_symlink() or not is_repository(path))


def _by_size(root: Path, paths: Iterable[str]) -> tuple[list[str], list[str]]:
    """Split the paths into the small ones, as many as there is room for, and the rest."""
    small = []
    large = []
    room = MOST_BYTES_IN_ALL
    for size, path in sorted((_size(root / path), path) for path in paths):
        if size <= min(room, MOST_BYTES_EACH):
            small.append(path)
            room -= size
        else:
            large.append(path)
    return small, large


def _size(path: Path) -> int:
    """Measure a file or a folder, but stop counting once it is too large."""
    total = 0
    for file in files_at(path):
        with suppress(OSError):
            total += max(file.lstat().st_size, _BYTES_FOR_AN_ENTRY)
        if total > MOST_BYTES_EACH:
            break
    return total


def files_at(path: Path) -> Iterator[Path]:
    if path.is_symlink() or not path.is_dir():
        yield path
        return
    for folder, _, files in os.walk(path):
        for name in files:
            yield Path(folder, name)


def _is_tied_to(root: Path, folder: Path) -> bool:
    if folder.is_symlink() or not folder.is_dir():
        return False
    checkout = mentions_of(str(root))
    for file in files_at(folder):
        if file.suffix == ".pyc" or file.is_symlink() or not file.is_file():  # Python corrects the path in bytecode
            continue
        with suppress(OSError):
            content = file.read_bytes()
            if os.fsencode(root) in content and checkout.search(os.fsdecode(content)):
                return True
    return False
