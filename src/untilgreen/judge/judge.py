"""Judge a tree against a baseline. This writes no journal, asks nobody, and leaves the files as the check left them."""

from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from untilgreen.core import Baseline, Blocked, Entries, listed, plural
from untilgreen.judge.candidate import Candidate, Recheck, Verdict
from untilgreen.judge.check import baseline_results, known_failures, shell_analysis
from untilgreen.judge.check.baseline_results import Start
from untilgreen.judge.check.cache import Memory
from untilgreen.judge.check.checker import Checker, Evidence, Ran
from untilgreen.judge.files import rubric
from untilgreen.judge.files.guarded import GuardedFiles
from untilgreen.judge.guards import rules, toolchain
from untilgreen.judge.stages import proof
from untilgreen.system.git import overlay

_PHASES = {
    "": "check",
    "originals": "check with the original tests",
    "old-code": "check of the new tests on the old code",
    "new-code": "check, to build the new code again",
    "branch": "check without ignored files",
}


class Verifier:
    def __init__(
        self,
        checker: Checker,
        log: Path | None = None,
        announce: Callable[[str], None] = lambda phase: None,
        memory: Memory | None = None,
    ) -> None:
        """`log` is where the check's output goes. `announce` is told which run of the check begins."""
        self.checker, self._log, self._announce = checker, log, announce
        self._memory = memory or Memory()

    @cached_property
    def files(self) -> GuardedFiles:
        return GuardedFiles(self.checker.checkout, self.checker.settings)

    def start_of(self, baseline: Baseline) -> Start:
        return baseline_results.load(baseline, self.files.snapshots)

    def check(self, baseline: Baseline | None = None, purpose: str = "", recalled: Mapping[str, Ran] = {}) -> Evidence:
        """Run the check's commands once, with no guard. Against a baseline, known failures are excused."""
        checker, log = self.checker, self._log
        if baseline:
            pin = rubric.pin(baseline.rubric_commit, checker.checkout.root)
            checker = checker._replace(variables={**checker.variables, **pin})
        if log and purpose:
            log = log.with_stem(f"{log.stem}-{purpose}")
        self._announce(_PHASES.get(purpose, purpose))
        lazily = bool(baseline) and not (purpose or checker.settings.test_first)
        evidence = checker.run_all(log, recalled, lazily)
        if baseline:
            self._require_room_for_reports(evidence, baseline)
        if baseline and checker.settings.excuses_old_failures:
            return known_failures.excused(evidence, self.start_of(baseline), checker.settings)
        return evidence

    def _require_room_for_reports(self, evidence: Evidence, baseline: Baseline) -> None:
        """Stop where a report was lost for want of room: the guards would take that for dodging."""
        if all(ran.had_room for ran in evidence.commands):
            return
        if runners := listed(sorted(evidence.results.reported | self.start_of(baseline).results.reported)):
            raise Blocked(f"There is no room in /tmp for the report of {runners}. Free some space on that disk.")

    def check_with_retries(self, baseline: Baseline, purpose: str = "", repeats: int = 0) -> tuple[Evidence, set[str]]:
        """Check, and again while it is red: as --retries allows, or up to `repeats` times where chance may be why.

        Returns the last run, and the tests that failed before it and not in it.
        """
        settings, at_start = self.checker.settings, self.start_of(baseline)
        evidence, failed = self.check(baseline, purpose), set[str]()
        for attempt in range(max(repeats, settings.retries)):
            if evidence.green or evidence.timed_out:
                break
            if not (known_failures.may_be_chance(evidence, at_start, settings) or (repeats and not attempt)):
                break
            failed |= evidence.results.failed
            evidence = self.check(baseline, purpose)
        passed = evidence.results.passed if evidence.results.names_all else failed - evidence.results.failures
        return evidence, failed & passed

    def baseline(self, before: str | None = None) -> tuple[Baseline, Verdict]:
        """Run the check on the checkout as it is, and make that the baseline. `before` is its first snapshot."""
        settings, before = self.checker.settings, before or self.files.hidden.first_snapshot()
        place = self._place(before)
        evidence = self.check(recalled=self._memory.recall(place, settings.until))
        tree = self.files.hidden.snapshot()
        at_start = replace(known_failures.start_of(evidence, settings), tree=tree)
        self._remember(place, tree, evidence)
        known_failures.require_named_failures(at_start, settings)
        evidence = known_failures.excused(evidence, at_start, settings)
        baseline = self.baseline_of(tree, frozenset(self.files.snapshots.changes(before, tree)))
        verdict = Verdict(
            tree, evidence, notices=self._notices(evidence), tests=baseline_results.compared(at_start, evidence)
        )
        stored = at_start.stored(self.files.snapshots) if settings.checks else ""
        return replace(baseline, reference=evidence.tally, start=stored, green=evidence.green), verdict

    def baseline_of(self, tree: str, check_outputs: frozenset[str]) -> Baseline:
        baseline = Baseline(tree, self.files.to_freeze(check_outputs), *self.files.rubric_to_pin(), check_outputs)
        return replace(baseline, toolchain=toolchain.fingerprint(self.checker.checkout, self.checker.settings))

    def verify(self, tree: str, baseline: Baseline) -> Verdict:
        """Run the check on `tree`, which is the checkout's latest snapshot, and put the result to the guards."""
        checkout, at_start, rechecks = self.checker.checkout, self.start_of(baseline), list[Recheck]()
        known_failures.require_named_failures(at_start, self.checker.settings)

        def recheck(files: Entries, purpose: str, repeats: int = 0) -> Recheck:
            with checkout.overlay(files) as notices:
                evidence, flaky_there = self.check_with_retries(baseline, purpose, repeats)
                found = overlay.current(checkout.snapshots, files)
            flaky.update(flaky_there if repeats else ())
            rechecks.append(Recheck(evidence, [path for path in files if found[path] != files[path]], notices))
            return rechecks[-1]

        place = self._place(tree)
        evidence, flaky = self.check_with_retries(baseline)
        after = self.files.hidden.snapshot() if evidence.green else checkout.snapshot()
        self._remember(place, after, evidence)
        candidate = Candidate(self.files, baseline, at_start, tree, after, evidence, recheck)
        # Before the guards' own runs, so that the last build is of the new code.
        proves = proof.of(candidate, baseline_results.compared(at_start, evidence)) if evidence.green else None
        undone = self._undo_the_old_codes_writes(after, baseline) if (ran_old_code := bool(rechecks)) else ()
        rechecks.clear()
        asked = rules.GUARDS if evidence.green else rules.GUARDS[:1]
        findings = next(filter(None, (tuple(guard(baseline, candidate)) for guard in asked)), ())
        if ran_old_code and not rechecks:
            recheck({}, "new-code")
        notices = (*self._notices(evidence), *undone, *(text for again in rechecks for text in again.notices.values()))
        return Verdict(
            checkout.snapshot() if rechecks else after,
            evidence,
            findings,
            edited=tuple(sorted(candidate.edits.changed)) if evidence.green else (),
            notices=notices,
            tests=baseline_results.compared(at_start, evidence, flaky),
            suspect=candidate.suspect_lines,
            proof=None if findings else proves,
        )

    def _undo_the_old_codes_writes(self, tree: str, baseline: Baseline) -> tuple[str, ...]:
        """Put `tree` back. On the old code, a check may format that code, generate from it, or save a failure."""
        checkout = self.checker.checkout
        changes = self.files.snapshots.changes(tree, self.files.hidden.snapshot())
        if not changes:
            return ()
        patch = (self._log.parent if self._log else checkout.workspace.folder) / "old-code.patch"
        checkout.restore({path: old for path, (old, _) in changes.items()}, patch)
        unusual = listed(sorted(changes.keys() - baseline.check_outputs))
        return (f"Undid what was written while the old code was tried, saved in {patch}: {unusual}",) if unusual else ()

    def _place(self, tree: str) -> str:
        return self._memory.place(self.checker.checkout, self.checker.settings, tree)

    def _remember(self, place: str, tree_after: str, evidence: Evidence) -> None:
        if place == self._place(tree_after):  # else the check makes something, and must run to make it again
            self._memory.keep(place, evidence.commands)

    def _notices(self, evidence: Evidence) -> tuple[str, ...]:
        notices = []
        if ended := [process for ran in evidence.commands for process in ran.exit.leftovers]:
            notices.append(f"Ended what the check left running: {listed(ended)}")
        settings = self.checker.settings
        if evidence.green and evidence.tally.failed and settings.until and not settings.excuses_old_failures:
            failed = plural(evidence.tally.failed, "failed test")
            notices.append(f"warning: the check exits 0, although its runner reports {failed}")
        elif evidence.green and not evidence.tally.runners and self._is_piped():
            notices.append("warning: a pipe may hide the check's failures. Put `set -o pipefail;` before it.")
        return tuple(notices)

    def _is_piped(self) -> bool:
        return any(
            shell_analysis.hides_the_status(check, self.checker.checkout.cwd) for check in self.checker.settings.until
        )
