"""What commands did on the trees that a flow has checked, so that its other parts need not run them again.

Only what a part starts from is ever recalled: its baseline, and tests that it is given. A verdict on work always comes
from a run of the check.
"""

import fcntl
import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import IO, NamedTuple

import msgspec

from untilgreen.core import Settings
from untilgreen.judge.check.checker import Ran
from untilgreen.system import Checkout, places
from untilgreen.system.git.commands import git, names

_HARMLESS_CACHES = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis"}
_POLL_SECONDS = 0.05


class CheckCache(NamedTuple):
    folder: Path
    backlog: str | None = None  # a file whose changes do not matter to the check

    def key(self, checkout: Checkout, settings: Settings) -> str:
        """Describe everything that a command's result is taken to depend on, or nothing if it cannot be cached."""
        if settings.junit or settings.while_:
            return ""
        ignored = names(git(checkout.root, "ls-files", "-zoi", "--directory", "--exclude-standard"))
        built = [path for path in ignored if _HARMLESS_CACHES.isdisjoint(Path(path).parts)]
        tree = checkout.snapshot()
        if self.backlog:
            tree = checkout.snapshots.tree_with(tree, {self.backlog: None})
        return repr((tree, built, settings.setup, settings.hide_keys))

    def _file(self, *name_parts: str) -> Path:
        self.folder.mkdir(parents=True, exist_ok=True)
        name = os.fsencode("\0".join(name_parts))
        return self.folder / sha256(name).hexdigest()

    def store(self, key: str, commands: Iterable[Ran]) -> None:
        for ran in commands:
            if ran.exit.timed_out or ran.is_narrowed:
                continue
            # Another part may excuse other failures.
            unexcused = ran._replace(passed=ran.passed and not ran.is_excused, is_excused=False)
            record = json.dumps(msgspec.to_builtins(unexcused))
            places.write_whole(self._file(key, ran.command), record.encode())

    def recall(self, key: str, commands: Sequence[str]) -> dict[str, Ran]:
        """Find the results of the last commands. A command that must run may need the commands before it to run too."""
        found = {}
        for command in reversed(commands):
            file = self._file(key, command)
            if not file.exists():
                break
            record = json.loads(file.read_bytes())
            found[command] = msgspec.convert(record, Ran, str_keys=True)
        return found

    @contextmanager
    def turn(self, key: str, commands: Sequence[str], sleep: Callable[[float], None]) -> Iterator[None]:
        """Wait for a part that is running these commands on these files already, so that its results can be recalled.

        A part that had to wait does not make others wait in turn. If nothing was cached, they all run side by side.
        """
        with open(self._file("lock", key, *commands), "a") as lock:
            if not _try_to_lock(lock, fcntl.LOCK_EX):
                while not _try_to_lock(lock, fcntl.LOCK_SH):
                    sleep(_POLL_SECONDS)
            yield


def _try_to_lock(file: IO[str], mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
