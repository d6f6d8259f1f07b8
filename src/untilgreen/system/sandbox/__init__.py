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
# As the shell and most programs say it, and as Python and Node do.
_REFUSED_PATH = rf"""{_PATH}[\\'"`\u2019]*: {_REFUSAL}|{_REFUSAL}[:,] (?:\w+ )?[\\'"]+{_PATH}"""


def run(
    command: Command,
    policy: Policy,
    cwd: Path,
    sinks: Sequence[Sink],
    start: Callable[[Command, Sequence[Sink]], Exit],
    tick: Callable[[], None],
) -> Exit:
    """Have `start` run the command confined, or raise CannotConfine. It never runs unconfined."""
    enforce = seatbelt.run if sys.platform == "darwin" else bubblewrap.run
    errors, refused = Tail(2000), list[Path]()

    def passing_on(sink: Sink, is_last: bool, data: bytes) -> None:
        sink(data)
        if is_last:
            errors.write(data)
        if not refused and _REFUSAL.encode() in data.lower():
            refused.extend(_refused_in(data.decode(errors="replace"), policy))

    def watched(confined: Command) -> tuple[Exit, str]:
        ended = start(confined, [partial(passing_on, sink, at == len(sinks)) for at, sink in enumerate(sinks, 1)])
        return ended, errors.text()

    try:
        ended = enforce(command, policy, cwd, watched, tick)
    finally:
        for path in filter(os.path.lexists, policy.never_made):
            path.rename(f"{path}.refused-{os.urandom(3).hex()}")
    if refused:
        policy.on_refusal(_advice(refused[0]))
    return ended


def _refused_in(output: str, policy: Policy) -> list[Path]:
    """Find the paths whose writing was refused, but for those that are guarded on purpose."""
    paths = [real(found[1] or found[2]) for found in re.finditer(_REFUSED_PATH, output.replace("\0", ""), re.I)]
    outside = [path for path in paths if policy.access(path) is Access.READ]
    return [path for path in outside if Access.WRITE not in map(policy.rules.get, path.parents)]


def _advice(path: Path) -> str:
    there = next(place for place in (path, *path.parents) if os.path.exists(place))
    if there != path and real(Path.home()).is_relative_to(there):  # never advise opening all of the home folder
        there /= path.relative_to(there).parts[0]
    step = "add" if there.exists() else "create that, and add"
    return f"The sandbox refused a write to {path}. To allow it, {step}: --writable {shlex.quote(str(there))}"
