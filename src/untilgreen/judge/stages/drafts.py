"""Judge the tests that were written first: they must be sound, break nothing, and turn the check red."""

import re
from typing import NamedTuple

from msgspec.structs import replace

from untilgreen.core import Baseline, Entries, Entry, Texts, listed
from untilgreen.judge.candidate import REPEATS
from untilgreen.judge.check.baseline_results import Start, file_of, not_seen
from untilgreen.judge.check.checker import Evidence
from untilgreen.judge.check.results import Results, together
from untilgreen.judge.checks import Checks
from untilgreen.judge.files.guarded import Changes, GuardedFiles, old_code_with_new_tests
from untilgreen.judge.languages import added_tests
from untilgreen.judge.stages import new_tests

_Versions = dict[str, tuple[bytes, bytes]]  # the old and the new content of each file


class Draft(NamedTuple):
    evidence: Evidence = Evidence()
    objection: str = ""
    start: Start | None = None  # for the work, if the tests will do
    changed_tests: Texts = ()  # the old tests whose expectation the writer has changed
    changed_files: Texts = ()


def without_product_edits(path: str, old: Entry | None, new: Entry | None, files: GuardedFiles) -> Entry | None:
    """Give the version of a changed file that the writer may leave."""
    if new_tests.is_a_test(path, files) or path in files.allowed:
        return new
    return old_code_with_new_tests(path, old, new, files.snapshots)


def judge(checks: Checks, baseline: Baseline, tree: str, written: Texts, were_accepted: bool = False) -> Draft:
    """Judge the `written` files on the original code.

    Tests that `were_accepted` in another run of the same flow need no second red, and their result may be cached.
    """
    if not written:
        return Draft(objection="You have written no test. Put one where the check finds it.")
    files = checks.files
    changes = files.snapshots.changes(baseline.originals, tree)
    versions = _read(written, changes, files)
    for path, (old, new) in versions.items():
        if objection := new_tests.fault_in_the_text(path, old, new):
            return Draft(objection=objection)

    with files.checkout.overlay(_old_code(files, baseline, changes)):
        evidence = checks.run_or_recall(baseline) if were_accepted else _run_until_sure(checks, baseline)
    start = checks.start_of(baseline)
    rewritten = _rewritten(versions)
    changed_tests = _changed_tests(tuple(rewritten), evidence, start)
    objection = _edit_that_shows_nothing(rewritten, evidence, start, files)
    objection = objection or _fault_in_the_run(evidence, baseline, start, list(written), changed_tests, files)
    if objection:
        return Draft(evidence, objection)
    start_for_the_work = _start_for_the_work(start, evidence.results, baseline)
    return Draft(evidence, "", start_for_the_work, changed_tests, tuple(rewritten))


def _read(written: Texts, changes: Changes, files: GuardedFiles) -> _Versions:
    versions = {}
    for path in written:
        entries = changes.get(path, (None, None))
        old, new = (files.snapshots.read(entry) if entry else b"" for entry in entries)
        versions[path] = (old, new)
    return versions


def _rewritten(versions: _Versions) -> _Versions:
    """Pick the old files in which the writer has done more than add tests."""
    rewritten = {}
    for path, (old, new) in versions.items():
        if old and not added_tests.only_gains_tests(path, old, new):
            rewritten[path] = (old, new)
    return rewritten


def _run_until_sure(checks: Checks, baseline: Baseline) -> Evidence:
    """Run the check again if it is red, since one red may be chance."""
    cache_key = checks.cache_key()
    evidence, _ = checks.run_with_retries(baseline, repeats=REPEATS)
    checks.remember(cache_key, evidence)
    return evidence


def _old_code(files: GuardedFiles, baseline: Baseline, changes: Changes) -> Entries:
    """After a kill, edits to the product may be the person's. They stay, but the tests must fail without them."""
    old_code: Entries = {}
    for path in changes.keys() & baseline.touched.union(baseline.doubted):
        old, new = changes[path]
        allowed = without_product_edits(path, old, new, files)
        if allowed != new:
            old_code[path] = allowed
    return old_code


