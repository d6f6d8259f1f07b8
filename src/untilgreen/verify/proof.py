"""What a green proves. One that was green at the start proves something only by a test that the old code fails."""

import re

from untilgreen.core import Entries, Entry
from untilgreen.core.records import Proof, Tests, are_stored
from untilgreen.verify import conventions, inline_tests
from untilgreen.verify.check import Evidence
from untilgreen.verify.originals import names_a_file
from untilgreen.verify.start import file_of
from untilgreen.verify.verdict import Candidate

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
    snapshots, baseline = candidate.files.snapshots, candidate.baseline
    changes = snapshots.changes(baseline.originals, candidate.tree)
    written = [path for path, (_, new) in changes.items() if new and conventions.kind(path) == "test"]
    written = [path for path in written if path in baseline.touched and path not in baseline.check_outputs]
    old_code: Entries = {}
    for path, (old, new) in changes.items():
        is_product = not (conventions.kind(path) or path in baseline.frozen or re.search(_DEPENDENCIES, path))
        if is_product and path in baseline.touched and are_stored(old, new):
            old_code[path] = _with_the_new_tests(candidate, path, old, new)
            written += [path] if old_code[path] != old else []
    if not (written and old_code):
        return False
    return _fails_on(candidate.recheck(old_code, "old-code").evidence, written, candidate)


def _with_the_new_tests(candidate: Candidate, path: str, old: Entry | None, new: Entry | None) -> Entry | None:
    if not (old and new and inline_tests.may_have(path)):
        return old
    snapshots = candidate.files.snapshots
    return snapshots.store_bytes(old.mode, inline_tests.with_tests_of(snapshots.read(new), snapshots.read(old)))


def _fails_on(old_code: Evidence, written: list[str], candidate: Candidate) -> bool:
    """Whether it is red because of these test files, and not of an old test that fails by chance, or a linter."""
    before, now = candidate.start.results, candidate.evidence.results
    if not (candidate.evidence.tally.runners and old_code.results.names_failures and now.names_failures):
        return not (old_code.green or old_code.timed_out)
    failing = old_code.results.failures - before.failures - now.failures - now.skipped
    if any(not candidate.start.passed(name) or file_of(name) in written or not now.names_all for name in failing):
        return candidate.evidence.tally.ran > 0
    has_new_tests = bool(now.passed - before.passed)
    return has_new_tests and not old_code.tally.ran and names_a_file(old_code, written)  # a compiler stopped at them
