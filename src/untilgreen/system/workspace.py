"""The workspace: its root, its list of runs, and the claim that keeps a second loop out of it."""

import fcntl
import json
import os
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from untilgreen.core import UsageError
from untilgreen.system import places
from untilgreen.system.process.tracking import Identity


class Claim(NamedTuple):
    run: str
    owner: Identity  # the driver, the shell of loop.sh, or a gate's host


def is_repository(folder: Path) -> bool:
    dot_git = folder / ".git"  # a file, in a submodule or a linked worktree
    return os.path.isfile(dot_git / "HEAD") or os.path.isfile(dot_git)


def key_for(name: str) -> str:
    """Make a file name that stands for any text: a readable part, and two checksums."""
    start = os.path.basename(name)[:40]
    readable = re.sub(r"[^A-Za-z0-9]", "", start)
    data = os.fsencode(name)
    forwards = zlib.crc32(data)
    backwards = zlib.crc32(data[::-1])
    return f"{readable}-{forwards:08x}{backwards:08x}"


class Workspace:
    def __init__(self, root: Path, scratch: Path | None = None) -> None:
        """With a `scratch` folder for its snapshots, the workspace leaves no trace in the state folder."""
        self.root = root
        self.folder = scratch or places.state_dir() / "workspaces" / key_for(str(root))
        # Called whenever files are snapshotted or replaced. A run has it raise Blocked: see engine.own_branch.
        self.require_own_branch: Callable[[], None] = lambda: None
        self.tell: Callable[..., None] = lambda *notices: None  # a run has it record notes for the user

    @classmethod
    def around(cls, cwd: Path) -> "Workspace":
        """Find the nearest repository that holds `cwd`. Outside a repository, `cwd` itself is the workspace."""
        for folder in (cwd, *cwd.parents):
            if is_repository(folder):
                return cls(folder)
        return cls(cwd)

    def prepared(self) -> Path:
        """Return the folder of the workspace's state, creating it if need be."""
        return self.folder if self.folder.is_dir() else places.private_folder("workspaces", self.folder.name)

    def runs(self) -> list[str]:
        """List the runs, the oldest first."""
        with suppress(FileNotFoundError, NotADirectoryError):
            return (self.folder / "runs").read_text().split()
        return []

    def add_run(self, run: str) -> None:
        with open(self.prepared() / "runs", "a") as runs:
            runs.write(run + "\n")

    def recorded_claim(self) -> Claim | None:
        with suppress(OSError, ValueError):
            run, owner = json.loads((self.folder / "claim").read_bytes())
            return Claim(run, Identity(*owner))
        return None

    def live_claim(self) -> Claim | None:
        claim = self.recorded_claim()
        return claim if claim and claim.owner.alive() else None

    def is_held_by(self, run: str) -> bool:
        claim = self.live_claim()
        return claim is not None and claim.run == run

    def claim(self, run: str, owner: Identity) -> Claim | None:
        """Take the workspace. Returns the claim of a dead owner that this replaces."""
        with self.locked():
            earlier = self.recorded_claim()
            if earlier and earlier != (run, owner) and earlier.owner.alive():
                cause = f"Run {earlier.run} (pid {earlier.owner.pid}) is already working in {self.root}."
                raise UsageError(f"{cause} Wait for it, end it with `loop stop`, or use --worktree.")
            places.write_whole(self.folder / "claim", json.dumps([run, owner]).encode())
            return earlier

    def release(self, run: str) -> None:
        with self.locked():
            claim = self.recorded_claim()
            if claim and claim.run == run:
                (self.folder / "claim").unlink()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other processes from claiming or releasing the workspace."""
        with open(self.prepared() / "claim.lock", "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
