"""Run a project's check as the judge needs it: with a log, with known failures excused, again, or from the cache."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path

from untilgreen.core import Baseline, Blocked, listed
from untilgreen.judge.check import baseline_results, known_failures
from untilgreen.judge.check.baseline_results import Start
from untilgreen.judge.check.cache import CheckCache
from untilgreen.judge.check.checker import Checker, Evidence, Ran
from untilgreen.judge.files import rubric
from untilgreen.judge.files.guarded import GuardedFiles

# What the user is told while the check runs for each purpose
_PHASES = {
    "": "check",
    "originals": "check with the original tests",
    "old-code": "check of the new tests on the old code",
    "new-code": "check, to build the new code again",
    "unsilenced": "check without the new silencers",
    "without-eq": "check without the new `__eq__`",
    "reversed": "check with the tests in reverse order",
    "again": "check, again",
    "commit": "check of the commit by itself",
    "branch": "check without ignored files",
    "exit-ignored": "check without the new exits",
    "exit-changed": "check with another status in the new exits",
}


class Checks:
    def __init__(
        self,
        checker: Checker,
        log: Path | None = None,
        announce: Callable[[str], None] = lambda phase: None,
        cache: CheckCache | None = None,
    ) -> None:
        """`log` is where the check's output goes. `announce` is told what begins to run."""
        self.checker = checker
        self.checkout = checker.checkout
        self.settings = checker.settings
        self.log = log
        self.announce = announce
        self._cache = cache

    @cached_property
    def files(self) -> GuardedFiles:
        return GuardedFiles(self.checkout, self.settings)

    def in_private(self) -> "Checks":
        """Give the same check for commands that the agent may not see: it has no log and no cache."""
        return Checks(self.checker._replace(role="holdout"))

    def only(self, test_files: Iterable[str]) -> "Checks":
        """Give the same check for the tests of these files alone, where the runner allows that. With none, all run."""
        return Checks(self.checker._replace(only_files=frozenset(test_files)), self.log, self.announce)

    def in_reverse(self) -> "Checks":
        """Give the same check with the tests in reverse order, where the runner can be asked for that."""
        return Checks(self.checker._replace(in_reverse=True), self.log, self.announce)

    def start_of(self, baseline: Baseline) -> Start:
        return baseline_results.load(baseline, self.files.snapshots)

    def run(self, baseline: Baseline | None = None, purpose: str = "", cached: Mapping[str, Ran] = {}) -> Evidence:
        """Run the check's commands once, with no guard. Against a baseline, known failures are excused."""
        self.announce(_PHASES.get(purpose, purpose))
        log = self.log
        if log and purpose:
            log = log.with_stem(f"{log.stem}-{purpose}")
        if baseline is None:
            return self.checker.run_all(log, cached)
        pinned_rubric = rubric.pin(baseline.rubric_commit, self.checkout.root)
        checker = self.checker._replace(variables={**self.checker.variables, **pinned_rubric})
        needs_every_result = bool(purpose) or self.settings.test_first
        evidence = checker.run_all(log, cached, stop_at_a_red_criterion=not needs_every_result)
        self._require_room_for_reports(evidence, baseline)
        if self.settings.excuses_old_failures:
            return known_failures.excused(evidence, self.start_of(baseline), self.settings)
        return evidence

    def _require_room_for_reports(self, evidence: Evidence, baseline: Baseline) -> None:
        """Stop if a runner's report was lost to a full disk, because the guards would take that for dodging."""
        if all(ran.had_room for ran in evidence.commands):
            return
        runners = evidence.results.reported | self.start_of(baseline).results.reported
        if runners:
            names = listed(sorted(runners))
            raise Blocked(f"There is no room in /tmp for the report of {names}. Free some space on that disk.")

    def run_with_retries(self, baseline: Baseline, purpose: str = "", repeats: int = 0) -> tuple[Evidence, set[str]]:
        """Run the check, and run it again while it may be red by chance.

        --retries says how often, unless the caller asks for more `repeats`. With `repeats`, any red is tried again
        once. Returns the last run, and the flaky tests: those that failed in an earlier run and not in the last.
        """
        start = self.start_of(baseline)
        evidence = self.run(baseline, purpose)
        failed_earlier: set[str] = set()
        for attempt in range(max(repeats, self.settings.retries)):
            if evidence.green or evidence.timed_out:
                break
            is_first_repeat = repeats > 0 and attempt == 0
            if not (is_first_repeat or known_failures.may_be_chance(evidence, start, self.settings)):
                break
            failed_earlier |= evidence.results.failed
            evidence = self.run(baseline, purpose)
        if evidence.results.names_all:
            return evidence, failed_earlier & evidence.results.passed
        return evidence, failed_earlier - evidence.results.failures

    # The cache, which only the parts of some flows have

    def cache_key(self) -> str:
        """Describe the checkout as it is now. The key is empty if results are not cached."""
        return self._cache.key(self.checkout, self.settings) if self._cache else ""

    def remember(self, key: str, evidence: Evidence) -> None:
        """Cache a run that began at `key`. A check that has built something is not cached: it must build it again."""
        if self._cache and key and key == self.cache_key():
            self._cache.store(key, evidence.commands)

    def run_or_recall(self, baseline: Baseline | None = None) -> Evidence:
        """Run only the commands that no other part of the flow has run on these files."""
        key = self.cache_key()
        if not (self._cache and key):
            return self.run(baseline)
        commands = self.settings.until
        with self._cache.turn(key, commands, self.checkout.supervisor.sleep):
            evidence = self.run(baseline, cached=self._cache.recall(key, commands))
            self.remember(key, evidence)
        return evidence
