"""Which files a snapshot holds.

It holds what git would not ignore and what git tracks, in the project and in each repository inside it. It also holds
the hidden files: those that a guard names, although git ignores them or they lie behind a link. What is too large to
store, or unreadable, is held as a fingerprint, so that it is never taken for absent or unchanged.
"""

import json
import os
import stat
import time
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec

from untilgreen.core.records import EXECUTABLE, LINK, REGULAR, UNSTORED
from untilgreen.system import places
from untilgreen.system.git.commands import git, git_try, names
from untilgreen.system.process import children
from untilgreen.system.workspace import is_repository

MOST_BYTES = 100 * 2**20  # to store of one file, and of the hidden files that one search finds


class Notes(msgspec.Struct):
    """What git cannot tell by itself. A folder's path ends with a slash."""

    folders: set[str] = set()  # ignored, but seen whole
    links: dict[str, str] = {}  # the links that are seen as what they lead to, with their targets
    hidden: set[str] = set()
    unstored: set[str] = set()  # the hidden files that are only fingerprinted
    gone: set[str] = set()  # they were in a snapshot of this run, and are seen again if they come back
    users: dict[str, float] = {}  # the ignored files and folders that are the user's, as of that time


class Sight:
    def __init__(self, root: Path, store: Path, env: dict[str, str]) -> None:
        self._root, self._env, self._path = root, env, store / "sight.json"
        self.notes = Notes()
        self.reload()

    def reload(self) -> None:
        with suppress(FileNotFoundError):
            self.notes = msgspec.convert(json.loads(self._path.read_bytes()), Notes)

    def save(self) -> None:
        places.write_whole(self._path, json.dumps(msgspec.to_builtins(self.notes)).encode())

    def _listed(self, *options: str) -> list[str]:
        return names(git(self._root, "ls-files", "-z", *options, env=self._env))

    @property
    def _ignoring(self) -> list[str]:
        return _ignoring_as(self._root)

    # What may have changed

    def candidates(self) -> list[str]:
        """List the paths to look at for the next snapshot."""
        # In a large tree these two scans are most of a round's own time, so they run side by side.
        with children.tool(["git", "ls-files", "-zm"], self._root, self._env) as scan:
            new, output = self._listed("-o", *self._ignoring), scan.communicate()[0]
        modified = self._listed("-m") if scan.returncode else names(output)  # again, for its error
        new = [path for path in self._unfolded(new) if not self._is_bared(path)]
        back = [path for path in self.notes.gone if os.path.lexists(self._root / path)]
        return [*modified, *new, *self._former_spellings(new), *back, *self._unfolded(self.notes.folders)]

    def _unfolded(self, paths: Iterable[str]) -> Iterator[str]:
        """Replace each folder, as git lists a repository inside another, by its files."""
        for path in paths:
            if not path.endswith("/"):
                yield path
            elif os.path.isdir(folder := self._root / path):
                inside = [*self._files_in(folder, *_ignoring_as(folder)), *tracked(folder)]
                yield from self._unfolded(path + name for name in inside)

    def _files_in(self, folder: Path, *options: str) -> list[str]:
        """Ask our own store, with an empty index: git refuses to open a repository of another user's."""
        env = {**self._env, "GIT_WORK_TREE": str(folder), "GIT_INDEX_FILE": f"{self._path}.no-index"}
        return names(git(folder, "ls-files", "-zo", *options, env=env))

    def _former_spellings(self, new: list[str]) -> list[str]:
        """Find what was renamed only in case. On a disk that ignores case, git still finds it under the old name."""
        folded = {path.casefold() for path in new if os.path.lexists(self._root / path.swapcase())}
        return [path for path in self._listed("-c") if path.casefold() in folded] if folded else []

    # Ignored files

    def ignored(self) -> list[str]:
        """List what git ignores and no snapshot holds. A folder stands for all that is in it."""
        listed = self._listed("-oi", "--directory", *self._ignoring)
        # Git also lists a folder that is not ignored itself, if all that is in it so far is.
        around = {f"{parent}/" for path in listed for parent in Path(path).parents}
        return [path for path in listed if path not in around]

    def note_the_users(self, since: float = 0) -> None:
        """Note the ignored files that were written from then until now, while no agent was running."""
        self.reload()
        found = [path for path in (*self.ignored(), *self.notes.hidden) if changed_at(self._root / path) >= since]
        self.notes.users |= dict.fromkeys(found, time.time())
        self.save()

    def newly_ignored(self, skipped: Iterable[str]) -> list[str]:
        """List the ignored files that were not there at the start, but for the folders that these patterns match."""
        return [path for path in self._out_of_gits_sight(skipped) if not self._users_as_of(path)]

    def _out_of_gits_sight(self, skipped: Iterable[str]) -> list[str]:
        found = {*self.unseen(skipped), *self.notes.hidden}.difference(self.notes.links)
        return sorted(path for path in found if not path.endswith("/"))

    def users_written(self, skipped: Iterable[str], until: float) -> list[str]:
        """List what was written among the user's ignored files since they were noted, and not after that time."""
        found = self._out_of_gits_sight(skipped)
        return [path for path in found if 0 < self._users_as_of(path) < changed_at(self._root / path) <= until]

    def may_be_the_users(self, path: str) -> bool:
        """Whether it was an ignored file of the user's, or lies in an ignored folder of theirs."""
        return bool(self._users_as_of(path))

    def _users_as_of(self, path: str) -> float:
        around = (path, *(f"{parent}/" for parent in Path(path).parents))
        return max(self.notes.users.get(name, 0) for name in around)

    def _is_bared(self, path: str) -> bool:
        """Whether it is an ignored file of the user's, which only a change of the rules has brought into view."""
        noted = self._users_as_of(path) if self.notes.users else 0
        return bool(noted) and changed_at(self._root / path) <= noted

    def unseen(self, skipped: Iterable[str]) -> list[str]:
        """List all that no snapshot holds, ignored or not, but for the folders that these patterns match."""
        rules = [f"--exclude={pattern}" for pattern in skipped]
        if places.state_dir().is_relative_to(self._root):
            rules.append(f"--exclude=/{places.state_dir().relative_to(self._root)}/")
        return self._listed("-o", *rules)

    def behind(self, link: str, skipped: Iterable[str]) -> list[str]:
        inside = self._files_in(Path(os.path.realpath(self._root / link)), *(f"--exclude={rule}" for rule in skipped))
        return list(self._unfolded(f"{link}/{name}" for name in inside))

    # Hidden files

    def hide(self, paths: Iterable[str]) -> None:
        """Note more hidden files. The smallest are stored, so that a data set in a folder named `test` is not."""
        room, new = MOST_BYTES, set(paths) - self.notes.hidden
        for size, path in sorted((size_of(self.place_of(path)), path) for path in new):
            room -= size
            if room < 0:
                self.notes.unstored.add(path)
        self.notes.hidden |= new

    def unhide(self) -> list[str]:
        """List, once, the hidden files that were written in this run and are no longer ignored."""
        if not self.notes.hidden:
            return []
        in_view = self.notes.hidden.difference(self._listed("-ci", *self._ignoring))
        found = [path for path in in_view if os.path.lexists(self._root / path) and not self.link_above(path)]
        found = [path for path in found if not self._is_bared(path)]
        self.notes.hidden.difference_update(found)
        self.save()
        return found

    def link_above(self, path: str) -> str | None:
        """Find the innermost link that the path is seen through. One that leads elsewhere now is a mere link."""
        above = (link for link in self.notes.links if f"{path}/".startswith(f"{link}/"))
        unmoved = (link for link in above if os.path.realpath(self._root / link) == self.notes.links[link])
        return max(unmoved, key=len, default=None)

    def place_of(self, path: str) -> Path:
        """Find where the file lies that a snapshot holds under this name."""
        return Path(self.notes.links[path]) if self.link_above(path) == path else self._root / path

    # One file

    def modes(self, paths: Iterable[str]) -> dict[str, str | None]:
        """Tell the mode that each path is held with. None means that there is no such file."""
        paths = list(paths)
        there = as_spelled(self._root, paths)
        return {path: self._mode(path) if path in there else None for path in paths}

    def _mode(self, path: str) -> str | None:
        try:
            info = os.lstat(self.place_of(path))
        except PermissionError:
            return UNSTORED
        except OSError:
            return None
        if stat.S_ISLNK(info.st_mode):
            return LINK
        if not stat.S_ISREG(info.st_mode):
            return None
        if info.st_size > MOST_BYTES or path in self.notes.unstored or not os.access(self._root / path, os.R_OK):
            return UNSTORED
        return EXECUTABLE if info.st_mode & stat.S_IXUSR else REGULAR

    def fingerprint(self, path: str) -> str:
        """Spell the file's size and change time like an object's name. No program can set a change time back."""
        place = self.place_of(path)
        return f"{size_of(place):020x}{round(changed_at(place) * 1e6) + 1:020x}"


