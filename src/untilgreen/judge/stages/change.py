"""The change stage: where a green would show nothing by itself, there must be a change that the agent has finished."""

from untilgreen.core.done.findings import Finding, Kind
from untilgreen.judge.case import Case
from untilgreen.system.git.commands import git_try


def stage(case: Case) -> list[Finding]:
    contract = case.contract
    lacks_a_change = contract.needs_a_change and not _has_a_change(case)
    if not case.work.is_finished and (lacks_a_change or contract.needs_a_finished_round):
        return [Finding(Kind.UNFINISHED)]
    if lacks_a_change:
        return [Finding(Kind.TESTS_SHOW_NOTHING if case.baseline.acceptance else Kind.NO_CHANGE)]
    return []


def _has_a_change(case: Case) -> bool:
    """Whether the worker changed a file. An agent that only runs the check rewrites its log, and that is no work."""
    baseline = case.baseline
    snapshots = case.checks.files.snapshots
    changed = baseline.touched.intersection(snapshots.changes(case.work.first_tree, case.tree))
    changed -= {path for path in baseline.hidden_tests if not case.work.tester.tests.versions_before.get(path)}
    if baseline.acceptance:
        edited_since_accepted = snapshots.changes(baseline.originals, case.tree)
        changed -= set(baseline.acceptance).difference(edited_since_accepted)
    if not changed:
        return False
    if not baseline.check_outputs.issuperset(changed):
        return True
    # What a formatter in the check rewrites is source, and git tracks it.
    return bool(git_try(snapshots.root, "ls-files", "--", *sorted(changed)[:500]))
