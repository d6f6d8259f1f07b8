"""`--best-of`: tests that are written once, the tries, and the final check, which judges the winner.

Each is an ordinary run. Work passes from one to the next in a hand-over: a round in which files are put in place, and
no agent is called. So the loop itself freezes the tests, measures the tries side by side and runs the hold-outs.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from untilgreen.core import FAULTS, Blocked, Entries, Reply, State, Stop, Usage, UsageError, run_result
from untilgreen.core.events import Note, Resumed, RoundStarted, Spent
from untilgreen.core.flow.events import FINAL_CHECK, FlowPublished, Node, Shown
from untilgreen.core.run.decision import gain_in_words
from untilgreen.core.run.steps import Go
from untilgreen.engine import Context, Plan, Run, config, loop
from untilgreen.engine.entries import driver
from untilgreen.engine.loop import Opening
from untilgreen.engine.methods import hide_traces
from untilgreen.engine.run import start
from untilgreen.flows import worktree_run
from untilgreen.flows.attempt import Attempt, changes_dependencies
from untilgreen.flows.planning import Blueprint
from untilgreen.system import Journal, Snapshots, Workspace, Worktree, places
from untilgreen.system.git import overlay
from untilgreen.system.git.commands import git

TESTS = "tests"
WRITTEN = Stop("completed", "The tests are written.", "check")


def blueprint(plan: Plan) -> Blueprint:
    settings = plan.settings.updated({"worktree": False, "commit": False})  # every try is committed, in a worktree
    if not settings.setup:  # which may make the programs
        config.vet(settings, plan.cwd)
    own, needs = {"fix": settings.fix}, (TESTS,) if settings.test_first else ()
    names = tuple(f"try-{number}" for number in range(1, (settings.best_of or 0) + 1))
    nodes = [Node(TESTS, "tests", settings=own)] if needs else []
    nodes += [Node(name, "try", needs, settings={**own, "hidden_tests": False}) for name in names]
    nodes.append(Node(FINAL_CHECK, "winner", needs, settings=own, after=names))
    return Blueprint("best-of", plan._replace(settings=settings), nodes, plan.tries_at_a_time, [settings])


def _hand_over(run: Run, go: Go, what: str, put_in_place: Callable[[], None]) -> None:
    run.watcher.show("private", f"round {go.round} calls no agent: it brings in {what}")
    run.record(RoundStarted(go.round))
    put_in_place()
    if run.budget().spending_caps():  # which a round that reports no usage would end
        run.record(Spent(Usage(0, 0, cost=0).to_json(), go.round))
    run.end_round(Reply("ok"), may_ask=False)


def _shown(attempt: Attempt, state: State, branch: str) -> Shown:
    found, lines = run_result(state), attempt.repository.changed_lines(attempt.spec.base, branch)
    return Shown(
        lines=sum(lines.values()),
        tests=found["tests"],
        metric=found["metric"],
        acceptance=found["acceptance"],
        holdout=found["holdout"],
    )


# The tests


def tests(attempt: Attempt) -> Stop:
    """Have the tests written, and stop where a single run would begin the work."""
    spec, branch, journal = attempt.spec, attempt.own_branch, Journal(attempt.spec.before.attempt)
    state = journal.state() if attempt.is_resumed else State()
    with attempt.worktree(attempt.repository.find(branch) or spec.base) as tree:
        if not state.is_final:
            state = attempt.drive(tree, spec.settings, _until_the_tests_are_accepted)
        worktree_run.keep_tests(tree, state, branch)
    attempt.found.branch = branch
    are_ready = state.baseline.acceptance and not state.awaits_hiding and state.ending.outcome not in FAULTS
    return WRITTEN if are_ready else state.ending


def _until_the_tests_are_accepted(run: Run, go: Go) -> Opening | None:
    if run.state.stage == "test":
        return loop.opening(run, go)
    run.stop(WRITTEN)
    return None


def _snapshots(state: State) -> Snapshots:
    return Snapshots(Workspace(Path(state.root)))


def _put_hidden(writer: State, files: Entries, tree: Worktree) -> None:
    """Copy files from the writer's snapshots, which are the only place that has the hidden tests."""
    source, target = _snapshots(writer).store, Snapshots(Workspace(tree.root))
    target.prepare()
    for entry in filter(None, files.values()):
        target.store_bytes(entry.mode, git(source, "--git-dir=.", "cat-file", "blob", entry.blob))
    overlay.put_all(target, files)


