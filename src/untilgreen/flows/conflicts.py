"""Have an agent fit a ticket's work to the tickets that landed first.

This is an ordinary run that starts at the flow's branch, so the other tickets' tests are guarded like any old test.
The earlier work is merged into its files before the first round, and counts as the agent's own.
"""

from untilgreen.core import Settings, State, text
from untilgreen.core.events import Remarked
from untilgreen.core.flow.state import EarlierWork
from untilgreen.core.run.review import UserAccepted
from untilgreen.core.run.steps import Go
from untilgreen.engine import Run, loop
from untilgreen.engine.loop import Opening
from untilgreen.flows.attempt import Attempt
from untilgreen.system import Journal
from untilgreen.system.git import merges


def resolve(attempt: Attempt, earlier: EarlierWork, start: str, settings: Settings) -> State:
    def opener(run: Run, go: Go) -> Opening | None:
        if run.state.brought_from:
            return loop.opening(run, go)
        _bring_in(attempt, run, earlier)
        return None

    # Tests that were written first are a part of the earlier work.
    settings = settings.updated({"test_first": False, "check": "after"})
    return attempt.loop(start, (), settings, opener)


def _bring_in(attempt: Attempt, run: Run, earlier: EarlierWork) -> None:
    tree = run.context.worktree
    assert tree
    conflicts = merges.merge_into_the_files(tree.root, earlier.commit, attempt.repository.fallback_identity)
    attempt.set_up_for_new_dependencies(tree, tree.start, earlier.commit, attempt.settings.round_timeout)
    # A remark needs a round, even if the check is green: not every conflict leaves markers.
    run.record(Remarked(_remark(conflicts), source="conflict"))
    run.record_brought_work("merge")
    if accepted := Journal(earlier.run).state().accepted:  # that holds until the agent changes what was accepted
        run.record(UserAccepted(tuple(accepted)))


def _remark(conflicts: list[str]) -> str:
    cause = "This task was done once, but other work landed first. The two have been merged into your files"
    if conflicts:
        problem = f"and they conflict in {text.listed(conflicts, 50)}. Resolve each conflict, and remove its markers."
    else:
        problem = "and together they fail the check. Mend that."
    return f"{cause}, {problem} Keep what both of them do, and the tests of both."
