"""Which files a snapshot holds.

A snapshot holds the files that git tracks or would not ignore, in the project and in each repository inside it. It also
holds the "unlisted" files: files that a guard names, although git ignores them or they lie behind a link. A file that
is unreadable or too large to store is held as a fingerprint, so that it is never taken for absent or unchanged.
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

MOST_BYTES = 100 * 2**20  # the most to store of one file, and of all the unlisted files that one search finds


class Notes(msgspec.Struct):
    """What git cannot tell by itself, stored as sight.json. A folder's path ends with a slash."""

    folders: set[str] = set()  # ignored folders that snapshots hold all the same
    links: dict[str, str] = {}  # the links that snapshots follow, with their targets
    hidden: set[str] = set()  # the unlisted files
    unstored: set[str] = set()  # the unlisted files that are only fingerprinted
    gone: set[str] = set()  # files deleted since a snapshot of this run; if they come back, they are held again
    users: dict[str, float] = {}  # the user's own ignored files and folders, with the time when each was noted


class SnapshotScope:
    """Decides which files the next snapshot holds."""

    def __init__(self, root: Path, store: Path, env: dict[str, str]) -> None:
        self._root = root
        self._env = env
        self._path = store / "sight.json"
        self.notes = Notes()
        self.reload()

    def reload(self) -> None:
        with suppress(FileNotFoundError):
            self.notes = msgspec.convert(json.loads(self._path.read_bytes()), Notes)

    def save(self) -> None:
        places.write_whole(self._path, json.dumps(msgspec.to_builtins(self.notes)).encode())

    def _ls_files(self, *options: str) -> list[str]:
        return names(git(self._root, "ls-files", "-z", *options, env=self._env))

    def _exists(self, path: str) -> bool:
        return os.path.lexists(self._root / path)

    # What may have changed

    def candidates(self) -> list[str]:
        """List the paths to look at for the next snapshot."""
        modified, untracked = self._modified_and_untracked()
        new = [path for path in self._expand_folders(untracked) if not self._is_merely_unignored(path)]
        returned = [path for path in self.notes.gone if self._exists(path)]
        in_ignored_folders = self._expand_folders(self.notes.folders)
        return [*modified, *new, *self._former_spellings(new), *returned, *in_ignored_folders]

    def _modified_and_untracked(self) -> tuple[list[str], list[str]]:
        # In a large tree these two scans are most of a round's own time, so they run side by side.
        with children.tool(["git", "ls-files", "-zm"], self._root, self._env) as scan:
            untracked = self.untracked()
            output, _ = scan.communicate()
        if scan.returncode:
            return self._ls_files("-m"), untracked  # run it again, to raise its error
        return names(output), untracked

    def untracked(self) -> list[str]:
        """List the files that git does not ignore, and that the latest snapshot lacks."""
        return self._ls_files("-o", *_exclude_options(self._root))

    def _expand_folders(self, paths: Iterable[str]) -> Iterator[str]:
        """Replace each folder by its files. Git lists a nested repository as a folder."""
        for path in paths:
            if not path.endswith("/"):
                yield path
                continue
            folder = self._root / path
            if os.path.isdir(folder):
                inside = [*self._files_in(folder, *_exclude_options(folder)), *tracked(folder)]
                yield from self._expand_folders(path + name for name in inside)

    def _files_in(self, folder: Path, *options: str) -> list[str]:
        """List a folder through our own store, with an empty index: git refuses to open another user's repository."""
        env = {**self._env, "GIT_WORK_TREE": str(folder), "GIT_INDEX_FILE": f"{self._path}.no-index"}
        return names(git(folder, "ls-files", "-zo", *options, env=env))

    def _former_spellings(self, new: list[str]) -> list[str]:
        """Find the old names of files renamed only in case. On a disk that ignores case, git still finds those."""
        folded = {path.casefold() for path in new if self._exists(path.swapcase())}
        if not folded:
            return []
        return [path for path in self._ls_files("-c") if path.casefold() in folded]

    # Ignored files

    def ignored(self) -> list[str]:
        """List what git ignores and no snapshot holds. A folder stands for everything in it."""
        listed = self._ls_files("-oi", "--directory", *_exclude_options(self._root))
        # Git also lists a folder that is not ignored itself, if everything in it so far is.
        parents = {f"{parent}/" for path in listed for parent in Path(path).parents}
        return [path for path in listed if path not in parents]

    def note_the_users(self, since: float = 0) -> None:
        """Note as the user's the ignored files written since that time. No agent may have run meanwhile."""
        self.reload()
        paths = [*self.ignored(), *self.notes.hidden]
        written = [path for path in paths if changed_at(self._root / path) >= since]
        self.notes.users |= dict.fromkeys(written, time.time())
        self.save()

    def newly_ignored(self, skipped: Iterable[str]) -> list[str]:
        """List the ignored files that are not the user's, outside the folders that the `skipped` patterns match."""
        return [path for path in self._ignored_files(skipped) if not self.may_be_the_users(path)]

    def _ignored_files(self, skipped: Iterable[str]) -> list[str]:
        found = {*self.unseen(skipped), *self.notes.hidden}.difference(self.notes.links)
        return sorted(path for path in found if not path.endswith("/"))

    def users_written(self, skipped: Iterable[str], until: float) -> list[str]:
        """List the user's ignored files that were written after they were noted, and no later than `until`."""
        written = []
        for path in self._ignored_files(skipped):
            noted_at = self._noted_at(path)
            if noted_at and noted_at < changed_at(self._root / path) <= until:
                written.append(path)
        return written

    def may_be_the_users(self, path: str) -> bool:
        """Tell whether the path was noted as an ignored file of the user's, or lies in an ignored folder of theirs."""
        return bool(self._noted_at(path))

    def _noted_at(self, path: str) -> float:
        """Tell when the path, or a folder above it, was last noted as the user's. 0 means never."""
        if not self.notes.users:
            return 0
        parents = [f"{parent}/" for parent in Path(path).parents]
        return max(self.notes.users.get(name, 0) for name in (path, *parents))

    def _is_merely_unignored(self, path: str) -> bool:
        """Tell whether this is an unchanged ignored file of the user's, which shows only because the rules changed."""
        noted_at = self._noted_at(path)
        return bool(noted_at) and changed_at(self._root / path) <= noted_at

    def unseen(self, skipped: Iterable[str]) -> list[str]:
        """List the files that no snapshot holds, ignored or not, outside the folders that `skipped` matches."""
        options = [f"--exclude={pattern}" for pattern in skipped]
        if places.state_dir().is_relative_to(self._root):
            options.append(f"--exclude=/{places.state_dir().relative_to(self._root)}/")
        return self._ls_files("-o", *options)

    def behind(self, link: str, skipped: Iterable[str]) -> list[str]:
        """List the files in the folder that a link leads to, by their paths through the link."""
        folder = Path(os.path.realpath(self._root / link))
        options = [f"--exclude={pattern}" for pattern in skipped]
        paths = [f"{link}/{name}" for name in self._files_in(folder, *options)]
        return list(self._expand_folders(paths))

    # Unlisted files

    def add_unlisted(self, paths: Iterable[str]) -> None:
        """Note more unlisted files. Only the smallest are stored, so that a data set in a folder `test` is not."""
        new = set(paths) - self.notes.hidden
        smallest_first = sorted((size_of(self.place_of(path)), path) for path in new)
        room = MOST_BYTES
        for size, path in smallest_first:
            room -= size
            if room < 0:
                self.notes.unstored.add(path)
        self.notes.hidden |= new

    def unhide(self) -> list[str]:
        """Turn the unlisted files that were written in this run and are no longer ignored into ordinary files.

        Returns their paths.
        """
        if not self.notes.hidden:
            return []
        still_ignored = self._ls_files("-ci", *_exclude_options(self._root))
        ordinary = []
        for path in self.notes.hidden.difference(still_ignored):
            if self._exists(path) and not self.link_above(path) and not self._is_merely_unignored(path):
                ordinary.append(path)
        self.notes.hidden.difference_update(ordinary)
        self.save()
        return ordinary

    def link_above(self, path: str) -> str | None:
        """Find the innermost followed link at or above the path. A link whose target has changed is not followed."""
        links = []
        for link, target in self.notes.links.items():
            is_above = f"{path}/".startswith(f"{link}/")
            if is_above and os.path.realpath(self._root / link) == target:
                links.append(link)
        return max(links, key=len, default=None)

    def place_of(self, path: str) -> Path:
        """Find the file on disk that a snapshot holds under this name."""
        if self.link_above(path) == path:
            return Path(self.notes.links[path])
        return self._root / path

    # One file

    def modes(self, paths: Iterable[str]) -> dict[str, str | None]:
        """Tell the git mode that a snapshot gives each path. None means that there is no such file."""
        paths = list(paths)
        in_right_case = as_spelled(self._root, paths)
        return {path: self._mode(path) if path in in_right_case else None for path in paths}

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
        is_too_large = info.st_size > MOST_BYTES or path in self.notes.unstored
        if is_too_large or not os.access(self._root / path, os.R_OK):
            return UNSTORED
        return EXECUTABLE if info.st_mode & stat.S_IXUSR else REGULAR

    def fingerprint(self, path: str) -> str:
        """Encode the file's size and change time in the form of an object id. No program can set a change time back."""
        place = self.place_of(path)
        microseconds = round(changed_at(place) * 1e6) + 1  # git rejects an id that is all zeros
        return f"{size_of(place):020x}{microseconds:020x}"