def _bring_the_tests(attempt: Attempt, run: Run, go: Go, commit: str) -> None:
    """Hand over the writer's files, as that commit has them. The run accepts them as it would its own writer's."""
    tree, writer = run.context.worktree, attempt.spec.writer
    assert tree and writer and writer.branch
    if go.round > 1:
        why = run.state.verdict.objection if run.state.verdict else ""
        raise Blocked(f"The tests on {writer.branch} were accepted once, but not here. {why}".strip())
    visible = attempt.repository.changed_lines(attempt.spec.base, writer.branch)

    def put_in_place() -> None:
        tree.bring(attempt.repository.commit(commit), visible)
        if run.settings.hidden_tests:
            written = Journal(writer.attempt).state()
            _put_hidden(written, written.hidden_tests, tree)

    _hand_over(run, go, "the tests", put_in_place)


# A try


def one_try(attempt: Attempt) -> Stop:
    spec = attempt.spec

    def opener(run: Run, go: Go) -> Opening | None:
        if run.state.stage != "test":
            return loop.opening(run, go)
        assert spec.writer and spec.writer.branch
        _bring_the_tests(attempt, run, go, spec.writer.branch)
        return None

    attempt.hand_overs = int(spec.settings.test_first)
    state = attempt.loop(spec.base, (), spec.settings, opener)
    attempt.found.failure = state.verdict.failure if state.verdict else ""
    attempt.found.shown = _shown(attempt, state, attempt.own_branch)
    return state.ending


# The winner


def winner(attempt: Attempt) -> Stop:
    return _FinalCheck(attempt).ending()


