"""Run a flow's parts on this machine, each in a fork.

The forks share the journal's descriptor. So each fork appends its own events and reads the events of the others, and
the journal stays locked until the last fork has ended.
"""

import os
import time
from collections.abc import Callable

from msgspec import convert
from msgspec.structs import asdict

from untilgreen.core import FAULTS, Budget, FlowState, Interrupted, Texts
from untilgreen.core.events import Event
from untilgreen.core.flow.events import FlowStarted, PartEnded
from untilgreen.engine import Job, Watcher, as_stop, job
from untilgreen.flows import best_of, graph_parts, survey, tasks, trials
from untilgreen.flows.attempt import Attempt
from untilgreen.flows.flow import Display, Flow, Scheduler
from untilgreen.flows.part_spec import Link, PartSpec
from untilgreen.system import adopt_orphans
from untilgreen.system.process import children

KINDS = {
    "prompt": graph_parts.prompt,
    "run": graph_parts.script,
    "review": graph_parts.review,
    "final": graph_parts.final,
    "survey": survey.survey,
    "ticket": tasks.ticket,
    "trial": trials.trial,
    "tests": best_of.tests,
    "try": best_of.one_try,
    "winner": best_of.winner,
}


def run_part(spec: PartSpec, link: Link) -> PartEnded:
    """Run one attempt at a part. If the flow is stopped or killed, the attempt saves its work and stops."""
    began = time.monotonic()
    attempt = Attempt(spec, link)
    try:
        ending = KINDS[spec.node.kind](attempt)
    except (Exception, Interrupted) as error:
        ending = as_stop(error)
    found = attempt.found
    if ending.outcome == "interrupted":
        found.status = "pending"
    else:
        found.status = "failed" if ending.exit_code else "passed"
    found.outcome = ending.outcome
    found.reason = ending.reason
    found.decided_by = ending.decided_by
    found.halts = found.halts or ending.outcome in FAULTS
    found.seconds = round(time.monotonic() - began - found.setup_seconds, 3)
    return convert({"part": spec.node.name, **asdict(found)}, PartEnded)


def drive(flow: Flow, users_root: str | None = None) -> FlowState:
    return Scheduler(flow, Forks(flow), users_root or flow.state.root).drive()


def run_inside(link: Link, started: FlowStarted, display: Display, holdout: str | None, users_root: str) -> FlowState:
    """Run a part's own flow. `holdout` is the outer flow's hold-out, which a sandbox must hide."""
    inner = Flow(job.create(started), display.of_flow(link.part), outer=link)
    inner.unseen_holdout = holdout
    return drive(inner, users_root)


class Forks:
    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self._pids: dict[int, str] = {}  # the part of each running fork
        self._done_here: list[str] = []  # parts that ran without a fork

    def submit(self, spec: PartSpec) -> None:
        if spec.node.kind == "tests" and self._flow.display.alone().has_a_person():
            # A fork cannot ask the person to review the tests, and no other part runs beside their writer.
            adopt_orphans()
            self._flow.record(run_part(spec, _InteractiveLink(self._flow, spec.node.name)))
            self._done_here.append(spec.node.name)
            return
        link = _Link(self._flow, spec.node.name)

        def work() -> None:
            adopt_orphans()
            link.record(self.run(spec, link))

        self._pids[children.fork(work)] = spec.node.name

    def run(self, spec: PartSpec, link: Link) -> PartEnded:
        """Do the part, in its fork."""
        return run_part(spec, link)

    def ended(self) -> list[str]:
        parts = self._done_here
        self._done_here = []
        for pid in list(self._pids):
            has_exited, _ = os.waitpid(pid, os.WNOHANG)
            if has_exited:
                parts.append(self._pids.pop(pid))
        return parts


class _Link:
    def __init__(self, flow: Flow, part: str) -> None:
        self._flow = flow
        self.part = part
        self._scheduler = os.getpid()
        self.record: Callable[[Event], None] = flow.record
        self.budget: Callable[[], Budget] = flow.budget

    def green_criteria(self) -> Texts:
        self._flow.refresh()
        return self._flow.state.green_criteria()

    def heed_stop(self) -> None:
        if os.getppid() != self._scheduler or self._flow.journal.stop_request.exists():
            raise Interrupted(reason="The flow was stopped.")

    def watcher(self) -> Watcher:
        return self._flow.display.of_run(self.part)

    def run_graph(self, started: FlowStarted) -> FlowState:
        return run_inside(self, started, self._flow.display, self._flow.unseen_holdout, self._flow.state.root)


class _InteractiveLink(_Link):
    """For a part that runs in the scheduler's own process."""

    def heed_stop(self) -> None:
        Job.heed_stop(self._flow)  # skips the flow's progress lines, since the run has the screen

    def watcher(self) -> Watcher:
        return self._flow.display.alone()