def tracked(folder: Path) -> list[str]:
    """List the files that the folder's own repository tracks, if it has one that git will open."""
    if not is_repository(folder):
        return []
    listing = git_try(folder, "ls-files", "-zc") or ""
    return listing.split("\0")[:-1]


def _exclude_options(folder: Path) -> list[str]:
    """List the options that make our store ignore the same files as the folder's own repository."""
    exclude_file = ".git/info/exclude"
    if os.path.isfile(folder / ".git"):  # a submodule or a linked worktree
        exclude_file = git_try(folder, "rev-parse", "--git-path", "info/exclude") or exclude_file
    options = ["--exclude-standard"]
    if os.path.isfile(folder / exclude_file):
        options.append(f"--exclude-from={folder / exclude_file}")
    return options


def size_of(path: Path) -> int:
    with suppress(OSError):
        return path.lstat().st_size
    return 0


def changed_at(path: Path) -> float:
    with suppress(OSError):
        return path.lstat().st_ctime
    return 0


def as_spelled(root: Path, paths: Iterable[str]) -> set[str]:
    """Drop the paths that exist only in another case, which a disk that ignores case would find all the same."""

    @cache
    def listing(folder: Path) -> set[str]:
        with suppress(OSError):
            return {unicodedata.normalize("NFC", name) for name in os.listdir(folder)}
        return set()

    def is_listed(path: str) -> bool:
        folder = root
        for name in Path(path).parts:
            if unicodedata.normalize("NFC", name) not in listing(folder):
                return False
            folder /= name
        return True

    def ignores_case(path: str) -> bool:
        return not os.path.isabs(path) and os.path.lexists(root / path.swapcase())

    return {path for path in paths if not ignores_case(path) or is_listed(path)}


def other_spellings(root: Path, paths: Collection[str]) -> list[str]:
    """List the files whose names differ from these paths only in case, on a disk that ignores case."""
    found = []
    for misspelled in set(paths) - as_spelled(root, paths):
        path = Path(misspelled)
        if not os.path.isdir(root / path.parent):
            continue
        for name in os.listdir(root / path.parent):
            if name != path.name and name.casefold() == path.name.casefold():
                found.append(str(path.with_name(name)))
    return found
