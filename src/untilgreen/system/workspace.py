"""The workspace: its root, its list of runs, and the claim that keeps a second loop out of it."""

import fcntl
import json
import os
import zlib
from collections.abc import Iterator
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
    return os.path.isfile(folder / ".git" / "HEAD") or os.path.isfile(folder / ".git")


def key_for(name: str) -> str:
    """Make a file name that stands for any text."""
    data = os.fsencode(name)
    readable = "".join(char for char in os.path.basename(name)[:40] if char.isascii() and char.isalnum())
    return f"{readable}-{zlib.crc32(data):08x}{zlib.crc32(data[::-1]):08x}"


class Workspace:
    def __init__(self, root: Path, scratch: Path | None = None) -> None:
        """With a `scratch` folder for its snapshots, it leaves no trace in the state directory."""
        self.root = root
        self.folder = scratch or places.state_dir() / "workspaces" / key_for(str(root))

    @classmethod
    def around(cls, cwd: Path) -> "Workspace":
        return cls(next((folder for folder in (cwd, *cwd.parents) if is_repository(folder)), cwd))

    def prepared(self) -> Path:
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
            if (claim := self.recorded_claim()) and claim.run == run:
                (self.folder / "claim").unlink()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep every run from taking the workspace or letting go of it."""
        with open(self.prepared() / "claim.lock", "a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
