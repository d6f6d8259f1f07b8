"""A flow, which is a job made of parts, and the scheduler that hands each ready part to an executor."""

import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from untilgreen.core import Budget, FlowState, State, Stop, text
from untilgreen.core.done import findings
from untilgreen.core.done.findings import Finding, Kind
from untilgreen.core.events import Event, Remarked, Woke
from untilgreen.core.flow import schedule
from untilgreen.core.flow.events import (
    FINAL_CHECK,
    FlowStarted,
    Node,
    PartEnded,
    PartRan,
    PartSpent,
    PartStarted,
    SentBack,
    SentToMerge,
)
from untilgreen.core.records import Usage
from untilgreen.engine import Job, Watcher, inbox, job, request_stop
from untilgreen.flows import preparation, worktree_run
from untilgreen.flows.part_spec import Link, PartSpec, spec_for
from untilgreen.system import Journal, Repository, Worktree, as_typed, branch_name, mask_text
from untilgreen.system.environments import copies
from untilgreen.system.git import worktrees
from untilgreen.system.process import signals

LONGEST_OUTPUT = 20_000
# After a stop, parts of these kinds continue their runs. Parts of the other kinds start again.
RESUMED_KINDS = ("prompt", "ticket", "tests", "try", "winner")
FREE_KINDS = ("run", "approve", "survey", "final")  # they spend no tokens
_POLL_SECONDS = 0.01


class Display(Protocol):
    verbose: bool

    def recorded(self, event: Event, state: FlowState) -> None: ...

    def of_run(self, part: str) -> Watcher: ...

    def alone(self) -> Watcher:
        """Follow a run that has the screen and the keyboard to itself."""

    def of_flow(self, part: str) -> "Display": ...

    def show(self, text: str) -> None: ...

    def tick(self, state: FlowState) -> None: ...

    def approves(self, question: str) -> bool:
        """Ask a person. False if nobody answers."""


class Flow(Job[FlowState]):
    def __init__(
        self,
        journal: Journal,
        display: Display,
        holdout: str | None = None,
        outer: Link | None = None,
        holdout_metric: str | None = None,
    ) -> None:
        """`outer` leads to the comparison, for a graph that is run for a trial."""
        assert isinstance(journal.started, FlowStarted)
        super().__init__(journal, FlowState(started=as_typed(journal.started)), display.recorded)
        self.display = display
        self.holdout = holdout
        self._outer = outer
        self.holdout_metric = holdout_metric
        self.unseen_holdout = "\n".join(filter(None, (holdout, holdout_metric))) or None  # in a trial, the comparison's
        journal.outputs.mkdir(exist_ok=True)

    @cached_property
    def repository(self) -> Repository:
        return Repository(Path(self.state.root))

    def record(self, event: Event) -> None:
        super().record(event)
        if self._outer and isinstance(event, PartSpent | PartRan):
            self._outer.record(replace(event, part=self._outer.part))

    def budget(self) -> Budget:
        self.refresh()
        return self.state.budget(time.time(), self._outer.budget() if self._outer else None)

    def heed_stop(self) -> None:
        signals.raise_if_requested()
        super().heed_stop()
        self.display.tick(self.state)
        if self._outer:
            self._outer.heed_stop()

    def outputs_for(self, node: Node) -> list[str]:
        """Read the output of each node that this node needs, and put it under a heading with that node's name."""
        sections = {}
        for name in node.needs:
            path = self.journal.outputs / name
            if not (self.state.parts[name].outcome and path.exists()):
                continue
            if output := text.plain(path.read_text("utf-8", "replace")).strip():
                sections[name] = f"# Output of {name}\n{text.clip(output, LONGEST_OUTPUT)}"
        return list(sections.values())

    def approve(self, name: str) -> None:
        """Pass an approval. What was approved, such as a plan, goes on to the nodes that waited for it."""
        approved = "\n\n".join(self.outputs_for(self.state.nodes[name]))
        (self.journal.outputs / name).write_text(mask_text(approved), "utf-8", "replace")
        self.record(PartEnded(name, "passed", "accepted", "A person approved it."))

    def recover_from_crash(self) -> None:
        """Close what was open when the flow's process died. The time since the crash does not count towards --for."""
        self.record(Woke(alive_until=self.last_beat))
        for name in self.state.having("running"):
            self.recover(self.state.nodes[name])

    def recover(self, node: Node) -> None:
        """Clear up after a part whose process was killed: end what it left, save its work, remove its worktrees."""
        attempt = self.state.parts[node.name].attempt
        its_worktrees = [name for name in worktrees.all_names() if f"{name}-".startswith(f"{attempt}-")]
        branch = None
        for name in reversed(its_worktrees):
            journal = Journal(name)
            tree = Worktree(self.repository, name)
            if orphans := preparation.supervisor_of(name).end_orphans():
                self.note(f"Ended what {node.name} left running: {text.listed(orphans)}")
            with suppress(FileNotFoundError):
                if journal.path.stat().st_size and not journal.is_flow:
                    state = request_stop(journal)
                    if name == attempt and node.kind in RESUMED_KINDS:
                        branch = self._keep_work(node, tree, state)
            tree.remove()
        if node.kind not in FREE_KINDS and not self.state.settings_of(node).agent_cmd:
            self.record(PartSpent(node.name, Usage(partial=True).to_json()))  # nobody heard what its orphan spent
        reason = "Its process was killed."
        self.record(PartEnded(node.name, "pending", "interrupted", reason, halts=True, branch=branch))

    def _keep_work(self, node: Node, tree: Worktree, state: State) -> str | None:
        """Put a killed part's work on its branch. The final check of a best of N has none before it has a winner."""
        branch = self.state.branch if node.kind == "winner" else branch_name(self.state.run, node.name)
        if branch and node.kind == "tests":
            worktree_run.keep_tests(tree, state, branch)
        elif branch:
            for note in worktree_run.keep_work(tree, state, branch, node.text):
                self.note(f"[{node.name}] {note}")
        return branch


