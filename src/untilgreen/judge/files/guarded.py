"""Find the guarded files and their changes. A frozen file may not change; a watched file may."""

import os
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from untilgreen.config import project
from untilgreen.core import Baseline, Entries, Entry, Settings, UsageError
from untilgreen.core.records import LINK, are_stored
from untilgreen.judge.files import conventions, frozen, rubric
from untilgreen.judge.files.conventions import Globs
from untilgreen.judge.files.ignored_files import IgnoredFiles
from untilgreen.judge.following.edits import EditedParts, edited_parts
from untilgreen.judge.languages import inline_tests
from untilgreen.judge.languages.harmless_edits import is_only_tidied
from untilgreen.judge.languages.manifests import with_original_settings
from untilgreen.system import Checkout, Snapshots, named_paths

Changes = Mapping[str, tuple[Entry | None, Entry | None]]  # each file's old and new version


class FrozenChanges(NamedTuple):
    """The frozen files and the rubric's tags that were changed, each with its original value."""

    files: Entries
    tags: dict[str, str | None]

    @property
    def names(self) -> list[str]:
        return [*sorted(self.files), *(rubric.TAG_NAME + name for name in self.tags)]


class GuardedFiles:
    def __init__(self, checkout: Checkout, settings: Settings) -> None:
        self.checkout = checkout
        self.settings = settings
        self.snapshots = checkout.snapshots
        self.protected = Globs(settings.protect, checkout.root, checkout.cwd)
        self.allowed = Globs(settings.allow, checkout.root, checkout.cwd)
        self.ignored = IgnoredFiles(checkout, self.protected, self.allowed)

    @cached_property
    def named(self) -> set[str]:
        """The workspace's files that the check's commands name."""
        names = set()
        for check in self.settings.checks:
            for path, _ in named_paths(check, self.checkout.cwd):
                names.add(frozen.name_of(path, self.checkout.root))
        return {name for name in names if not os.path.isabs(name)}

    def project(self) -> project.Project:
        try:
            return project.load(self.checkout.root, self.checkout.cwd)
        except UsageError:  # loop.toml was valid at the start, and a later mistake there must not end the run
            return project.Project(self.checkout.cwd)

    def to_freeze(self, check_outputs: Collection[str], written_tests: Iterable[str] = ()) -> Entries:
        root = self.checkout.root
        cwd = self.checkout.cwd
        paths = frozen.deciding_files(self.settings.checks, root, cwd, self.project())
        if self.settings.measure:
            paths += frozen.measuring_files(self.settings.measure, root, cwd)
        paths = [path for path in paths if path not in self.allowed]
        # A source file with tests stays watched.
        paths += [path for path in written_tests if not inline_tests.may_have(path) or conventions.kind(path)]
        return self.snapshots.store_files(path for path in paths if path not in check_outputs)

    def rubric_to_pin(self) -> tuple[dict[str, str], str]:
        """Find the rubric's tags, and the latest tagged commit."""
        tags = rubric.tags(self.checkout.root) if self.project().tickets else {}
        commit = rubric.latest_commit(self.checkout.root) if tags else ""
        return tags, commit

    def is_frozen(self, path: str, baseline: Baseline) -> bool:
        is_listed = path in baseline.frozen or path in self.protected
        return is_listed and not self._is_lifted(path, baseline)

    def _is_lifted(self, path: str, baseline: Baseline) -> bool:
        return path in self.allowed and path not in baseline.written_tests

    def _is_only_formatted(self, path: str, expected: Entry | None, found: Entry | None) -> bool:
        if not (expected and found and are_stored(expected, found)) or expected.mode != found.mode:
            return False
        return is_only_tidied(path, self.snapshots.read(expected), self.snapshots.read(found))

    def frozen_changes(self, baseline: Baseline, before: str, after: str, by_check: bool = False) -> FrozenChanges:
        """Find what changed among the frozen files. `before` is a snapshot known to be clean, `after` the present."""
        wanted = self._protected_changes(baseline, before, after, by_check)
        # These files are compared by content, not through snapshots, since they may be ignored or lie outside.
        for path, found in self.snapshots.store_files(baseline.frozen).items():
            expected = baseline.doubted.get(path, baseline.frozen[path])
            wanted.pop(path, None)
            if found == expected:
                continue
            # A red test can hide that the project's formatter rejects it, so the worker may format written tests.
            if not (path in baseline.written_tests and self._is_only_formatted(path, expected, found)):
                wanted[path] = expected
        files = {path: entry for path, entry in wanted.items() if not self._is_lifted(path, baseline)}
        return FrozenChanges(files, {} if by_check else self._moved_tags(baseline))

    def _moved_tags(self, baseline: Baseline) -> dict[str, str | None]:
        if not baseline.rubric:
            return {}
        moved = rubric.moved_tags(self.checkout.root, baseline.rubric)
        return {name: baseline.rubric.get(name) for name in moved if rubric.TAG_NAME + name not in baseline.doubted}

    def _protected_changes(self, baseline: Baseline, before: str, after: str, by_check: bool) -> Entries:
        if not self.protected.patterns:
            return {}
        originals = {}
        for path, (old, _) in self.snapshots.changes(before, after).items():
            # A check may write under a protected folder, whoever runs the check. Such files are watched instead.
            is_check_output = path in baseline.check_outputs or (by_check and not old)
            if path in self.protected and not is_check_output:
                originals[path] = old
        return originals

    def undo(self, changes: FrozenChanges, patch: Path) -> list[str]:
        """Save the changes in the patch, and undo them. Returns the files that cannot be restored."""
        rubric.restore_tags(self.checkout.root, changes.tags, patch)
        return self.checkout.restore(changes.files, patch) if changes.files else []