def _start_for_the_work(start: Start, now: Results, baseline: Baseline) -> Start:
    """Add the new tests' results to the start, with their failures as the ones to mend."""
    seen = replace(now, names_all=True, names_failures=True, reported=start.results.reported or now.reported)
    results = together([start.results, seen]) if baseline.reference.runners else now
    return replace(start, results=results, accepted=now.failures - start.results.failures)


def _changed_tests(rewritten: Texts, evidence: Evidence, start: Start) -> Texts:
    """List the tests that passed at the start, and fail now because the writer has changed their files."""
    if not rewritten:
        return ()
    newly_failing = filter(start.passed, evidence.results.failed)
    return tuple(sorted(name for name in newly_failing if file_of(name) in (*rewritten, "")))


def _edit_that_shows_nothing(rewritten: _Versions, evidence: Evidence, start: Start, files: GuardedFiles) -> str:
    """Object to a change of an old test, unless that test passed at the start and now fails on the old code."""
    titles = [title_of(name) for name in _changed_tests(tuple(rewritten), evidence, start)]
    for path, (old, new) in rewritten.items():
        if path in files.allowed:
            continue
        headings = added_tests.changed_tests(old, new)
        all_fail = all(any(_names(heading, title) for title in titles) for heading in headings)
        if not all_fail or added_tests.rebinds_a_name(path, old, new):
            cure = (
                "Change an old test only if the task changes what it expects, so that it fails until the task is done."
            )
            return f"You changed what was in {path}, and not only in tests that fail now. Put that back. {cure}"
    return ""


def title_of(name: str) -> str:
    """Give a test's own name, without its file, its groups and its parameters."""
    without_parameters = re.sub(r"\[.*\]$", "", name, flags=re.S)
    last_part = re.split(r"::| > ", without_parameters)[-1]
    if " " in last_part:  # a title in prose
        return last_part
    pieces = re.split(r"[./]", last_part)
    is_a_subtest = "/" in last_part  # Go's `TestName/case`, as opposed to unittest's `module.Class.test_name`
    return pieces[0] if is_a_subtest else pieces[-1]


def _names(heading: str, title: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(title)}(?!\w)", heading))


def _fault_in_the_run(
    evidence: Evidence, baseline: Baseline, start: Start, written: list[str], changed: Texts, files: GuardedFiles
) -> str:
    """Say why this run of the check does not show that the written tests are sound and fail, or nothing."""
    if evidence.timed_out:
        return "The check times out with them."
    if broken := _broken(evidence, start).difference(changed):
        return f"These passed before, and do not now: {listed(sorted(broken))}."
    if new_tests.has_a_syntax_error(evidence, start.results):
        return "They have a syntax error."
    if baseline.green and (objection := new_tests.undefined_names(evidence, written, files)):
        return objection
    if evidence.green:
        return "The check is green with them, so they show nothing. They must fail until the task is done."
    if evidence.results.failures - start.results.failures or _is_red_because_of(written, evidence, baseline):
        return ""
    return new_tests.RED_FOR_ANOTHER_REASON


def _broken(evidence: Evidence, start: Start) -> frozenset[str]:
    """List the tests that passed at the start and now fail, and those that a whole run has left out."""
    now = evidence.results
    broken = now.failed & start.results.passed
    is_whole = evidence.tally.complete and evidence.tally.ran and not now.errors
    return broken | not_seen(start, now) if is_whole else broken


def _is_red_because_of(written: list[str], evidence: Evidence, baseline: Baseline) -> bool:
    """Whether the written tests are to blame, where no new failure has a name."""
    if evidence.tally.failed > baseline.reference.failed or new_tests.need_what_the_product_lacks(evidence, written):
        return True
    is_unknown_runner = not (baseline.reference.runners or evidence.tally.runners)
    return baseline.green and is_unknown_runner
