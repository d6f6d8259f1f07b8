"""One attempt at a flow's part: a value that can be sent to another process, and the means to do it there."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from msgspec import Struct
from msgspec.structs import replace

from untilgreen.core import Budget, FlowState, Settings, State, Stop, Texts, UsageError, run_result, text
from untilgreen.core.events import Event, Note, Resumed, RoundStarted, Spent, Started, Worked
from untilgreen.core.flow import schedule
from untilgreen.core.flow.events import Arm, Backlog, FlowStarted, Node, PartRan, PartSpent
from untilgreen.core.flow.state import Part
from untilgreen.core.records import Proof
from untilgreen.core.run.decision import HOLDOUT_FAILED, NOTHING_DONE, needs_edits
from untilgreen.engine import Context, Plan, Watcher, config
from untilgreen.engine.checking import run_holdout
from untilgreen.engine.confinement import Confinement, Situation
from untilgreen.engine.ending import closing
from untilgreen.engine.entries import driver
from untilgreen.engine.loop import Opener, opening
from untilgreen.engine.run import Look
from untilgreen.flows import worktree_run
from untilgreen.judge import Checker, Kind, Verdict, Verifier
from untilgreen.judge.check.cache import Memory
from untilgreen.judge.files import conventions
from untilgreen.system import Checkout, Journal, Repository, Worktree, branch_name, mask_text
from untilgreen.system.git.commands import git, names
from untilgreen.system.git.snapshot_scope import tracked

CHECKED = "checked"  # in the folder of a flow of tickets: its Memory


class PartSpec(Struct, frozen=True):
    node: Node
    before: Part  # how it stands as the attempt begins
    settings: Settings  # its own, with the whole task in the prompt
    heads: Texts  # the branches that it starts from
    flow: str
    root: str  # of the repository
    cwd: str
    base: str
    users_root: str  # differs from `root` in a graph that is run for a trial
    judged_by: Settings  # for the final check, and for a trial's
    holdout: str | None = None
    resumed_with: Texts = ()  # the keys that resumes have changed
    arm: Arm | None = None
    tickets: dict[str, Settings] = {}  # for the survey
    unseen_holdout: str | None = None  # the outermost flow's, which a sandbox hides from every part
    backlog: Backlog | None = None
    remembers_checks: bool = False
    ratchets: dict[str, str] = {}  # for the final check: the run of each part that has improved a number
    # In a best of N
    tries: dict[str, Part] = {}  # the verified ones, the smallest diff first
    writer: Part | None = None  # of the tests
    winner: str | None = None  # once it has been judged
    holdout_metric: str | None = None


class Link(Protocol):
    """What a part can ask of its flow while it runs."""

    part: str
    record: Callable[[Event], None]
    budget: Callable[[], Budget]

    def green_criteria(self) -> Texts: ...

    def heed_stop(self) -> None:
        """Raise Interrupted if the flow was stopped or has died."""

    def watcher(self) -> Watcher: ...

    def run_graph(self, started: FlowStarted) -> FlowState:
        """Run a flow of this part's own, whose spending counts as the part's."""


def spec_for(state: FlowState, node: Node, outputs: list[str], users_root: str, holdout: str | None) -> PartSpec:
    """Describe a part that has just been started. `outputs` are those of the nodes that it needs."""
    judged_by = state.settings.updated({"until": tuple(dict.fromkeys([*state.settings.until, *state.kept_green]))})
    if state.kind == "tasks" and any(state.parts[name].status != "passed" for name in node.needs):
        judged_by, holdout = judged_by.updated({"until": state.green_criteria()}), None  # of what became green
        judged_by = judged_by.updated({"fix": (), "known_failures": judged_by.excuses_old_failures})
    green = [state.settings_of(state.nodes[name]) for name in state.having("passed") if node.kind == "final"]
    if state.kind == "tasks":
        judged_by = judged_by.updated({"criteria": tuple(command for own in green for command in own.criteria)})
        if any(own.excuses_old_failures and not own.criteria for own in green):  # it ran under the project's check
            judged_by = judged_by.updated({"known_failures": True})
    tickets = [ticket for ticket in state.nodes.values() if ticket.kind == "ticket" and node.kind == "survey"]
    return PartSpec(
        node,
        state.parts[node.name],
        _with_task(state, node, outputs),
        () if state.kind == "tasks" else schedule.inputs(state, node),
        state.run,
        state.root,
        state.cwd,
        state.started.base,
        users_root,
        judged_by,
        holdout if node.kind in ("final", "trial", "winner") else None,
        resumed_with=tuple(state.changes),
        arm=state.started.arms.get(node.arm or ""),
        tickets={ticket.name: state.settings_of(ticket) for ticket in tickets},
        backlog=state.started.backlog,
        remembers_checks=state.kind == "tasks",
        ratchets=_ratchets(state) if node.kind == "final" else {},
        tries={name: state.parts[name] for name in schedule.verified_tries(state) if node.kind == "winner"},
        writer=next((state.parts[name] for name in node.needs if state.nodes[name].kind == "tests"), None),
        winner=state.winner,
    )


def _ratchets(state: FlowState) -> dict[str, str]:
    measuring = (name for name in state.having("passed") if state.settings_of(state.nodes[name]).measure)
    return {name: run for name in measuring for run in list(state.parts[name].runs)[-1:]}


def _with_task(state: FlowState, node: Node, outputs: list[str]) -> Settings:
    settings, part = state.settings_of(node), state.parts[node.name]
    if node.kind == "review":  # it sees the earlier nodes' tasks, never what their agents said
        earlier = [other for other in schedule.ancestors(state.nodes, node.name) if other.kind == "prompt"]
        tasks = "\n\n".join(state.settings_of(other).task for other in earlier)
        return settings.updated({"prompt": tasks or node.text, "until": (), "while": ()})
    if node.kind != "prompt":
        return settings
    sections, check = [settings.task, *outputs], settings.check
    if part.carried:
        sections, check = [*sections, f"# Why this is back with you\n{part.carried}"], "after"
        settings = settings.updated({"test_first": False, "hidden_tests": False})  # its tests are written
    elif part.repeated and not settings.measure:  # after a back edge to an earlier node, its own work may still be good
        check, settings = "before", settings.updated({"test_first": False, "hidden_tests": False})
    return settings.updated({"prompt": "\n\n".join(sections), "check": check})


class Judgement(NamedTuple):
    stop: Stop
    green: bool
    green_at_start: bool
    files_changed: Texts
    failure: str  # what the check printed
    holdout: bool | None
    failed_holdout: str
    proof: Proof


def judge(verifier: Verifier, bring_in_the_work: Callable[[], None], holdout: str | None, what: str) -> Judgement:
    """Take the checkout as the baseline, then judge it with the work in it. Nobody gets a second round."""
    checkout, settings = verifier.checker.checkout, verifier.checker.settings
    config.vet(settings, checkout.cwd, holdout)
    baseline, verdict = verifier.baseline()
    bring_in_the_work()
    work = checkout.snapshots.take(tracked(checkout.root))
    frozen = verifier.files.frozen_changes(baseline, baseline.originals, work)
    verifier.files.undo(frozen, checkout.workspace.folder / "undone.patch")  # so the figures are of the real check
    tree = checkout.snapshot()
    changed = checkout.snapshots.work(baseline.originals, tree)
    must_be_work = settings.check == "after"  # else the work is known to add nothing, and the baseline's verdict stands
    if must_be_work:
        verdict = verifier.verify(tree, replace(baseline, touched=frozenset(changed)))
    stop, held, hidden_failure = _ending(verdict, what, is_empty=must_be_work and not changed), None, ""
    if holdout and stop.outcome == "verified":
        hidden_failure = run_holdout(verifier.checker, holdout)
        held, reason = not hidden_failure, f"The check is green on {what}, and so is the hold-out."
        stop = stop._replace(reason=reason) if held else HOLDOUT_FAILED
    if frozen.names:
        stop = Stop("tampered", f"Frozen files are changed in {what}: {text.listed(frozen.names)}.", "check")
    failure = verdict.deciding_evidence.feedback
    return Judgement(
        stop, verdict.evidence.green, baseline.green, changed, failure, held, hidden_failure, verdict.proof or "none"
    )


def _ending(verdict: Verdict, what: str, is_empty: bool) -> Stop:
    if verdict.dodged or verdict.finding(Kind.FROZEN):
        return Stop("tampered", f"The tests were dodged in {what} ({verdict.findings[0].text}).", "check")
    if found := verdict.finding(Kind.EDITED):
        return Stop("needs_review", needs_edits(found.files, found.tests), "check")
    if verdict.finding(Kind.SUSPECT) or verdict.finding(Kind.DRIFTED):
        doubts = text.listed([finding.text for finding in verdict.findings])
        return Stop("needs_review", f"The check is green on {what}, but {doubts}.", "check")
    if found := verdict.finding(Kind.UNPROVEN):
        return Stop("needs_review", f"Nothing shows that the tests ran on {what}: {found.text}.", "check")
    if not verdict.holds:
        return Stop("capped", f"The check is red on {what} ({verdict.failure}).", "check")
    if is_empty:
        return Stop("stuck", NOTHING_DONE, "check")
    return Stop("verified", f"The check is green on {what}.", "check")


def changes_dependencies(source: Repository, base: str, work: str) -> bool:
    changed = names(git(source.root, "diff-tree", "-r", "-z", "--name-only", base, work))
    return any(conventions.kind(path) == "manifest" or "requirements" in path for path in changed)


class OutOfTime(UsageError):
    outcome = "capped"


class Attempt:
    def __init__(self, spec: PartSpec, link: Link) -> None:
        self.spec, self.link, self.node, self.settings = spec, link, spec.node, spec.settings
        self.repository, self.flows_files = Repository(Path(spec.root)), Journal(spec.flow)
        self.flows_branch, self.own_branch = branch_name(spec.flow), branch_name(spec.flow, spec.node.name)
        self.output = self.flows_files.outputs / spec.node.name  # for the nodes that need it
        self.is_resumed = Journal(spec.before.attempt).path.exists()
        checked = self.flows_files.folder / CHECKED if spec.remembers_checks else None
        self.hand_overs = 0  # the first rounds of its run that call no agent, and so do not count as the flow's
        self.memory = Memory(checked, spec.backlog.path if spec.backlog else None)
        self.found = replace(
            spec.before, proof=None, heads=spec.heads, setup_seconds=0, commits=0
        )  # for its last event

    def write_output(self, output: str) -> None:
        self.output.write_text(mask_text(output), "utf-8", "replace")

    @contextmanager
    def worktree(
        self, start: str, merging: Sequence[str] = (), source: Repository | None = None, suffix: str = ""
    ) -> Iterator[Worktree]:
        tree = Worktree(source or self.repository, self.spec.before.attempt + suffix)
        try:
            if not tree.start:  # else its work could not be saved last time, and is still there
                tree.create(start, self.own_branch.replace(" ", "-"), sealed=bool(self.node.arm))
                tree.merge(merging)
            yield tree
        finally:
            tree.remove()

    def checkout(self, tree: Worktree) -> Checkout:
        env = {**os.environ, "LOOP_PART": self.node.name, "LOOP_OUTPUTS": str(self.flows_files.outputs)}
        checkout = worktree_run.checkout_of(
            tree, Path(self.spec.cwd).relative_to(self.spec.root), env, self.link.heed_stop
        )
        # The survey and the final check run the commands of other parts.
        settings = self.settings.updated({"until": (*self.settings.until, *self.spec.judged_by.until)})
        now = Situation(settings, self.spec.unseen_holdout, logs=(self.flows_files.outputs,))
        Confinement(checkout, lambda: now, lambda advice: self.link.record(Note(f"[{self.node.name}] {advice}")), tree)
        return checkout

    def set_up(self, tree: Worktree, least_time: float = 0) -> Checkout:
        checkout, timeout = self.checkout(tree), max(least_time, self.link.budget().seconds_left)
        settings = self.settings.updated({"round_timeout": min(self.settings.round_timeout, timeout)})
        try:
            self.found.setup_seconds += worktree_run.set_up(tree, checkout, settings, self.spec.users_root)
        except UsageError:
            if self.link.budget().out_of_time() and not least_time:
                raise OutOfTime("The time ran out during --setup.") from None
            raise
        return checkout

    def checker(self, checkout: Checkout, settings: Settings) -> Checker:
        """Make a checker for a command that is no run's, within the time that is left."""
        timeout = min(settings.check_timeout, settings.for_ or math.inf, self.link.budget().seconds_left)
        return Checker(checkout, settings.updated({"check_timeout": timeout}), {"LOOP_RUN_ID": self.spec.flow})

    def context(self, tree: Worktree, checkout: Checkout) -> Context:
        reporter = _Reporter(self.link, self.hand_overs)
        of_the_flow = Context(reporter, parent=self.spec.flow, shared_budget=self.link.budget)
        of_the_flow = of_the_flow._replace(parents_holdout=self.spec.unseen_holdout, memory=self.memory)
        return of_the_flow._replace(env=checkout.env, pulse=self.link.heed_stop, worktree=tree)

    def drive(self, tree: Worktree, settings: Settings, opener: Opener = opening) -> State:
        """Make an ordinary run in the worktree; or, if this attempt has begun one, the rest of that."""
        checkout = self.set_up(tree)
        if self.is_resumed:
            changes = {key: value for key, value in settings.to_json().items() if key in self.spec.resumed_with}
            run = driver.reopen(Journal(tree.name), changes, self.context(tree, checkout))
        else:
            run = driver.start(Plan(settings, checkout.cwd), self.context(tree, checkout))
        state = driver.drive(run, opener)
        if problem := closing.notify(settings.on_stop, run_result(state), checkout.cwd, checkout.env):
            run.watcher.show("private", problem)
        was_refused = state.work is None or state.work.status in ("refused", "limited")
        self.found.halts = was_refused and state.ending.outcome == "agent_error"
        self.found.commits = tree.own_commits()
        self.found.agents = self.found.agents | {state.run: run_result(state)["agents"]}
        return state

    def loop(self, start: str, merging: Sequence[str], settings: Settings, opener: Opener = opening) -> State:
        """Make a run whose work, verified or not, is left on the part's own branch."""
        state = Journal(self.spec.before.attempt).state() if self.is_resumed else State()
        if self.is_resumed:
            start, merging = self.repository.find(self.own_branch) or start, ()
        with self.worktree(start, merging) as tree:
            state = state if state.is_final else self.drive(tree, settings, opener)
            for note in worktree_run.keep_work(tree, state, self.own_branch, self.node.text):
                self.link.record(Note(f"[{self.node.name}] {note}"))
        self.found.branch, self.found.heads = self.own_branch, (self.own_branch,)
        self.found.proof = state.proof
        self.found.files_changed = tuple(sorted({*self.found.files_changed, *(state.files_changed or ())}))
        return state

    def judge(self, source: Repository, base: str, work: str, settings: Settings, what: str) -> Judgement:
        """Judge a commit against `base` from outside, in a fresh worktree. `what` names it in the reason."""
        with self.worktree(base, source=source, suffix=f"-{os.urandom(2).hex()}") as tree:
            checkout = self.set_up(tree, settings.check_timeout)

            def bring_in_the_work() -> None:
                tree.reset(work)
                if changes_dependencies(source, base, work):
                    with suppress(UsageError):  # it worked at the base, so this is for the check to find
                        self.set_up(tree, settings.check_timeout)

            checker = Checker(checkout, settings, {"LOOP_RUN_ID": self.spec.flow})
            log = self.flows_files.logs / f"check-{tree.name}.log"
            judged = judge(Verifier(checker, log, memory=self.memory), bring_in_the_work, self.spec.holdout, what)
        if judged.failed_holdout:  # shown, but not written down where later agents could find it
            self.link.watcher().show("private", judged.failed_holdout)
        self.found.failure = judged.failure
        return judged


class _Reporter(Watcher):
    """Tells the flow of a run's rounds and of what it spends."""

    def __init__(self, link: Link, hand_overs: int) -> None:
        self._link, self._shown, self._hand_overs = link, link.watcher(), hand_overs

    def recorded(self, event: Event, state: State) -> None:
        if isinstance(event, Spent):
            self._link.record(PartSpent(self._link.part, event.usage))
        elif isinstance(event, Started | Resumed | RoundStarted):
            self._link.record(PartRan(self._link.part, state.run, max(0, state.round - self._hand_overs)))
        is_no_agents = isinstance(event, RoundStarted | Worked) and event.round <= self._hand_overs
        if not (is_no_agents or isinstance(event, Started | Resumed)):
            self._shown.recorded(event, state)

    def show(self, kind: str, text: str) -> None:
        self._shown.show(kind, text)

    def has_a_person(self) -> bool:
        return self._shown.has_a_person()

    def look_at_tests(self, diff: str) -> Look:
        return self._shown.look_at_tests(diff)
