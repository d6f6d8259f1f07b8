"""The executor for a cluster. Each try or trial still has a fork here, which stands in for it.

The fork sends the part out, writes its news into the flow's journal, and brings its work home. So a stop, or a crash
of the loop's process, saves the work just as it does for a local part.
"""

import json
import os
import time
from contextlib import closing, suppress
from typing import Any

import msgspec

from untilgreen import __version__
from untilgreen.core import FlowState, Interrupted, Usage, one_line
from untilgreen.core.events import Note
from untilgreen.core.flow.events import PartEnded, PartRan, PartSpent
from untilgreen.engine import as_stop
from untilgreen.flows import local
from untilgreen.flows.cluster import access, bundle, part, task
from untilgreen.flows.cluster.access import Queues
from untilgreen.flows.cluster.bundle import Parcel
from untilgreen.flows.flow import Flow, Scheduler
from untilgreen.flows.part_spec import Link, PartSpec
from untilgreen.judge.check import missing_packages
from untilgreen.system import branch_name
from untilgreen.system.secrets import mask_reversibly

POLL_SECONDS = 0.2
BEAT_SECONDS = 2  # how often to check that the worker is alive, and to repeat unchanged orders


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
        self._flow = flow
        self._spec = spec
        self._link = link
        self._name = spec.node.name
        self._branch = f"refs/heads/{branch_name(spec.flow, spec.node.name)}"
        self._spent_before = spec.before.usage
        self._worker = ""  # the worker's address, once it has taken the part
        self._refusal = ""
        self._is_stopping = False
        self._gist: object = None  # the fields of the latest orders whose change is sent at once
        self._ordered_at = time.monotonic()
        self._ended: PartEnded | None = None
        self._result: bytes | None = None

    def run(self) -> PartEnded:
        assignment = self._assignment()
        client = access.connect(self._flow.state.settings.cluster or "")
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
            self._link.record(PartSpent(self._name, Usage(partial=True).to_json()))  # its last usage is unknown
        return PartEnded(self._name, "lost", "blocked", f"It is lost: {why}. A resume repeats it.", halts=halts)

    def _assignment(self) -> bytes:
        spec = self._spec
        repository = self._flow.repository
        if not spec.settings.sandbox:  # only a sandbox needs the outer flow's hold-out, to hide its files
            spec = msgspec.structs.replace(spec, unseen_holdout=None)
        tests = [f"refs/heads/{spec.writer.branch}"] if spec.writer else []
        packed = bundle.pack_for_a_worker(repository, spec.base, [self._branch, *tests], spec.before.attempt)
        masked = mask_reversibly(json.dumps(msgspec.to_builtins(spec)))
        # A signing key stays here, so the worker gets only the name and the address.
        identity = [(key, value) for key, value in repository.identity() if key.endswith((".name", ".email"))]
        inventory = missing_packages.inventory_of(repository.root)
        assignment = part.Assignment(masked, packed, self._flow.display.verbose, identity, inventory)
        return msgspec.msgpack.encode(assignment)

    def _follow(self, client: Any, assignment: bytes) -> None:
        """Wait until the part has ended or is lost, or is called off before its start."""
        name = f"{self._spec.before.attempt}-{os.urandom(4).hex()}"
        with closing(Queues(client, name)) as queues:
            queues.permit.put("start")
            future = client.submit(task.run, __version__, name, assignment, key=name, pure=False, retries=0)
            while not (self._result or self._refusal):
                time.sleep(POLL_SECONDS)
                is_beat = time.monotonic() - self._ordered_at > BEAT_SECONDS
                is_over = future.done() or (is_beat and self._worker_is_gone(client))
                timeout = task.PARCEL_SECONDS if self._ended else access.ANSWER_SECONDS
                for news in queues.news.take(timeout):
                    self._hear(news)
                self._heed_stop()
                # Taking the permit back calls off a part that has not started.
                if is_over or (self._is_stopping and queues.permit.take()):
                    break
                if self._worker:
                    self._send_orders(queues, even_if_unchanged=is_beat)
            if future.status == "error" and queues.permit.take():
                self._refusal = f"No worker could start it: {one_line(repr(future.exception()), 300)}. Read their logs."
            queues.orders.put(json.dumps(self._orders(stop=True)))  # a worker that is retired may live on
            future.release()

    def _worker_is_gone(self, client: Any) -> bool:
        return bool(self._worker) and self._worker not in _workers(client)

    def _send_orders(self, queues: Queues, even_if_unchanged: bool) -> None:
        orders = self._orders(self._is_stopping)
        gist = (orders["stop"], orders["usage"], orders["remarks"])
        if even_if_unchanged or gist != self._gist:
            queues.orders.put(json.dumps(orders))
            self._gist = gist
        if even_if_unchanged:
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
        self._refusal = news.get("refusal", self._refusal)
        self._result = news.get("parcel", self._result)
        self._flow.display.show(bytes(news.get(part.LINES, b"")).decode(errors="replace"))
        for line in bytes(news.get(part.NEWS, b"")).splitlines():
            event = msgspec.convert(json.loads(line), Note | PartRan | PartSpent | PartEnded, strict=False)
            if isinstance(event, PartEnded):  # it is recorded only once the part's work has arrived
                self._ended = event
            else:
                self._link.record(event)

    def _orders(self, stop: bool) -> part.Orders:
        budget = self._link.budget()
        settings = budget.settings.to_json()
        caps = {key: settings[key] for key in ("for", "max_tokens", "max_cost")}
        usage = self._spent_before
        for name, other in self._flow.state.parts.items():
            if name != self._name:
                usage = usage.plus(other.usage)
        remark_files = (self._flow.journal.folder / "remarks").glob("[0-9]*.txt")
        remarks = {path.name: path.read_text(encoding="utf-8") for path in remark_files}
        return part.Orders(stop=stop, caps=caps, seconds=budget.seconds, usage=usage.to_json(), remarks=remarks)

    def _bring_home(self, result: Parcel) -> None:
        repository = self._flow.repository
        bundle.take_commits(result, repository)
        for ref, commit in result.refs.items():
            if ref == self._branch or ref.startswith(f"{self._branch}."):
                repository.move(ref.removeprefix("refs/heads/"), commit)
        bundle.take_runs(result, self._spec.before.attempt)


def _workers(client: Any) -> dict[str, int]:
    return dict(client.sync(client.scheduler.ncores, callback_timeout=access.ANSWER_SECONDS))
