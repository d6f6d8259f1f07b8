"""Follow one command at a time: stream its output, hold it to a deadline, and end what it leaves behind."""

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
from untilgreen.system.process.tracking import Family, Identity, reap_adopted

TICK_SECONDS = 0.05
_GATHERING_SECONDS = 0.02
Sink = Callable[[bytes], object]
_Streams = dict[int, Sink]  # by descriptor
Pulse = Callable[[], None]  # called on every tick; it may raise Interrupted


class Exit(NamedTuple):
    code: int | None  # None if we ended it; minus the signal if something else did
    timed_out: bool
    seconds: float
    leftovers: list[str]  # the processes that outlived the command and were ended


class Supervisor:
    def __init__(
        self, name: str = "RUN", pulse: Pulse = lambda: None, note: Path | None = None, deadline: float = math.inf
    ) -> None:
        """`note` is a file that identifies the running command, so that another process can end it if we die.

        `deadline`, on the monotonic clock, holds for all commands.
        """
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
        """Make the name and value of an environment variable that identifies the next command's processes."""
        marker = (self._variable, os.urandom(8).hex())
        self._write_note(marker, None)
        return marker

    def follow(self, child: Child, family: Family, command: Command, sinks: Sequence[Sink]) -> Exit:
        started = time.monotonic()
        streams = dict(zip(child.outputs, sinks, strict=False))
        spared = False
        try:
            code, timed_out = self._wait(child, family, streams, command)
            # If the child is still running and its pid is unknown, only ending the whole family will end it.
            can_spare = code is not None or child.pid is not None
            spared = command.spare and not timed_out and can_spare
        finally:
            seconds = time.monotonic() - started
            leftovers = family.end(only_leader=spared)
            self._clean_up(child, streams, spared)
        return Exit(code, timed_out, seconds, leftovers)

    def _wait(self, child: Child, family: Family, streams: _Streams, command: Command) -> tuple[int | None, bool]:
        """Pass the child's output on until the child exits. Returns its status, and whether it timed out instead."""
        deadline = min(time.monotonic() + command.timeout, self._deadline)
        if child.pid:
            family.leader = Identity.of(child.pid)
            self._write_note(family.marker, family.leader)
        for descriptor in streams:
            os.set_blocking(descriptor, False)
        # Wait for the command's exit, not for the end of its output: a descendant may hold the pipe for ever.
        while True:
            code = child.wait(0 if streams else TICK_SECONDS)
            if code is not None or command.enough():
                return code, False
            if time.monotonic() >= deadline:
                return None, True
            _pump(streams, child.feed(), TICK_SECONDS)
            self.tick()
            reap_adopted(except_pid=child.pid)
            family.watch()

    def _clean_up(self, child: Child, streams: _Streams, spared: bool) -> None:
        child.wait(1)
        reap_adopted()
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
        """Find the processes of a command that another process of this run started and did not see to its end."""
        if not self._note:
            return None
        with suppress(OSError, ValueError, IndexError):
            last_line = self._note.read_bytes().splitlines()[-1]
            name, value, leader = json.loads(last_line)
            return Family((name, value), Identity(*leader) if leader else None, earlier=True)
        return None

    def end_orphans(self) -> list[str]:
        """End the processes of the noted command, and describe each of them."""
        family = self.noted_family()
        if not (family and self._note):
            return []
        ended = []
        if family.leader and family.leader.alive():
            ended.append(f"{family.leader.pid} (the agent or check)")
        ended += family.end()
        self._note.unlink(missing_ok=True)
        return ended

    def _write_note(self, marker: tuple[str, str], leader: Identity | None) -> None:
        if self._note:
            with open(self._note, "a") as note:  # appended, so that a kill in mid-write leaves the line before
                note.write(json.dumps([*marker, leader]) + "\n")


def _pump(streams: _Streams, writable: int | None, seconds: float) -> bool:
    """Pass on what can be read within `seconds`, and drop ended streams. Returns whether any stream was ready."""
    if not streams:
        return False
    writables = [] if writable is None else [writable]
    ready, _, _ = select.select(list(streams), writables, [], seconds)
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
        if len(data) == 1:  # a test runner prints a dot for each test; wait, to read several at once
            time.sleep(_GATHERING_SECONDS)
    return bool(ready)
