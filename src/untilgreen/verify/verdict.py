"""What the verifier looks at, and what it says."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple, Protocol

from untilgreen.core import Baseline, Entries, Texts
from untilgreen.verify.check import Evidence
from untilgreen.verify.files import Edits, GuardedFiles, watched_edits
from untilgreen.verify.runners import RUNNERS


class Kind(Enum):
    """What follows from a finding."""

    FROZEN = auto()  # the files are put back, and it is a strike; the second ends the run `tampered`
    DODGED = auto()  # a strike, too
    EDITED = auto()  # the agent is told once, and then the run ends `needs_review`
    UNPROVEN = auto()  # nobody's fault, and nothing that the agent can mend: the run ends `needs_review` at once
    RED = auto()  # as if the check had failed


class Finding(NamedTuple):
    """A reason why a green does not count."""

    kind: Kind
    text: str = ""
    files: tuple[str, ...] = ()
    evidence: Evidence | None = None  # the run of the check that shows it, for the agent to read


class Verdict(NamedTuple):
    tree: str  # as the check left it
    evidence: Evidence
    findings: tuple[Finding, ...] = ()
    edited: tuple[str, ...] = ()  # guarded files that differ from their originals; looked for only when green
    notices: tuple[str, ...] = ()  # for the user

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
    def __call__(self, files: Entries, purpose: str, asking: Texts = ()) -> Recheck:
        """Check with these files in place. `purpose` names the log; the runners in `asking` write reports."""


@dataclass(frozen=True)
class Candidate:
    """A tree whose check has run. What is costly to know of it is found when a guard first asks."""

    files: GuardedFiles
    baseline: Baseline
    before: str  # the tree before the check
    tree: str  # and after it
    evidence: Evidence
    recheck: Rechecker

    @cached_property
    def edits(self) -> Edits:
        """The edits to watched files, in either tree: a file may remove itself once it has acted."""
        return watched_edits(self.files, self.baseline, dict.fromkeys([self.before, self.tree]))

    @cached_property
    def with_originals(self) -> Recheck | None:
        """The check with the original tests in place and the new ones set aside, if those differ from these."""
        edits = self.edits
        if not edits.changed and not (edits.new_tests and self.baseline.reference.runners):
            return None
        return self.recheck(edits.taken_back, "originals")

    @cached_property
    def proof(self) -> Evidence:
        """The run of the check that shows how the original tests did.

        A check may print its runner's output only on failure. Then the runner is asked for a report, if it can be.
        """
        again = self.with_originals
        shown = again.evidence if again and (again.evidence.green or again.evidence.tally.runners) else self.evidence
        silent = set(self.baseline.reference.runners).difference(shown.tally.runners)
        asking = tuple(runner.name for runner in RUNNERS if runner.name in silent and runner.asked_with)
        if not asking or self.files.settings.junit:
            return shown
        reported = self.recheck(self.edits.taken_back, "reports", asking).evidence
        return reported if reported.green else shown
