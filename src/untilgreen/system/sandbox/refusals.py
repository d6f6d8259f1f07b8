"""Find the writes that a sandbox refused in a command's output, and name the --writable that allows each."""

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from untilgreen.system.sandbox.policy import Access, Policy, real

# What the system calls a refused write, under each mechanism
BUBBLEWRAP = "read-only file system"
LANDLOCK = "permission denied"
SEATBELT = "operation not permitted"

_MOST_REFUSALS = 5  # of one command
_LONGEST_MESSAGE = 700
_PATH_START = r"(?:/|\.\./)"
_QUOTED_PATH = rf"""['"`\u2018]({_PATH_START}[^'"`\u2019\n]{{0,300}})['"`\u2019]"""
_BARE_PATH = rf"""(?<![\w.~/:])({_PATH_START}[^\s'"`:\u2019]{{1,300}})"""
_REMOVING = r"\b(remov(e|ing)|unlink(at)?|rmdir|delete|move|rename)\b"
# Under Landlock no program can gain privileges or mount anything. This is how the usual programs report that.
_NEEDS_PRIVILEGES = {
    b"flag is set, which prevents sudo": "sudo",
    b"snap-confine ": "a snap",
    b"bwrap: failed to make / slave": "bubblewrap",
    b"newuidmap: write to uid_map failed": "a rootless container",
}


class Refusal(NamedTuple):
    path: Path
    is_removal: bool
    needs_its_folder: bool  # removing, renaming or locking a file changes the folder that holds the file

    @property
    def cure(self) -> str:
        to_allow = self.path.parent if self.needs_its_folder else _nearest_to_allow(self.path)
        step = "add" if to_allow.exists() else "create that, and add"
        return f"To allow it, {step}: --writable {shlex.quote(str(to_allow))}"

    @property
    def advice(self) -> str:
        action = "the removal of" if self.is_removal else "a write to"
        return f"The sandbox refused {action} {self.path}. {self.cure}"


def _nearest_existing(path: Path) -> Path:
    return next(place for place in (path, *path.parents) if os.path.exists(place))


def _nearest_to_allow(path: Path) -> Path:
    existing = _nearest_existing(path)
    if existing != path and real(Path.home()).is_relative_to(existing):  # one new entry needs no more than itself
        return existing / path.relative_to(existing).parts[0]
    return existing


def found_in(output: str, error: str, cwd: Path) -> Iterator[Refusal]:
    """Yield a refusal for each path that the output names together with the system's `error`."""
    # An agent prints its tools' output inside JSON, sometimes twice over.
    unescaped = re.sub(r"\\+n", "\n", output).replace("\\", "").replace("\0", "")
    for found in re.finditer(re.escape(error), unescaped, re.I):
        before = unescaped[max(0, found.start() - _LONGEST_MESSAGE) : found.start()].rpartition("\n")[2]
        after = unescaped[found.end() : found.end() + _LONGEST_MESSAGE].partition("\n")[0]
        words = re.sub(rf"{_QUOTED_PATH}|{_BARE_PATH}", "", before[-400:] + after[:20])
        if name := _path_around(before, after):
            path = real(cwd / name)
            is_removal = bool(re.search(_REMOVING, words, re.I)) and os.path.exists(path)
            yield Refusal(path, is_removal, needs_its_folder=is_removal or "could not lock" in words)


def _path_around(before: str, after: str) -> str | None:
    """The shell and most programs print the path before the error. Python and Node print it after, and last."""
    found = (
        re.match(rf"[:,] (?:\w+ )?(?:'[^']*' -> )?{_QUOTED_PATH}", after)
        or re.search(rf"{_QUOTED_PATH}[^'\"`/]{{0,40}}: $", before)
        or re.search(rf"{_BARE_PATH}(?:: | \()$", before)
    )
    return found[1] if found else None


class Watch:
    """Reads one command's output, and collects the writes that the policy refused."""

    def __init__(self, policy: Policy, error: str, cwd: Path) -> None:
        self._policy = policy
        self._error = error
        self._cwd = cwd
        self._earlier = b""  # a message may be split between two reads
        self._by_cure: dict[str, Refusal] = {}
        self._unstartable = ""

    @property
    def advice(self) -> list[str]:
        lines = [refusal.advice for refusal in self._by_cure.values()]
        if self._unstartable:
            cause = f"A confined agent cannot start {self._unstartable}."
            lines.append(f"{cause} To allow it, start the run with --no-sandbox")
        return lines

    def read(self, data: bytes) -> None:
        recent = self._earlier + data
        self._earlier = self._to_read_again(recent)
        lower_case = recent.lower()
        if self._error == LANDLOCK:
            for message, program in _NEEDS_PRIVILEGES.items():
                if message in lower_case:
                    self._unstartable = program
        if self._error.encode() not in lower_case:
            return
        is_the_agents_own = self._policy.limits_only_writes and self._error != LANDLOCK
        for refusal in found_in(recent.decode(errors="replace"), self._error, self._cwd):
            if is_the_agents_own and refusal.path.is_file():  # that sandbox can be given only folders
                refusal = refusal._replace(needs_its_folder=True)
            if len(self._by_cure) == _MOST_REFUSALS:
                return
            if self._is_the_policys_doing(refusal.path):
                self._by_cure.setdefault(refusal.cure, refusal)

    def _to_read_again(self, recent: bytes) -> bytes:
        """Keep the end of the output. An error far from the end has been read whole, and may now lose its start."""
        end = recent[-_LONGEST_MESSAGE:]
        context = recent[-2 * _LONGEST_MESSAGE : -_LONGEST_MESSAGE]
        return re.sub(re.escape(self._error.encode()), b"", context, flags=re.I) + end

    def _is_the_policys_doing(self, path: Path) -> bool:
        """Leave out what is frozen on purpose inside a writable folder, and what the user could not write either."""
        policy = self._policy
        if not os.access(_nearest_existing(path), os.W_OK):
            return False
        is_in_writable_folder = any(policy.rules.get(parent) is Access.WRITE for parent in path.parents)
        is_frozen = is_in_writable_folder and not policy.limits_only_writes
        return policy.access(path) is Access.READ and not is_frozen
