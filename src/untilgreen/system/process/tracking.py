"""Find and end the processes that a command left behind, and no others.

A process is the command's if it descends from it, is in an OS session that one of its processes began, or carries
its marker, an environment variable unique to that launch. psutil signals by pid and start time, so a reused pid is
safe. Nothing here reads the date, which moves whenever the clock is set.
"""

import ctypes
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

GRACE_SECONDS = 2.0
_PID_REUSE_SECONDS = 2.0  # in less time than this, the number of a session that has ended goes to no other
_CENSUS_SECONDS = 1.0
_GLANCE_SECONDS = 0.04  # between looks for a new process, where orphans do not come to us
_SANDBOX, _CONFINED_COMMAND = 1, 2  # their pids, as seen from inside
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
    return _start_time_by_psutil(pid)


def _start_time_by_psutil(pid: int) -> float | None:
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            # What psutil itself tells processes apart by: create_time() before it is shifted for a change of the clock.
            started: float | None = process._ident[1]  # type: ignore[attr-defined]
            return started
    return None


def _environment(process: psutil.Process) -> dict[str, str]:
    """Read a process's variables. Empty where they are hidden, as macOS hides those of Apple's own programs."""
    for _ in range(3):
        # psutil 7.2 raises SystemError on macOS now and then, for a process that it can read a moment later.
        with suppress(SystemError):
            try:
                return process.environ()
            except (psutil.Error, OSError):
                break
    return {}


def _command(process: psutil.Process) -> str:
    """Describe a process for a person. Never fails, since one that cannot be described must still be ended."""
    with suppress(psutil.Error, OSError, SystemError):
        return " ".join(process.cmdline())[:120]
    with suppress(psutil.Error, OSError, SystemError):
        return process.name()
    return "(unknown)"


def _pids(pid: int) -> list[int]:
    """List a process's numbers in each pid namespace, from the outermost on. Only Linux has them."""
    with suppress(OSError), open(f"/proc/{pid}/status", "rb") as status:
        return [int(word) for line in status if line.startswith(b"NSpid:") for word in line.split()[1:]]
    return []