def stop_flow(journal: Journal, display: Display) -> FlowState:
    """Ask the flow's process to stop it. If there is no such process, stop the flow here."""
    job.ask_to_stop(journal)
    flow = Flow(journal, display)
    if not flow.state.stop:
        flow.recover_from_crash()
    flow.stop(job.STOPPED_ON_REQUEST)
    copies.prune_the_pool()
    return flow.state


class Executor(Protocol):
    def submit(self, spec: PartSpec) -> None:
        """Start the part somewhere. It records its own events, the last of them PartEnded."""

    def ended(self) -> list[str]:
        """Name the parts whose processes have ended since this was last asked."""


class Scheduler:
    def __init__(self, flow: Flow, executor: Executor, users_root: str) -> None:
        self._flow = flow
        self._state = flow.state
        self._executor = executor
        self._users_root = users_root
        self._running: set[str] = set()  # a part's end counts once its process has gone
        self._asked: set[tuple[str, int]] = set()

    def drive(self) -> FlowState:
        """Run the flow to its end. Whatever happens, the state has its outcome, and no process of it is left."""
        flow = self._flow
        with flow.stopping_on_failure():
            try:
                while self._step():
                    pass
            finally:
                if self._running:
                    flow.journal.stop_request.touch()
                while self._running:
                    self._reap()
            flow.record(Woke())
            flow.stop(self._ending())
        if not flow.journal.started.parent:
            copies.prune_the_pool()
        return self._state

    def _ending(self) -> Stop:
        ending = schedule.ending(self._state)
        untold = [] if ending.exit_code else self._untold_remarks()
        if not untold:
            return ending
        for remark in untold:  # so that a resume accepts the work without them
            self._flow.record(remark)
        reason = findings.reason([Finding(Kind.UNTOLD, text.one_line(remark.text)) for remark in untold])
        return Stop("blocked", f"{ending.reason} {reason} That needs a new run. A resume accepts the work as it is.")

    def _untold_remarks(self) -> list[Remarked]:
        """List what `loop say` added to the flow after every agent whose work counts had begun its last round."""
        state = self._state
        untold = list(inbox.unread(self._flow.journal, state.reported_remarks))
        if not untold or self._flow.journal.started.parent:
            return []
        names = [state.winner, FINAL_CHECK] if state.winner else list(state.parts)
        for name in names:
            for journal in map(Journal, state.parts[name].runs):
                if journal.path.exists() and not journal.is_flow:
                    run = journal.state()
                    told = {remark.source for remark in run.remarks[: run.remarks_read]}
                    untold = [remark for remark in untold if remark.source not in told]
        return untold

    def _step(self) -> bool:
        """Start what is ready, and wait for a part to end. Returns whether there may be more to do."""
        self._flow.heed_stop()
        may_start = not schedule.is_halted(self._state)
        if may_start:
            self._start_what_is_ready()
        if not self._running:
            return may_start and self._ask_for_approval()
        while not self._reap():
            self._flow.heed_stop()
        return True

    def _start_what_is_ready(self) -> None:
        flow = self._flow
        state = self._state
        budget = flow.budget()
        if budget.out_of_time():
            flow.record(Woke())  # so that the state, which has no clock, knows it too
        for node in self._ready():
            is_capped = budget.out_of_time() if node.kind in FREE_KINDS else budget.reached()
            # The tries may have used up all of the budget, and accepting spends none.
            is_due = (node.kind == "winner" and not state.winner) or node.name in state.accepting
            if len(self._running) < state.jobs and (is_due or not is_capped):
                earlier = state.parts[node.name].attempt if node.kind in RESUMED_KINDS else ""
                flow.record(PartStarted(node.name, earlier or f"{state.run}-{state.launches + 1}"))
                spec = spec_for(state, node, flow.outputs_for(node), self._users_root, flow.holdout)
                measure = flow.holdout_metric if node.kind == "winner" else None
                self._executor.submit(replace(spec, unseen_holdout=flow.unseen_holdout, holdout_metric=measure))
                self._running.add(node.name)

    def _ready(self) -> Iterator[Node]:
        """Yield the nodes that can run. Record the end of each node that is skipped, not taken, or an approval."""
        flow = self._flow
        state = self._state
        held = self._follow_back_edges()
        for node in state.nodes.values():
            if state.parts[node.name].status != "pending" or held.intersection([node.name, *node.needs]):
                continue
            if any(state.parts[name].status in schedule.UNSETTLED for name in (*node.needs, *node.after)):
                continue
            heads = schedule.inputs(state, node)
            if passed_over := schedule.passed_over(state, node):
                status, reason = passed_over
                flow.record(PartEnded(node.name, status, None, reason, heads=heads))
            elif node.kind == "approve":
                question = f"A person must approve: {node.text}"
                flow.record(PartEnded(node.name, "waiting", "blocked", question, heads=heads))
                flow.display.show("\n\n".join(flow.outputs_for(node)))
            elif schedule.may_start(state, node):
                yield node

    def _follow_back_edges(self) -> set[str]:
        """Send back the nodes whose work must be merged or redone, and return the nodes that may not start yet.

        A back edge is followed only once all the nodes that it repeats have ended. Until then, those nodes are held.
        """
        held = set(self._running)
        for name in schedule.to_merge(self._state):
            if name not in self._running:
                self._flow.record(SentToMerge(name))
        for node in self._state.nodes.values():
            again = schedule.sent_back(self._state, node)
            if node.on_fail and again and again.isdisjoint(self._running):
                self._flow.record(SentBack(node.name, node.on_fail, tuple(sorted(again))))
            else:
                held |= again
        return held

    def _ask_for_approval(self) -> bool:
        for name in self._state.having("waiting"):
            if (name, self._state.launches) not in self._asked:
                self._asked.add((name, self._state.launches))
                if self._flow.display.approves(f"[{name}] {self._state.nodes[name].text}"):
                    self._flow.approve(name)
                    return True
        return False

    def _reap(self) -> bool:
        """Wait a moment. Returns whether a part's process has ended."""
        time.sleep(_POLL_SECONDS)
        ended = self._executor.ended()
        self._running.difference_update(ended)
        for name in ended:
            self._flow.refresh()
            if self._state.parts[name].status == "running":
                self._flow.recover(self._state.nodes[name])
        return bool(ended)
