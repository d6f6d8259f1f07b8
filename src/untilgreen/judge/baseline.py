"""Take a baseline: run the check on a checkout as it is, and record what later work is judged against."""

from functools import partial

from msgspec.structs import replace

from untilgreen.core import Baseline
from untilgreen.core.done.contract import Stage
from untilgreen.core.done.verdict import StageResult, Verdict
from untilgreen.core.records import are_stored
from untilgreen.judge.case import Judgement
from untilgreen.judge.check import baseline_results, known_failures, own_writes
from untilgreen.judge.checks import Checks
from untilgreen.judge.files.source import SourceWatch
from untilgreen.judge.guards import toolchain
from untilgreen.judge.stages import check
from untilgreen.system.git import overlay
from untilgreen.system.git.snapshot_scope import tracked


def take_baseline(checks: Checks, before: str | None = None) -> tuple[Baseline, Judgement]:
    """Give the baseline, and its own verdict. `before` is the checkout's latest snapshot, if it has one."""
    files = checks.files
    before = before or files.ignored.first_snapshot()
    evidence = checks.run_or_recall()
    after = files.ignored.snapshot()
    check_outputs = frozenset(files.snapshots.changes(before, after))
    if check_outputs and not (checks.checkout.worktree or overlay.is_applied(checks.checkout.workspace)):
        check_outputs -= _edited_meanwhile(checks, before, after)
        after = files.ignored.snapshot()  # the check may have run again

    start = replace(known_failures.start_of(evidence, checks.settings), tree=after)
    known_failures.require_named_failures(start, checks.settings)
    evidence = known_failures.excused(evidence, start, checks.settings)
    baseline = replace(
        baseline_of(checks, after, check_outputs),
        reference=evidence.tally,
        start=start.stored(files.snapshots) if checks.settings.checks else "",
        green=evidence.green,
    )

    source = SourceWatch(files, baseline, before)
    source.update(after)
    stages = [StageResult(Stage.CHECK, before, tuple(check.findings_of(evidence)))]
    if evidence.green:  # the guards compare with the baseline, so they can have nothing against it
        stages.append(StageResult(Stage.GUARDS, source.tree))
    verdict = Verdict(
        stages=tuple(stages) if checks.settings.checks else (),
        source_tree=source.tree,
        tree=after,
        tests=baseline_results.compared(start, evidence),
        proof="none" if evidence.green else None,
        **check.description_of(evidence),
    )
    notices = tuple(check.notices_on(evidence, checks))
    return baseline, Judgement(verdict, evidence, evidence.feedback, notices)


def _edited_meanwhile(checks: Checks, before: str, after: str) -> set[str]:
    """Find the tracked files that changed while the check ran, and that the check does not write by itself."""
    changes = checks.files.snapshots.changes(before, after)
    in_git = changes.keys() & tracked(checks.checkout.root)
    suspects = {path for path in in_git if are_stored(*changes[path])}
    if not suspects:
        return set()
    old_versions = {path: changes[path][0] for path in suspects}
    check = partial(checks.run, purpose="again")
    rewritten = own_writes.written_again(checks.checkout, check, old_versions, suspects)
    return suspects - rewritten.keys()


def baseline_of(checks: Checks, tree: str, check_outputs: frozenset[str]) -> Baseline:
    """Make the part of a baseline that needs no run of the check."""
    tags, rubric_commit = checks.files.rubric_to_pin()
    return Baseline(
        originals=tree,
        frozen=checks.files.to_freeze(check_outputs),
        rubric=tags,
        rubric_commit=rubric_commit,
        check_outputs=check_outputs,
        toolchain=toolchain.fingerprint(checks.checkout, checks.settings),
    )
