"""One attempt at a flow's part: its worktrees, and the runs in them."""

import math
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from untilgreen.agents.faults import is_about_the_content
from untilgreen.core import Settings, State, UsageError, run_result
from untilgreen.core.events import Note
from untilgreen.engine import Context, Plan, Run, accepting
from untilgreen.engine.confinement import Situation
from untilgreen.engine.ending import closing
from untilgreen.engine.entries import driver
from untilgreen.engine.loop import Opener, opening
from untilgreen.flows import preparation, worktree_run
from untilgreen.flows.part_spec import Link, PartSpec
from untilgreen.flows.progress import Progress
from untilgreen.judge import Checker
from untilgreen.judge.check.cache import CheckCache
from untilgreen.system import Checkout, Journal, Repository, Worktree, branch_name, mask_text

CHECK_CACHE = "checked"  # a folder in the flow's own folder


class OutOfTime(UsageError):
    outcome = "capped"


class Attempt:
    def __init__(self, spec: PartSpec, link: Link) -> None:
        self.spec = spec
        self.link = link
        self.node = spec.node
        self.settings = spec.settings
        self.repository = Repository(Path(spec.root))
        self.flows_files = Journal(spec.flow)
        self.flows_branch = branch_name(spec.flow)
        self.own_branch = branch_name(spec.flow, spec.node.name)
        self.output = self.flows_files.outputs / spec.node.name  # for the nodes that need this one
        self.journal = Journal(spec.before.attempt)  # of the part's run, if it makes one
        self.is_resumed = self.journal.path.exists()
        self.check_cache = None
        if spec.caches_checks:
            backlog = spec.backlog.path if spec.backlog else None
            self.check_cache = CheckCache(self.flows_files.folder / CHECK_CACHE, backlog)
        # What the attempt learns goes here, and from here into the part's last event.
        self.found = replace(spec.before, proof=None, findings=(), heads=spec.heads, setup_seconds=0, commits=0)

    def note(self, text: str) -> None:
        self.link.record(Note(f"[{self.node.name}] {text}"))

    def write_output(self, output: str) -> None:
        self.output.write_text(mask_text(output), "utf-8", "replace")

    # Worktrees

    @contextmanager
    def worktree(
        self, start: str, merging: Sequence[str] = (), source: Repository | None = None, suffix: str = ""
    ) -> Iterator[Worktree]:
        tree = Worktree(source or self.repository, self.spec.before.attempt + suffix, Path(self.spec.users_root))
        try:
            if not tree.start:  # otherwise its work could not be saved last time, and is still there
                tree.create(start, self.own_branch.replace(" ", "-"), sealed=bool(self.node.arm))
                tree.merge(merging)
            yield tree
        finally:
            tree.remove()

    @property
    def folder(self) -> Path:
        """Where commands run, from a worktree's root."""
        return Path(self.spec.cwd).relative_to(self.spec.root)

    def set_up(self, tree: Worktree, least_time: float = 0) -> Checkout:
        """Prepare the worktree within the flow's time. With `least_time`, it has that long even if the time is up."""
        time_left = max(least_time, self.link.budget().seconds_left)
        began = time.monotonic()
        try:
            return preparation.prepare(tree, self._needs(time_left))
        except UsageError:
            if self.link.budget().out_of_time() and not least_time:
                raise OutOfTime("The time ran out during --setup.") from None
            raise
        finally:
            self.found.setup_seconds += time.monotonic() - began

    def _needs(self, time_left: float) -> preparation.Needs:
        spec = self.spec
        outputs = self.flows_files.outputs
        env = {**os.environ, "LOOP_PART": self.node.name, "LOOP_OUTPUTS": str(outputs)}
        # The survey and the final check run the commands of other parts.
        every_command = (*self.settings.until, *spec.judged_by.until)
        time_limit = min(self.settings.round_timeout, time_left)
        settings = self.settings.updated({"until": every_command, "round_timeout": time_limit})
        situation = Situation(settings, spec.unseen_holdout, logs=(outputs,))
        return preparation.Needs(situation, self.folder, env, self.note, self.link.heed_stop)

    def set_up_for_new_dependencies(self, tree: Worktree, base: str, work: str, least_time: float) -> None:
        """Prepare the worktree again, if the work that was just brought in may need other packages than `base` does."""
        changed = tree.repository.changed_lines(base, work)
        if preparation.dependencies_may_differ(changed):
            with suppress(UsageError):  # the set-up worked at the base, so its failure is for the check to find
                self.set_up(tree, least_time)

    def checker(self, checkout: Checkout, settings: Settings) -> Checker:
        """Make a checker for a command that belongs to no run, within the time that is left."""
        time_left = min(settings.for_ or math.inf, self.link.budget().seconds_left)
        settings = settings.updated({"check_timeout": min(settings.check_timeout, time_left)})
        return Checker(checkout, settings, {"LOOP_RUN_ID": self.spec.flow})

    # Runs

    def context(self, tree: Worktree, checkout: Checkout) -> Context:
        return Context(
            watcher=Progress(self.link),
            env=checkout.env,
            pulse=self.link.heed_stop,
            worktree=tree,
            parent=self.spec.flow,
            parents_holdout=self.spec.unseen_holdout,
            shared_budget=self.link.budget,
            check_cache=self.check_cache,
        )

    def recorded_state(self) -> State:
        return self.journal.state() if self.is_resumed else State()

    def changes_on_resume(self, settings: Settings) -> dict[str, object]:
        return {key: value for key, value in settings.to_json().items() if key in self.spec.resumed_with}

    def drive(self, tree: Worktree, settings: Settings, opener: Opener = opening) -> State:
        """Make an ordinary run in the worktree; or, if this attempt has begun a run, the rest of that run."""
        checkout = self.set_up(tree)
        context = self.context(tree, checkout)
        before = self.recorded_state()
        if self.is_resumed:
            run = driver.reopen(Journal(tree.name), self.changes_on_resume(settings), context)
        else:
            run = driver.start(Plan(settings, checkout.cwd), context)
        state = self.drive_on(run, before, opener)
        result = run_result(state)
        if problem := closing.notify(settings, result, checkout.cwd, checkout.env):
            run.watcher.show("private", problem)
        self.found.halts = _would_stop_every_part(state)
        self.found.commits = tree.own_commits()
        self.found.agents = self.found.agents | {state.run: result["agents"]}
        return state

    def drive_on(self, run: Run, before: State, opener: Opener = opening) -> State:
        """Drive a run that has just been opened. `before` is its state from before that."""
        if not self.spec.accepts:
            return driver.drive(run, opener)
        if before.ending.outcome == "needs_review":
            with run.stopping_on_failure():
                accepting.accept(run, before.findings_to_review)
        return driver.drive(run, accepting.with_no_round)

    def take_note_of(self, state: State) -> None:
        """Keep what the flow needs to know of the way in which this part's run has ended."""
        self.found.proof = state.proof
        self.found.exemptions = state.exemptions
        if state.ending.outcome == "needs_review":
            self.found.findings = tuple(state.findings_to_review)

    def loop(self, start: str, merging: Sequence[str], settings: Settings, opener: Opener = opening) -> State:
        """Make a run whose work, verified or not, is left on the part's own branch."""
        state = self.recorded_state()
        if self.is_resumed:
            start = self.repository.find(self.own_branch) or start
            merging = ()
        with self.worktree(start, merging) as tree:
            if not state.is_final:
                state = self.drive(tree, settings, opener)
            for note in worktree_run.keep_work(tree, state, self.own_branch, self.node.text):
                self.note(note)
        found = self.found
        found.branch = self.own_branch
        found.heads = (self.own_branch,)
        self.take_note_of(state)
        changed = set(found.files_changed).union(state.files_changed or ())
        found.files_changed = tuple(sorted(changed))
        return state


def _would_stop_every_part(state: State) -> bool:
    """Whether a run ended on a fault of the provider that has nothing to do with the run's own task."""
    if state.ending.outcome != "agent_error":
        return False
    if state.work is None:
        return True
    return state.work.status in ("refused", "limited") and not is_about_the_content(state.work.error)
