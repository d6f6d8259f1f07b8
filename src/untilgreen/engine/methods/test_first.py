"""--test-first: judge the writer's tests, and freeze them for the worker."""

import time

from msgspec.structs import replace

from untilgreen.core import CheckError, Entries, Interrupted, State, Texts, text
from untilgreen.core.done.contract import Stage
from untilgreen.core.done.findings import Finding, Kind
from untilgreen.core.done.verdict import StageResult, Verdict
from untilgreen.core.events import Author, Guarded, TestsAccepted, TestsReturned
from untilgreen.core.records import Tests
from untilgreen.engine.run import Run
from untilgreen.judge import Evidence, GuardedFiles
from untilgreen.judge.check import baseline_results
from untilgreen.judge.stages import drafts

LONGEST_SHOWN = 12_000


def require_a_start_that_can_turn_red(evidence: Evidence) -> None:
    tally = evidence.tally
    has_no_tests_yet = tally.runners and not tally.failed
    names_what_fails = (tally.ran or has_no_tests_yet) and evidence.results.names_failures
    if not (evidence.green or names_what_fails):
        cause = f"The check is red already ({evidence.failure}), before any named test, so new ones would show nothing."
        raise CheckError(f"{cause} Make it green first, or drop --test-first.")


def _written_tests(state: State, files: GuardedFiles) -> Texts:
    """List the writer's test files, also those that the person has edited since."""
    written = []
    for path, (old, new) in files.snapshots.changes(state.first_tree, state.tree).items():
        is_the_writers = path in state.baseline.touched and path not in state.baseline.check_outputs
        if is_the_writers and drafts.without_product_edits(path, old, new, files) != old:
            written.append(path)
    return tuple(sorted(written))


def judge_the_draft(run: Run) -> None:
    began = time.monotonic()
    state = run.state
    checks = run.checks()
    written = _written_tests(state, checks.files)
    draft = drafts.judge(checks, state.baseline, state.tree, written, were_accepted=state.work is None)
    evidence = draft.evidence
    run.logs.save_feedback(evidence.feedback)
    findings = () if draft.start else (Finding(Kind.BAD_DRAFT, draft.objection),)
    verdict = Verdict(
        round=state.round,
        stages=(StageResult(Stage.DRAFT, state.tree, findings),),
        source_tree=state.tree,
        tree=run.checkout.snapshot(),
        failure=evidence.failure,
        signature=f"{draft.objection} {evidence.signature}",
        tally=evidence.tally,
        tests=_tests_of(draft),
        changed_test_files=draft.changed_files,
        draft=written if draft.start else (),
        start=draft.start.stored(run.checkout.snapshots) if draft.start else "",
        seconds=round(time.monotonic() - began, 3),
    )
    run.record(verdict)


def _tests_of(draft: drafts.Draft) -> Tests | None:
    tests = baseline_results.compared(draft.start, draft.evidence) if draft.start else None
    return replace(tests, changed=draft.changed_tests) if tests else None


def accept(run: Run, sealed: Entries | None = None) -> None:
    """Let a person who is there read the tests, and then make the tests part of the baseline."""
    verdict = run.state.verdict
    assert verdict and verdict.draft
    if remark := _show_to_the_person(run, verdict.draft):
        run.record(TestsReturned(remark))
        return

    files = run.checks().files
    baseline = run.state.baseline
    ran_the_old_tests = verdict.tally.runners and verdict.tally.ran >= baseline.reference.ran
    accepted = Guarded(
        files.snapshots.tree_with(baseline.originals, _tests_alone(run, verdict.draft, files)),
        frozen=files.to_freeze(baseline.check_outputs, verdict.draft) | baseline.frozen,
        doubted={path: found for path, found in baseline.doubted.items() if path not in verdict.draft},
        reference=verdict.tally if ran_the_old_tests else None,
        start=verdict.start,
        acceptance=verdict.draft,
    )
    run.record(TestsAccepted(accepted, sealed or {}))


def _tests_alone(run: Run, paths: Texts, files: GuardedFiles) -> Entries:
    """Give the written files without any edit to the product, which a killed writer may have left in them."""
    originals = files.snapshots.files(run.state.baseline.originals)
    present = files.snapshots.store_files(paths)
    return {path: drafts.without_product_edits(path, originals.get(path), present[path], files) for path in paths}


def _show_to_the_person(run: Run, written: Texts) -> str:
    """Show the tests, and return the person's remark if they want changes."""
    if not run.watcher.has_a_person():
        return ""
    diff = run.checkout.snapshots.diff(run.state.first_tree, run.state.tree, written)
    run.authorship.hand_to(Author.PERSON)
    look = run.watcher.look_at_tests(text.clip(diff.decode(errors="replace"), LONGEST_SHOWN))
    if look.stops:
        raise Interrupted(reason="Stopped with the new tests written. You may edit them.")
    run.authorship.hand_to(Author.AGENT)
    return look.remark