class _FinalCheck:
    """A run that is handed the smallest verified try; or, under a ratchet, each in turn, and keeps the best."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt, self._spec, self._settings = attempt, attempt.spec, attempt.settings
        self._journal, self._branch = Journal(attempt.spec.before.attempt), attempt.flows_branch
        self._tries = list(self._spec.tries)[: None if self._settings.measure else 1]
        self._rounds = attempt.hand_overs = len(self._tries) + self._settings.test_first

    def ending(self) -> Stop:
        attempt, chosen = self._attempt, self._spec.winner
        with attempt.worktree(attempt.repository.commit(self._branch) if chosen else self._spec.base) as tree:
            state = self._go_on(tree) if chosen else self._judge(tree)
            if not chosen:
                if not (chosen := self._choice(state)):
                    return self._without_a_winner(state)
                tree.set_head(self._commit_of(chosen))
            for note in worktree_run.keep_work(tree, state, self._branch):
                attempt.link.record(Note(f"[{FINAL_CHECK}] {note}"))
        attempt.link.record(FlowPublished(self._branch, chosen))
        self._tell_of(state, chosen)
        return state.ending._replace(reason=f"{self._why(chosen)} {self._verdict(state)}")

    def _commit_of(self, name: str) -> str:
        return self._attempt.repository.commit(self._spec.tries[name].branch or "")

    def _judge(self, tree: Worktree) -> State:
        """Run the hand-overs. They call no agent, so the flow's caps do not cut them, and a stop begins them anew."""
        attempt, spec = self._attempt, self._spec
        for folder in (self._journal.folder, self._journal.logs):
            places.remove_tree(folder)
        checkout = attempt.set_up(tree, self._settings.round_timeout)
        only_judging = {"max": self._rounds, "stuck": 0, "target": None, "review": False, "wrap_up": False}
        hidden = {"holdout": bool(spec.holdout), "holdout_metric": bool(spec.holdout_metric)}
        plan = Plan(self._settings.updated(only_judging | hidden), checkout.cwd, spec.holdout)
        context = attempt.context(tree, checkout)._replace(shared_budget=lambda: None)
        return driver.drive(start(plan._replace(holdout_metric=spec.holdout_metric), context), self._opener)

    def _opener(self, run: Run, go: Go) -> None:
        if run.state.stage == "test":
            _bring_the_tests(self._attempt, run, go, self._commit_of(self._tries[0]))
            return
        if go.round == self._rounds and self._settings.target is not None:  # any sooner, the first there would win
            run.record(Resumed({"target": self._settings.target}, run.state.entry, recheck=False))
        name = self._tries[go.round - 1 - self._settings.test_first]
        _hand_over(run, go, f"the work of {name}", partial(self._bring, run, self._commit_of(name)))

    def _bring(self, run: Run, commit: str) -> None:
        attempt, tree = self._attempt, run.context.worktree
        assert tree
        tree.bring(commit, {*attempt.repository.changed_lines(self._spec.base, commit), *run.state.baseline.touched})
        if changes_dependencies(attempt.repository, self._spec.base, commit):
            with suppress(UsageError):  # it worked at the base, so this is for the check to find
                attempt.set_up(tree, self._settings.round_timeout)

    def _choice(self, state: State) -> str | None:
        if state.ending.outcome in FAULTS or (state.round < self._rounds and state.ending.exit_code):
            return None
        if not self._settings.measure:
            return self._tries[0]
        return self._tries[max(state.ratchet.kept, default=1) - 1] if state.is_final else None

    def _without_a_winner(self, state: State) -> Stop:
        if state.ending.outcome != "capped" or not self._settings.measure:
            return state.ending
        missed = "reaches the target" if state.ratchet.kept else "is better than the start"
        return state.ending._replace(reason=f"Measured again, one at a time, no try {missed}.")

    def _go_on(self, tree: Worktree) -> State:
        """Have an agent mend the winner's work, as a resume of a single run would."""
        attempt, settings = self._attempt, self._settings
        if (state := self._journal.state()).is_final:
            return state
        given = {key: value for key, value in settings.to_json().items() if key in self._spec.resumed_with}
        given |= {"max": self._rounds + (settings.max or 0), "stuck": settings.stuck, "review": settings.review}
        given |= {"holdout": self._spec.holdout, "holdout_metric": self._spec.holdout_metric}
        return driver.drive(driver.reopen(self._journal, given, attempt.context(tree, attempt.set_up(tree))))

    def _tell_of(self, state: State, chosen: str) -> None:
        attempt, found, writer = self._attempt, self._attempt.found, self._spec.writer
        found.branch, found.proof, found.files_changed = self._branch, state.proof, state.files_changed or ()
        found.failure = state.verdict.failure if state.verdict else ""
        found.shown, own = _shown(attempt, state, self._branch), self._spec.tries[chosen].shown
        if found.shown["metric"] and own and own["metric"]:  # the figures are from here, and the rounds are the try's
            found.shown["metric"].update({"kept": own["metric"]["kept"], "best_round": own["metric"]["best_round"]})
        if writer and state.hidden_passed is not None:
            hide_traces.unseal(Run(Journal(writer.attempt), Context()))
        failed = self._journal.round_folder(state.round) / "hidden.txt"
        if state.hidden_tests and state.hidden_passed is False and failed.exists():
            found.failure = failed.read_text(encoding="utf-8")
            attempt.link.watcher().show("private", found.failure)

    def _why(self, chosen: str) -> str:
        if len(self._spec.tries) == 1:
            return f"{chosen} wins, as the only verified try."
        by = "best number" if self._settings.measure else "smallest diff"
        return f"{chosen} wins, with the {by} of {len(self._spec.tries)} verified tries."

    def _verdict(self, state: State) -> str:
        """Word the ending without the hand-overs, which are no rounds to a reader."""
        if state.round > self._rounds or not state.round:
            return state.ending.reason
        if state.ending.outcome == "capped":
            return f"In a fresh worktree, the check is red on its work ({self._attempt.found.failure})."
        if state.ending.outcome == "verified" and state.ratchet.kept:
            return f"{gain_in_words(state)}, and the check is green."
        return state.ending.reason.replace(f" after round {state.round}", " on its work")