def _pid_inside(pid: int) -> int | None:
    """Tell a process's number in the sandbox that we started. One that is gone by now counts as the sandbox."""
    if sys.platform != "linux":
        return None
    numbers, depth = _pids(pid), len(_pids(os.getpid()))
    return next(iter(numbers[depth:]), None) if numbers else _SANDBOX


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

    def __init__(
        self,
        marker: tuple[str, str],
        leader: Identity | None = None,
        earlier: bool = False,
        folder: Path | None = None,
        confined: bool = False,
    ) -> None:
        """`folder` is where the command runs. A `confined` one is led by its sandbox."""
        self._confined = confined
        self.marker = marker
        self.leader = leader
        self._earlier = earlier
        self._folder = folder
        self._listed = set() if earlier else set(psutil.pids())  # at the latest census
        self._old = set(self._listed)  # there before the launch, and at every census since
        self._counted_at = self._glanced_at = time.monotonic()
        self._known: set[psutil.Process] = set()
        self._sessions: set[int] = set()  # begun by a member, so whoever is in one descends from that member

    def watch(self) -> None:
        """Keep up with a running command. Call it as often as you like.

        Where orphans do not come to us, a tool's shell must be seen before it exits: its session is then all that
        shows whose its background jobs are.
        """
        now = time.monotonic()
        if now - self._counted_at > _CENSUS_SECONDS:
            self.members()
        elif not _adopting and now - self._glanced_at > _GLANCE_SECONDS:
            self._glanced_at = now
            if not self._listed.issuperset(psutil.pids()):
                self.members()

    def members(self) -> list[psutil.Process]:
        """List the living ones. Those found stay known, even after their parent has gone."""
        sessions = dict(self._newcomers())
        ours = self._sessions_still_ours(sessions)
        children: dict[int, list[psutil.Process]] = {}
        found = []
        for process, session in sessions.items():
            with suppress(psutil.Error, OSError):
                children.setdefault(process.ppid(), []).append(process)
                if process in self._known or session in ours or self._belongs(process):
                    found.append(process)
        for process in found:
            in_its_session = [other for other, session in sessions.items() if session == process.pid]
            for relative in (*children.pop(process.pid, ()), *in_its_session):
                if relative not in found:
                    found.append(relative)
        self._known = set(found)
        self._sessions = (ours | {process.pid for process in found}) & set(sessions.values())
        self._counted_at = time.monotonic()
        return found

    def _newcomers(self) -> Iterator[tuple[psutil.Process, int]]:
        """Yield the living processes that were not there before the launch, each with its session."""
        self._listed = set(psutil.pids())
        self._old &= self._listed
        for pid in self._listed - self._old - {os.getpid()}:
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if process.status() != psutil.STATUS_ZOMBIE:
                    yield process, os.getsid(pid)

    def _sessions_still_ours(self, sessions: dict[psutil.Process, int]) -> set[int]:
        """Leave out each session whose number may have gone to a stranger since it was last seen."""
        ours = set()
        if time.monotonic() - self._counted_at < _PID_REUSE_SECONDS:
            ours = self._sessions - {process.pid for process in sessions if process not in self._known}
        if self.leader and (not self._earlier or self.leader.alive()):
            ours.add(self.leader.pid)
        return ours

    def _belongs(self, process: psutil.Process) -> bool:
        name, value = self.marker
        if (carried := _environment(process).get(name)) is not None:
            return carried == value
        return _adopting and not self._earlier and process.ppid() == os.getpid()

    def _doubtful(self) -> Iterator[psutil.Process]:
        """Yield the new orphans in the command's folder that hide their variables: likely ours, but not provably."""
        if _adopting or not self._folder:
            return
        for process, session in self._newcomers():
            with suppress(psutil.Error, OSError):
                is_orphan = process.ppid() == 1 or _start_time(session) is None
                is_here = is_orphan and Path(process.cwd()).is_relative_to(self._folder.resolve())
                if is_here and process not in self._known and not _environment(process):
                    yield process

    def end(self, only_leader: bool = False) -> list[str]:
        """Terminate, then kill, until none is left. Returns `pid command` for each one but the leader.

        One that is left running is listed too, with the reason.
        """
        leader = self.leader.pid if self.leader else None
        ended: dict[int, str] = {}
        leaders = {leader}
        kill_at = time.monotonic() + GRACE_SECONDS
        while alive := self._to_end(leaders, only_leader):
            overdue = time.monotonic() - kill_at
            if overdue > GRACE_SECONDS:  # another user's, or stuck in the kernel
                ended.update({process.pid: f"{ended.get(process.pid, '')} (would not end)" for process in alive})
                break
            # Parents first: an agent that saw its tool end would ask its model what to do next.
            for process in sorted(alive, key=lambda process: (process.pid not in leaders, process.pid)):
                with suppress(psutil.Error):
                    if process.pid not in ended:
                        ended[process.pid] = _command(process)
                        process.terminate()
                        process.send_signal(signal.SIGCONT)
                    if overdue > 0:
                        process.kill()
            time.sleep(0.01)
        if not only_leader:
            for process in self._doubtful():
                ended[process.pid] = f"{_command(process)} (not ended: it may be someone else's)"
        return [f"{pid} {command}" for pid, command in ended.items() if pid not in leaders]

    def _to_end(self, leaders: set[int | None], only_leader: bool) -> list[psutil.Process]:
        """List those to signal, and add the command inside a sandbox to the `leaders`."""
        members = self.members()
        inside = {process.pid: _pid_inside(process.pid) for process in members if self._confined}
        leaders.update(pid for pid, number in inside.items() if number in (_SANDBOX, _CONFINED_COMMAND))
        if only_leader:  # what is spared would die with the sandbox
            return [process for process in members if process.pid in leaders and inside.get(process.pid) != _SANDBOX]
        return members