class Edits(NamedTuple):
    changed: Entries  # what to put in place of each edited test and configuration file
    new_tests: list[str]
    unstored: list[str]  # edits to files that can be neither put back nor set aside
    followed: EditedParts  # the changed files that are part of the check, although no convention names them

    def is_inline(self, path: str) -> bool:
        """Whether the file is the product's, and only the tests inside it are watched."""
        return self.followed.kinds.get(path) == "inline"

    @property
    def of_the_check(self) -> set[str]:
        """The followed files that hold none of the product's code."""
        return {path for path in self.followed.kinds if not self.is_inline(path)}

    @property
    def taken_back(self) -> Entries:
        return {**dict.fromkeys(self.new_tests), **self.changed}


def watched_edits(files: GuardedFiles, baseline: Baseline, trees: Iterable[str]) -> Edits:
    """Find what differs from the originals in any of the trees. A frozen file that is in doubt is watched too."""
    snapshots = files.snapshots
    changes: dict[str, tuple[Entry | None, Entry | None]] = {}
    for tree in trees:
        changes.update(snapshots.changes(baseline.originals, tree))
    outputs = baseline.check_outputs - baseline.touched
    watchable = {path: changes[path] for path in changes if path not in outputs and path not in files.allowed}
    kinds = _kinds_by_name(files, watchable, _new_packages(snapshots, baseline, changes))
    others = {path: new for path, (_, new) in watchable.items() if not (path in kinds or conventions.kind(path))}
    followed = edited_parts(files.checkout, baseline, files.settings.checks, others)

    edits = Edits({}, [], [], followed)
    for path, kind in (kinds | followed.kinds).items():
        old, new = changes[path]
        if kind == "inline" and not (new and are_stored(old, new)):
            continue  # the guard on tests by name notices what has gone
        if not are_stored(old, new):
            edits.unstored.append(path)
            edits.changed[path] = old
        elif kind == "test" and old is None:
            edits.new_tests.append(path)
        else:
            original = _guarded_part_put_back(snapshots, path, kind, old, new)
            if original != new:
                edits.changed[path] = original
    for path in baseline.doubted:
        if path in baseline.frozen and path not in files.allowed:
            edits.changed[path] = baseline.frozen[path]
    return edits._replace(new_tests=_to_set_aside(edits.new_tests, files.named))


def _kinds_by_name(files: GuardedFiles, changes: Changes, new_packages: set[str]) -> dict[str, str]:
    """Classify the changed files that a convention, a glob or the command itself names."""
    kinds = {}
    for path, (old, _) in changes.items():
        if kind := _kind(files, path, old is None, new_packages):
            kinds[path] = kind
    return kinds


def _new_packages(snapshots: Snapshots, baseline: Baseline, changes: Changes) -> set[str]:
    """Find the new folders that have a manifest of their own."""
    folders = set()
    for path, (old, _) in changes.items():
        folder = os.path.dirname(path)
        is_a_new_manifest = not old and conventions.kind(path) == "manifest"
        if is_a_new_manifest and folder and not snapshots.has(baseline.originals, folder):
            folders.add(folder)
    return folders


def _kind(files: GuardedFiles, path: str, is_new: bool, new_packages: set[str]) -> str | None:
    if path in files.protected or (is_new and conventions.shadows_runner(files.checkout.root, path)):
        return "configuration"
    kind = conventions.kind(path)
    if kind is None:
        return "test" if not is_new and path in files.named and conventions.judges(path) else None
    # A new package's settings govern no original test, but a conftest.py may.
    is_harmless = kind != "test" and os.path.dirname(path) in new_packages and not path.endswith(".py")
    return None if is_harmless else kind


def _to_set_aside(new_tests: list[str], named: set[str]) -> list[str]:
    """Choose the new tests to set aside.

    A test that the check names stays, with the helper files. Without them the check would stop before any other test.
    """
    if any(path in named and conventions.is_test_code(path) for path in new_tests):
        new_tests = [path for path in new_tests if conventions.is_test_code(path)]
    return [path for path in new_tests if path not in named]


def with_tests_of(path: str, tests: Entry, code: Entry, snapshots: Snapshots) -> Entry:
    """Store one version of a source file with the tests that another version holds."""
    content = inline_tests.with_tests_of(snapshots.read(tests), snapshots.read(code), path)
    return snapshots.store_bytes(code.mode, content)


def old_code_with_new_tests(path: str, old: Entry | None, new: Entry | None, snapshots: Snapshots) -> Entry | None:
    """Undo a change to a file of the product, but keep the file's new inline tests."""
    if old and new and inline_tests.may_have(path):
        return with_tests_of(path, tests=new, code=old, snapshots=snapshots)
    return old


def _guarded_part_put_back(
    snapshots: Snapshots, path: str, kind: str, old: Entry | None, new: Entry | None
) -> Entry | None:
    """Make the version to check with. Of a manifest and of a source file with tests, only a part is guarded."""
    if kind not in ("manifest", "inline") or new is None:
        return old
    if new.mode == LINK or (old and old.mode == LINK):
        return old
    if old and kind == "inline":
        return with_tests_of(path, old, new, snapshots)
    original = snapshots.read(old) if old else None
    content = with_original_settings(os.path.basename(path), original, snapshots.read(new))
    return None if content is None else snapshots.store_bytes(new.mode, content)
