"""Snapshots of the working tree, byte for byte, in a git store of our own.

The user's repository is only read: its index, refs and objects are not touched, and a snapshot
outlives anything that an agent does to them.
"""

import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from untilgreen.core import Entries, Entry
from untilgreen.system import children, places
from untilgreen.system.git import GitError, environment, git, git_try, joined, names
from untilgreen.system.workspace import Workspace, is_repository

LARGEST_FILE_BYTES = 100 * 2**20
EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
LINK, EXECUTABLE, REGULAR = "120000", "100755", "100644"
CACHES = ("__pycache__/", ".pytest_cache/", ".mypy_cache/", ".ruff_cache/", ".hypothesis/", "node_modules/", ".venv/")
_PATHS_IN_A_COMMAND = 200
_STORE_FILES = {
    "config": "[core]\nrepositoryformatversion = 0\nfilemode = true\nsymlinks = true\nautocrlf = false\n"
    "ignorecase = false\nignorestat = false\ntrustctime = true\ncheckstat = default\nfsmonitor = false\n"
    "splitindex = false\nsparsecheckout = false\nuntrackedcache = false\nquotepath = false\ncompression = 1\n"
    f"hookspath = {os.devnull}\n[index]\nskiphash = true\n[gc]\nauto = 0\n",
    "info/attributes": "* -text -filter -ident -working-tree-encoding !diff\n",
    "info/exclude": "".join(f"{pattern}\n" for pattern in CACHES),
    "HEAD": "ref: refs/heads/none\n",  # last: its presence says that the store is whole
}


