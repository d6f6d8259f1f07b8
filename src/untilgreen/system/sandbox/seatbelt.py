"""Enforce a policy on macOS, with sandbox-exec. The profile is tested as text; it has never run."""

import json
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from untilgreen.core import one_line
from untilgreen.system.process.children import Command
from untilgreen.system.process.supervisor import Exit
from untilgreen.system.sandbox.policy import Access, CannotConfine, Policy, Start, real

PROGRAM = "/usr/bin/sandbox-exec"
_START = """\
(version 1)
(allow default)
(deny signal process-info*)
(allow signal process-info* (target same-sandbox))
(deny appleevent-send lsopen job-creation)"""
_DEVICES = '(allow file-write* (regex #"^/dev/(null|zero|tty|ptmx|dtracehelper|fd/[0-9]+|ttys[0-9]+)$"))'


def profile(policy: Policy, temporary: Path) -> str:
    """Write the policy in Seatbelt's language, where the last match wins.

    Seatbelt has no mounts, so /tmp and COPIED folders are read-only, and `temporary` is the command's own.
    """
    lines = [_START]
    rules = {**policy.changes(), temporary: Access.WRITE}
    for path, access in rules.items():
        below = f"(subpath {_quoted(path)})"
        reading = "deny" if access is Access.HIDDEN else "allow"
        writing = "allow" if access is Access.WRITE else "deny"
        # The names of hidden files stay visible, since a path to a worktree leads through the state folder.
        lines.append(f"({reading} file-read-data {below})")
        lines.append(f"({writing} file-write* {below})")
        lines.append(f"({reading} network-outbound (remote unix-socket {below}))")
    lines += [f"(deny file-write-unlink (literal {_quoted(folder)}))" for folder in policy.pinned()]
    lines += [f"(deny file-write* (literal {_quoted(path)}))" for path in policy.never_made]
    return "\n".join([*lines, _DEVICES, ""])


def _quoted(path: Path) -> str:
    return json.dumps(str(path), ensure_ascii=False)


def run(command: Command, policy: Policy, cwd: Path, start: Start, tick: Callable[[], None]) -> Exit:
    if not os.path.exists(PROGRAM):
        raise CannotConfine(f"there is no {PROGRAM}", "Drop --sandbox.")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        argv = [PROGRAM, "-p", profile(policy, real(folder)), "--", *command.argv]
        env = {**(command.env or {}), **policy.environment(real(folder))}
        ended, errors = start(command._replace(argv=argv, env=env))
    if ended.code and errors.startswith("sandbox-exec: "):
        cure = "It cannot run inside another sandbox. Start from a plain terminal, or drop --sandbox."
        raise CannotConfine(one_line(errors, 300).rstrip("."), cure)
    return ended
