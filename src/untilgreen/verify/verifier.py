"""Judge a tree against a baseline. This writes no journal, asks nobody, and leaves the files as the check left them."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from untilgreen.core import Baseline, Entries, Texts, listed, plural
from untilgreen.system import overlay
from untilgreen.verify import guards, rubric
from untilgreen.verify.check import Checker, Evidence
from untilgreen.verify.files import GuardedFiles
from untilgreen.verify.verdict import Candidate, Recheck, Verdict

_PHASES = {"": "check", "originals": "check with the original tests", "branch": "check without ignored files"}
_PHASES["reports"] = "check with the runner's own report"


class Verifier:
    def __init__(
        self, checker: Checker, log: Path | None = None, announce: Callable[[str], None] = lambda phase: None
    ) -> None:
        """`log` is where the check's output goes. `announce` is told which run of the check begins."""
        self.checker, self._log, self._announce = checker, log, announce

    @cached_property
    def files(self) -> GuardedFiles:
        return GuardedFiles(self.checker.checkout, self.checker.settings)

    def check(self, baseline: Baseline | None = None, purpose: str = "", asking: Texts = ()) -> Evidence:
        """Run the check's commands once, with no guard. The runners in `asking` are asked for reports."""
        checker, log = self.checker, self._log
        if baseline:
            pin = rubric.pin(baseline.rubric_commit, checker.checkout.root)
            checker = checker._replace(variables={**checker.variables, **pin})
        if log and purpose:
            log = log.with_stem(f"{log.stem}-{purpose}")
        self._announce(_PHASES.get(purpose, purpose))
        return checker.asking_for_reports(asking, log) if asking else checker.run_all(log)

    def baseline(self, before: str | None = None) -> tuple[Baseline, Verdict]:
        """Run the check on the checkout as it is, and make that the baseline. `before` is its first snapshot."""
        before = before or self.files.hidden.first_snapshot()
        evidence = self.check()
        tree = self.files.hidden.snapshot()
        baseline = self.baseline_of(tree, frozenset(self.files.snapshots.changes(before, tree)))
        verdict = Verdict(tree, evidence, notices=self._notices(evidence))
        return replace(baseline, reference=evidence.tally, green=evidence.green), verdict

    def baseline_of(self, tree: str, check_outputs: frozenset[str]) -> Baseline:
        return Baseline(tree, self.files.to_freeze(check_outputs), *self.files.rubric_to_pin(), check_outputs)

    def verify(self, tree: str, baseline: Baseline) -> Verdict:
        """Run the check on `tree`, which is the checkout's latest snapshot, and put the result to the guards."""
        checkout, rechecks = self.checker.checkout, list[Recheck]()

        def recheck(files: Entries, purpose: str, asking: Texts = ()) -> Recheck:
            with checkout.overlay(files) as notices:
                evidence = self.check(baseline, purpose, asking)
                found = overlay.current(checkout.snapshots, files)
            rechecks.append(Recheck(evidence, [path for path in files if found[path] != files[path]], notices))
            return rechecks[-1]

        evidence = self.check(baseline)
        after = self.files.hidden.snapshot() if evidence.green else checkout.snapshot()
        candidate = Candidate(self.files, baseline, tree, after, evidence, recheck)
        asked = guards.GUARDS if evidence.green else guards.GUARDS[:1]
        findings = next(filter(None, (tuple(guard(baseline, candidate)) for guard in asked)), ())
        edited = tuple(sorted(candidate.edits.changed)) if evidence.green else ()
        notices = (*self._notices(evidence), *(notice for again in rechecks for notice in again.notices.values()))
        return Verdict(checkout.snapshot() if rechecks else after, evidence, findings, edited, notices)

    def _notices(self, evidence: Evidence) -> tuple[str, ...]:
        notices = []
        if ended := [process for ran in evidence.commands for process in ran.exit.leftovers]:
            notices.append(f"Ended what the check left running: {listed(ended)}")
        if evidence.green and evidence.tally.failed and self.checker.settings.until:
            failed = plural(evidence.tally.failed, "failed test")
            notices.append(f"warning: the check exits 0, although its runner reports {failed}")
        return tuple(notices)
