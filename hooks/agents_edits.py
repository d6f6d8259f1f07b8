"""Recognise the edits that the agent's own tool calls made, so that nobody is asked whose they are.

An edit is the agent's if a tool call named the file, the file changed during that call, and nothing else has changed
it in that turn. A shell command must also be brief, because the person can save a file while a long command runs.
"""

import hashlib
import math
import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from untilgreen.engine.entries.refusals import written_paths

BRIEF_SECONDS = 5
_LARGEST_FILE = 10_000_000  # bytes
_MOST_PATHS = 2000  # in one tool call
_PATH_IN_A_COMMAND = re.compile(r"""[^\s"'`;&|<>()=,\0]+""")
_QUOTED_PATH = re.compile(r"""(["'])([^"'\n\0]* [^"'\n\0]*)\1""")


class _Version(NamedTuple):
    changed_at: int = 0  # nanoseconds; a missing file has all zeros
    size: int = 0
    inode: int = 0


class _ToolCall(NamedTuple):
    deadline: float  # after which it shows nothing, on the monotonic clock
    before: dict[str, _Version]  # by real path


def _version_of(path: str) -> _Version:
    try:
        status = os.stat(path)
    except OSError:
        return _Version()
    return _Version(status.st_ctime_ns, status.st_size, status.st_ino)


def _checksum_of(path: str) -> str | None:
    """Give an empty string for a missing file, and None for anything that cannot be compared."""
    if not os.path.lexists(path):
        return ""
    with suppress(OSError):
        if os.path.isfile(path) and os.path.getsize(path) <= _LARGEST_FILE:
            return hashlib.sha256(Path(path).read_bytes()).hexdigest()
    return None


def _named_paths(arguments: Mapping[str, Any]) -> list[str]:
    command = str(arguments.get("command") or "")
    quoted = [path for _, path in _QUOTED_PATH.findall(command)]
    names = [*written_paths(arguments), *_PATH_IN_A_COMMAND.findall(command), *quoted]
    return list(dict.fromkeys(names))[:_MOST_PATHS]


class AgentsEdits:
    def __init__(self) -> None:
        self._turn_began = time.time_ns()
        self._open_calls: dict[str, _ToolCall] = {}
        self._versions: dict[str, _Version] = {}  # as the agent left each file
        self._checksums: dict[str, str | None] = {}  # the same by content: the judge swaps files out and back

    def turn_begins(self) -> None:
        self._turn_began = time.time_ns()
        self._open_calls.clear()

    def call_begins(self, call_id: str, arguments: Mapping[str, Any], cwd: Path) -> None:
        paths = [os.path.realpath(cwd / name) for name in _named_paths(arguments)]
        before = {path: _version_of(path) for path in paths}
        deadline = time.monotonic() + BRIEF_SECONDS if "command" in arguments else math.inf
        self._open_calls[call_id] = _ToolCall(deadline, before)

    def call_ends(self, call_id: str) -> None:
        call = self._open_calls.pop(call_id, None)
        if call is None or time.monotonic() > call.deadline:
            return
        for path, before in call.before.items():
            after = _version_of(path)
            is_untouched_in_this_turn = before.changed_at < self._turn_began
            had_no_other_editor = is_untouched_in_this_turn or before == self._versions.get(path)
            if after != before and had_no_other_editor:
                self._versions[path] = after
                self._checksums[path] = _checksum_of(path)

    def includes(self, file: Path) -> bool:
        """Whether the file is as a tool call of the agent's left it."""
        path = os.path.realpath(file)
        checksum = self._checksums.get(path)
        return checksum is not None and checksum == _checksum_of(path)
