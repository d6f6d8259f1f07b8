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
from untilgreen.core.merging import merged
from untilgreen.core.records import EXECUTABLE, LINK, REGULAR, UNSTORED, are_stored
from untilgreen.system import places
from untilgreen.system.git.commands import GitError, environment, git, joined, names
from untilgreen.system.git.snapshot_scope import SnapshotScope, size_of
from untilgreen.system.workspace import Workspace

EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
CACHES = (
    "__pycache__/",
    ".pytest_cache/",
    ".mypy_cache/",
    ".ruff_cache/",
    ".hypothesis/",
    "node_modules/",
    ".venv/",
    ".DS_Store",
)
USUAL_PERMISSIONS = 0o644
_PATHS_IN_A_COMMAND = 200
_MOST_LOOSE_OBJECTS = 500  # more new files than this go into one pack
_NO_ENTRY = Entry("0", "0" * 40)  # tells `update-index --index-info` to remove a path
_STORE_CONFIG = f"""\
[core]
repositoryformatversion = 0
filemode = true
symlinks = true
autocrlf = false
ignorecase = false
ignorestat = false
trustctime = true
checkstat = default
fsmonitor = false
splitindex = false
sparsecheckout = false
untrackedcache = false
quotepath = false
compression = 1
precomposeunicode = true
hookspath = {os.devnull}
[index]
skiphash = true
[gc]
auto = 0
"""
_STORE_FILES = {
    "info/attributes": "* -text -filter -ident -working-tree-encoding !diff\n",
    "config": _STORE_CONFIG,
    "info/exclude": "".join(f"{pattern}\n" for pattern in CACHES),
    "HEAD": "ref: refs/heads/none\n",  # written last, so its presence shows that the store is complete
}


