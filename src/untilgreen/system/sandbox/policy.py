"""What one confined command may do with each path, whatever tool enforces that."""

import os
from collections.abc import Callable, Iterable
from enum import Enum, auto
from pathlib import Path

from untilgreen.core import UsageError
from untilgreen.system.process.children import Command
from untilgreen.system.process.supervisor import Exit

Start = Callable[[Command], tuple[Exit, str]]  # runs it, and gives the end of its stderr too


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
    """The rule for the nearest folder above a path holds. Of two rules for one path, the later holds."""

    def __init__(self, copies: Path) -> None:
        """`copies` is a folder to make, out of every agent's sight, for what is COPIED."""
        self.copies = copies
        self.rules = {Path("/"): Access.READ}
        self.variables: dict[str, str] = {}
        self.moved_caches: list[str] = []  # variables to point into the command's temporary folder
        self.never_made: list[Path] = []  # files that must go on being absent
        self.on_refusal: Callable[[str], None] = lambda advice: None

    def access(self, path: Path) -> Access:
        return self.rules.get(path) or self.access(path.parent)

    def give(self, access: Access, paths: Iterable[Path]) -> None:
        """Make a rule for each of the paths that exists."""
        self.rules.update({real(path): access for path in paths if os.path.exists(path)})

    def freeze(self, paths: Iterable[Path]) -> None:
        """Take writing away, without showing anything that is hidden."""
        found = map(real, filter(os.path.exists, paths))
        self.rules.update({path: Access.READ for path in found if self.access(path) is Access.WRITE})

    def environment(self, temporary: Path) -> dict[str, str]:
        caches = {name: str(temporary / name.lower()) for name in self.moved_caches}
        return {**self.variables, **caches, "TMPDIR": str(temporary)}

    def changes(self) -> dict[Path, Access]:
        """List the rules that make a difference, the outermost first."""
        ordered = sorted(self.rules.items(), key=lambda rule: (len(rule[0].parts), rule[0]))
        return {path: access for path, access in ordered if path == path.parent or self._matters(path, access)}

    def _matters(self, path: Path, access: Access) -> bool:
        around = self.access(path.parent)
        return access is not around and (access, around) != (Access.HIDDEN, Access.TEMPORARY)

    def pinned(self) -> list[Path]:
        """List the writable folders that must not be renamed, because a guarded path would move with them."""
        changes = self.changes()
        above = {folder for path in changes for folder in path.parents}
        return sorted(folder for folder in above if folder not in changes and self.access(folder) is Access.WRITE)
