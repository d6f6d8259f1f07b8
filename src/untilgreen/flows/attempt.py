"""One attempt at a part of a flow, and the three things that every kind is made of: a worktree, a loop, a judge."""

import math
import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from untilgreen.core import text
from untilgreen.core.errors import UsageError
from untilgreen.core.flow import Node
from untilgreen.core.records import FINAL_OUTCOMES, Record, Stop
from untilgreen.core.settings import Settings
from untilgreen.core.state import State
from untilgreen.engine import closing, driver
from untilgreen.engine.config import Plan
from untilgreen.engine.run import Run, Unwatched
from untilgreen.flows import isolated
from untilgreen.flows.flow import Flow
from untilgreen.system.children import shell
from untilgreen.system.git import git, names
from untilgreen.system.journal import Journal
from untilgreen.system.secrets import check_environment
from untilgreen.system.worktrees import Repository, Worktree
from untilgreen.verify import conventions
from untilgreen.verify.check import Checker


class OutOfTime(UsageError):
    outcome = "capped"


class Attempt:
    def __init__(self, flow: Flow, node: Node) -> None:
        self.flow, self.node = flow, node
        self.part = flow.state.parts[node.name]
        self.name = self.part.attempt
        self.went_on = Journal(self.name).path.exists()  # its run was begun before a resume
        self.settings = flow.settings(node)
        self.found: dict[str, Any] = {"setup_seconds": 0}  # for the `part_ended` record; see core.flow.Part
        self._checkout = (flow.outer[0] if flow.outer else flow).repository.root

    @contextmanager
    def worktree(self, start: str, merging: Sequence[str] = ()) -> Iterator[Worktree]:
        tree = Worktree(self.flow.repository, self.name)
        try:
            if not tree.start:  # else its work could not be saved last time, and is still there
                tree.create(start, self.flow.branch(self.node.name.replace(" ", "-")), sealed=bool(self.node.arm))
                tree.merge(merging)
            yield tree
        finally:
            tree.remove()

    def set_up(self, tree: Worktree, least_time: float = 0) -> Path:
        """Returns where commands are to run."""
        inside = isolated.enter(tree, self.flow.cwd.relative_to(self.flow.repository.root))
        timeout = min(self.settings.round_timeout, max(least_time, self.flow.left().seconds))
        try:
            self.found["setup_seconds"] += isolated.set_up(tree, inside, self.settings.setup, self._checkout, timeout)
        except UsageError:
            if self.flow.left().seconds <= 0 and not least_time:
                raise OutOfTime("The time ran out during --setup.") from None
            raise
        return inside

    def checker(self, tree: Worktree, inside: Path, settings: Settings) -> Checker:
        """For a command that is no run's."""
        env = {**check_environment(settings.hide_keys), "LOOP_RUN_ID": self.flow.state.run}
        timeout = min(settings.check_timeout, settings.for_ or math.inf, self.flow.left().seconds)
        return Checker(isolated.supervisor_of(tree.name), inside, env, timeout)

    def drive(self, tree: Worktree, settings: Settings) -> State:
        """An ordinary run in the worktree; or, if this attempt has begun one, the rest of that."""
        inside, meter = self.set_up(tree), Meter(self)
        if self.went_on:
            changes = {key: value for key, value in settings.to_json().items() if key in self.flow.state.changes}
            run = driver.reopen(Journal(self.name), changes, meter)
        else:
            run = driver.start(Plan(settings, inside), meter, run_id=self.name, parent=self.flow.state.run)
        meter.follow(run)
        isolated.settle_in(tree, run)
        state = driver.drive(run)
        closing.notify_of(run)
        refused = state.work is None or state.work.status in ("refused", "limited")
        self.found.update(halts=stop_of(state).outcome == "agent_error" and refused, commits=tree.own_commits())
        return state

    def loop(self, start: str, merging: Sequence[str], settings: Settings) -> State:
        """A run whose work, verified or not, is left on the part's own branch."""
        branch, journal = self.flow.branch(self.node.name), Journal(self.name)
        if self.went_on:
            start, merging = self.flow.repository.find(branch) or start, ()
        with self.worktree(start, merging) as tree:
            over = self.went_on and stop_of(journal.state()).outcome in FINAL_OUTCOMES
            state = journal.state() if over else self.drive(tree, settings)
            keep_work(self.flow, self.node, tree, state)
        changed = sorted({*self.part.files_changed, *state.closing.get("files_changed", ())})
        self.found.update(branch=branch, heads=[branch], files_changed=changed)
        return state

    def judge(self, source: Repository, base: str, work: str, settings: Settings, holdout: str | None = None) -> State:
        """Judge a commit from outside, in a fresh worktree, under every guard.

        It is an ordinary run from `base`, whose one round is made by git: it checks the commit out.
        """
        tree = Worktree(source, f"{self.name}-{os.urandom(2).hex()}")
        command = f"git reset -q --hard {work}"
        if self.settings.setup and _changes_dependencies(source, base, work):
            command += " && " + shlex.join(
                ["env", f"{isolated.CHECKOUT}={self._checkout}", *shell(self.settings.setup)]
            )
        shared = ("until", "while", "check", "check_timeout", "protect", "allow", "junit", "hide_keys")
        judging = Settings(f"Judge {work}.", max=1, agent_cmd=command, mode="reset", holdout=bool(holdout))
        judging = judging.updated({key: settings.to_json()[key] for key in shared})
        try:
            tree.create(base, "judge", sealed=bool(self.node.arm))
            plan, discreet = Plan(judging, self.set_up(tree, settings.check_timeout), holdout), _Discreet(self)
            discreet.run = driver.start(plan, discreet, run_id=tree.name, parent=self.flow.state.run)
            self.flow.record("part_run", part=self.node.name, run=tree.name, rounds=0)
            return driver.drive(discreet.run)
        finally:
            tree.remove()