def tracked(folder: Path) -> list[str]:
    listed = git_try(folder, "ls-files", "-zc") if is_repository(folder) else None
    return (listed or "").split("\0")[:-1]


def _ignoring_as(folder: Path) -> list[str]:
    """List the options with which our store ignores what the folder's own repository does."""
    own = ".git/info/exclude"
    if os.path.isfile(folder / ".git"):  # a submodule or a linked worktree
        own = git_try(folder, "rev-parse", "--git-path", "info/exclude") or own
    return ["--exclude-standard", *([f"--exclude-from={folder / own}"] if os.path.isfile(folder / own) else [])]


def size_of(path: Path) -> int:
    with suppress(OSError):
        return path.lstat().st_size
    return 0


def changed_at(path: Path) -> float:
    with suppress(OSError):
        return path.lstat().st_ctime
    return 0


def as_spelled(root: Path, paths: Iterable[str]) -> set[str]:
    """Leave out the paths that only a disk that ignores case would find: their folders list another spelling."""

    @cache
    def listing(folder: Path) -> set[str]:
        with suppress(OSError):
            return {unicodedata.normalize("NFC", name) for name in os.listdir(folder)}
        return set()

    def is_listed(path: str) -> bool:
        steps = [Path(path), *Path(path).parents[:-1]]
        return all(unicodedata.normalize("NFC", step.name) in listing(root / step.parent) for step in steps)

    def ignores_case(path: str) -> bool:
        return not os.path.isabs(path) and os.path.lexists(root / path.swapcase())

    return {path for path in paths if not ignores_case(path) or is_listed(path)}


def other_spellings(root: Path, paths: Collection[str]) -> list[str]:
    """List the files that stand in the place of these paths, on a disk that ignores case."""
    found = []
    for path in map(Path, set(paths) - as_spelled(root, paths)):
        names_there = os.listdir(root / path.parent) if os.path.isdir(root / path.parent) else []
        alike = (name for name in names_there if name != path.name and name.casefold() == path.name.casefold())
        found += [str(path.with_name(name)) for name in alike]
    return found
