"""The executor for a cluster. Each try or trial still has a fork here, which stands in for it.

The fork sends the part out, writes its news into the flow's journal, and brings its work home. So a stop, or the
runner's death, saves the work just as it does for a local part.
"""

import json
import os
import time
from contextlib import closing, suppress
from functools import reduce
from typing import Any

import msgspec

from untilgreen import __version__
from untilgreen.core import FlowState, Interrupted, Usage, one_line
from untilgreen.core.events import Note
from untilgreen.core.flow.events import PartEnded, PartRan, PartSpent
from untilgreen.engine import as_stop
from untilgreen.flows import local
from untilgreen.flows.attempt import Link, PartSpec
from untilgreen.flows.cluster import access, bundle, part, task
from untilgreen.flows.cluster.access import Lines
from untilgreen.flows.cluster.bundle import Parcel
from untilgreen.flows.flow import Flow, Scheduler
from untilgreen.system import branch_name, mask_text

POLL_SECONDS = 0.2
BEAT_SECONDS = 2  # between looks at whether the worker is there, and between orders that say nothing new


def drive(flow: Flow) -> FlowState:
    return Scheduler(flow, _Cluster(flow), flow.state.root).drive()


class _Cluster(local.Forks):
    def run(self, spec: PartSpec, link: Link) -> PartEnded:
        if spec.node.kind not in access.KINDS:
            return super().run(spec, link)
        try:
            return _StandIn(self._flow, spec, link).run()
        except Exception as error:
            stop = as_stop(error)
            return PartEnded(spec.node.name, "failed", stop.outcome, stop.reason, halts=True)


