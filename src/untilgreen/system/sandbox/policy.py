"""What one confined command may do with each path, whatever tool enforces that."""

import os
from collections.abc import Callable, Iterable
from enum import Enum, auto
from pathlib import Path

from untilgreen.core import UsageError
from untilgreen.system.process.children import Command
from untilgreen.system.process.supervisor import Exit

Start = Callable[[Command], tuple[Exit, str]]  # runs the command; also returns the end of its stderr


class Access(Enum):
    READ = auto()
    WRITE = auto()
    HIDDEN = auto()
    TEMPORARY = auto()  # an empty folder of the command's own
    COPIED = auto()  # it may be changed, and the changes are thrown away


class CannotConfine(UsageError):
    def __init__(self, cause: str, cure: str) -> None:
        super().__init__(f"The sandbox cannot start: {cause}. {cure}")


def real(path: Path | str) -> Path:
    return Path(os.path.realpath(path))


class Policy:
    """A path with no rule of its own inherits its parent's. A later rule for a path replaces the earlier rule."""

    def __init__(self, copies: Path, limits_only_writes: bool = False) -> None:
        """`copies` is where to put the copies of COPIED folders. It must be out of every agent's sight.

        A policy that `limits_only_writes` has only READ and WRITE rules, and leaves other processes in sight.
        """
        self.copies = copies
        self.limits_only_writes = limits_only_writes
        self.rules = {Path("/"): Access.READ}
        self.variables: dict[str, str] = {}
        self.moved_caches: list[str] = []  # variables to point into the command's temporary folder
        self.never_made: list[Path] = []  # files that the command must not create
        self.on_refusal: Callable[[str], None] = lambda advice: None

    def access(self, path: Path) -> Access:
        return self.rules.get(path) or self.access(path.parent)

    def give(self, access: Access, paths: Iterable[Path]) -> None:
        """Make a rule for each of the paths that exists."""
        self.rules.update({real(path): access for path in paths if os.path.exists(path)})

    def freeze(self, paths: Iterable[Path]) -> None:
        """Make the writable paths read-only. A hidden path stays hidden."""
        existing = [real(path) for path in paths if os.path.exists(path)]
        writable = [path for path in existing if self.access(path) is Access.WRITE]
        self.rules.update(dict.fromkeys(writable, Access.READ))

    def environment(self, temporary: Path) -> dict[str, str]:
        caches = {name: str(temporary / name.lower()) for name in self.moved_caches}
        # Claude Code and zsh use /tmp whatever TMPDIR says, so they are told by variables of their own.
        folders = {"TMPDIR": str(temporary), "CLAUDE_CODE_TMPDIR": str(temporary), "TMPPREFIX": str(temporary / "zsh")}
        return {**self.variables, **caches, **folders}

    def changes(self) -> dict[Path, Access]:
        """List the rules that make a difference, the outermost first."""
        ordered = sorted(self.rules, key=lambda path: (len(path.parts), path))
        return {path: self.rules[path] for path in ordered if self._makes_a_difference(path)}

    def _makes_a_difference(self, path: Path) -> bool:
        return path == Path("/") or self.rules[path] is not self.access(path.parent)

    def split_folders(self) -> set[Path]:
        """Find the writable folders that hold a path which is not writable."""
        folders: set[Path] = set()
        for path, access in self.changes().items():
            if access is not Access.WRITE:
                folders.update(folder for folder in path.parents if self.access(folder) is Access.WRITE)
        return folders

    def pinned(self) -> list[Path]:
        """List the writable folders that must not be renamed, because a guarded path would move with them."""
        changes = self.changes()
        parents = {folder for path in changes for folder in path.parents}
        without_a_rule = parents.difference(changes)
        return sorted(folder for folder in without_a_rule if self.access(folder) is Access.WRITE)
