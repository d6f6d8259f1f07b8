"""The verdict: which stages ran, on which tree, and what they found. It is also the journal's `checked` record."""

from msgspec import Struct

from untilgreen.core.done.contract import CHECK_AND_GUARDS, Stage
from untilgreen.core.done.findings import Finding, Kind
from untilgreen.core.events import Event
from untilgreen.core.options.settings import Texts
from untilgreen.core.records import Proof, Suspect, Tally, Tests


class StageResult(Struct, frozen=True):
    stage: Stage
    tree: str  # the source files as they were when the stage began
    findings: tuple[Finding, ...] = ()  # with none, the stage has passed


class Verdict(Event, frozen=True, kw_only=True, tag="checked"):
    free_text = ("failure",)
    round: int = 0  # round 0 is the start
    stages: tuple[StageResult, ...] = ()
    source_tree: str = ""  # the source files as they were when the last stage ended
    tree: str = ""  # all the files at that moment, with the logs and reports that the check wrote

    proof: Proof | None = None  # what shows that the task was done; known once the guards have passed
    is_excused: bool = False  # a stage has passed only because the user accepted its finding

    # The rest describes the work to people and agents. No outcome depends on it.
    green: bool = False  # the check passed, though a later stage may have a finding
    failure: str = ""  # how the check failed, in a line
    signature: str = ""  # equal for failures that differ only in times and addresses
    timed_out: bool = False
    tally: Tally = Tally()
    tests: Tests | None = None
    edited: Texts = ()  # guarded files that differ from their originals; looked for only when green
    rewritten: Texts = ()  # the test files among those in which more was done than adding tests or tidying
    suspect: tuple[Suspect, ...] = ()
    proving: Texts = ()  # the new tests that fail on the old code
    changed_test_files: Texts = ()  # where `tests.changed` are, if those changes were let through
    draft: Texts | None = None  # after a round that wrote tests: their files, or none if they are not accepted
    start: str = ""  # the stored results of its tests, if a later baseline or the tester's tests will need them
    reference: bool = False  # later counts of tests are compared with this tally
    seconds: float = 0

    @property
    def findings(self) -> list[Finding]:
        return [finding for result in self.stages for finding in result.findings]

    @property
    def holds(self) -> bool:
        """Whether the check is green, and no guard doubts that."""
        has_a_finding = any(self.passed(stage) is False for stage in CHECK_AND_GUARDS)
        return self.green and not has_a_finding

    def finding(self, *kinds: Kind) -> Finding | None:
        """Give the first finding of any of these kinds."""
        for finding in self.findings:
            if finding.kind in kinds:
                return finding
        return None

    def passed(self, stage: Stage) -> bool | None:
        """Whether the stage passed, or None if it did not run."""
        for result in self.stages:
            if result.stage is stage:
                return not result.findings
        return None

    def stages_passed_on(self, tree: str) -> set[Stage]:
        return {result.stage for result in self.stages if result.tree == tree and not result.findings}

    @property
    def objection(self) -> str:
        """What a model, or the judge of new tests, has against the work."""
        found = self.finding(Kind.REJECTED, Kind.TESTER_REJECTS, Kind.NOT_ACCEPTED, Kind.NO_OPINION, Kind.BAD_DRAFT)
        return found.text if found else ""
