"""The run of an audit: it starts at the base, and is brought the work where another run would call its worker."""

from untilgreen.core import CheckError, UsageError, text
from untilgreen.core.run.steps import Go
from untilgreen.engine import Plan, Run, Watcher, accepting
from untilgreen.engine.confinement import Situation
from untilgreen.flows import preparation, starting_point, worktree_run
from untilgreen.flows.starting_point import StartingPoint
from untilgreen.system import Worktree
from untilgreen.system.git import uncommitted


class Auditor:
    def __init__(self, plan: Plan, watcher: Watcher) -> None:
        assert plan.settings.audit
        self._audit = plan.settings.audit
        self._commit = self._audit.commit
        self.run = worktree_run.start_from(StartingPoint(self._audit.base_commit, []), plan, watcher)
        assert self.run.context.worktree
        self._tree: Worktree = self.run.context.worktree
        self._needs = worktree_run.needs_of(self._tree, plan.cwd, Situation(plan.settings, plan.holdout), watcher)
        if self._audit.ref is None:
            with self.run.stopping_on_failure():
                self._take_the_uncommitted_work()

    def _take_the_uncommitted_work(self) -> None:
        """Do this before the first check, so that the user can go on editing while the audit runs."""
        repository = self._tree.repository
        work = starting_point.uncommitted_work(repository)
        own_objects = self._tree.root / ".git" / "objects"
        self._commit = uncommitted.commit(repository, self._commit, work.files, {}, own_objects)
        if work.left_out:
            self.run.note(f"warning: the audit leaves out your changes to {text.listed(work.left_out)}")

    def opener(self, run: Run, go: Go) -> None:
        if run.state.has_work:
            accepting.with_no_round(run, go)
            return
        changed = self._tree.switch_to(self._commit)
        run.checkout.cwd.mkdir(parents=True, exist_ok=True)  # the work may have deleted the check's own folder
        if run.settings.setup or preparation.dependencies_may_differ(changed):
            self._prepare_for_the_work()
        run.record_brought_work(self._audit.work)

    def _prepare_for_the_work(self) -> None:
        """--setup may build or install the project, so without a second run the check would judge the base's code."""
        try:
            preparation.prepare(self._tree, self._needs)
        except UsageError as error:
            raise CheckError(f"The base could be set up, but {self._audit.work} could not. {error}") from None
        self._tree.add_to_the_setup(self._tree.ignored())  # the work is a commit, so no ignored file is part of it
