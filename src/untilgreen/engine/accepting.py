"""The user's answers to a run that needs review: accept what it named, or send the work back."""

from pathlib import Path

from untilgreen.core import State, UsageError, listed
from untilgreen.core.done.exemptions import OF_THE_TESTER
from untilgreen.core.done.findings import Finding, files_of
from untilgreen.core.events import Author, Guarded, Remarked
from untilgreen.core.run import endings
from untilgreen.core.run.review import UserAccepted, UserSentBack
from untilgreen.core.run.steps import Go
from untilgreen.engine import inheritance
from untilgreen.engine.methods import testers_edits
from untilgreen.engine.run import Run
from untilgreen.judge.check.baseline_results import file_of
from untilgreen.system import Checkout


def awaits_an_answer(state: State) -> bool:
    return state.ending.outcome == "needs_review" and bool(state.findings_to_review)


def require_a_review(state: State) -> None:
    if not state.stop:
        raise UsageError(f"Run {state.run} has not stopped for a review. See `loop status {state.run}`.")
    if state.stop.outcome != "needs_review":
        raise UsageError(f"Run {state.run} ended {state.stop.outcome}, so there is nothing to accept.")
    if not state.findings_to_review:
        raise UsageError(f"Run {state.run} named nothing that could be accepted. {state.stop.reason}")


def require_the_files_as_shown(state: State) -> None:
    """Refuse if the files that the review named have changed since, or if an agent may have changed the work."""
    checkout = Checkout(Path(state.cwd))
    named = [path for path in files_of(state.findings_to_review) if not path.startswith("/")]
    is_with_the_person = state.author is Author.PERSON and inheritance.latest_turn(checkout.workspace) == state.run
    paths = set(named) if is_with_the_person else state.baseline.touched.union(named)
    shown = checkout.snapshots.files(state.tree) | state.baseline.doubted
    present = checkout.snapshots.store_files(paths)
    changed = [path for path in sorted(paths) if path in shown and present[path] != shown[path]]
    if changed:
        cure = "Run `loop resume`, which checks the files as they are now."
        raise UsageError(f"{listed(changed)} changed after run {state.run} asked for the review. {cure}")


def accept(run: Run, findings: list[Finding]) -> None:
    """Record the acceptance in a run that has just been resumed."""
    is_in_the_testers_place = any(finding.kind in OF_THE_TESTER for finding in findings)
    failing_files = _failing_hidden_tests(run.state) if is_in_the_testers_place else []
    if failing_files:
        _take_back(run, failing_files)
    run.record(UserAccepted(tuple(findings), tuple(failing_files)))


def _failing_hidden_tests(state: State) -> list[str]:
    files = list(state.tester.tests.files)
    verdict = state.verdict
    if verdict is None or verdict.green:
        return []
    failing = (verdict.tests.broken if verdict.tests else None) or ()
    named = set(map(file_of, failing))
    return [path for path in files if path in named] or files


def _take_back(run: Run, paths: list[str]) -> None:
    baseline = run.state.baseline
    earlier_versions = {path: run.state.tester.tests.versions_before.get(path) for path in paths}
    patch = run.logs.folder() / "rejected-hidden-tests.patch"
    tree = testers_edits.take_back(earlier_versions, run.checks().files, patch)
    frozen = {path: entry for path, entry in baseline.frozen.items() if path not in paths}
    remaining = tuple(path for path in baseline.hidden_tests if path not in paths)
    run.record(Guarded(baseline.originals, tree, frozen, hidden_tests=remaining))
    run.note(f"The tester's tests in {listed(paths)} are taken out, and saved in {patch}")


def with_no_round(run: Run, go: Go) -> None:
    """An opener that calls no worker: where a round would begin, the run ends on its verdict."""
    run.stop(endings.on_its_verdict(run.state))


def usual_remark(state: State) -> str:
    """Write the remark for a person who sends the work back and gives no words of their own."""
    return f"This was reviewed, and is not accepted: {state.ending.reason}"


def send_back(run: Run, remark: str) -> None:
    """Give the agent of a run that has just been resumed one more round, with the user's words."""
    run.record(Remarked(remark, source="review"))
    run.record(UserSentBack())