class Snapshots:
    def __init__(self, workspace: Workspace) -> None:
        self.root = workspace.root
        self.store = workspace.folder / "snapshots.git"
        self.left_out: set[str] = set()  # too large, or unreadable
        self._workspace = workspace
        self._env = {**environment(), "GIT_DIR": str(self.store), "GIT_WORK_TREE": str(self.root)}
        self._latest = self.store / "latest"  # the tree that the store's index holds

    def _git(self, *args: str, stdin: bytes = b"") -> bytes:
        return git(self.root, *args, stdin=stdin, env=self._env)

    def prepare(self) -> None:
        """Make the store ready for writing. Only for whoever has the workspace to itself."""
        if not (self.store / "HEAD").exists():
            self._workspace.prepared()
            for folder in ("objects", "refs", "info"):
                (self.store / folder).mkdir(parents=True, exist_ok=True)
            for name, content in _STORE_FILES.items():
                (self.store / name).write_text(content)
        (self.store / "index.lock").unlink(missing_ok=True)

    # Taking

    def take(self, also: Iterable[str] = ()) -> str:
        """Snapshot every file that git would not ignore, and those in `also`, which then stay in later ones."""
        also = list(also)
        for _ in range(2):  # a file that changes while git reads it makes git fail
            with suppress(GitError):
                return self._take(also)
        return self._take(also)

    def _take(self, also: list[str]) -> str:
        before = self._latest.read_text() if self._latest.exists() else ""
        kept, dropped = self._sorted_out([*self._modified_or_new(), *also])
        if before and not kept and not dropped:
            return before
        self._latest.unlink(missing_ok=True)
        if dropped:
            self._git("update-index", "-z", "--force-remove", "--stdin", stdin=joined(dropped))
        if kept:
            one_pack = ["-c", "core.bigFileThreshold=0"] if len(kept) > 500 else []
            self._git(*one_pack, "update-index", "-z", "--add", "--remove", "--replace", "--stdin", stdin=joined(kept))
        tree = self._git("write-tree", "--missing-ok").decode().strip()
        places.write_whole(self._latest, tree.encode())
        return tree

    def _modified_or_new(self) -> list[str]:
        exclude = self.root / ".git" / "info" / "exclude"
        own_excludes = [f"--exclude-from={exclude}"] if os.path.isfile(exclude) else []
        # In a large tree these two scans are most of a round's own time, so they run side by side.
        with children.tool(["git", "ls-files", "-zm"], self.root, self._env) as scan:
            new, modified = self._git("ls-files", "-zo", "--exclude-standard", *own_excludes), scan.communicate()[0]
        return names(new + (self._git("ls-files", "-zm") if scan.returncode else modified))  # which raises the error

    def _sorted_out(self, paths: list[str]) -> tuple[list[str], list[str]]:
        """Split the paths into those to store and those to take out of the index."""
        modes = {path: self._mode(path) for path in self._with_nested(paths)}
        links = tuple(f"{path}/" for path, mode in modes.items() if mode == LINK)
        kept = [path for path, mode in modes.items() if mode and not path.startswith(links)]
        others = {path for path, mode in modes.items() if not mode}
        unstorable = {path for path in others if os.path.isfile(self.root / path)}
        self.left_out |= unstorable
        return sorted(kept), sorted(others - unstorable)

    def _with_nested(self, paths: Iterable[str]) -> Iterator[str]:
        """Replace each submodule or other repository, which git lists as a folder, by its files."""
        for path in paths:
            if path.endswith("/"):
                inside = git_try(self.root / path, "ls-files", "-zco", "--exclude-standard") or ""
                yield from self._with_nested(path + name for name in inside.split("\0")[:-1])
            else:
                yield path

    def _mode(self, path: str) -> str | None:
        """Tell the mode that a path would be stored with. None if it is no file, too large or unreadable."""
        full = os.path.join(self.root, path)
        with suppress(OSError):
            info = os.lstat(full)
            if stat.S_ISLNK(info.st_mode):
                return LINK
            if stat.S_ISREG(info.st_mode) and info.st_size <= LARGEST_FILE_BYTES and os.access(full, os.R_OK):
                return EXECUTABLE if info.st_mode & stat.S_IXUSR else REGULAR
        return None

    def ignored_but_tracked(self) -> list[str]:
        listed = git_try(self.root, "ls-files", "-zci", "--exclude-standard") if is_repository(self.root) else None
        return (listed or "").split("\0")[:-1]

    def unseen(self, patterns: Iterable[str], skipped: Iterable[str]) -> list[str]:
        """List the files that match a gitignore-style pattern and are in no snapshot, whatever the project ignores."""
        rules = ["*", "!*/", *(f"!{pattern}" for pattern in patterns), *skipped]
        if places.state_dir().is_relative_to(self.root):
            rules.append(f"/{places.state_dir().relative_to(self.root)}/")
        listed = names(self._git("ls-files", "-zo", *(f"--exclude={rule}" for rule in rules)))
        return [path for path in listed if not path.endswith("/")]

    # Comparing

    def changes(self, before: str, after: str) -> dict[str, tuple[Entry | None, Entry | None]]:
        fields = names(self._git("diff-tree", "-r", "-z", "--no-renames", before, after)) if before != after else []
        found = {}
        for header, path in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, old, new, _ = header[1:].split()
            was = Entry(old_mode, old) if int(old_mode) else None
            found[path] = was, Entry(new_mode, new) if int(new_mode) else None
        return found

    def diff(self, before: str, after: str, paths: Sequence[str] = (), binary: bool = False) -> bytes:
        # The workspace may be gone by the time that someone asks.
        options = ["--no-ext-diff", "--no-textconv", *(["--binary"] if binary else [])]
        env = {**environment(), "GIT_DIR": str(self.store)}
        return git(self.store, "diff-tree", "-r", "-p", *options, before, after, "--", *paths, env=env)

    # Single files

    def read(self, entry: Entry) -> bytes:
        return self._git("cat-file", "blob", entry.blob)

    def has(self, tree: str, path: str) -> bool:
        return bool(self._git("ls-tree", tree, "--", path))

    def store_bytes(self, mode: str, content: bytes) -> Entry:
        return Entry(mode, self._git("hash-object", "-w", "--stdin", stdin=content).decode().strip())

    def store_files(self, paths: Iterable[str]) -> Entries:
        """Store files as they are now. Each path is absolute, or starts at the root."""
        modes = {path: self._mode(path) for path in paths}
        stored: Entries = dict.fromkeys(modes)
        regular = [path for path, mode in modes.items() if mode and mode != LINK]
        for at in range(0, len(regular), _PATHS_IN_A_COMMAND):
            some = regular[at : at + _PATHS_IN_A_COMMAND]
            blobs = self._git("hash-object", "-w", "--no-filters", "--", *some).decode().split()
            stored |= {path: Entry(modes[path] or REGULAR, blob) for path, blob in zip(some, blobs, strict=True)}
        for path in (path for path, mode in modes.items() if mode == LINK):
            stored[path] = self.store_bytes(LINK, os.fsencode(os.readlink(self.root / path)))
        return stored

    # Other trees

    @contextmanager
    def _scratch_index(self, tree: str) -> Iterator[dict[str, str]]:
        index = self.store / f"index-{os.getpid()}"
        env = {**self._env, "GIT_INDEX_FILE": str(index), "GIT_WORK_TREE": str(self.store)}
        try:
            git(self.store, "read-tree", tree, env=env)
            yield env
        finally:
            index.unlink(missing_ok=True)

    def tree_with(self, base: str, entries: Entries) -> str:
        lines = (f"{' '.join(entry or ('0', '0' * 40))}\t{path.lstrip('/')}" for path, entry in entries.items())
        with self._scratch_index(base) as env:
            git(self.store, "update-index", "-z", "--index-info", stdin=joined(lines), env=env)
            return git(self.store, "write-tree", env=env).decode().strip()

    def export(self, tree: str, folder: Path) -> None:
        with self._scratch_index(tree) as env:
            git(self.store, "checkout-index", "--all", f"--prefix={folder}/", env=env)