class _StandIn:
    def __init__(self, flow: Flow, spec: PartSpec, link: Link) -> None:
        self._flow, self._spec, self._link = flow, spec, link
        self._name, self._branch = spec.node.name, f"refs/heads/{branch_name(spec.flow, spec.node.name)}"
        self._spent_before = spec.before.usage
        self._worker, self._refusal, self._is_stopping = "", "", False
        self._gist: object = None  # of the latest orders
        self._ordered_at = time.monotonic()
        self._ended: PartEnded | None = None
        self._result: bytes | None = None

    def run(self) -> PartEnded:
        assignment, client = self._assignment(), access.connect(self._flow.state.settings.cluster or "")
        try:
            self._follow(client, assignment)
        except Exception as error:  # Dask has no common class for a scheduler that is gone
            return self._lost(f"the scheduler does not answer ({one_line(repr(error), 120)})", halts=True)
        finally:
            with suppress(Exception):
                client.close(timeout=2)
        if self._refusal:
            return PartEnded(self._name, "failed", "usage_error", self._refusal, halts=True)
        if self._is_stopping and not self._worker:
            return PartEnded(self._name, "pending", "interrupted", "It had not started.", halts=True)
        if not (self._result and self._ended):
            return self._lost(f"its worker or its process there is gone ({self._worker or 'not named'})")
        self._bring_home(msgspec.msgpack.decode(self._result, type=Parcel))
        if self._ended.outcome == "interrupted" and not self._is_stopping:
            return self._lost(f"it was stopped on its worker ({self._worker})")
        return self._ended

    def _lost(self, why: str, halts: bool = False) -> PartEnded:
        if self._worker and not (self._ended or self._spec.settings.agent_cmd):
            self._link.record(PartSpent(self._name, Usage(partial=True).to_json()))  # its last requests went unheard
        return PartEnded(self._name, "lost", "blocked", f"It is lost: {why}. A resume repeats it.", halts=halts)

    def _assignment(self) -> bytes:
        spec, repository = self._spec, self._flow.repository
        if not spec.settings.sandbox:  # which is all that needs to know of it
            spec = msgspec.structs.replace(spec, unseen_holdout=None)
        refs = {"refs/heads/base": spec.base, **bundle.refs_in(repository, "--merged", spec.base, "refs/tags")}
        tests = [f"refs/heads/{spec.writer.branch}"] if spec.writer else []
        refs |= bundle.refs_in(repository, self._branch, *tests)
        packed = bundle.pack(repository, refs, [spec.before.attempt])
        masked = mask_text(json.dumps(msgspec.to_builtins(spec)))
        return msgspec.msgpack.encode(part.Assignment(masked, packed, self._flow.display.verbose))

    def _follow(self, client: Any, assignment: bytes) -> None:
        """Wait until the part has ended or is lost, or is called off before its start."""
        name = f"{self._spec.before.attempt}-{os.urandom(4).hex()}"
        with closing(Lines(client, name)) as lines:
            lines.permit.put("start")
            future = client.submit(task.run, __version__, name, assignment, key=name, pure=False, retries=0)
            while not (self._result or self._refusal):
                time.sleep(POLL_SECONDS)
                is_beat = time.monotonic() - self._ordered_at > BEAT_SECONDS
                is_over = future.done() or (is_beat and self._worker and self._worker not in _workers(client))
                for news in lines.news.take(task.PARCEL_SECONDS if self._ended else access.ANSWER_SECONDS):
                    self._hear(news)
                self._heed_stop()
                if is_over or (self._is_stopping and lines.permit.take()):
                    break
                if self._worker:
                    self._send_orders(lines, even_if_old=is_beat)
            if future.status == "error" and lines.permit.take():
                self._refusal = f"No worker could start it: {one_line(repr(future.exception()), 300)}. Read their logs."
            lines.orders.put(json.dumps(self._orders(stop=True)))  # a worker that is retired may live on
            future.release()

    def _send_orders(self, lines: Lines, even_if_old: bool) -> None:
        orders = self._orders(self._is_stopping)
        gist = (orders["stop"], orders["usage"], orders["remarks"])
        if even_if_old or gist != self._gist:
            lines.orders.put(json.dumps(orders))
            self._gist = gist
        if even_if_old:
            self._ordered_at = time.monotonic()

    def _heed_stop(self) -> None:
        try:
            self._link.heed_stop()
        except Interrupted:
            self._is_stopping = True

    def _hear(self, news: dict[str, Any]) -> None:
        if "worker" in news:
            self._worker = news["worker"]
            self._link.record(Note(f"[{self._name}] on worker {self._worker}"))
        self._refusal, self._result = news.get("refusal", self._refusal), news.get("parcel", self._result)
        self._flow.display.show(bytes(news.get(part.LINES, b"")).decode(errors="replace"))
        for line in bytes(news.get(part.NEWS, b"")).splitlines():
            event = msgspec.convert(json.loads(line), Note | PartRan | PartSpent | PartEnded, strict=False)
            if isinstance(event, PartEnded):  # which holds only once its work is here
                self._ended = event
            else:
                self._link.record(event)

    def _orders(self, stop: bool) -> part.Orders:
        budget, parts = self._link.budget(), self._flow.state.parts
        others = (found.usage for name, found in parts.items() if name != self._name)
        remarks = (self._flow.journal.folder / "remarks").glob("[0-9]*.txt")
        return part.Orders(
            stop=stop,
            caps={key: budget.settings.to_json()[key] for key in ("for", "max_tokens", "max_cost")},
            seconds=budget.seconds,
            usage=reduce(Usage.plus, others, self._spent_before).to_json(),
            remarks={path.name: path.read_text(encoding="utf-8") for path in remarks},
        )

    def _bring_home(self, result: Parcel) -> None:
        repository = self._flow.repository
        bundle.take_commits(result, repository)
        for ref, commit in result.refs.items():
            if f"{ref}.".startswith(f"{self._branch}."):
                repository.move(ref.removeprefix("refs/heads/"), commit)
        bundle.take_runs(result, self._spec.before.attempt)


def _workers(client: Any) -> dict[str, int]:
    return dict(client.sync(client.scheduler.ncores, callback_timeout=access.ANSWER_SECONDS))
