"""--test-first: judge the writer's tests, freeze them for the worker, and keep the hidden tests until its green."""

import time
from pathlib import Path

from untilgreen.core import CheckError, Entries, Interrupted, State, Texts, listed, text
from untilgreen.core.done.contract import Stage
from untilgreen.core.done.findings import Finding, Kind
from untilgreen.core.done.verdict import StageResult, Verdict
from untilgreen.core.events import Author, Guarded, TestsAccepted, TestsHidden, TestsReturned, TestsRevealed, Woke
from untilgreen.engine.methods import hide_traces
from untilgreen.engine.run import Run
from untilgreen.judge import Evidence, GuardedFiles
from untilgreen.judge.case import Case
from untilgreen.judge.check import baseline_results
from untilgreen.judge.stages import drafts, hidden_tests
from untilgreen.system import Checkout
from untilgreen.system.git import overlay
from untilgreen.system.git.commands import git_try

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
        tests=baseline_results.compared(draft.start, evidence) if draft.start else None,
        draft=written if draft.start else (),
        start=draft.start.stored(run.checkout.snapshots) if draft.start else "",
        seconds=round(time.monotonic() - began, 3),
    )
    run.record(verdict)


def accept(run: Run) -> None:
    """Let a person who is there read the tests, and then make the tests part of the baseline."""
    verdict = run.state.verdict
    assert verdict and verdict.draft
    files = run.checks().files
    hidden = [path for path in verdict.draft if drafts.is_hidden(path, files)]
    visible = tuple(path for path in verdict.draft if path not in hidden)
    if remark := _show_to_the_person(run, visible, hidden):
        run.record(TestsReturned(remark))
        return

    baseline = run.state.baseline
    visible_only = files.snapshots.store_files(visible) | dict.fromkeys(hidden)
    ran_the_old_tests = verdict.tally.runners and verdict.tally.ran >= baseline.reference.ran
    accepted = Guarded(
        files.snapshots.tree_with(baseline.originals, visible_only),
        frozen=files.to_freeze(baseline.check_outputs, visible) | baseline.frozen,
        doubted={path: found for path, found in baseline.doubted.items() if path not in verdict.draft},
        reference=verdict.tally if ran_the_old_tests else None,
        start=verdict.start,
        acceptance=visible,
    )
    stored: Entries = {path: entry for path, entry in files.snapshots.store_files(hidden).items() if entry}
    run.record(TestsAccepted(accepted, stored))
    if stored:
        hide(run)


def _show_to_the_person(run: Run, visible: Texts, hidden: list[str]) -> str:
    """Show the tests, and return the person's remark if they want changes."""
    if not run.watcher.has_a_person():
        return ""
    diff = run.checkout.snapshots.diff(run.state.first_tree, run.state.tree, visible)
    shown = text.clip(diff.decode(errors="replace"), LONGEST_SHOWN)
    if hidden:
        shown += f"\nHidden: {listed(hidden)}"
    run.authorship.hand_to(Author.PERSON)
    look = run.watcher.look_at_tests(shown)
    if look.stops:
        raise Interrupted(reason="Stopped with the new tests written. You may edit them.")
    run.authorship.hand_to(Author.AGENT)
    return look.remark


# Hidden tests


def unpublished_hidden_tests(state: State) -> set[str]:
    """List the hidden tests that no branch may hold yet. The snapshots have them, and a resume puts them back."""
    if not state.is_writing_tests:
        return set(state.tests_first.hidden)
    files = GuardedFiles(Checkout(Path(state.root)), state.settings)
    written = state.baseline.touched | state.persons_files
    return {path for path in written if drafts.is_hidden(path, files)}


def hide(run: Run) -> None:
    paths = sorted(run.state.tests_first.hidden)
    overlay.put_all(run.checkout.snapshots, dict.fromkeys(paths))
    hide_traces.seal(run, paths)
    if _git_has_any(run.workspace.root, run.state.tests_first.hidden):
        run.note(f"warning: these tests are not hidden, since git has them: {listed(paths)}")
    run.record(TestsHidden(run.checkout.snapshot()))


def _git_has_any(root: Path, files: Entries) -> bool:
    for entry in filter(None, files.values()):
        size = git_try(root, "cat-file", "-s", entry.blob)
        if size not in (None, "0"):
            return True
    return bool(git_try(root, "rev-list", "-1", "--all", "--reflog", "--", *files))


def hidden_tests_stage(run: Run, case: Case) -> list[Finding]:
    """Run the hidden tests. If they have failed once, that stands until the person has seen them."""
    tests = run.state.tests_first
    return hidden_tests.failed(tests.hidden) if tests.have_failed else hidden_tests.stage(tests.hidden, case)


def _copy_for_the_person(run: Run, path: str) -> str:
    return str(run.journal.folder / "hidden-tests" / path)


def show_the_failed_hidden_tests(run: Run, failure: str) -> None:
    """Give the person copies of the tests to mend, and save their text with the failure."""
    snapshots = run.checkout.snapshots
    listings = []
    for path, entry in run.state.tests_first.hidden.items():
        assert entry
        copy = _copy_for_the_person(run, path)
        overlay.put(snapshots, copy, entry, 0o644)
        source = snapshots.read(entry).decode(errors="replace")
        listings.append(f"{copy}:\n{source}")
    shown = text.clip("\n".join(listings), LONGEST_SHOWN)
    run.logs.save(run.logs.folder() / "hidden.txt", f"{shown}\n{failure}")
    hide_traces.unseal(run)


def reveal(run: Run) -> None:
    """Have the hidden tests join the work: as they passed, or as the person has left those that failed."""
    tests = run.state.tests_first
    snapshots = run.checkout.snapshots
    joining = dict(tests.hidden) if tests.hidden_passed else _as_the_person_left_them(run)
    run.checkout.restore(joining, run.logs.folder() / "replaced-by-hidden-tests.patch")
    hide_traces.unseal(run)
    baseline = run.state.baseline
    joined = Guarded(
        snapshots.tree_with(baseline.originals, joining),
        tree=snapshots.take(joining),
        frozen=run.checks().files.to_freeze(baseline.check_outputs, joining) | baseline.frozen,
        acceptance=tuple(sorted({*baseline.acceptance, *joining})),
    )
    run.record(TestsRevealed(joined))
    if not tests.hidden_passed:
        run.record(Woke(recheck=True))


def _as_the_person_left_them(run: Run) -> Entries:
    copies = {path: _copy_for_the_person(run, path) for path in run.state.tests_first.hidden}
    stored = run.checkout.snapshots.store_files(copies.values())
    return {path: stored[copy] for path, copy in copies.items() if stored[copy]}
