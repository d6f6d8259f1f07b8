"""Snapshots of the working tree, byte for byte, in a git store of our own. snapshot_scope says what they hold.

The user's repository is only read: its index, refs and objects are not touched, and a snapshot
outlives anything that an agent does to them.
"""

import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from untilgreen.core import Entries, Entry
from untilgreen.core.records import EXECUTABLE, LINK, REGULAR, UNSTORED, are_stored
from untilgreen.system import places
from untilgreen.system.git.commands import GitError, environment, git, joined, names
from untilgreen.system.git.snapshot_scope import Sight, size_of
from untilgreen.system.workspace import Workspace

EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
CACHES = (
    *("__pycache__/", ".pytest_cache/", ".mypy_cache/", ".ruff_cache/", ".hypothesis/"),
    *("node_modules/", ".venv/", ".DS_Store"),
)
USUAL_PERMISSIONS = 0o644
_PATHS_IN_A_COMMAND = 200
_ATTRIBUTES = "* -text -filter -ident -working-tree-encoding !diff\n"
_STORE_FILES = {
    "config": "[core]\nrepositoryformatversion = 0\nfilemode = true\nsymlinks = true\nautocrlf = false\n"
    "ignorecase = false\nignorestat = false\ntrustctime = true\ncheckstat = default\nfsmonitor = false\n"
    "splitindex = false\nsparsecheckout = false\nuntrackedcache = false\nquotepath = false\ncompression = 1\n"
    f"precomposeunicode = true\nhookspath = {os.devnull}\n[index]\nskiphash = true\n[gc]\nauto = 0\n",
    "info/exclude": "".join(f"{pattern}\n" for pattern in CACHES),
    "HEAD": "ref: refs/heads/none\n",  # last: its presence says that the store is whole
}


