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
_PID_REUSE_SECONDS = 2.0  # the id of an ended session is not reused in less time than this
_CENSUS_SECONDS = 1.0  # between full scans of the processes
_GLANCE_SECONDS = 0.04  # between quick looks for a new pid, where we cannot adopt orphans
# Pids, as seen from inside a sandbox
_SANDBOX = 1
_CONFINED_COMMAND = 2
_adopting = False


class Identity(NamedTuple):
    """Identifies a process even after its pid has been reused."""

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
                fields = stat.read().rpartition(b")")[2].split()  # those after the name, which may hold spaces
            is_zombie = fields[0] == b"Z"
            return None if is_zombie else float(fields[19])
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
    """Read a process's variables. Empty if they are unreadable, as those of Apple's programs are on macOS."""
    for _ in range(3):
        # psutil 7.2 raises SystemError on macOS now and then, for a process that it can read a moment later.
        with suppress(SystemError):
            try:
                return process.environ()
            except (psutil.Error, OSError):
                break
    return {}


def _describe(process: psutil.Process) -> str:
    """Describe a process for a person. Never fails: a process that cannot be described must still be ended."""
    with suppress(psutil.Error, OSError, SystemError):
        return " ".join(process.cmdline())[:120]
    with suppress(psutil.Error, OSError, SystemError):
        return process.name()
    return "(unknown)"


def _namespace_pids(pid: int) -> list[int]:
    """List a process's pid in each pid namespace, the outermost first. Only Linux has pid namespaces."""
    with suppress(OSError), open(f"/proc/{pid}/status", "rb") as status:
        for line in status:
            if line.startswith(b"NSpid:"):
                return [int(word) for word in line.split()[1:]]
    return []


def _pid_inside(pid: int) -> int | None:
    """Tell a process's pid inside the sandbox that we started. A process that is gone counts as the sandbox."""
    if sys.platform != "linux":
        return None
    pids = _namespace_pids(pid)
    if not pids:
        return _SANDBOX
    our_depth = len(_namespace_pids(os.getpid()))
    return pids[our_depth] if len(pids) > our_depth else None


def adopt_orphans() -> None:
    """On Linux, become the parent of orphaned descendants, so that a daemon with a clean environment is found.

    Only for a process that supervises one command at a time and has no other children.
    """
    global _adopting
    if sys.platform == "linux":
        with suppress(OSError, AttributeError):
            set_child_subreaper = 36
            _adopting = ctypes.CDLL(None).prctl(set_child_subreaper, 1, 0, 0, 0) == 0


def reap_adopted(except_pid: int | None = None) -> None:
    """Reap adopted processes that have ended; as zombies they would look alive to whoever waits for them."""
    if sys.platform != "linux" or not _adopting:
        return
    with suppress(ChildProcessError):
        while True:
            ended = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)  # looks without reaping
            if ended is None or ended.si_pid == except_pid:
                return
            os.waitpid(ended.si_pid, 0)


