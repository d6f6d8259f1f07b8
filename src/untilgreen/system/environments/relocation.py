"""Make paths that lead into the user's checkout lead to the same place in a worktree."""

import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

# Variables that say where the user and untilgreen live, not where the project is.
_KEPT_VARIABLES = re.compile(r"HOME|OLDPWD|TMPDIR|XDG_.*|LOOP_.*|CLAUDE_.*|CODEX_.*|PI_.*")
_LONGEST_SHEBANG = 127
# What pip and uv write when the interpreter's path does not fit in a `#!` line. Both sh and Python can read it.
_SHELL_HEADER = "#!/bin/sh\n'''exec' {} \"$0\" \"$@\"\n' '''\n"
_PYTHON_HEADER = re.compile(
    rb"#!(?P<plain>/\S*/(?:python|pypy)[\d.]*)\n"
    rb"|#!/bin/sh\n'''exec' (?P<quoted>.*python.*) \"\$0\" \"\$@\"\n' '''\n"
)


def mentions_of(*folders: str) -> re.Pattern[str]:
    """Match any of these folders in a text, but not as a part of a longer name. The longest folder wins."""
    longest_first = sorted(folders, key=len, reverse=True)
    choices = "|".join(map(re.escape, longest_first))
    return re.compile(rf"(?<![\w.~}}-])(?:{choices})(?![\w.-])")


def is_text(content: bytes) -> bool:
    return b"\0" not in content


def interpreter_of(script: bytes) -> str | None:
    """Find the Python that an installer has tied this script to."""
    header = _PYTHON_HEADER.match(script)
    if not header:
        return None
    return os.fsdecode(header["plain"] or header["quoted"].strip(b"'\""))


def with_interpreter(script: bytes, python: str) -> bytes:
    """Tie an installed Python script to another interpreter."""
    header = f"#!{python}\n"
    if len(header) > _LONGEST_SHEBANG or " " in python:
        header = _SHELL_HEADER.format(shlex.quote(python))
    return os.fsencode(header) + _PYTHON_HEADER.sub(b"", script, count=1)


class Relocation:
    def __init__(self, moves: Mapping[Path, Path]) -> None:
        """`moves` gives each folder's new place. A folder that is to stay where it is moves to itself."""
        self._moves = dict(moves)
        self._spellings = {quote(os.fsencode(old)): quote(os.fsencode(new)) for old, new in moves.items()}  # in URLs
        self._spellings |= {str(old): str(new) for old, new in moves.items()}
        self._pattern = mentions_of(*self._spellings)

    def plus(self, moves: Mapping[Path, Path]) -> "Relocation":
        return Relocation({**self._moves, **moves})

    def text(self, text: str) -> str:
        return self._pattern.sub(lambda found: self._spellings[found[0]], text)

    def content(self, content: bytes) -> bytes:
        """Relocate the paths in a file. A binary file is left as it is, because it may depend on their lengths."""
        if not is_text(content):
            return content
        header = _PYTHON_HEADER.match(content)
        moved = os.fsencode(self.text(os.fsdecode(content)))
        if not (header and header["plain"]):
            return moved
        _, _, body = moved.partition(b"\n")
        python = self.text(os.fsdecode(header["plain"]))
        return with_interpreter(header[0] + body, python)

    def link(self, link: str, copy: str) -> str:
        """Work out where a link's copy must point. `copy` is the path of that copy."""
        target = os.readlink(link)
        destination = os.path.normpath(os.path.join(os.path.dirname(link), target))
        moved = self.text(destination)
        if moved == destination:  # it may still come back to the project through another link, as `npm link` does
            real = os.path.realpath(link)
            if self.text(real) != real:
                moved = self.text(real)
        if moved == destination:
            return destination
        return os.path.relpath(moved, os.path.dirname(copy))

    def variables(self, env: Mapping[str, str]) -> dict[str, str]:
        return {name: value if _KEPT_VARIABLES.fullmatch(name) else self.text(value) for name, value in env.items()}
