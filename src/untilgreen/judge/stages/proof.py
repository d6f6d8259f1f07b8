"""The proof stage, and what a green proves.

A check that was green at the start proves something only through a test that fails on the old code.
"""

import re

from untilgreen.core import Baseline, Entries
from untilgreen.core.done.findings import Finding, Kind
from untilgreen.core.records import Proof, Tests, are_stored
from untilgreen.judge.candidate import Candidate
from untilgreen.judge.case import Case
from untilgreen.judge.check.baseline_results import file_of
from untilgreen.judge.check.checker import Evidence
from untilgreen.judge.files import conventions
from untilgreen.judge.files.guarded import Changes, old_code_with_new_tests
from untilgreen.system.git.commands import git_try

# The new tests may need new packages, so the files that list packages stay as they are.
_DEPENDENCIES = r"(^|/)(go\.(mod|sum)|[^/]*(\.lock|-lock\.\w+)|requirements[^/]*\.txt|pom\.xml|[^/]*\.gradle(\.kts)?)$"


def stage(case: Case) -> list[Finding]:
    """Where a green would show nothing by itself, there must be work: a change that the agent has finished."""
    contract = case.contract
    lacks_a_change = contract.needs_a_change and not _has_a_change(case)
    if not case.work.is_finished and (lacks_a_change or contract.needs_a_finished_round):
        return [Finding(Kind.UNFINISHED)]
    if lacks_a_change:
        return [Finding(Kind.TESTS_SHOW_NOTHING if case.baseline.acceptance else Kind.NO_CHANGE)]
    return []


def _has_a_change(case: Case) -> bool:
    """Whether the agent changed a file. An agent that only runs the check rewrites its log, and that is no work."""
    baseline = case.baseline
    snapshots = case.checks.files.snapshots
    changed = baseline.touched.intersection(snapshots.changes(case.work.first_tree, case.tree))
    if baseline.acceptance:
        as_their_writer_left_them = set(baseline.acceptance).difference(
            snapshots.changes(baseline.originals, case.tree)
        )
        changed -= as_their_writer_left_them
    if not changed:
        return False
    if not baseline.check_outputs.issuperset(changed):
        return True
    # What a formatter in the check rewrites is source, and git tracks it.
    return bool(git_try(snapshots.root, "ls-files", "--", *sorted(changed)[:500]))


def kind_of_proof(candidate: Candidate, tests: Tests | None) -> Proof:
    """Say what this green proves. That may take a run of the check on the old code."""
    settings = candidate.files.settings
    baseline = candidate.baseline
    if settings.measure:
        return "metric"
    if baseline.acceptance:
        return "new_test" if baseline.green else "red_to_green"
    was_red = not (baseline.green or settings.known_failures)
    has_fixed_a_test = bool(settings.fix or (tests and tests.fixed))
    if was_red or has_fixed_a_test or _a_red_command_exits_0(candidate):
        return "red_to_green"
    return "new_test" if _a_new_test_fails_on_the_old_code(candidate) else "none"


def _a_red_command_exits_0(candidate: Candidate) -> bool:
    commands = candidate.evidence.commands
    return any(commands[position].exit.code == 0 for position in candidate.start.red)


def _a_new_test_fails_on_the_old_code(candidate: Candidate) -> bool:
    baseline = candidate.baseline
    snapshots = candidate.files.snapshots
    changes = snapshots.changes(baseline.originals, candidate.tree)
    work = {path: changes[path] for path in changes if path in baseline.touched}
    old_code: Entries = {}
    written = _test_files_written(candidate, work)
    for path, (old, new) in work.items():
        if _is_product(path, baseline) and are_stored(old, new):
            old_code[path] = old_code_with_new_tests(path, old, new, snapshots)
            if old_code[path] != old:  # the file has new tests of its own
                written.append(path)
    if not (old_code and written):
        return False
    on_old_code = candidate.recheck(old_code, "old-code").evidence
    return _is_red_because_of(written, on_old_code, candidate)


def _is_product(path: str, baseline: Baseline) -> bool:
    return not (conventions.kind(path) or path in baseline.frozen or re.search(_DEPENDENCIES, path))


def _test_files_written(candidate: Candidate, work: Changes) -> list[str]:
    """List the test files written since the start: the agent's, and the person's, which have joined the originals."""
    baseline = candidate.baseline
    written = {path for path, (_, new) in work.items() if new} - baseline.check_outputs
    if baseline.adopted:
        written |= baseline.adopted.intersection(candidate.files.snapshots.files(candidate.tree))
    return sorted(path for path in written if conventions.kind(path) == "test")


def _is_red_because_of(written: list[str], on_old_code: Evidence, candidate: Candidate) -> bool:
    """Whether the old code fails these test files, and not just a linter or an old test that fails by chance."""
    at_start = candidate.start.results
    now = candidate.evidence.results
    are_failures_named = on_old_code.results.names_failures and now.names_failures
    if not (candidate.evidence.tally.runners and are_failures_named):
        return not (on_old_code.green or on_old_code.timed_out)

    def is_new(name: str) -> bool:
        return not now.names_all or not candidate.start.passed(name) or file_of(name) in written

    only_on_old_code = on_old_code.results.failures - at_start.failures - now.failures - now.skipped
    if any(map(is_new, only_on_old_code)):
        return candidate.evidence.tally.ran > 0
    has_new_tests = bool(now.passed - at_start.passed)
    did_not_compile = not on_old_code.tally.ran and on_old_code.names_a_file(written)
    return has_new_tests and did_not_compile
