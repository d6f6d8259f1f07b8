"""Which files the guards cover, and how they stand. Frozen ones may not change; watched ones may."""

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
from untilgreen.judge.files.ignored_files import HiddenFiles
from untilgreen.judge.languages import inline_tests
from untilgreen.judge.languages.manifests import with_original_settings
from untilgreen.system import Checkout, Snapshots, named_paths

Changes = Mapping[str, tuple[Entry | None, Entry | None]]  # each file's old version and its new one


class FrozenChanges(NamedTuple):
    """The frozen files and the rubric's tags that were changed, each with what it should be."""

    files: Entries
    tags: dict[str, str | None]

    @property
    def names(self) -> list[str]:
        return [*sorted(self.files), *(rubric.TAG_NAME + name for name in self.tags)]


class GuardedFiles:
    def __init__(self, checkout: Checkout, settings: Settings) -> None:
        self.checkout, self.settings, self.snapshots = checkout, settings, checkout.snapshots
        self.protected = Globs(settings.protect, checkout.root, checkout.cwd)
        self.allowed = Globs(settings.allow, checkout.root, checkout.cwd)
        self.hidden = HiddenFiles(checkout, self.protected, self.allowed)

    @cached_property
    def named(self) -> set[str]:
        """The workspace's files that the check's commands name."""
        paths = (path for check in self.settings.checks for path, _ in named_paths(check, self.checkout.cwd))
        return {name for path in paths if not os.path.isabs(name := frozen.name_of(path, self.checkout.root))}

    def project(self) -> project.Project:
        try:
            return project.load(self.checkout.root, self.checkout.cwd)
        except UsageError:  # it was read at the start; a later slip in it must not end the run
            return project.Project(self.checkout.cwd)

    def to_freeze(self, check_outputs: Collection[str], acceptance: Iterable[str] = ()) -> Entries:
        root, cwd = self.checkout.root, self.checkout.cwd
        paths = frozen.deciding_files(self.settings.checks, root, cwd, self.project())
        paths += frozen.measuring_files(self.settings.measure, root, cwd) if self.settings.measure else []
        paths += [path for path in acceptance if conventions.kind(path)]  # a source file with tests stays watched
        inputs = (path for path in paths if path not in check_outputs)
        return self.snapshots.store_files(path for path in inputs if path not in self.allowed)

    def rubric_to_pin(self) -> tuple[dict[str, str], str]:
        """Find the rubric's tags, and the latest commit that has one."""
        tags = rubric.tags(self.checkout.root) if self.project().tickets else {}
        return tags, rubric.latest_commit(self.checkout.root) if tags else ""

    def is_frozen(self, path: str, baseline: Baseline) -> bool:
        return (path in baseline.frozen or path in self.protected) and path not in self.allowed

    def frozen_changes(self, baseline: Baseline, before: str, after: str, by_check: bool = False) -> FrozenChanges:
        """Find what changed among the frozen files. `before` is a snapshot known to be clean, `after` the present."""
        wanted = self._protected_changes(baseline, before, after, by_check)
        # These go by their bytes, since they may be ignored or lie outside the workspace.
        for path, found in self.snapshots.store_files(baseline.frozen).items():
            expected = baseline.doubted.get(path, baseline.frozen[path])
            wanted.pop(path, None)
            if found != expected:
                wanted[path] = expected
        moved = rubric.moved_tags(self.checkout.root, baseline.rubric) if baseline.rubric and not by_check else []
        tags = {name: baseline.rubric.get(name) for name in moved if rubric.TAG_NAME + name not in baseline.doubted}
        return FrozenChanges({path: entry for path, entry in wanted.items() if path not in self.allowed}, tags)

    def _protected_changes(self, baseline: Baseline, before: str, after: str, by_check: bool) -> Entries:
        changes = self.snapshots.changes(before, after) if self.protected.patterns else {}
        # A check may write under a protected folder, whoever runs it. Such files are watched instead.
        own = {path for path, (old, _) in changes.items() if path in baseline.check_outputs or (by_check and not old)}
        return {path: old for path, (old, _) in changes.items() if path in self.protected and path not in own}

    def undo(self, changes: FrozenChanges, patch: Path) -> list[str]:
        """Take the changes back, having saved them in the patch. Returns the files for which that cannot be done."""
        rubric.restore_tags(self.checkout.root, changes.tags, patch)
        return self.checkout.restore(changes.files, patch) if changes.files else []