class Family:
    """The processes of one command. Create it just before the command starts, or with `earlier` if it has started."""

    def __init__(
        self,
        marker: tuple[str, str],
        leader: Identity | None = None,
        earlier: bool = False,
        folder: Path | None = None,
        confined: bool = False,
    ) -> None:
        """`folder` is where the command runs. The `leader` is the command itself, or its sandbox if `confined`."""
        self._confined = confined
        self.marker = marker
        self.leader = leader
        self._earlier = earlier
        self._folder = folder
        self._census_pids = set() if earlier else set(psutil.pids())  # at the latest census
        self._old_pids = set(self._census_pids)  # there before the launch, and at every census since
        self._census_at = time.monotonic()
        self._glanced_at = self._census_at
        self._known: set[psutil.Process] = set()
        self._sessions: set[int] = set()  # begun by a member, so every process in them descends from a member

    def watch(self) -> None:
        """Keep up with a running command. Call it as often as you like.

        Where we cannot adopt orphans, a tool's shell must be seen before it exits. After that, only the shell's session
        shows that its background jobs belong to the command.
        """
        now = time.monotonic()
        if now - self._census_at > _CENSUS_SECONDS:
            self.members()
        elif not _adopting and now - self._glanced_at > _GLANCE_SECONDS:
            self._glanced_at = now
            if not self._census_pids.issuperset(psutil.pids()):
                self.members()

    def members(self) -> list[psutil.Process]:
        """List the living members. A process that was found once stays a member, even after its parent has gone."""
        sessions = dict(self._newcomers())
        our_sessions = self._sessions_still_ours(sessions)
        children: dict[int, list[psutil.Process]] = {}
        members = []
        for process, session in sessions.items():
            with suppress(psutil.Error, OSError):
                children.setdefault(process.ppid(), []).append(process)
                if process in self._known or session in our_sessions or self._belongs(process):
                    members.append(process)
        for member in members:  # the list grows, so this also reaches the relatives of relatives
            in_its_session = [other for other, session in sessions.items() if session == member.pid]
            for relative in children.pop(member.pid, []) + in_its_session:
                if relative not in members:
                    members.append(relative)
        self._known = set(members)
        our_sessions.update(member.pid for member in members)
        self._sessions = our_sessions.intersection(sessions.values())
        self._census_at = time.monotonic()
        return members

    def _newcomers(self) -> Iterator[tuple[psutil.Process, int]]:
        """Yield the living processes that were not there before the launch, each with its session."""
        self._census_pids = set(psutil.pids())
        self._old_pids &= self._census_pids
        for pid in self._census_pids - self._old_pids - {os.getpid()}:
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if process.status() != psutil.STATUS_ZOMBIE:
                    yield process, os.getsid(pid)

    def _sessions_still_ours(self, sessions: dict[psutil.Process, int]) -> set[int]:
        """List our sessions, without those whose id may have been reused since the last census."""
        ours = set()
        if time.monotonic() - self._census_at < _PID_REUSE_SECONDS:
            ours = self._sessions - {process.pid for process in sessions if process not in self._known}
        if self.leader and (not self._earlier or self.leader.alive()):
            ours.add(self.leader.pid)
        return ours

    def _belongs(self, process: psutil.Process) -> bool:
        """Tell whether the process carries our marker, or has no marker and is an orphan that we adopted."""
        name, our_value = self.marker
        value = _environment(process).get(name)
        if value is not None:
            return value == our_value
        return _adopting and not self._earlier and process.ppid() == os.getpid()

    def _doubtful(self) -> Iterator[psutil.Process]:
        """Yield the new orphans in the command's folder whose variables are unreadable. They may not be ours."""
        if _adopting or not self._folder:
            return
        for process, session in self._newcomers():
            with suppress(psutil.Error, OSError):
                is_orphan = process.ppid() == 1 or _start_time(session) is None
                is_here = is_orphan and Path(process.cwd()).is_relative_to(self._folder.resolve())
                if is_here and process not in self._known and not _environment(process):
                    yield process

    def end(self, only_leader: bool = False) -> list[str]:
        """Terminate, then kill, until none is left. Returns `pid command` for each process but the leader.

        A process that is left running is listed too, with the reason.
        """
        leader = self.leader.pid if self.leader else None
        ended: dict[int, str] = {}
        leaders = {leader}
        kill_at = time.monotonic() + GRACE_SECONDS
        while alive := self._to_end(leaders, only_leader):
            overdue = time.monotonic() - kill_at
            if overdue > GRACE_SECONDS:  # another user's, or stuck in the kernel
                for process in alive:
                    ended[process.pid] = f"{ended.get(process.pid, '')} (would not end)"
                break
            # Parents first: an agent that saw its tool end would ask its model what to do next.
            for process in sorted(alive, key=lambda process: (process.pid not in leaders, process.pid)):
                with suppress(psutil.Error):
                    if process.pid not in ended:
                        ended[process.pid] = _describe(process)
                        process.terminate()
                        process.send_signal(signal.SIGCONT)
                    if overdue > 0:
                        process.kill()
            time.sleep(0.01)
        if not only_leader:
            for process in self._doubtful():
                ended[process.pid] = f"{_describe(process)} (not ended: it may be someone else's)"
        return [f"{pid} {command}" for pid, command in ended.items() if pid not in leaders]

    def _to_end(self, leaders: set[int | None], only_leader: bool) -> list[psutil.Process]:
        """List the processes to signal. Also adds a sandbox's own process and its command to the `leaders`."""
        members = self.members()
        sandboxes = set()
        if self._confined:
            for process in members:
                pid_inside = _pid_inside(process.pid)
                if pid_inside in (_SANDBOX, _CONFINED_COMMAND):
                    leaders.add(process.pid)
                if pid_inside == _SANDBOX:
                    sandboxes.add(process.pid)
        if not only_leader:
            return members
        pids = leaders - sandboxes  # the spared processes would die with the sandbox
        return [process for process in members if process.pid in pids]
