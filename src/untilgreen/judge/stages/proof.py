"""What a green proves. One that was green at the start proves something only by a test that the old code fails."""

import re

from untilgreen.core import Baseline, Entries
from untilgreen.core.records import Proof, Tests, are_stored
from untilgreen.judge.candidate import Candidate
from untilgreen.judge.check.baseline_results import file_of
from untilgreen.judge.check.checker import Evidence
from untilgreen.judge.files import conventions
from untilgreen.judge.files.guarded import Changes, old_code_with_new_tests

# The new tests may need new packages, so what lists those stays as it is.
_DEPENDENCIES = r"(^|/)(go\.(mod|sum)|[^/]*(\.lock|-lock\.\w+)|requirements[^/]*\.txt|pom\.xml|[^/]*\.gradle(\.kts)?)$"


def of(candidate: Candidate, tests: Tests | None) -> Proof:
    settings = candidate.files.settings
    if settings.measure:
        return "metric"
    if candidate.baseline.acceptance:
        return "new_test" if candidate.baseline.green else "red_to_green"
    was_red = not (candidate.baseline.green or settings.known_failures) or settings.fix
    if was_red or (tests and tests.fixed) or _a_red_command_exits_0(candidate):
        return "red_to_green"
    return "new_test" if _a_new_test_fails_on_the_old_code(candidate) else "none"


def _a_red_command_exits_0(candidate: Candidate) -> bool:
    return any(candidate.evidence.commands[at].exit.code == 0 for at in candidate.start.red)


def _a_new_test_fails_on_the_old_code(candidate: Candidate) -> bool:
    baseline = candidate.baseline
    changes = candidate.files.snapshots.changes(baseline.originals, candidate.tree)
    work = {path: versions for path, versions in changes.items() if path in baseline.touched}
    old_code: Entries = {
        path: old_code_with_new_tests(path, old, new, candidate.files.snapshots)
        for path, (old, new) in work.items()
        if _is_product(path, baseline) and are_stored(old, new)
    }
    if not old_code:
        return False
    with_inline_tests = [path for path, entry in old_code.items() if entry != work[path][0]]
    written = [*_test_files_written(candidate, work), *with_inline_tests]
    return bool(written) and _fails_on(candidate.recheck(old_code, "old-code").evidence, written, candidate)


def _is_product(path: str, baseline: Baseline) -> bool:
    return not (conventions.kind(path) or path in baseline.frozen or re.search(_DEPENDENCIES, path))


def _test_files_written(candidate: Candidate, work: Changes) -> list[str]:
    """List the test files written since the start: the agent's, and the person's, which have joined the originals."""
    baseline, snapshots = candidate.baseline, candidate.files.snapshots
    agents = {path for path, (_, new) in work.items() if new} - baseline.check_outputs
    persons = baseline.adopted.intersection(snapshots.files(candidate.tree)) if baseline.adopted else set()
    return sorted(path for path in agents | persons if conventions.kind(path) == "test")


def _fails_on(old_code: Evidence, written: list[str], candidate: Candidate) -> bool:
    """Whether it is red because of these test files, and not of an old test that fails by chance, or a linter."""
    before, now = candidate.start.results, candidate.evidence.results
    if not (candidate.evidence.tally.runners and old_code.results.names_failures and now.names_failures):
        return not (old_code.green or old_code.timed_out)
    failing = old_code.results.failures - before.failures - now.failures - now.skipped
    if any(not candidate.start.passed(name) or file_of(name) in written or not now.names_all for name in failing):
        return candidate.evidence.tally.ran > 0
    has_new_tests = bool(now.passed - before.passed)
    return has_new_tests and not old_code.tally.ran and old_code.names_a_file(written)  # a compiler stopped at them
