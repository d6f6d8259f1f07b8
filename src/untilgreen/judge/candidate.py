"""What the verifier looks at, and what it says."""

import re
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple, Protocol

from msgspec import Struct
from msgspec.structs import replace

from untilgreen.core import Baseline, Entries
from untilgreen.core.records import Proof, Suspect, Tests
from untilgreen.judge.check.baseline_results import Start, file_of
from untilgreen.judge.check.checker import Evidence
from untilgreen.judge.files import conventions
from untilgreen.judge.files.guarded import Edits, GuardedFiles, watched_edits
from untilgreen.judge.guards import suspect
from untilgreen.judge.languages.harmless_edits import is_only_tidied

REPEATS = 2  # of a guard's own run of the check, so that a test which fails by chance is not blamed on the agent
_TOOLING = r"(\.config|\.min|rc)\.\w+$"  # a build's settings and its output, which are no product
_MOST_FILES = 2000  # to diff; more than that are a tool's output


class Kind(Enum):
    """What follows from a finding."""

    FROZEN = auto()  # the files are put back, and it is a strike; the second ends the run `tampered`
    DODGED = auto()  # a strike, too
    EDITED = auto()  # the agent is told once, and then the run ends `needs_review`
    UNPROVEN = auto()  # nobody's fault, and nothing that the agent can mend: the run ends `needs_review` at once
    SUSPECT = auto()  # the agent is told once, and then the run ends `needs_review`
    DRIFTED = auto()  # the run ends `needs_review` at once
    RED = auto()  # as if the check had failed


class Finding(NamedTuple):
    """A reason why a green does not count."""

    kind: Kind
    text: str = ""
    files: tuple[str, ...] = ()
    evidence: Evidence | None = None  # the run of the check that shows it, for the agent to read
    tests: tuple[str, ...] = ()  # those that it is about


class Verdict(NamedTuple):
    tree: str  # as the check left it
    evidence: Evidence
    findings: tuple[Finding, ...] = ()
    edited: tuple[str, ...] = ()  # guarded files that differ from their originals; looked for only when green
    notices: tuple[str, ...] = ()  # for the user
    tests: Tests | None = None
    suspect: tuple[Suspect, ...] = ()
    proof: Proof | None = None  # if it holds

    @property
    def holds(self) -> bool:
        return self.evidence.green and not self.findings

    @property
    def dodged(self) -> str:
        """Why a green counts as tampering, if it does."""
        found = self.finding(Kind.FROZEN) or self.finding(Kind.DODGED)
        return found.text if found and self.evidence.green else ""

    @property
    def deciding_evidence(self) -> Evidence:
        """The run of the check that shows what is wrong."""
        return next((finding.evidence for finding in self.findings if finding.evidence), self.evidence)

    @property
    def failure(self) -> str:
        red = self.finding(Kind.RED)
        return red.text if red else self.deciding_evidence.failure

    def finding(self, kind: Kind) -> Finding | None:
        return next((finding for finding in self.findings if finding.kind is kind), None)


class Recheck(NamedTuple):
    """The check, run again with other versions of some files in place."""

    evidence: Evidence
    rewritten: list[str]  # those of the files that it wrote
    notices: dict[str, str]  # for those that it left as neither version


class Rechecker(Protocol):
    def __call__(self, files: Entries, purpose: str, repeats: int = 0) -> Recheck:
        """Check with these files in place, and again up to `repeats` times while it is red. `purpose` names the log."""


class Candidate(Struct, frozen=True, dict=True):  # cached properties are kept in the dict
    """A tree whose check has run. What is costly to know of it is found when a guard first asks."""

    files: GuardedFiles
    baseline: Baseline
    start: Start
    before: str  # the tree before the check
    tree: str  # and after it
    evidence: Evidence
    recheck: Rechecker

    @cached_property
    def edits(self) -> Edits:
        """The edits to watched files, in either tree: a file may remove itself once it has acted."""
        return watched_edits(self.files, self.baseline, dict.fromkeys([self.before, self.tree]))

    def holds_tests(self, path: str) -> bool:
        """Whether a file is test code, and no fixture or helper: by its name, or by the tests that ran from it."""
        return conventions.is_test_code(path) or (conventions.kind(path) == "test" and path in self._homes_of_tests)

    @cached_property
    def _homes_of_tests(self) -> set[str]:
        return set(map(file_of, self.start.results.passed | self.start.results.failures))

    @cached_property
    def with_originals(self) -> Recheck | None:
        """The check with the original tests in place and the new ones set aside, if those differ from these."""
        if not (taken_back := self.edits.taken_back):
            return None
        again = self.recheck(taken_back, "originals", REPEATS)
        if again.evidence.green or again.evidence.tally.runners or not (tidied := self._only_tidied()):
            return again
        # A linter may have stopped at the originals, before any test ran.
        return self.recheck({path: taken_back[path] for path in taken_back.keys() - tidied}, "originals", REPEATS)

    def _only_tidied(self) -> set[str]:
        snapshots, originals = self.files.snapshots, self.edits.changed
        versions = ((path, originals[path], new) for path, new in snapshots.store_files(originals).items())
        read = ((path, snapshots.read(old), snapshots.read(new)) for path, old, new in versions if old and new)
        return {path for path, old, new in read if conventions.is_test_code(path) and is_only_tidied(path, old, new)}

    @cached_property
    def of_the_originals(self) -> Evidence:
        """The run of the check that shows how the original tests did."""
        again = self.with_originals
        return again.evidence if again and (again.evidence.green or again.evidence.tally.ran) else self.evidence

    @cached_property
    def product_diff(self) -> str:
        """What the agent has done to the product's code."""
        product = [path for path in self.baseline.touched if path.endswith(suspect.CODE) and not conventions.kind(path)]
        code = sorted(path for path in product if not re.search(_TOOLING, path))[:_MOST_FILES]
        diff = self.files.snapshots.diff(self.baseline.originals, self.tree, code) if code else b""
        return diff.decode(errors="replace")

    @cached_property
    def suspect_lines(self) -> tuple[Suspect, ...]:
        found = suspect.in_diff(self.product_diff)
        accepted = [replace(line, alarming=False) if line.path in self.files.allowed else line for line in found]
        return tuple(sorted(accepted, key=lambda line: not line.alarming)[: suspect.MOST_LINES])
