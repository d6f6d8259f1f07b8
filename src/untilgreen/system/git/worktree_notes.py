"""What a worktree was given besides its commit. The note is stored in the folder around the worktree."""

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from untilgreen.system import places

_FILE = "prepared.json"
Stamp = tuple[int, int]  # a file's size and modification time


class Prepared(msgspec.Struct):
    """The paths of `packages` and `copies` start at the worktree's root."""

    root: str = ""
    users_root: str = ""
    packages: list[str] = []  # folders of installed packages
    copies: dict[str, Stamp] = {}  # the user's ignored files, as each was when it had been copied
    users_sites: list[str] = []  # where the user's Python environments keep their packages

    def without_these(self, paths: Iterable[str]) -> set[str]:
        """Drop the paths that are the user's packages and files, and so belong on no branch."""
        in_packages = tuple(f"{folder}/" for folder in self.packages)
        return {path for path in paths if path not in self.copies and not f"{path}/".startswith(in_packages)}

    def changed_copies(self) -> list[str]:
        stamps = {path: stamp_of(Path(self.root, path)) for path in self.copies}
        return sorted(path for path, stamp in stamps.items() if stamp and stamp != self.copies[path])


def stamp_of(file: Path) -> Stamp | None:
    with suppress(OSError):
        found = file.lstat()
        return found.st_size, found.st_mtime_ns
    return None


def read(holder: Path) -> Prepared:
    with suppress(FileNotFoundError):
        return msgspec.convert(json.loads((holder / _FILE).read_bytes()), Prepared)
    return Prepared()


def write(holder: Path, prepared: Prepared) -> None:
    places.write_whole(holder / _FILE, json.dumps(msgspec.to_builtins(prepared)).encode())


def exclude(root: Path, paths: Iterable[str]) -> None:
    """Keep the agent's `git add` from taking these paths, whatever becomes of .gitignore."""
    lines = [""]
    for path in paths:
        if "\n" not in path:
            lines.append("/" + re.sub(r"([\\*?\[ ])", r"\\\1", path))
    exclude_file = root / ".git" / "info" / "exclude"
    exclude_file.parent.mkdir(exist_ok=True)
    with open(exclude_file, "ab") as file:
        file.write(os.fsencode("\n".join(lines) + "\n"))
