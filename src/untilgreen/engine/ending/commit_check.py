"""Decide whether a commit passes the check by itself, as it would have to in a clone."""

import os
from collections.abc import Collection
from functools import partial

from untilgreen.core import Entries, text
from untilgreen.core.records import are_stored
from untilgreen.engine.ending import commit_files
from untilgreen.engine.run import Run
from untilgreen.judge.check import own_writes
from untilgreen.judge.files import conventions, frozen
from untilgreen.system import named_paths
from untilgreen.system.git import overlay
from untilgreen.system.git.commands import stored_in
from untilgreen.system.git.worktrees import MOST_TO_SET_ASIDE, TOOLS_OWN


class NotCommitted(Exception):
    """No commit can be made. `cause` and `cure` go into the run's reason, `detail` into its `commit_note`."""

    def __init__(self, cause: str, detail: str, cure: str) -> None:
        super().__init__(detail)
        self.cause = cause
        self.detail = detail
        self.cure = cure


class CommitCheck:
    """Runs the check on a commit's files, unless the check has already passed on exactly those files."""

    def __init__(self, run: Run, dirty_at_start: Collection[str]) -> None:
        self._run = run
        self._root = run.workspace.root
        self._snapshots = run.checkout.snapshots
        # A file that was there before the run may be the user's source, which the check only reformatted.
        self._check_outputs = run.state.baseline.check_outputs.difference(dirty_at_start)
        self._check_inputs = _files_of_the_check(run)
        self._checked_tree = run.state.tree
        self._passed: list[Entries] = [{}]  # each as its differences from the checked tree
        self._left_in_place: set[str] = set()
        self.new_ignored_files = self._find_new_ignored_files()

    def _find_new_ignored_files(self) -> list[str]:
        ignored = set(self._snapshots.sight.newly_ignored(TOOLS_OWN))
        committed = stored_in(self._root, commit_files.head_or_empty_tree(self._root))
        paths = sorted(ignored.difference(committed))
        if len(paths) > MOST_TO_SET_ASIDE:
            self._left_in_place.update(paths)
            return []
        return paths

    @property
    def left_in_place(self) -> list[str]:
        """The files outside the commit that are too large or too many to be set aside for the check."""
        return sorted(self._left_in_place)

    def replacements(self, commit: str, plus: Collection[str] = ()) -> Entries:
        """Work out which files to replace or remove, so that the working tree is that of `commit`.

        The files in `plus` stay as they are: they are about to be committed on top of `commit`.
        """
        present = self._snapshots.files(self._run.checkout.snapshot())
        replacements: Entries = dict.fromkeys(self.new_ignored_files)
        for path, version in commit_files.differences(self._root, commit, set(present)).items():
            if path in plus:
                continue
            if version is None and self._stays_beside_the_commit(path):
                continue
            if are_stored(present.get(path)):
                replacements[path] = version.store(self._snapshots) if version else None
            else:
                self._left_in_place.add(path)
        return replacements

    def _stays_beside_the_commit(self, path: str) -> bool:
        """Whether an uncommitted file belongs to the check, or to the user's environment as an ignored `.env` does."""
        if path in self._check_inputs or path in self._check_outputs:
            return True
        sight = self._snapshots.sight
        return path in sight.notes.hidden or sight.may_be_the_users(path) or bool(sight.link_above(path))

    def has_passed(self, replacements: Entries) -> bool:
        return self._differences_from_the_checked_tree(replacements) in self._passed

    def _differences_from_the_checked_tree(self, replacements: Entries) -> Entries:
        tree = self._snapshots.tree_with(self._run.checkout.snapshot(), replacements)
        differences: Entries = dict.fromkeys(self.new_ignored_files)  # no snapshot holds these
        for path, (_, entry) in self._snapshots.changes(self._checked_tree, tree).items():
            if path not in self._check_outputs or path in replacements:
                differences[path] = entry
        return differences

    def regenerated(self, candidates: set[str], replacements: Entries) -> set[str]:
        """Find the candidates that the check itself brings up to date, if it runs with these replacements.

        The other candidates were edited by a person while the check ran.
        """
        present = overlay.current(self._snapshots, candidates)
        differences = self._differences_from_the_checked_tree(replacements)
        failure, written = self._check_with(replacements, outdated=candidates)
        regenerated = overlay.in_both(written, present)
        if not (failure or regenerated):
            self._passed.append(differences)
        return regenerated

    def require_green(self, replacements: Entries, cure: str) -> None:
        """Raise NotCommitted if the check is red with these replacements."""
        differences = self._differences_from_the_checked_tree(replacements)
        if differences in self._passed:
            return
        failure, _ = self._check_with(replacements)
        if failure:
            paths = text.listed(sorted(differences))
            detail = f"the commit differs from the checked files in {paths}, and its check is red ({failure})."
            raise NotCommitted("the commit would fail the check by itself", detail, cure)
        self._passed.append(differences)

    def _check_with(self, replacements: Entries, outdated: Collection[str] = ()) -> tuple[str, Entries]:
        """Run the check with these replacements. Returns how it failed, if it did, and which of them were rewritten."""
        run = self._run
        before = overlay.current(self._snapshots, replacements)
        with run.checkout.overlay(replacements) as notices:
            own_writes.mark_as_outdated(run.checkout, outdated)
            evidence, _ = run.checks().run_with_retries(run.state.baseline, "commit")
            afterwards = overlay.current(self._snapshots, replacements)
        written = {path: entry for path, entry in afterwards.items() if entry != replacements[path]}
        overwritten = {path: written[path] for path in notices.keys() & written.keys()}
        for path in self.new_ignored_files:
            overwritten.pop(path, None)
        baseline = run.state.baseline
        check = partial(run.checks().run, baseline, "commit")
        by_the_check = own_writes.by_the_check(run.checkout, check, replacements, overwritten, baseline.check_outputs)
        self._restore({path: before[path] for path in by_the_check})
        run.note(*(notices[path] for path in overwritten if path not in by_the_check))
        return "" if evidence.green else evidence.failure, written

    def _restore(self, versions: Entries) -> None:
        """Bring back the user's version of each replaced file that the check has overwritten."""
        if not versions:
            return
        run = self._run
        patch = run.logs.folder() / "commit-check.patch"
        run.checkout.restore(versions, patch)
        unexpected = sorted(versions.keys() - run.state.baseline.check_outputs)
        if unexpected:
            paths = text.listed(unexpected)
            run.note(f"Put back your version of {paths}. What the commit's check wrote there is in {patch}")


def _files_of_the_check(run: Run) -> set[str]:
    """List the check's scripts, loop.toml, and the test files that the check's commands name."""
    paths = set(run.state.baseline.frozen)
    for command in run.settings.checks:
        for path, is_run in named_paths(command, run.checkout.cwd):
            name = frozen.name_of(path, run.workspace.root)
            if os.path.isfile(path) and (is_run or conventions.judges(name)):
                paths.add(name)
    return paths
