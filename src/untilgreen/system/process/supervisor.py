"""Follow one command at a time: stream its output, hold it to a deadline, and leave nothing of it alive."""

import json
import math
import os
import select
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from untilgreen.system.process import signals
from untilgreen.system.process.children import Child, Command, keep_draining
from untilgreen.system.process.tracking import Family, Identity, bury_adopted

TICK_SECONDS = 0.05
_GATHERING_SECONDS = 0.02
Sink = Callable[[bytes], object]
_Streams = dict[int, Sink]  # by descriptor
Pulse = Callable[[], None]  # called on every tick; it may raise Interrupted


class Exit(NamedTuple):
    code: int | None  # None if we ended it; minus the signal if something else did
    timed_out: bool
    seconds: float
    leftovers: list[str]  # the processes that outlived it and were ended


class Supervisor:
    def __init__(
        self, name: str = "RUN", pulse: Pulse = lambda: None, note: Path | None = None, deadline: float = math.inf
    ) -> None:
        """`note` keeps the live launch, for a successor. `deadline`, on the monotonic clock, is for all commands."""
        self._deadline = deadline
        # The name differs from run to run, so that a loop inside a loop carries both markers.
        self._variable = "LOOP_TOKEN_" + name.replace("-", "_").upper()
        self._pulse = pulse
        self._note = note

    def tick(self) -> None:
        signals.raise_if_requested()
        self._pulse()

    def sleep(self, seconds: float) -> None:
        until = min(time.monotonic() + seconds, self._deadline)
        while (left := until - time.monotonic()) > 0:
            self.tick()
            time.sleep(min(left, TICK_SECONDS))

    def new_marker(self) -> tuple[str, str]:
        marker = (self._variable, os.urandom(8).hex())
        self._write_note(marker, None)
        return marker

    def follow(self, child: Child, family: Family, command: Command, sinks: Sequence[Sink]) -> Exit:
        started, streams = time.monotonic(), dict(zip(child.outputs, sinks, strict=False))
        code, timed_out, spared = None, False, False
        try:
            code, timed_out = self._wait(child, family, streams, command)
            spared = command.spare and not timed_out and (code is not None or child.pid is not None)
        finally:
            seconds = time.monotonic() - started
            leftovers = family.end(only_leader=spared)
            self._clear_up(child, streams, spared)
        return Exit(code, timed_out, seconds, leftovers)

    def _wait(self, child: Child, family: Family, streams: _Streams, command: Command) -> tuple[int | None, bool]:
        """Pass its output on until it exits. Returns its status, and whether it ran out of time instead."""
        deadline = min(time.monotonic() + command.timeout, self._deadline)
        if child.pid:
            family.leader = Identity.of(child.pid)
            self._write_note(family.marker, family.leader)
        for descriptor in streams:
            os.set_blocking(descriptor, False)
        # The command's exit ends this, not the end of its output: a child may hold the pipe for ever.
        while (code := child.wait(0 if streams else TICK_SECONDS)) is None and not command.enough():
            if time.monotonic() >= deadline:
                return None, True
            _pump(streams, child.feed(), TICK_SECONDS)
            self.tick()
            bury_adopted(but=child.pid)
            family.watch()
        return code, False

    def _clear_up(self, child: Child, streams: _Streams, spared: bool) -> None:
        child.wait(1)
        bury_adopted()
        try:
            for _ in range(64):  # bounded, because a spared child may never stop writing
                if not _pump(streams, None, 0):
                    break
            if spared:
                for descriptor in streams:
                    keep_draining(descriptor)
        finally:
            child.close()
            if self._note:
                self._note.unlink(missing_ok=True)

    def noted_family(self) -> Family | None:
        """Find the launch that another process of this run noted and did not see to its end."""
        if self._note:
            with suppress(OSError, ValueError, IndexError):
                name, value, leader = json.loads(self._note.read_bytes().splitlines()[-1])
                return Family((name, value), Identity(*leader) if leader else None, earlier=True)
        return None

    def end_orphans(self) -> list[str]:
        family = self.noted_family()
        if not (family and self._note):
            return []
        leader = [f"{family.leader.pid} (the agent or check)"] if family.leader and family.leader.alive() else []
        ended = leader + family.end()
        self._note.unlink(missing_ok=True)
        return ended

    def _write_note(self, marker: tuple[str, str], leader: Identity | None) -> None:
        if self._note:
            with open(self._note, "a") as note:  # appended, so that a kill in mid-write leaves the line before
                note.write(json.dumps([*marker, leader]) + "\n")


def _pump(streams: _Streams, writable: int | None, seconds: float) -> bool:
    """Hand on what can be read within `seconds`, and drop the streams that have ended."""
    if not streams:
        return False
    ready, _, _ = select.select(list(streams), [] if writable is None else [writable], [], seconds)
    for descriptor in ready:
        try:
            data = os.read(descriptor, 65536)
        except BlockingIOError:
            continue
        except OSError:  # how a terminal says that it is closed
            data = b""
        if data:
            streams[descriptor](data)
        else:
            del streams[descriptor]
        if len(data) == 1:  # a runner prints a dot for each test; let some gather
            time.sleep(_GATHERING_SECONDS)
    return bool(ready)