class Snapshots:
    def __init__(self, workspace: Workspace) -> None:
        self.root = workspace.root
        self.store = workspace.folder / "snapshots.git"
        self.stored_bytes = Counter[str]()  # of each file that this object's snapshots have stored
        self.unstored: set[str] = set()  # those that they could not
        self._workspace = workspace
        self._env = {**environment(), "GIT_DIR": str(self.store), "GIT_WORK_TREE": str(self.root)}
        self._latest = self.store / "latest"  # the tree that the store's index holds

    @cached_property
    def sight(self) -> Sight:
        return Sight(self.root, self.store, self._env)

    def _git(self, *args: str, stdin: bytes = b"") -> bytes:
        return git(self.root, *args, stdin=stdin, env=self._env)

    def prepare(self) -> None:
        """Make the store ready for writing. Only for whoever has the workspace to itself."""
        if not (self.store / "sight.json").exists() or not (self.store / "HEAD").exists():
            self._workspace.prepared()
            for folder in ("objects", "refs", "info"):
                (self.store / folder).mkdir(parents=True, exist_ok=True)
            for name, content in {"info/attributes": _ATTRIBUTES, **_STORE_FILES}.items():
                (self.store / name).write_text(content)
            self.sight.save()
        (self.store / "index.lock").unlink(missing_ok=True)

    # Taking

    def take(self, also: Iterable[str] = (), hidden: Iterable[str] = ()) -> str:
        """Snapshot the files in sight. Those in `also`, and the `hidden` ones, stay in sight from now on."""
        self.sight.reload()
        if hidden := list(hidden):
            self.sight.hide(hidden)
            self.sight.save()
        also = [*also, *hidden]
        for _ in range(2):  # a file that changes while git reads it makes git fail
            with suppress(GitError):
                return self._take(also)
        return self._take(also)

    def _take(self, also: list[str]) -> str:
        modes = self.sight.modes(sorted({*self.sight.candidates(), *also}))
        links = tuple(f"{path}/" for path, mode in modes.items() if mode == LINK)
        kept = {path: mode for path, mode in modes.items() if mode and not path.startswith(links)}
        dropped = [path for path, mode in modes.items() if not mode]
        if not (kept or dropped) and (latest := self._latest_tree()):
            return latest
        self._latest.unlink(missing_ok=True)
        self._drop(dropped, kept)
        self._add(kept)
        tree = self._git("write-tree", "--missing-ok").decode().strip()
        places.write_whole(self._latest, tree.encode())
        return tree

    def _latest_tree(self) -> str:
        return self._latest.read_text() if self._latest.exists() else ""

    def _drop(self, paths: list[str], present: Iterable[str]) -> None:
        """Take the paths out of the index, and note them as gone until they are present again."""
        if paths:
            self._git("update-index", "-z", "--force-remove", "--stdin", stdin=joined(paths))
        notes = self.sight.notes
        if (gone := notes.gone.union(paths).difference(present)) != notes.gone:
            notes.gone = gone
            self.sight.save()

    def _add(self, modes: dict[str, str]) -> None:
        """Put the paths in the index. Git adds the plain ones by itself."""
        self.unstored.update(path for path, mode in modes.items() if mode == UNSTORED)
        if plain := [path for path, mode in modes.items() if mode != UNSTORED and not self.sight.link_above(path)]:
            one_pack = ["-c", "core.bigFileThreshold=0"] if len(plain) > 500 else []
            self._git(*one_pack, "update-index", "-z", "--add", "--remove", "--replace", "--stdin", stdin=joined(plain))
            self.stored_bytes |= Counter({path: size_of(self.root / path) for path in plain})
        if others := set(modes).difference(plain):
            self._git("update-index", "-z", "--index-info", stdin=_index_info(self.store_files(others)))

    def work(self, before: str, after: str) -> tuple[str, ...]:
        """List the changes that are somebody's work. Hidden files are only there for the guards."""
        found = {*self.sight.unhide(), *self.changes(before, after)}
        return tuple(sorted(found - self.sight.notes.hidden))

    def keep_private(self, paths: Iterable[str]) -> None:
        """Keep the content of these files out of every diff that people and models read."""
        attributes = self.store / "info" / "attributes"
        lines = (f"/{re.sub(r'[^A-Za-z0-9/._-]', '*', path)} -diff" for path in paths)
        attributes.write_text("\n".join(dict.fromkeys([*attributes.read_text().splitlines(), *lines, ""])))

    # Git keeps only the run bit

    def permissions(self) -> dict[str, int]:
        with suppress(FileNotFoundError):
            return dict(json.loads((self.store / "permissions.json").read_bytes()))
        return {}

    def note_permissions(self, paths: Iterable[str]) -> None:
        """Note who may read and write these files now, for when they are put back."""
        noted = self.permissions()
        for path in paths:
            with suppress(OSError):
                noted[path] = os.stat(os.path.join(self.root, path)).st_mode & 0o666
        unusual = {path: bits for path, bits in noted.items() if bits != USUAL_PERMISSIONS}
        places.write_whole(self.store / "permissions.json", json.dumps(unusual).encode())

    # Comparing

    def changes(self, before: str, after: str) -> dict[str, tuple[Entry | None, Entry | None]]:
        fields = names(self._compared("-z", "--no-renames", before, after)) if before != after else []
        found = {}
        for header, path in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, old, new, _ = header[1:].split()
            was = Entry(old_mode, old) if int(old_mode) else None
            found[path] = was, Entry(new_mode, new) if int(new_mode) else None
        return found

    def files(self, tree: str) -> Entries:
        return {path: entry for path, (_, entry) in self.changes(EMPTY_TREE, tree).items()}

    def diff(self, before: str, after: str, paths: Sequence[str] = (), binary: bool = False) -> bytes:
        options = ["--no-ext-diff", "--no-textconv", *(["--binary"] if binary else [])]
        return self._compared("-p", *options, before, after, "--", *paths)

    def _compared(self, *args: str) -> bytes:
        env = {**environment(), "GIT_DIR": str(self.store)}  # the workspace may be gone by the time that someone asks
        return git(self.store, "diff-tree", "-r", "--ignore-submodules=none", *args, env=env)

    # Single files

    def read(self, entry: Entry) -> bytes:
        return self._git("cat-file", "blob", entry.blob)

    def has(self, tree: str, path: str) -> bool:
        return bool(self._git("ls-tree", tree, "--", path))

    def store_bytes(self, mode: str, content: bytes) -> Entry:
        return Entry(mode, self._git("hash-object", "-w", "--stdin", stdin=content).decode().strip())

    def store_files(self, paths: Iterable[str]) -> Entries:
        """Store files as they are now. Each path is absolute, or starts at the root."""
        modes = self.sight.modes(paths)
        stored: Entries = dict.fromkeys(modes)
        regular = [path for path, mode in modes.items() if mode in (REGULAR, EXECUTABLE)]
        for at in range(0, len(regular), _PATHS_IN_A_COMMAND):
            some = regular[at : at + _PATHS_IN_A_COMMAND]
            blobs = self._git("hash-object", "-w", "--no-filters", "--", *some).decode().split()
            stored |= {path: Entry(modes[path] or REGULAR, blob) for path, blob in zip(some, blobs, strict=True)}
        for path, mode in modes.items():
            if mode == LINK:
                stored[path] = self.store_bytes(LINK, os.fsencode(os.readlink(self.root / path)))
            elif mode == UNSTORED:
                stored[path] = Entry(UNSTORED, self.sight.fingerprint(path))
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
        with self._scratch_index(base) as env:
            git(self.store, "update-index", "-z", "--index-info", stdin=_index_info(entries), env=env)
            return git(self.store, "write-tree", env=env).decode().strip()

    def export(self, tree: str, folder: Path) -> list[str]:
        """Write the tree into the folder. Returns the files that it holds only as fingerprints."""
        unstored = [path for path, entry in self.files(tree).items() if not are_stored(entry)]
        with self._scratch_index(self.tree_with(tree, dict.fromkeys(unstored))) as env:
            git(self.store, "checkout-index", "--all", f"--prefix={folder}/", env=env)
        return unstored


def _index_info(entries: Entries) -> bytes:
    return joined(f"{' '.join(entry or ('0', '0' * 40))}\t{path.lstrip('/')}" for path, entry in entries.items())
