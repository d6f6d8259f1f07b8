"""One judgement in progress: what the stages read, and where they put what they learn."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from untilgreen.core import Baseline, Texts
from untilgreen.core.done.contract import HOLDOUTS, Contract, Stage
from untilgreen.core.done.findings import Finding, Kind
from untilgreen.core.done.tester import Tester
from untilgreen.core.done.verdict import StageResult, Verdict
from untilgreen.judge.candidate import Candidate
from untilgreen.judge.check.checker import Evidence
from untilgreen.judge.checks import Checks
from untilgreen.judge.files.source import SourceWatch


class Checked(NamedTuple):
    """A run of the check that has just been made, and need not be made again."""

    tree: str  # the snapshot that it holds for
    evidence: Evidence


class Work(NamedTuple):
    """What is to be judged."""

    tree: str  # the checkout's latest snapshot
    first_tree: str  # the snapshot from before the work
    is_finished: bool = True  # the agent ended its round by itself, and did not give up
    undone: Texts = ()  # frozen files that the work had changed, where no second chance follows
    gave_up_because: str | None = None
    red_trees: Texts = ()  # on which the check was red
    tester: Tester = Tester()
    accepted_kinds: tuple[Kind, ...] = ()  # of findings that name no file, and that the user has accepted
    checked: Checked | None = None


class Judgement(NamedTuple):
    """A verdict, and what goes with it that the journal does not hold."""

    verdict: Verdict
    evidence: Evidence = Evidence()  # the plain run of the check, unless an earlier verdict's stood in for it
    feedback: str = ""  # the output that shows what is wrong, for the agent
    notices: Texts = ()  # for the user
    private: dict[Stage, str] = {}  # the output of failed stages that the agent may not see

    @property
    def failed_holdout(self) -> str:
        return "".join(self.private.get(stage, "") for stage in HOLDOUTS)


class Case:
    def __init__(
        self, checks: Checks, baseline: Baseline, work: Work, contract: Contract, earlier: Judgement | None
    ) -> None:
        self.checks = checks
        self.baseline = baseline
        self.work = work
        self.contract = contract
        earlier = earlier or Judgement(Verdict(green=True, source_tree=work.tree))
        self.verdict = earlier.verdict
        self.evidence = earlier.evidence
        self.feedback = earlier.feedback
        self.notices = list(earlier.notices)
        self.private: dict[Stage, str] = {}
        self.candidate: Candidate | None = None  # once the check has run
        self.has_open_expectations = False  # the tester has yet to confirm changes to old tests
        self.source = SourceWatch(checks.files, baseline, earlier.verdict.source_tree)
        self.source.update(work.tree)

    @property
    def tree(self) -> str:
        """The checkout's latest snapshot."""
        return self.source.latest

    def begin_attempt(self) -> None:
        """Forget what the stages found, if that was on other source files."""
        if self.source.has_changed:
            self.verdict = Verdict(green=True)
        self.source.begin_attempt()

    def look_at_the_files(self) -> None:
        """Take a snapshot. Any command may write files, and the person may save a file while a command runs."""
        self.source.update(self.checks.checkout.snapshot())

    def describe(self, **fields: Any) -> None:
        """Set descriptive fields of the verdict."""
        self.verdict = replace(self.verdict, **fields)

    def without_the_accepted(self, findings: Iterable[Finding]) -> list[Finding]:
        return [finding for finding in findings if finding.kind not in self.work.accepted_kinds]

    def add_result(self, stage: Stage, tree: str, findings: Sequence[Finding]) -> None:
        others = [result for result in self.verdict.stages if result.stage is not stage]
        result = StageResult(stage, tree, tuple(findings))
        self.verdict = replace(self.verdict, stages=(*others, result))

    def judgement(self) -> Judgement:
        is_excused = bool(self.work.accepted_kinds)
        verdict = replace(self.verdict, source_tree=self.source.tree, tree=self.tree, is_excused=is_excused)
        notices = tuple(dict.fromkeys(self.notices))
        return Judgement(verdict, self.evidence, self.feedback, notices, self.private)


# A stage gives its findings, which are none if the work passes. It gives None if it could not run.
StageFunction = Callable[[Case], Sequence[Finding] | None]