class Edits(NamedTuple):
    changed: Entries  # what to put in place of each edited test and configuration file
    new_tests: list[str]
    unstored: list[str]  # edits to files that can be neither put back nor set aside

    @property
    def taken_back(self) -> Entries:
        return {**dict.fromkeys(self.new_tests), **self.changed}


def watched_edits(files: GuardedFiles, baseline: Baseline, trees: Iterable[str]) -> Edits:
    """Find what differs from the originals in any of the trees. A frozen file that is in doubt is watched too."""
    snapshots, edits = files.snapshots, Edits({}, [], [])
    changes = {path: change for tree in trees for path, change in snapshots.changes(baseline.originals, tree).items()}
    kinds = _kinds(files, baseline, changes)
    for path, kind in kinds.items():
        old, new = changes[path]
        if not are_stored(old, new):
            edits.unstored.append(path)
            edits.changed[path] = old
        elif kind == "test" and old is None:
            edits.new_tests.append(path)
        elif (original := _guarded_part_put_back(snapshots, path, kind, old, new)) != new:
            edits.changed[path] = original
    in_doubt = [path for path in baseline.doubted if path in baseline.frozen and path not in files.allowed]
    edits.changed.update({path: baseline.frozen[path] for path in in_doubt})
    return edits._replace(new_tests=_to_set_aside(edits.new_tests, files.named))


def _kinds(files: GuardedFiles, baseline: Baseline, changes: Changes) -> dict[str, str]:
    outputs = baseline.check_outputs - baseline.touched
    new_packages = _new_packages(files.snapshots, baseline, changes)
    kinds = {path: _kind(files, path, old is None, new_packages) for path, (old, _) in changes.items()}
    for path, versions in changes.items():
        if not kinds[path] and inline_tests.may_have(path) and all(versions) and are_stored(*versions):
            kinds[path] = "inline"
    return {path: kind for path, kind in kinds.items() if kind and path not in outputs and path not in files.allowed}


def _new_packages(snapshots: Snapshots, baseline: Baseline, changes: Changes) -> set[str]:
    """Find the new folders that have a manifest of their own."""
    new_manifests = [path for path, (old, _) in changes.items() if not old and conventions.kind(path) == "manifest"]
    folders = filter(None, map(os.path.dirname, new_manifests))
    return {folder for folder in folders if not snapshots.has(baseline.originals, folder)}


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
    """Leave a test that the check names in place, with its helpers: without them it would stop before any other."""
    if any(path in named and conventions.is_test_code(path) for path in new_tests):
        new_tests = [path for path in new_tests if conventions.is_test_code(path)]
    return [path for path in new_tests if path not in named]


def with_tests_of(tests: Entry, code: Entry, snapshots: Snapshots) -> Entry:
    """Store one version of a source file with the tests that another version holds."""
    return snapshots.store_bytes(code.mode, inline_tests.with_tests_of(snapshots.read(tests), snapshots.read(code)))


def old_code_with_new_tests(path: str, old: Entry | None, new: Entry | None, snapshots: Snapshots) -> Entry | None:
    """Take back a change to a file of the product, but for the tests that live in it."""
    return with_tests_of(new, old, snapshots) if old and new and inline_tests.may_have(path) else old


def _guarded_part_put_back(
    snapshots: Snapshots, path: str, kind: str, old: Entry | None, new: Entry | None
) -> Entry | None:
    """Make the version to check with. Of a manifest and of a source file with tests, only a part is guarded."""
    if kind not in ("manifest", "inline") or new is None or LINK in (new.mode, old and old.mode):
        return old
    if old and kind == "inline":
        return with_tests_of(old, new, snapshots)
    content = with_original_settings(os.path.basename(path), old and snapshots.read(old), snapshots.read(new))
    return None if content is None else snapshots.store_bytes(new.mode, content)
