"""What commands did on the trees that a flow has checked, so that a later baseline need not run them again.

Only a baseline is ever recalled. A verdict on work always comes from a run of the check.
"""

import json
import os
from collections.abc import Iterable
from hashlib import sha256
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import msgspec

from untilgreen.core import Settings
from untilgreen.judge.check.checker import Ran
from untilgreen.system import Checkout, places
from untilgreen.system.git.commands import git, names

_HARMLESS = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis"}


class Memory(NamedTuple):
    folder: Path | None = None  # with none, nothing is remembered
    backlog: str | None = None  # a tick there does not make another tree

    def place(self, checkout: Checkout, settings: Settings, tree: str) -> str:
        """Describe all that a command's result is taken to depend on, or nothing if it is not to be remembered."""
        if not self.folder or settings.junit or settings.while_:
            return ""
        # Where a check has built or installed something, the next worktree needs it to do that again.
        ignored = names(git(checkout.root, "ls-files", "-zoi", "--directory", "--exclude-standard"))
        built = [path for path in ignored if _HARMLESS.isdisjoint(Path(path).parts)]
        tree = checkout.snapshots.tree_with(tree, {self.backlog: None}) if self.backlog else tree
        return repr((tree, built, settings.setup, settings.hide_keys))

    def _file(self, place: str, command: str) -> Path:
        assert self.folder
        return self.folder / sha256(os.fsencode(f"{place}\0{command}")).hexdigest()

    def keep(self, place: str, commands: Iterable[Ran]) -> None:
        for ran in commands:
            if place and self.folder and not ran.exit.timed_out:
                self.folder.mkdir(exist_ok=True)
                unexcused = ran._replace(passed=ran.passed and ran.exit.code == 0)
                places.write_whole(self._file(place, ran.command), json.dumps(msgspec.to_builtins(unexcused)).encode())

    def recall(self, place: str, commands: Iterable[str]) -> dict[str, Ran]:
        """Find the results of the last commands. One that must run may need what those before it leave behind."""
        files = {command: self._file(place, command) for command in commands if place}
        remembered = takewhile(lambda command: files[command].exists(), reversed(files))
        stored = {command: json.loads(files[command].read_bytes()) for command in remembered}
        return {command: msgspec.convert(record, Ran, str_keys=True) for command, record in stored.items()}
