"""Tell whether the tester's new tests are sound. A sound test may fail: that is what the tester is for."""

from typing import NamedTuple

from msgspec.structs import replace

from untilgreen.core import Baseline, Entries, listed
from untilgreen.core.done.verdict import Verdict
from untilgreen.judge.check.baseline_results import Start, file_of
from untilgreen.judge.check.checker import Evidence
from untilgreen.judge.check.results import Names
from untilgreen.judge.checks import Checks
from untilgreen.judge.stages import new_tests

_NOT_RUN = "The check does not run them, or skips them all. Put them where the check finds them."


class Vetted(NamedTuple):
    evidence: Evidence = Evidence()
    objection: str = ""
    names: Names = frozenset()  # of the new tests
    failing: Names = frozenset()  # the new tests that fail; their files, if they have no names


def vet(checks: Checks, baseline: Baseline, without_them: Verdict, earlier_versions: Entries) -> Vetted:
    """Run the check with the tester's files, whose `earlier_versions` were judged green in `without_them`."""
    snapshots = checks.files.snapshots
    written = list(earlier_versions)
    for path, new in snapshots.store_files(written).items():
        old = earlier_versions[path]
        old_text, new_text = (snapshots.read(entry) if entry else b"" for entry in (old, new))
        if objection := new_tests.fault_in_the_text(path, old_text, new_text):
            return Vetted(objection=objection)

    before = checks.start_of(replace(baseline, start=without_them.start))
    evidence, _ = checks.run_with_retries(baseline)
    results = evidence.results
    failing = results.failures - before.results.failures
    if evidence.green:
        objection = "" if _have_run(evidence, without_them) else _NOT_RUN
    else:
        objection = _fault_in_a_red_run(evidence, before, without_them, written, checks)
        failing = failing or frozenset(written)
    names = results.passed | results.failed
    new_names = names - before.results.tests if before.results.names_all else failing & results.failed
    return Vetted(evidence, objection, new_names, failing)


def _have_run(evidence: Evidence, without_them: Verdict) -> bool:
    """Whether the new tests ran. With no known runner that is assumed, and the run on the old code tests it."""
    return not evidence.tally.runners or evidence.tally.ran > without_them.tally.ran


def _fault_in_a_red_run(
    evidence: Evidence, before: Start, without_them: Verdict, written: list[str], checks: Checks
) -> str:
    if evidence.timed_out:  # it may be the product that hangs on the new input
        return ""
    results = evidence.results
    broken = {name for name in results.failed & before.results.passed if file_of(name) not in written}
    if broken:
        return f"These passed before, and do not now: {listed(sorted(broken))}."
    if new_tests.has_a_syntax_error(evidence, before.results):
        return "They have a syntax error."
    if objection := new_tests.undefined_names(evidence, written, checks.files):
        return objection
    has_a_new_failure = results.failures - before.results.failures or evidence.tally.failed > without_them.tally.failed
    is_unknown_runner = not without_them.tally.runners
    if has_a_new_failure or is_unknown_runner or new_tests.need_what_the_product_lacks(evidence, written):
        return ""
    return new_tests.RED_FOR_ANOTHER_REASON
