"""Keep a run on its own branch. If another is checked out under it, the run stops before it touches any file.

A branch that is made during the run and builds on the run's first commit, as agents often make one, is no other branch.
"""

import shlex
from pathlib import Path

from untilgreen.core import Blocked, State, UsageError
from untilgreen.core.events import Author
from untilgreen.core.run.safekeeping import HeadMoved, OnBranch
from untilgreen.engine.job import Job
from untilgreen.system import is_repository
from untilgreen.system.git import branches


def other_branch(state: State) -> str:
    """Describe what is checked out in place of the run's branch. Returns an empty text if nothing is."""
    start = state.safekeeping.start
    root = Path(state.root)
    if not start or not is_repository(root):
        return ""
    branch = branches.current(root)
    if branch and branch == start.branch:
        return ""
    is_new = branch not in start.others
    if is_new and (not start.commit or branches.builds_on(root, start.commit)):
        return ""
    return f"Branch {branch}" if branch else f"Commit {branches.head(root)[:10]}"


class OwnBranch:
    def __init__(self, job: Job[State]) -> None:
        self._job = job
        self._state = job.state
        self._root = Path(job.state.root)

    def choose(self) -> None:
        """Make the present branch the run's own, unless the run has work on another. A worktree needs no branch."""
        if self._job.journal.started.base or not is_repository(self._root):
            return
        branch = branches.current(self._root)
        start = self._state.safekeeping.start
        has_moved = start and (branch != start.branch or other_branch(self._state))
        if start is None or (has_moved and self.may_follow_the_person):
            others = branches.all_names(self._root) - {branch}
            self._job.record(OnBranch(branch, branches.head(self._root), tuple(sorted(others))))

    @property
    def may_follow_the_person(self) -> bool:
        """Whether the run has no work yet, and no agent has had the workspace. Any branch will do then."""
        return not self._state.has_work and self._state.author is Author.PERSON

    def is_left(self) -> bool:
        return not self.may_follow_the_person and bool(other_branch(self._state))

    def require(self) -> None:
        """Stop the run if another branch is checked out."""
        if not self._state.stop and self.is_left():
            raise Blocked(f"{self._trouble()} The run has left its files alone. {self._way_back()}")

    def require_for_a_resume(self) -> None:
        if self.is_left():
            raise UsageError(f"{self._trouble()} Start a new run here, or resume there. {self._way_back()}")

    def _trouble(self) -> str:
        start = self._state.safekeeping.start
        assert start
        own = f"branch {start.branch}" if start.branch else f"commit {start.commit[:10]}"
        return f"{other_branch(self._state)} is checked out, but the run works on {own}."

    def _way_back(self) -> str:
        start = self._state.safekeeping.start
        assert start
        target = shlex.quote(start.branch) if start.branch else f"--detach {start.commit[:10]}"
        return f"Go back with `git switch {target}`."

    def note_the_head(self, in_a_round: bool) -> None:
        """Record that the branch has a new tip, and whether a round gave it that tip."""
        known = self._state.safekeeping
        if known.start and is_repository(self._root):
            head = branches.head(self._root)
            if head != known.head:
                self._job.record(HeadMoved(known.head, head, in_a_round))
