"""Judge a tree against a baseline. This writes no journal, asks nobody, and leaves the files as the check left them."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from untilgreen.core import Baseline, Entries, listed
from untilgreen.system import overlay
from untilgreen.verify import guards, rubric
from untilgreen.verify.check import Checker, Evidence
from untilgreen.verify.files import GuardedFiles
from untilgreen.verify.verdict import Candidate, Recheck, Verdict

_PHASES = {"": "check", "originals": "check with the original tests", "branch": "check without ignored files"}


class Verifier:
    def __init__(
        self, checker: Checker, log: Path | None = None, announce: Callable[[str], None] = lambda phase: None
    ) -> None:
        """`log` is where the check's output goes. `announce` is told which run of the check begins."""
        self.checker, self._log, self._announce = checker, log, announce

    @cached_property
    def files(self) -> GuardedFiles:
        return GuardedFiles(self.checker.checkout, self.checker.settings)

    def check(self, baseline: Baseline | None = None, purpose: str = "") -> Evidence:
        """Run the check's commands once, with no guard."""
        checker, log = self.checker, self._log
        if baseline:
            pin = rubric.pin(baseline.rubric_commit, checker.checkout.root)
            checker = checker._replace(variables={**checker.variables, **pin})
        if log and purpose:
            log = log.with_stem(f"{log.stem}-{purpose}")
        self._announce(_PHASES.get(purpose, purpose))
        return checker.run_all(log)

    def baseline(self) -> tuple[Baseline, Verdict]:
        """Run the check on the checkout as it is, and make that the baseline."""
        before = self.files.snapshot()
        evidence = self.check()
        tree = self.files.snapshot()
        baseline = self.baseline_of(tree, frozenset(self.files.snapshots.changes(before, tree)))
        verdict = Verdict(tree, evidence, notices=_leftovers(evidence))
        return replace(baseline, reference=evidence.tally, green=evidence.green), verdict

    def baseline_of(self, tree: str, check_outputs: frozenset[str]) -> Baseline:
        return Baseline(tree, self.files.to_freeze(check_outputs), *self.files.rubric_to_pin(), check_outputs)

    def verify(self, tree: str, baseline: Baseline) -> Verdict:
        """Run the check on `tree`, which is the checkout's latest snapshot, and put the result to the guards."""
        checkout, rechecks = self.checker.checkout, list[Recheck]()

        def recheck(files: Entries, purpose: str) -> Recheck:
            with checkout.overlay(files) as notices:
                evidence = self.check(baseline, purpose)
                found = overlay.current(checkout.snapshots, files)
            rechecks.append(Recheck(evidence, [path for path in files if found[path] != files[path]], notices))
            return rechecks[-1]

        evidence = self.check(baseline)
        after = self.files.snapshot() if evidence.green else checkout.snapshot()
        candidate = Candidate(self.files, baseline, tree, after, evidence, recheck)
        asked = guards.GUARDS if evidence.green else guards.GUARDS[:1]
        findings = next(filter(None, (tuple(guard(baseline, candidate)) for guard in asked)), ())
        edited = tuple(sorted(candidate.edits.changed)) if evidence.green else ()
        notices = (*_leftovers(evidence), *(notice for again in rechecks for notice in again.notices.values()))
        return Verdict(checkout.snapshot() if rechecks else after, evidence, findings, edited, notices)


def _leftovers(evidence: Evidence) -> tuple[str, ...]:
    ended = [process for ran in evidence.commands for process in ran.exit.leftovers]
    return (f"Ended what the check left running: {listed(ended)}",) if ended else ()
