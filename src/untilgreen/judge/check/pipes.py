"""Learn the exit status that a filter hides, as in `python check.py | tail`.

`set -o pipefail` would also fail `yes | head` and `./app --wrong | grep usage`, and not every sh has that option. So
the check runs with a small addition to each such pipeline, which records a failure and changes no exit status:

    { python check.py || echo 0 >>FOLDER/hidden; } | { cat || cat >/dev/null; } | tail

The second `cat` lets the program finish when the filter stops reading. A script with such a pipeline runs from a copy.
"""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from untilgreen.judge.check import shell_analysis
from untilgreen.judge.check.check_sources import start_of
from untilgreen.system import shell_syntax
from untilgreen.system.shell_commands import inline_script, is_shell_script
from untilgreen.system.shell_syntax import Command, Script

_MOST_DEPTH = 4  # of scripts that call scripts
_OWN_PATH = re.compile(r"\$\{BASH_SOURCE(\[0\])?\}|\$BASH_SOURCE\b")
_Insertion = tuple[int, str]  # a position in a script's bytes, and the text to put there


class PipeWatch:
    """Serves one run of one command. `folder` is a temporary folder whose path needs no quotes."""

    def __init__(self, cwd: Path, folder: Path) -> None:
        self._cwd = cwd
        self._folder = folder
        self._record = folder / "hidden"
        self._programs: list[str] = []  # the record holds positions in this list
        self._copies: dict[Path, Path | None] = {}

    def failed_program(self) -> str:
        """Name the first program that failed before a filter, if any did."""
        with suppress(OSError, ValueError, IndexError):
            position = int(self._record.read_text().split()[0])
            return self._programs[position]
        return ""

    def watched(self, text: str, depth: int = 0) -> str:
        """Add the recording to shell text. Text that hides no status is returned as it is."""
        script = shell_syntax.parse(text)
        if not script.is_exact or depth > _MOST_DEPTH:
            return text
        insertions = [*self._around_hidden_stages(script), *self._before_scripts(script, depth)]
        if insertions:
            text = _with_insertions(script.source, insertions)
        for command in shell_analysis.deciding_commands(script):
            inner = inline_script(command)
            if inner and "pipefail" not in command.words:
                watched_inner = self.watched(inner, depth + 1)
                for quote in "'\"":
                    text = text.replace(quote + inner + quote, quote + watched_inner + quote)
        return text

    def _around_hidden_stages(self, script: Script) -> Iterator[_Insertion]:
        for pipeline, position in shell_analysis.hidden_stages(script):
            stage = pipeline.stages[position]
            self._programs.append(" ".join(stage.words) or "a command")
            recording = f" || echo {len(self._programs) - 1} >>{self._record}; }} "
            pipe_start, pipe_end = pipeline.pipes[position]
            yield stage.start, "{ "
            yield pipe_start, recording
            yield pipe_end, " { cat || cat >/dev/null; } |"

    def _before_scripts(self, script: Script, depth: int) -> Iterator[_Insertion]:
        """Turn `./x.sh` and `sh x.sh` into `sh -c '. COPY' x.sh`, where `$0` is still the script's own path."""
        for command in shell_analysis.deciding_commands(script):
            position = _position_of_a_script(command)
            if position is None:
                continue
            path = self._cwd / command.words[position]
            shell = "" if position else _interpreter_of(path)
            if position == 0 and not shell:
                continue
            if copy := self._copy_of(path, depth):
                yield command.word_starts[position], f"{shell} -c .\\ {copy} "

    def _copy_of(self, path: Path, depth: int) -> Path | None:
        """Write a watched copy of a script, if the script needs one."""
        if path in self._copies:
            return self._copies[path]
        self._copies[path] = None
        copy = self._folder / f"script-{len(self._copies)}.sh"
        text = start_of(path)
        watched = self.watched(text, depth + 1)
        watched_with_own_path = _OWN_PATH.sub("${0}", watched)
        if watched == text or "BASH_SOURCE" in watched_with_own_path:
            return None
        with suppress(OSError):
            if os.fsencode(text) == path.read_bytes():  # otherwise the text was clipped, or is not UTF-8
                copy.write_bytes(os.fsencode(_unless_another_file(path) + watched_with_own_path))
                self._copies[path] = copy
        return self._copies[path]


def _position_of_a_script(command: Command) -> int | None:
    """Find the word that may be a script's path."""
    words = command.words
    if command.keyword or not words:
        return None
    if len(words) > 1 and os.path.basename(words[0]) in ("sh", "bash"):
        return 1
    return 0 if "/" in words[0] else None


def _interpreter_of(path: Path) -> str:
    """Give the shell that the first line of an executable script names, with its option."""
    if not (os.path.isfile(path) and os.access(path, os.X_OK) and is_shell_script(path)):
        return ""
    first_line = start_of(path).partition("\n")[0]
    shebang = re.fullmatch(r"#! *(/[\w/ -]+)", first_line)
    return shebang[1] if shebang else ""


def _unless_another_file(path: Path) -> str:
    """After a `cd`, the same words may name another script, which must then run instead of the copy."""
    return f'[ "$0" -ef {shlex.quote(str(path))} ] || {{ . "$(dirname "$0")/${{0##*/}}"; exit; }}; '


def _with_insertions(source: bytes, insertions: list[_Insertion]) -> str:
    pieces = []
    previous = 0
    for position, text in sorted(insertions, key=lambda insertion: insertion[0]):
        pieces += [source[previous:position], os.fsencode(text)]
        previous = position
    pieces.append(source[previous:])
    return os.fsdecode(b"".join(pieces))
