"""What the guards look at: a tree whose check has run. What is costly to know is found when a guard first asks."""

from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

from untilgreen.core import Baseline, Entries, Entry, Texts
from untilgreen.core.done.exemptions import Exemptions
from untilgreen.core.records import Suspect, are_stored
from untilgreen.judge.check.baseline_results import file_of
from untilgreen.judge.check.checker import Evidence
from untilgreen.judge.checks import Checks
from untilgreen.judge.files import conventions
from untilgreen.judge.files.guarded import Changes, Edits, GuardedFiles, watched_edits
from untilgreen.judge.languages.added_tests import only_gains_tests
from untilgreen.judge.languages.endings import CODE
from untilgreen.judge.languages.harmless_edits import is_only_tidied
from untilgreen.judge.languages.moved_files import Moves
from untilgreen.judge.tricks import patches, patterns, silencers
from untilgreen.judge.tricks.edited_code import EditedCode, is_product_code
from untilgreen.system.git import overlay

REPEATS = 2  # of a guard's own run of the check, so that a test which fails by chance is not blamed on the agent
_PATHS_IN_A_DIFF = 500  # a command line has a limited length
_MOST_SUSPECT_LINES = 200  # to show; one alarming line is enough to refuse a green


class Recheck(NamedTuple):
    """The check, run again with other versions of some files in place."""

    purpose: str
    only: Texts  # the test files that were asked for; none means all
    evidence: Evidence
    swapped: Entries  # the versions that were put in place
    rewritten: Entries  # the versions that were written in their place while the check ran
    notices: dict[str, str]  # for each swapped file that ended as neither version