class Snapshots:
    def __init__(self, workspace: Workspace) -> None:
        self.root = workspace.root
        self.store = workspace.folder / "snapshots.git"
        self.stored_bytes = Counter[str]()  # of each file that this object's snapshots have stored
        self.unstored: set[str] = set()  # the files that they could only fingerprint
        self.workspace = workspace
        self._env = {**environment(), "GIT_DIR": str(self.store), "GIT_WORK_TREE": str(self.root)}
        self._latest = self.store / "latest"  # names the tree that the store's index holds

    @cached_property
    def sight(self) -> SnapshotScope:
        return SnapshotScope(self.root, self.store, self._env)

    def _git(self, *args: str, stdin: bytes = b"") -> bytes:
        return git(self.root, *args, stdin=stdin, env=self._env)

    def query(self, *args: str, stdin: bytes = b"") -> bytes:
        """Run a git command that reads only the store, and so works even if the workspace is gone."""
        env = {**environment(), "GIT_DIR": str(self.store)}
        return git(self.store, *args, stdin=stdin, env=env)

    def prepare(self) -> None:
        """Make the store ready for writing. The caller must be the only process that uses the workspace."""
        if not (self.store / "sight.json").exists() or not (self.store / "HEAD").exists():
            self.workspace.prepared()
            for folder in ("objects", "refs", "info"):
                (self.store / folder).mkdir(parents=True, exist_ok=True)
            for name, content in _STORE_FILES.items():
                (self.store / name).write_text(content)
            self.sight.save()
        (self.store / "index.lock").unlink(missing_ok=True)

    # Taking

    def take(self, also: Iterable[str] = (), hidden: Iterable[str] = ()) -> str:
        """Take a snapshot, and return its tree. From now on snapshots also hold `also` and `hidden`.

        `hidden` names more unlisted files (see snapshot_scope).
        """
        self.sight.reload()
        unlisted = list(hidden)
        if unlisted:
            self.sight.add_unlisted(unlisted)
            self.sight.save()
        tree = self._take_patiently([*also, *unlisted])
        self.workspace.require_own_branch()  # so that the tree is known to hold no file of another branch
        return tree

    def _take_patiently(self, also: list[str]) -> str:
        for _ in range(2):  # a file that changes while git reads it makes git fail
            with suppress(GitError):
                return self._take(also)
        return self._take(also)

    def _take(self, also: list[str]) -> str:
        modes = self.sight.modes(sorted({*self.sight.candidates(), *also}))
        link_prefixes = tuple(f"{path}/" for path, mode in modes.items() if mode == LINK)
        present = {}
        deleted = []
        for path, mode in modes.items():
            if not mode:
                deleted.append(path)
            elif not path.startswith(link_prefixes):
                present[path] = mode
        latest = self.latest_tree()
        if latest and not present and not deleted:
            return latest
        self._latest.unlink(missing_ok=True)
        self._drop(deleted, present)
        self._add(present)
        tree = self._git("write-tree", "--missing-ok").decode().strip()
        places.write_whole(self._latest, tree.encode())
        return tree

    def latest_tree(self) -> str:
        return self._latest.read_text() if self._latest.exists() else ""

    def _drop(self, paths: list[str], present: Iterable[str]) -> None:
        """Take the paths out of the index, and note them as gone until they are present again."""
        if paths:
            self._git("update-index", "-z", "--force-remove", "--stdin", stdin=joined(paths))
        notes = self.sight.notes
        gone = notes.gone.union(paths).difference(present)
        if gone != notes.gone:
            notes.gone = gone
            self.sight.save()

    def _add(self, modes: dict[str, str]) -> None:
        """Put the paths in the index. Git cannot add fingerprints or files behind a link, so we build those entries."""
        ordinary = []
        special = []
        for path, mode in modes.items():
            if mode == UNSTORED:
                self.unstored.add(path)
            if mode == UNSTORED or self.sight.link_above(path):
                special.append(path)
            else:
                ordinary.append(path)
        if ordinary:
            one_pack = ["-c", "core.bigFileThreshold=0"] if len(ordinary) > _MOST_LOOSE_OBJECTS else []
            update = ["update-index", "-z", "--add", "--remove", "--replace", "--stdin"]
            self._git(*one_pack, *update, stdin=joined(ordinary))
            self.stored_bytes |= Counter({path: size_of(self.root / path) for path in ordinary})
        if special:
            self._git("update-index", "-z", "--index-info", stdin=_index_info(self.store_files(special)))

    def work(self, before: str, after: str) -> tuple[str, ...]:
        """List the changes that are somebody's work. Unlisted files are held only for the guards."""
        found = {*self.sight.unhide(), *self.changes(before, after)}
        return tuple(sorted(found - self.sight.notes.hidden))

    def keep_private(self, paths: Iterable[str]) -> None:
        """Keep the content of these files out of every diff that people and models read."""
        self._write_attributes([*self._attributes(), *map(_no_diff_attribute, paths)])

    def make_public(self, paths: Iterable[str]) -> None:
        """Undo `keep_private`."""
        attributes = self._attributes()
        if len(attributes) > 1:  # the first line is for every file
            unwanted = set(map(_no_diff_attribute, paths))
            self._write_attributes([line for line in attributes if line not in unwanted])

    def _attributes(self) -> list[str]:
        return (self.store / "info" / "attributes").read_text().splitlines()

    def _write_attributes(self, lines: list[str]) -> None:
        content = "".join(f"{line}\n" for line in dict.fromkeys(lines))
        places.write_whole(self.store / "info" / "attributes", content.encode())

    # Permissions, of which git keeps only the executable bit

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
        """Map each changed path to its old and its new entry."""
        if before == after:
            return {}
        fields = names(self._diff_tree("-z", "--no-renames", before, after))
        found = {}
        for header, path in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, old_blob, new_blob, _ = header.removeprefix(":").split()
            found[path] = (_entry(old_mode, old_blob), _entry(new_mode, new_blob))
        return found

    def files(self, tree: str) -> Entries:
        return {path: entry for path, (_, entry) in self.changes(EMPTY_TREE, tree).items()}

    def diff(self, before: str, after: str, paths: Sequence[str] = (), binary: bool = False) -> bytes:
        options = ["--no-ext-diff", "--no-textconv"]
        if binary:
            options.append("--binary")
        return self._diff_tree("-p", *options, before, after, "--", *paths)

    def _diff_tree(self, *args: str) -> bytes:
        return self.query("diff-tree", "-r", "--ignore-submodules=none", *args)

    # Single files

    def read(self, entry: Entry) -> bytes:
        return self.query("cat-file", "blob", entry.blob)

    def has(self, tree: str, path: str) -> bool:
        return bool(self._git("ls-tree", tree, "--", path))

    def store_bytes(self, mode: str, content: bytes) -> Entry:
        return Entry(mode, self._git("hash-object", "-w", "--stdin", stdin=content).decode().strip())

    def merge(self, base: Entry | None, first: Entry | None, second: Entry | None) -> Entry | None:
        """Store a version that has both edits of `base`. Returns None if the edits do not go together."""
        if not (base and first and second):
            return None
        if not {base.mode, first.mode, second.mode} <= {REGULAR, EXECUTABLE}:
            return None
        content = merged(self.read(base), self.read(first), self.read(second))
        if content is None:
            return None
        mode = first.mode if second.mode == base.mode else second.mode
        return self.store_bytes(mode, content)

    def store_files(self, paths: Iterable[str]) -> Entries:
        """Store files as they are now. Each path is absolute, or relative to the root."""
        modes = self.sight.modes(paths)
        regular = [path for path, mode in modes.items() if mode in (REGULAR, EXECUTABLE)]
        blobs = self._store_regular_files(regular)
        stored: Entries = {}
        for path, mode in modes.items():
            if mode is None:
                stored[path] = None
            elif mode == LINK:
                target = os.readlink(self.root / path)
                stored[path] = self.store_bytes(LINK, os.fsencode(target))
            elif mode == UNSTORED:
                stored[path] = Entry(UNSTORED, self.sight.fingerprint(path))
            else:
                stored[path] = Entry(mode, blobs[path])
        return stored

    def _store_regular_files(self, paths: list[str]) -> dict[str, str]:
        blobs = []
        for start in range(0, len(paths), _PATHS_IN_A_COMMAND):
            batch = paths[start : start + _PATHS_IN_A_COMMAND]
            blobs += self._git("hash-object", "-w", "--no-filters", "--", *batch).decode().split()
        return dict(zip(paths, blobs, strict=True))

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
        """Write the tree into the folder. Returns the files that the tree holds only as fingerprints."""
        files = self.files(tree)
        unstored = [path for path, entry in files.items() if not are_stored(entry)]
        with self._scratch_index(self.tree_with(tree, dict.fromkeys(unstored))) as env:
            git(self.store, "checkout-index", "--all", f"--prefix={folder}/", env=env)
        for path, permissions in self.permissions().items():
            entry = files.get(path)
            if entry and entry.mode in (REGULAR, EXECUTABLE):
                (folder / path).chmod(file_mode(entry, permissions))
        return unstored


def file_mode(entry: Entry, permissions: int) -> int:
    """Add the executable bits to the noted permissions: whoever may read a program may run it."""
    if entry.mode == EXECUTABLE:
        return permissions | (permissions & 0o444) >> 2
    return permissions


def _no_diff_attribute(path: str) -> str:
    pattern = re.sub(r"[^A-Za-z0-9/._-]", "*", path)  # a wildcard needs no quoting
    return f"/{pattern} -diff"


def _entry(mode: str, blob: str) -> Entry | None:
    """Read one side of a diff, where an absent file has the mode 000000."""
    return Entry(mode, blob) if int(mode) else None


def _index_info(entries: Entries) -> bytes:
    lines = []
    for path, entry in entries.items():
        mode, blob = entry or _NO_ENTRY
        lines.append(f"{mode} {blob}\t{path.lstrip('/')}")
    return joined(lines)
