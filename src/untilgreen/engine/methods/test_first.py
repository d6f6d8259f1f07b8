"""--test-first: judge the writer's tests, hand them over to the worker, and run the hidden ones after its green."""

import time
from pathlib import Path

from untilgreen.core import CheckError, Entries, Interrupted, Tally, Texts, listed, text
from untilgreen.core.events import (
    Author,
    Checked,
    Guarded,
    TestsAccepted,
    TestsHidden,
    TestsReturned,
    TestsRevealed,
    Woke,
)
from untilgreen.engine.methods import hide_traces
from untilgreen.engine.run import Run
from untilgreen.judge import Evidence, Verifier
from untilgreen.judge.check import baseline_results
from untilgreen.judge.stages import drafts
from untilgreen.system.git import overlay
from untilgreen.system.git.commands import git_try

LONGEST_SHOWN = 12_000


def require_a_start_that_can_turn_red(evidence: Evidence) -> None:
    runs_its_tests = evidence.tally.ran or (evidence.tally.runners and not evidence.tally.failed)  # or has none yet
    if not (evidence.green or (runs_its_tests and evidence.results.names_failures)):
        cause = f"The check is red already ({evidence.failure}), before any named test, so new ones would show nothing."
        raise CheckError(f"{cause} Make it green first, or drop --test-first.")


def _written(run: Run) -> Texts:
    """List the writer's test files. They stay that when the person has edited them."""
    state, files = run.state, run.verifier().files
    changes = files.snapshots.changes(state.first_tree, state.tree)
    own = (changes.keys() & state.baseline.touched) - state.baseline.check_outputs
    kept = {path: drafts.without_product_edits(path, *changes[path], files) for path in own}
    return tuple(sorted(path for path, entry in kept.items() if entry != changes[path][0]))


def check_the_draft(run: Run) -> None:
    began, state, verifier, written = time.monotonic(), run.state, run.verifier(), _written(run)
    draft = drafts.judge(verifier, state.baseline, state.tree, written)
    evidence = draft.evidence
    run.save(run.folder() / "feedback.txt", evidence.feedback)
    checked = Checked(
        state.round,
        run.checkout.snapshot(),
        failure=evidence.failure,
        signature=f"{draft.objection} {evidence.signature}",
        tally=evidence.tally,
        tests=baseline_results.compared(draft.start, evidence) if draft.start else None,
        draft=written if draft.start else (),
        objection=draft.objection,
        as_a_start=draft.start.stored(run.checkout.snapshots) if draft.start else "",
        seconds=round(time.monotonic() - began, 3),
    )
    run.record(checked)


def accept(run: Run) -> None:
    """Let a person who is there read the tests, and then make them part of the baseline."""
    state, files, verdict = run.state, run.verifier().files, run.state.verdict
    assert verdict and verdict.draft
    hidden = [path for path in verdict.draft if drafts.is_hidden(path, files)]
    visible = tuple(path for path in verdict.draft if path not in hidden)
    if remark := _look(run, visible, hidden):
        run.record(TestsReturned(remark))
        return
    baseline = state.baseline
    accepted = Guarded(
        files.snapshots.tree_with(baseline.originals, files.snapshots.store_files(visible) | dict.fromkeys(hidden)),
        frozen=files.to_freeze(baseline.check_outputs, visible) | baseline.frozen,
        doubted={path: found for path, found in baseline.doubted.items() if path not in verdict.draft},
        reference=verdict.tally if verdict.tally.ran >= baseline.reference.ran and verdict.tally.runners else None,
        start=verdict.as_a_start,
        acceptance=visible,
    )
    stored = {path: entry for path, entry in files.snapshots.store_files(hidden).items() if entry}
    run.record(TestsAccepted(accepted, dict(stored)))
    if stored:
        hide(run)