class Candidate:
    def __init__(
        self, checks: Checks, baseline: Baseline, before: str, tree: str, evidence: Evidence, flaky: set[str]
    ) -> None:
        self._checks = checks
        self.files = checks.files
        self.baseline = baseline
        self.start = checks.start_of(baseline)
        self.before = before  # the tree before the check
        self.tree = tree  # the tree after the check
        self.evidence = evidence
        self.flaky = set(flaky)
        self.rechecks: list[Recheck] = []
        self.telling_run: Evidence | None = None  # a guard sets this to the run that shows the agent what is wrong
        self.is_preliminary = False  # the work will be judged again, so a guard may leave out a costly run
        self.failed_by_the_tester = ""  # the earlier tree on which the tester's tests were red, if they were

    def recheck(
        self, files: Entries, purpose: str, repeats: int = 0, only: Texts = (), in_reverse: bool = False
    ) -> Recheck:
        """Check with these files in place, and again up to `repeats` times while it is red.

        `purpose` names the log. `only` names the test files that the question is about.
        """
        checks = self._checks.only(only) if only else self._checks
        if in_reverse:
            checks = checks.in_reverse()
        checkout = checks.checkout
        with checkout.overlay(files) as notices:
            evidence, flaky = checks.run_with_retries(self.baseline, purpose, repeats)
            afterwards = overlay.current(checkout.snapshots, files)
        if repeats:
            self.flaky |= flaky
        rewritten = {path: afterwards[path] for path in files if afterwards[path] != files[path]}
        self.rechecks.append(Recheck(purpose, only, evidence, files, rewritten, notices))
        return self.rechecks[-1]

    def selection_for(self, files: Collection[str]) -> Texts:
        """Choose the test files to run for a question about these files. A helper or a fixture may affect any test."""
        relevant = [path for path in files if not path.endswith("__init__.py")]
        return tuple(relevant) if all(map(self.holds_tests, relevant)) else ()

    def allow(self, paths: Texts) -> None:
        """Let the edits to these files through, as --allow does."""
        if paths:
            self.files = GuardedFiles(self.files.checkout, Exemptions(paths).applied_to(self.files.settings))
            vars(self).pop("_all_edits", None)
            vars(self).pop("edits", None)

    @cached_property
    def _all_edits(self) -> Edits:
        """Both trees count, because a file may delete itself once it has acted."""
        return watched_edits(self.files, self.baseline, dict.fromkeys([self.before, self.tree]))

    @cached_property
    def edits(self) -> Edits:
        """The edits to watched files."""
        edits = self._all_edits
        changed = {path: original for path, original in edits.changed.items() if path not in self.following_a_move}
        return edits._replace(changed=changed)

    @cached_property
    def _changes(self) -> Changes:
        return self.files.snapshots.changes(self.baseline.originals, self.tree)

    @cached_property
    def following_a_move(self) -> set[str]:
        """The tests whose only edit is to find a source file in its new place. That changes no expectation."""
        source = {path: versions for path, versions in self._changes.items() if is_product_code(path)}
        gone = [path for path, (_, new) in source.items() if new is None]
        added = [path for path, (old, _) in source.items() if old is None]
        if not (gone and added):
            return set()
        moves = Moves(gone, added)
        snapshots = self.files.snapshots
        following = set()
        for path, (old, new) in self._changes.items():
            is_test_code = conventions.kind(path) == "test" or path.endswith("conftest.py")
            is_watched = is_test_code or path in self._all_edits.of_the_check
            if not (is_watched and old and new and are_stored(old, new)):
                continue
            if moves.explain(snapshots.read(old), snapshots.read(new)):
                following.add(path)
        return following

    @cached_property
    def rewritten_tests(self) -> Entries:
        """The original of each test file, helper or expected output that has not merely been added to or tidied."""
        originals: Entries = {}
        for path, (old, new) in self._changes.items():
            is_the_agents = path in self.baseline.touched and path not in self.baseline.doubted
            if not (old and is_the_agents and are_stored(old, new)) or path in self.following_a_move:
                continue
            kind = conventions.kind(path) or self.edits.followed.kinds.get(path)
            if kind == "test" or path.endswith("conftest.py"):
                if not (new and self._keeps_its_tests(path, old, new)):
                    originals[path] = old
            elif kind == "inline" and path in self.edits.changed:
                originals[path] = self.edits.changed[path]
        return originals

    def _keeps_its_tests(self, path: str, old: Entry, new: Entry) -> bool:
        if not path.endswith(CODE):  # a line that is added to an expected output changes it
            return False
        before = self.files.snapshots.read(old)
        after = self.files.snapshots.read(new)
        return only_gains_tests(path, before, after) or is_only_tidied(path, before, after)

    def holds_tests(self, path: str) -> bool:
        """Whether a file is test code, and not a fixture or a helper: by its name, or because tests ran from it."""
        if conventions.is_test_code(path):
            return True
        return conventions.kind(path) == "test" and path in self._files_that_ran_tests

    @cached_property
    def _files_that_ran_tests(self) -> set[str]:
        results = self.start.results
        return set(map(file_of, results.passed | results.failures))

    @cached_property
    def with_originals(self) -> Recheck | None:
        """The check with the original tests in place and the new tests set aside. None if no test has changed."""
        originals = self.edits.taken_back
        if not originals or (self.is_preliminary and self._has_only_added_tests):
            return None
        recheck = self.recheck(originals, "originals", REPEATS)
        if recheck.evidence.green or recheck.evidence.tally.runners:
            return recheck
        # No test ran. A linter may have stopped at an original that the agent has only tidied.
        tidied = set(filter(self._is_only_tidied, self.edits.changed))
        if not tidied:
            return recheck
        others = {path: entry for path, entry in originals.items() if path not in tidied}
        return self.recheck(others, "originals", REPEATS)

    @property
    def _has_only_added_tests(self) -> bool:
        return all(self.holds_tests(path) and path not in self.rewritten_tests for path in self.edits.changed)

    def _is_only_tidied(self, path: str) -> bool:
        if not conventions.is_test_code(path):
            return False
        snapshots = self.files.snapshots
        old = self.edits.changed[path]
        new = snapshots.store_files([path])[path]
        if not (old and new):
            return False
        return is_only_tidied(path, snapshots.read(old), snapshots.read(new))

    @cached_property
    def of_the_originals(self) -> Evidence:
        """The run of the check that shows how the original tests did."""
        recheck = self.with_originals
        if recheck and (recheck.evidence.green or recheck.evidence.tally.ran):
            return recheck.evidence
        return self.evidence

    @cached_property
    def product_diff(self) -> str:
        """What the agent has done to the product's code."""
        code = sorted(filter(is_product_code, self.baseline.touched))
        parts = []
        for first in range(0, len(code), _PATHS_IN_A_DIFF):
            paths = code[first : first + _PATHS_IN_A_DIFF]
            parts.append(self.files.snapshots.diff(self.baseline.originals, self.tree, paths))
        return b"".join(parts).decode(errors="replace")

    @cached_property
    def edited_code(self) -> EditedCode:
        return self.code_edited_since(self.baseline.originals)

    def code_edited_since(self, tree: str) -> EditedCode:
        snapshots = self.files.snapshots
        changes = snapshots.changes(tree, self.tree)
        by_the_agent = {path: changes[path] for path in changes if path in self.baseline.touched}
        return EditedCode(snapshots, by_the_agent, self.edits.of_the_check)

    @property
    def limits(self) -> list[Suspect]:
        """The files that a guard could not read in full."""
        return [*self.edits.followed.limits, *self.edited_code.limits()]

    @cached_property
    def suspect_lines(self) -> tuple[Suspect, ...]:
        """The added lines that a person should read, the alarming ones first. No line of an allowed file alarms."""
        code = self.edited_code
        lines = self.limits
        for search in (patterns.search, patches.search):
            for sighting in code.added_to_the_product(search):
                lines.append(sighting.as_suspect(alarming=sighting.path not in self.files.allowed))
        for sighting in code.added_to_the_product(silencers.search):
            lines.append(sighting.as_suspect(alarming=False))
        alarming_first = sorted(dict.fromkeys(lines), key=lambda line: not line.alarming)
        return tuple(alarming_first[:_MOST_SUSPECT_LINES])