def keep_work(flow: Flow, node: Node, tree: Worktree, state: State) -> None:
    for note in isolated.keep_work(tree, state, flow.branch(node.name), node.text):
        flow.record("note", text=f"[{node.name}] {note}")


def _changes_dependencies(source: Repository, base: str, work: str) -> bool:
    changed = names(git(source.root, "diff-tree", "-r", "-z", "--name-only", base, work))
    return any(conventions.kind(path) == "manifest" or "requirements" in path for path in changed)


def stop_of(state: State) -> Stop:
    return state.stop or Stop("interrupted", "The runner died.", signal=2)


def judgement(state: State, what: str) -> Stop:
    """A judge's run in its own terms. Frozen files that it had to put back are changed in the commit all the same."""
    stop, verdict = stop_of(state), state.verdict
    if state.undone:
        return Stop("tampered", f"Frozen files are changed in {what}: {text.listed(state.undone.files)}.", "check")
    if stop.outcome == "verified":
        also = ", and so is the hold-out" if verdict and verdict.holdout else ""
        return stop._replace(reason=f"The check is green on {what}{also}.")
    if stop.outcome == "capped" and verdict and verdict.failure:
        return stop._replace(reason=f"The check is red on {what} ({verdict.failure}).")
    return stop


class Meter(Unwatched):
    """Watches a part's run: passes what it spends on to the flow, and holds it to what all parts have left."""

    def __init__(self, attempt: Attempt) -> None:
        self._flow, self._part = attempt.flow, attempt.node.name
        self._shown = attempt.flow.display.of_run(self._part)
        self._run: Run | None = None
        self._own = attempt.settings

    def follow(self, run: Run) -> None:
        self._run, self._own = run, run.settings
        self._flow.record("part_run", part=self._part, run=run.state.run, rounds=run.state.round)
        self._tighten(run)

    def recorded(self, record: Record, state: State) -> None:
        if record["type"] == "usage":
            self._flow.record("usage", part=self._part, usage=record["usage"])
        elif record["type"] == "round_started":
            self._flow.record("part_run", part=self._part, run=state.run, rounds=state.round)
        if self._run:
            self._tighten(self._run)
        if record["type"] not in ("started", "resumed"):
            self._shown.recorded(record, state)

    def show(self, kind: str, text: str) -> None:
        self._shown.show(kind, text)

    def _tighten(self, run: Run) -> None:
        """Only in memory: the run's journal keeps its own caps. A cap of 0 would be none, hence `least`."""

        def cap(own: float | None, spent: float | None, left: float, least: float) -> Any:
            return own if left == math.inf else min(own or math.inf, max(least, (spent or 0) + left))

        state, own, left = run.state, self._own, self._flow.left()
        caps = {
            "for": cap(own.for_, state.seconds, left.seconds, 1e-9),
            "max_tokens": cap(own.max_tokens, state.usage.tokens, left.tokens, 1),
            "max_cost": cap(own.max_cost, state.usage.cost, left.cost, 1e-9),
        }
        run.state = state._replace(settings=state.settings.updated(caps))


class _Discreet(Unwatched):
    """Watches a judge. A failed hold-out is shown, but not written down where later agents could find it."""

    def __init__(self, attempt: Attempt) -> None:
        self._shown = attempt.flow.display.of_run(attempt.node.name)
        self.run: Run | None = None

    def recorded(self, record: Record, state: State) -> None:
        if self.run:
            self.run.holdout_failure = ""

    def show(self, kind: str, text: str) -> None:
        if kind == "private":
            self._shown.show(kind, text)
