"""Find and end the processes that a command left behind, and no others.

A process is the command's if it descends from it, shares its OS session or carries its marker, an
environment variable unique to that launch. psutil signals by pid and start time, so a reused pid is safe.
"""

import ctypes
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import psutil

GRACE_SECONDS = 2.0
_PID_REUSE_SECONDS = 2.0  # in less time than this, a pid seen before the launch is still the same process
_adopting = False


class Identity(NamedTuple):
    pid: int
    started: float

    @classmethod
    def of(cls, pid: int) -> "Identity":
        return cls(pid, _start_time(pid) or 0.0)

    def alive(self) -> bool:
        return _start_time(self.pid) == self.started


def _start_time(pid: int) -> float | None:
    """Tell when a process started; None if it is gone or a zombie."""
    if sys.platform == "linux":
        # Ticks since boot. psutil turns them into a date, which moves whenever the clock is set.
        try:
            with open(f"/proc/{pid}/stat", "rb") as stat:
                fields = stat.read().rpartition(b")")[2].split()
            return None if fields[0] == b"Z" else float(fields[19])
        except (OSError, IndexError):
            return None
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else process.create_time()
    return None


def adopt_orphans() -> None:
    """On Linux, become the parent of orphaned descendants, so that a daemon with a clean environment is found.

    Only for a process that supervises one command at a time and has no other children.
    """
    global _adopting
    if sys.platform == "linux":
        with suppress(OSError, AttributeError):
            set_child_subreaper = 36
            _adopting = ctypes.CDLL(None).prctl(set_child_subreaper, 1, 0, 0, 0) == 0


def bury_adopted(but: int | None = None) -> None:
    """Reap adopted processes that have ended; as zombies they would look alive to whoever waits for them."""
    if sys.platform == "linux" and _adopting:
        with suppress(ChildProcessError):
            while (ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)) and ended.si_pid != but:
                os.waitpid(ended.si_pid, 0)


class Family:
    """The processes of one launch. Make it just before the launch, or with `earlier` for one already made."""

    def __init__(self, marker: tuple[str, str], leader: Identity | None = None, earlier: bool = False) -> None:
        self.marker = marker
        self.leader = leader
        self._earlier = earlier
        self._before = set() if earlier else set(psutil.pids())
        self._since = time.time()
        self._known: set[psutil.Process] = set()

    def members(self) -> list[psutil.Process]:
        """List the living ones. Those found stay known, even after their parent has gone."""
        children: dict[int, list[psutil.Process]] = {}
        found = []
        for process in self._newcomers():
            with suppress(psutil.Error, OSError):
                children.setdefault(process.ppid(), []).append(process)
                if process in self._known or self._belongs(process):
                    found.append(process)
        for process in found:
            found.extend(child for child in children.pop(process.pid, ()) if child not in found)
        self._known = set(found)
        return found

    def _newcomers(self) -> Iterator[psutil.Process]:
        """Yield the living processes that were not there before the launch."""
        reusable_at = self._since + _PID_REUSE_SECONDS
        surely_old = self._before if time.time() < reusable_at else set()
        for pid in set(psutil.pids()) - {os.getpid()} - surely_old:
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                is_old = pid in self._before and process.create_time() < reusable_at
                if not is_old and process.status() != psutil.STATUS_ZOMBIE:
                    yield process

    def _belongs(self, process: psutil.Process) -> bool:
        # For an earlier launch the session's number may since have gone to a stranger.
        if self.leader and os.getsid(process.pid) == self.leader.pid and (not self._earlier or self.leader.alive()):
            return True
        name, value = self.marker
        with suppress(psutil.AccessDenied):
            if (carried := process.environ().get(name)) is not None:
                return carried == value
        return _adopting and not self._earlier and process.ppid() == os.getpid()

    def end(self, only_leader: bool = False) -> list[str]:
        """Terminate, then kill, until none is left. Returns `pid command` for each one but the leader."""
        leader = self.leader.pid if self.leader else None
        ended: dict[int, str] = {}
        kill_at = time.monotonic() + GRACE_SECONDS
        while alive := [process for process in self.members() if not only_leader or process.pid == leader]:
            overdue = time.monotonic() - kill_at
            if overdue > GRACE_SECONDS:  # another user's, or stuck in the kernel
                ended.update({process.pid: f"{ended.get(process.pid, '')} (would not end)" for process in alive})
                break
            # Parents first: an agent that saw its tool end would ask its model what to do next.
            for process in sorted(alive, key=lambda process: (process.pid != leader, process.pid)):
                with suppress(psutil.Error):
                    if process.pid not in ended:
                        ended[process.pid] = " ".join(process.cmdline())[:120]
                        process.terminate()
                        process.send_signal(signal.SIGCONT)
                    if overdue > 0:
                        process.kill()
            time.sleep(0.01)
        return [f"{pid} {command}" for pid, command in ended.items() if pid != leader]
