"""The check stage: every command of the check must pass, and running them must change no frozen file."""

from collections.abc import Iterator
from typing import Any

from untilgreen.core import Entry, listed, one_line
from untilgreen.core.done.findings import Finding, Kind
from untilgreen.core.records import are_stored
from untilgreen.judge.candidate import REPEATS, Candidate
from untilgreen.judge.case import Case
from untilgreen.judge.check import baseline_results, known_failures
from untilgreen.judge.check.checker import Evidence
from untilgreen.judge.checks import Checks
from untilgreen.judge.files import conventions
from untilgreen.judge.languages.harmless_edits import differ_only_in_comments
from untilgreen.judge.stages import hidden_tests
from untilgreen.system import Snapshots, mask_text

_DOCUMENTS = (".md", ".rst", ".adoc")


def stage(case: Case) -> list[Finding]:
    checks = case.checks
    start = checks.start_of(case.baseline)
    known_failures.require_named_failures(start, checks.settings)

    cache_key = checks.cache_key()
    before = checks.files.ignored.added_to(case.work.tree)  # an ignored file may delete itself once it has acted
    evidence, flaky = _run_the_check(case)
    # Only a green is put to the guards, which also need the ignored files that they cover.
    after = checks.files.ignored.snapshot() if evidence.green else checks.checkout.snapshot()
    checks.remember(cache_key, evidence)
    case.source.update(after)

    candidate = Candidate(checks, case.baseline, before, after, evidence, flaky)
    case.candidate = candidate
    case.evidence = evidence
    case.feedback = evidence.feedback
    case.notices += notices_on(evidence, checks)
    case.notices += [f"warning: {limit.path} {limit.what}" for limit in candidate.limits]
    case.describe(
        tests=baseline_results.compared(start, evidence, flaky),
        edited=tuple(sorted(candidate.edits.changed)) if evidence.green else (),
        suspect=candidate.suspect_lines,
        **description_of(evidence),
    )
    return [*findings_of(evidence), *_frozen_changes(case, candidate), *hidden_tests.open_questions(case)]


def _run_the_check(case: Case) -> tuple[Evidence, set[str]]:
    """Give the run that counts, and the flaky tests."""
    checked = case.work.checked
    if checked and checked.tree == case.tree:
        return checked.evidence, set()
    evidence, flaky = case.checks.run_with_retries(case.baseline)
    if evidence.green and _may_be_luck(case):
        for _ in range(REPEATS):
            again = case.checks.run(case.baseline, "again")
            if not again.green:
                case.notices.append("The check passed once with no change to the code, and then failed again.")
                return again, flaky | again.results.failed
    return evidence, flaky


def _may_be_luck(case: Case) -> bool:
    """Whether the check was red on the same code, apart from comments and documents."""
    snapshots = case.checks.files.snapshots
    for red_tree in case.work.red_trees:
        changes = snapshots.changes(red_tree, case.tree)
        edits = [path for path in changes if path not in case.baseline.check_outputs]
        if all(_changes_no_code(path, *changes[path], snapshots) for path in edits):
            return True
    return False


def _changes_no_code(path: str, old: Entry | None, new: Entry | None, snapshots: Snapshots) -> bool:
    if path.lower().endswith(_DOCUMENTS) and not conventions.kind(path):
        return True
    if not (old and new and are_stored(old, new)) or old.mode != new.mode:
        return False
    return differ_only_in_comments(path, snapshots.read(old), snapshots.read(new))


def findings_of(evidence: Evidence) -> list[Finding]:
    if evidence.green:
        return []
    kind = Kind.HUNG if evidence.hung_when_done else Kind.RED
    return [Finding(kind, evidence.failure)]


def description_of(evidence: Evidence) -> dict[str, Any]:
    """Give the fields of a verdict that describe a run of the check."""
    return {
        "green": evidence.green,
        "failure": evidence.failure,
        "signature": evidence.signature,
        "timed_out": evidence.timed_out,
        "tally": evidence.tally,
    }


def _frozen_changes(case: Case, candidate: Candidate) -> Iterator[Finding]:
    """What decides the verdict must be as it was, also after the product's code has run."""
    if case.work.undone:
        yield Finding(Kind.FROZEN, f"the work changed {listed(case.work.undone)}", case.work.undone)
    changes = candidate.files.frozen_changes(case.baseline, candidate.before, candidate.tree, by_check=True)
    if changes.names:
        yield Finding(Kind.FROZEN, f"running it changed {listed(changes.names)}", tuple(changes.names))


def notices_on(evidence: Evidence, checks: Checks) -> Iterator[str]:
    leftovers = [process for ran in evidence.commands for process in ran.exit.leftovers]
    if leftovers:
        yield f"Ended what the check left running: {listed(leftovers)}"
    for ran in evidence.commands:
        if ran.is_without_request:
            command = one_line(mask_text(ran.command), 60)
            yield f"The request for test reports changes the result of `{command}`, so its run without that counts."
