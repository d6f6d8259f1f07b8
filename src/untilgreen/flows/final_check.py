"""Judge finished work from outside any run: a graph's merged result, a ticket that is to land, or a trial."""

import os
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from untilgreen.core import Settings, Stop, Texts
from untilgreen.core.done.contract import Contract, Stage, required
from untilgreen.core.done.ending import ending
from untilgreen.core.done.exemptions import Exemptions
from untilgreen.core.done.findings import Kind, most_serious
from untilgreen.core.done.verdict import StageResult, Verdict
from untilgreen.engine import config
from untilgreen.flows.attempt import Attempt
from untilgreen.judge import Checker, Checks, Evidence
from untilgreen.judge.baseline import take_baseline
from untilgreen.judge.case import Judgement, StageFunction, Work
from untilgreen.judge.judge import judge
from untilgreen.judge.stages import check
from untilgreen.judge.stages import holdout as holdout_stage
from untilgreen.system import Repository
from untilgreen.system.git.snapshot_scope import tracked


class FinalCheck(NamedTuple):
    stop: Stop
    judgement: Judgement
    green_at_start: bool
    files_changed: Texts

    @property
    def verdict(self) -> Verdict:
        return self.judgement.verdict


def of_a_commit(
    attempt: Attempt,
    source: Repository,
    base: str,
    work: str,
    settings: Settings,
    what: str,
    exemptions: Exemptions,
    metric: StageFunction | None = None,
) -> FinalCheck:
    """Judge the commit `work` against the commit `base`, in a fresh worktree.

    `what` names the work in the reason. `exemptions` are what the runs that did the work have let through.
    """
    settings = exemptions.applied_to(settings)
    with attempt.worktree(base, source=source, suffix=f"-{os.urandom(2).hex()}") as tree:
        checkout = attempt.set_up(tree, settings.check_timeout)

        def bring_in_the_work() -> None:
            tree.reset(work)
            attempt.set_up_for_new_dependencies(tree, base, work, settings.check_timeout)

        checker = Checker(checkout, settings, {"LOOP_RUN_ID": attempt.spec.flow})
        log = attempt.flows_files.logs / f"check-{tree.name}.log"
        checks = Checks(checker, log, cache=attempt.check_cache)
        final = of_a_change(checks, bring_in_the_work, what, attempt.spec.holdout, metric, exemptions.kinds)
    if final.judgement.failed_holdout:  # it is shown, but not written down where later agents could find it
        attempt.link.watcher().show("private", final.judgement.failed_holdout)
    attempt.found.failure = final.judgement.feedback
    attempt.found.findings = tuple(most_serious(final.verdict.findings))
    return final


def of_a_change(
    checks: Checks,
    bring_in_the_work: Callable[[], None],
    what: str,
    holdout: str | None = None,
    metric: StageFunction | None = None,
    accepted_kinds: tuple[Kind, ...] = (),
) -> FinalCheck:
    """Take the checkout as the baseline, and then judge it with the work in it."""
    checkout = checks.checkout
    config.vet(checks.settings, checkout.cwd, holdout)
    baseline, at_the_start = take_baseline(checks)
    bring_in_the_work()
    with_the_work = checkout.snapshots.take(tracked(checkout.root))
    frozen = checks.files.frozen_changes(baseline, baseline.originals, with_the_work)
    checks.files.undo(frozen, checkout.workspace.folder / "undone.patch")  # so that the real check is run
    tree = checkout.snapshot()
    changed = checkout.snapshots.work(baseline.originals, tree)

    # With `check = before`, the work is known to add nothing, so the baseline's run of the check stands for it.
    needs_a_change = checks.settings.check == "after"
    given_stages: dict[Stage, StageFunction] = {}
    if metric:
        given_stages[Stage.METRIC] = metric
    if holdout:
        given_stages[Stage.HOLDOUT] = partial(holdout_stage.stage, holdout)
    stages = required({Stage.CHECK: True, Stage.GUARDS: True, Stage.CHANGE: True, **given_stages})
    contract = Contract(stages, needs_a_change)
    work = Work(tree, baseline.originals, undone=tuple(frozen.names), accepted_kinds=accepted_kinds)
    earlier = None if needs_a_change else at_the_start
    judgement = judge(checks, replace(baseline, touched=frozenset(changed)), work, contract, given_stages, earlier)
    return FinalCheck(ending(judgement.verdict, contract, f" on {what}"), judgement, baseline.green, changed)


def of_plain_commands(evidence: Evidence) -> Stop:
    """Judge commands that no agent has worked for, such as a graph's script. There is nothing to guard."""
    result = StageResult(Stage.CHECK, "", tuple(check.findings_of(evidence)))
    return ending(Verdict(stages=(result,)), Contract((Stage.CHECK,)))
