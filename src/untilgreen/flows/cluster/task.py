"""The function that a Dask worker runs: start a part's process once, and carry its orders and its news."""

import json
import os
import select
import sys
import tempfile
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

from untilgreen import __version__
from untilgreen.core import one_line
from untilgreen.flows.cluster import access, part
from untilgreen.flows.cluster.access import Queues
from untilgreen.system import Supervisor, places
from untilgreen.system.process import children

POLL_SECONDS = 0.25
PARCEL_SECONDS = 600
_ENDING_SECONDS = 120  # for a part that is told to stop


def run(version: str, name: str, assignment: bytes) -> None:
    """Dask runs a task again, unasked, when its worker is lost. Only the run that gets the permit does anything."""
    from distributed import get_client, get_worker

    with closing(Queues(get_client(), name)) as queues:
        if not queues.permit.take():
            return
        worker = get_worker().address
        if version != __version__:  # this worker joined after the flow checked the versions
            queues.news.put({"refusal": access.other_version(f"Worker {worker}", __version__, version)})
            return
        queues.news.put({"worker": worker})
        folder = Path(tempfile.mkdtemp(prefix=f"untilgreen-{name}-")).resolve()
        try:
            _Relay(queues, folder).run(assignment)
        finally:
            _clear_up(folder)


class _Relay:
    def __init__(self, queues: Queues, folder: Path) -> None:
        self._queues = queues
        self._folder = folder
        self._orders: dict[str, Any] = {}
        self._offsets = {part.NEWS: 0, part.LINES: 0}  # how much of each file has been passed on
        for name in self._offsets:
            (folder / name).touch()

    def run(self, assignment: bytes) -> None:
        argv = [sys.executable, "-m", "untilgreen.cli.part", str(self._folder)]
        env = {**os.environ, "LOOP_STATE_DIR": str(self._folder / part.STATE)}
        with children.tool(argv, self._folder, env) as child, ExitStack() as on_leaving:
            assert child.stdin and child.stdout and child.stderr
            if not self._await_orders():
                return
            on_leaving.callback(child.wait, _ENDING_SECONDS)
            on_leaving.callback(lambda: self._write(self._orders | {"stop": True}))
            with suppress(BrokenPipeError), child.stdin:
                child.stdin.write(assignment)  # not a file: it may contain the hold-out
            while child.poll() is None:
                select.select([child.stdout], [], [], POLL_SECONDS)  # a sleep that ends when the child exits
                self._pass_orders()
                self._pass_news()
            self._pass_news()
            result = self._folder / part.RESULT
            if result.exists():
                self._queues.news.put({"parcel": result.read_bytes()}, PARCEL_SECONDS)
            elif child.returncode > 0:
                said = one_line(child.stderr.read()[-600:].decode(errors="replace"), 600)
                self._queues.news.put({"refusal": f"The worker could not run it: {said}"})

    def _await_orders(self) -> bool:
        """Wait for the first orders. If none come, the flow has died."""
        deadline = time.monotonic() + part.SILENCE_SECONDS
        while not self._pass_orders() and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
        return bool(self._orders)

    def _write(self, orders: dict[str, Any]) -> None:
        self._orders = orders
        places.write_whole(self._folder / part.ORDERS, json.dumps(orders).encode())

    def _pass_orders(self) -> bool:
        if orders := self._queues.orders.take():
            self._write(json.loads(orders[-1]))
        return bool(orders)

    def _pass_news(self) -> None:
        for name, offset in self._offsets.items():
            with open(self._folder / name, "rb") as file:
                file.seek(offset)
                whole = file.read().rpartition(b"\n")[0]
            if whole:
                self._offsets[name] += len(whole) + 1
                self._queues.news.put({name: whole})


def _clear_up(folder: Path) -> None:
    """End what a killed part left running. Remove the folder, unless it has a worktree that was not saved."""
    for note in (folder / part.STATE).glob("*/*/process"):
        Supervisor(note=note).end_orphans()
    has_unsaved_work = (folder / part.RESULT).exists() and part.has_worktrees(folder)
    if not has_unsaved_work:
        with suppress(OSError):
            places.remove_tree(folder)