def _look(run: Run, visible: Texts, hidden: list[str]) -> str:
    """Show the tests, and return the person's remark if they want changes."""
    if not run.watcher.has_a_person():
        return ""
    diff = run.checkout.snapshots.diff(run.state.first_tree, run.state.tree, visible).decode(errors="replace")
    run.authorship.hand_to(Author.PERSON)
    look = run.watcher.look_at_tests(text.clip(diff, LONGEST_SHOWN) + (f"\nHidden: {listed(hidden)}" if hidden else ""))
    if look.stops:
        raise Interrupted(reason="Stopped with the new tests written. You may edit them.")
    run.authorship.hand_to(Author.AGENT)
    return look.remark


def hide(run: Run) -> None:
    hidden, root = sorted(run.state.hidden_tests), run.workspace.root
    overlay.put_all(run.checkout.snapshots, dict.fromkeys(hidden))
    hide_traces.seal(run, hidden)
    blobs = [entry.blob for entry in run.state.hidden_tests.values() if entry]
    has_a_copy = any(git_try(root, "cat-file", "-s", blob) not in (None, "0") for blob in blobs)
    if has_a_copy or git_try(root, "rev-list", "-1", "--all", "--reflog", "--", *hidden):
        run.note(f"warning: these tests are not hidden, since git has them: {listed(hidden)}")
    run.record(TestsHidden(run.checkout.snapshot()))


def _shown_in(run: Run) -> Path:
    return run.journal.folder / "hidden-tests"


def run_hidden(run: Run, verifier: Verifier, without: Evidence) -> bool:
    """Run the check once with the hidden tests, which must be seen to pass. If they do not, show them."""
    state, secret = run.state, Verifier(verifier.checker._replace(role="holdout"))
    run.watcher.show("phase", "hidden tests")
    with run.checkout.overlay(state.hidden_tests):
        evidence, _ = secret.check_with_retries(state.baseline)
    now, before = evidence.results, without.results
    if not evidence.green or now.failures - before.failures:
        failing = listed(sorted(now.failures - before.failures), 20)
        failure = "\n".join(filter(None, (failing and f"These fail: {failing}", evidence.failure)))
    elif without.tally.runners and not _all_ran(evidence.tally, without.tally):
        failure = "The check exits 0, but not every hidden test ran."
    else:
        return True
    folder, shown = _shown_in(run), []
    for path, entry in state.hidden_tests.items():
        if entry:
            overlay.put(run.checkout.snapshots, str(folder / path), entry, 0o644)
            shown.append(f"{folder / path}:\n{run.checkout.snapshots.read(entry).decode(errors='replace')}")
    run.save(run.folder() / "hidden.txt", "\n".join([text.clip("\n".join(shown), LONGEST_SHOWN), failure]))
    hide_traces.unseal(run)
    return False


def _all_ran(now: Tally, without: Tally) -> bool:
    return now.ran > without.ran and now.skipped <= without.skipped and (now.complete or not without.complete)


def reveal(run: Run) -> None:
    """Have the hidden tests join the work: as they passed, or as the person has left those that failed."""
    state, snapshots, files = run.state, run.checkout.snapshots, run.verifier().files
    joining: Entries = dict(state.hidden_tests)
    if not state.hidden_passed:
        found = snapshots.store_files(str(_shown_in(run) / path) for path in joining)
        joining = {path: entry for path in joining if (entry := found[str(_shown_in(run) / path)])}
    run.checkout.restore(joining, run.folder() / "replaced-by-hidden-tests.patch")
    hide_traces.unseal(run)
    baseline = state.baseline
    joined = Guarded(
        snapshots.tree_with(baseline.originals, joining),
        tree=snapshots.take(joining),
        frozen=files.to_freeze(baseline.check_outputs, joining) | baseline.frozen,
        acceptance=tuple(sorted({*baseline.acceptance, *joining})),
    )
    run.record(TestsRevealed(joined))
    if not state.hidden_passed:
        run.record(Woke(recheck=True))
