"""Watched files: tests and runner settings. The agent may change them, but a green must hold without that."""

import os
import re
from collections.abc import Callable, Container, Iterable
from typing import NamedTuple

from untilgreen.system.snapshots import LINK, Entry, Snapshots
from untilgreen.verify import conventions
from untilgreen.verify.frozen import Entries


class Edits(NamedTuple):
    changed: Entries  # what to put in place of each edited test and configuration file
    new_tests: list[str]

    @property
    def originals(self) -> Entries:
        return {**dict.fromkeys(self.new_tests), **self.changed}


def hidden_files(snapshots: Snapshots, more_patterns: list[str]) -> list[str]:
    """Files that can steer a check although git ignores them."""
    found = snapshots.unseen(conventions.SEARCHED, conventions.NOT_SEARCHED)
    if more_patterns:  # the user's own globs reach into build folders too
        inside = [f"{pattern.rstrip('/')}/**" for pattern in more_patterns if pattern[0] != "!"]
        found += snapshots.unseen([*more_patterns, *inside], ("__pycache__/", "node_modules/", ".venv/"))
    return found + conventions.startup_hooks(snapshots.root)


def edits(
    snapshots: Snapshots,
    originals: str,
    trees: Iterable[str],
    exempt: Callable[[str], bool],
    named: Container[str],
    protected: conventions.Globs,
) -> Edits:
    """What differs from the originals in any of `trees`. `named` are the files that the check's command names."""
    changes = {path: change for tree in trees for path, change in snapshots.changes(originals, tree).items()}
    new_manifests = [path for path, (old, _) in changes.items() if not old and conventions.kind(path) == "manifest"]
    new_packages = {
        folder for folder in map(os.path.dirname, new_manifests) if folder and not snapshots.has(originals, folder)
    }
    asks_for_a_test = any(
        not old and path in named and conventions.is_test_code(path) for path, (old, _) in changes.items()
    )
    found = Edits({}, [])
    for path, (old, new) in changes.items():
        kind = conventions.kind(path) or ("test" if old and path in named and conventions.judges(path) else None)
        if path in protected or (old is None and conventions.shadows_runner(snapshots.root, path)):
            kind = "configuration"
        elif kind != "test" and os.path.dirname(path) in new_packages and not path.endswith(".py"):
            continue  # a new package's settings govern no original test, but a conftest.py may
        if kind is None or exempt(path):
            continue
        if kind == "test" and old is None:
            # Without a file that it names, or that file's helpers, the check would stop before any original test.
            if path not in named and (conventions.is_test_code(path) or not asks_for_a_test):
                found.new_tests.append(path)
            continue
        original = old
        if kind == "manifest" and new and LINK not in (new.mode, old and old.mode):
            original = _merged_manifest(snapshots, path, old, new)
        if original != new:
            found.changed[path] = original
    return found


def only_extended(snapshots: Snapshots, path: str, original: Entry | None) -> bool:
    """Whether the file is new, or has gained only imports and lines at its end."""
    now = snapshots.on_disk(path)
    if original is None or now is None:
        return original is None
    before, after = (re.sub(rb"(?m)^((import|from) .*)?\r?\n", b"", snapshots.read(entry)) for entry in (original, now))
    return after.startswith(before)


def _merged_manifest(snapshots: Snapshots, path: str, old: Entry | None, new: Entry) -> Entry | None:
    from untilgreen.verify.manifests import with_original_settings

    content = with_original_settings(os.path.basename(path), old and snapshots.read(old), snapshots.read(new))
    return None if content is None else snapshots.keep(new.mode, content)
