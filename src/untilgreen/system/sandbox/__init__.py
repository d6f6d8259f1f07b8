"""Run one command under a policy, with the system's own tool. engine.confinement says what the policy is."""

import os
import re
import shlex
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from untilgreen.system.process.children import Command
from untilgreen.system.process.streams import Tail
from untilgreen.system.process.supervisor import Exit, Sink
from untilgreen.system.sandbox import bubblewrap, seatbelt
from untilgreen.system.sandbox.policy import Access, Policy, real

_REFUSAL = "operation not permitted" if sys.platform == "darwin" else "read-only file system"
_PATH = r"""(?<![\w.~/])(/[^\s'"`\\:\u2019]{1,300})"""
# The shell and most programs print the path before the error. Python and Node print it after.
_REFUSED_PATH = rf"""{_PATH}[\\'"`\u2019]*: {_REFUSAL}|{_REFUSAL}[:,] (?:\w+ )?[\\'"]+{_PATH}"""


def run(
    command: Command,
    policy: Policy,
    cwd: Path,
    sinks: Sequence[Sink],
    start: Callable[[Command, Sequence[Sink]], Exit],
    tick: Callable[[], None],
) -> Exit:
    """Have `start` run the command confined, or raise CannotConfine. The command never runs unconfined."""
    enforce = seatbelt.run if sys.platform == "darwin" else bubblewrap.run
    errors = Tail(2000)
    refused: list[Path] = []

    def forward(sink: Sink, carries_stderr: bool, data: bytes) -> None:
        sink(data)
        if carries_stderr:
            errors.write(data)
        if not refused and _REFUSAL.encode() in data.lower():
            refused.extend(_refused_paths(data.decode(errors="replace"), policy))

    def start_and_watch(confined: Command) -> tuple[Exit, str]:
        watching_sinks = []
        for number, sink in enumerate(sinks, 1):
            is_last = number == len(sinks)
            watching_sinks.append(partial(forward, sink, is_last))
        ended = start(confined, watching_sinks)
        return ended, errors.text()

    try:
        ended = enforce(command, policy, cwd, start_and_watch, tick)
    finally:
        for path in policy.never_made:
            if os.path.lexists(path):
                path.rename(f"{path}.refused-{os.urandom(3).hex()}")
    if refused:
        policy.on_refusal(_advice(refused[0]))
    return ended


def _refused_paths(output: str, policy: Policy) -> list[Path]:
    """Find the paths that could not be written, except those made read-only on purpose inside a writable folder."""
    paths = []
    for found in re.finditer(_REFUSED_PATH, output.replace("\0", ""), re.I):
        path = real(found[1] or found[2])
        is_in_writable_folder = any(policy.rules.get(parent) is Access.WRITE for parent in path.parents)
        if policy.access(path) is Access.READ and not is_in_writable_folder:
            paths.append(path)
    return paths


def _advice(path: Path) -> str:
    to_allow = path
    while not os.path.exists(to_allow):
        to_allow = to_allow.parent
    if to_allow != path and real(Path.home()).is_relative_to(to_allow):  # never advise opening all of the home folder
        to_allow /= path.relative_to(to_allow).parts[0]
    step = "add" if to_allow.exists() else "create that, and add"
    return f"The sandbox refused a write to {path}. To allow it, {step}: --writable {shlex.quote(str(to_allow))}"
