"""Run one command under a policy, with the system's own tool. engine.confinement says what the policy is."""

import os
import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from untilgreen.system.process.children import Command
from untilgreen.system.process.streams import Tail
from untilgreen.system.process.supervisor import Exit, Sink
from untilgreen.system.sandbox import bubblewrap, landlock, refusals, seatbelt
from untilgreen.system.sandbox.policy import Policy, Start


def unconfined(command: Command) -> None:
    """The `policy_for` of a checkout whose commands are the user's own, or already run inside a sandbox."""


def run(
    command: Command,
    policy: Policy,
    cwd: Path,
    sinks: Sequence[Sink],
    start: Callable[[Command, Sequence[Sink]], Exit],
    tick: Callable[[], None],
) -> Exit:
    """Have `start` run the command confined, or raise CannotConfine. The command never runs unconfined."""
    enforce, refusal_error = _mechanism(command, policy, cwd, tick)
    errors = Tail(2000)
    watch = refusals.Watch(policy, refusal_error, cwd)

    def forward(sink: Sink, carries_stderr: bool, data: bytes) -> None:
        sink(data)
        watch.read(data)
        if carries_stderr:
            errors.write(data)

    def start_and_watch(confined: Command) -> tuple[Exit, str]:
        watching_sinks = []
        for number, sink in enumerate(sinks, 1):
            is_last = number == len(sinks)
            watching_sinks.append(partial(forward, sink, is_last))
        ended = start(confined, watching_sinks)
        return ended, errors.text()

    try:
        ended = enforce(start_and_watch)
    finally:
        for path in policy.never_made:
            if os.path.lexists(path):
                path.rename(f"{path}.refused-{os.urandom(3).hex()}")
    watch.read(command.unprinted_errors().encode(errors="replace"))
    for advice in watch.advice:
        policy.on_refusal(advice)
    return ended


def _mechanism(
    command: Command, policy: Policy, cwd: Path, tick: Callable[[], None]
) -> tuple[Callable[[Start], Exit], str]:
    """Choose what enforces the policy. Also returns the error with which that refuses a write."""
    if policy.limits_only_writes and not command.has_own_sandbox:
        return partial(landlock.run, command, policy), refusals.LANDLOCK
    if policy.limits_only_writes:  # an agent's own sandbox uses the same tool as ours
        error = refusals.SEATBELT if sys.platform == "darwin" else refusals.BUBBLEWRAP
        return partial(landlock.run, command, policy), error
    if sys.platform == "darwin":
        return partial(seatbelt.run, command, policy, cwd, tick=tick), refusals.SEATBELT
    return partial(bubblewrap.run, command, policy, cwd, tick=tick), refusals.BUBBLEWRAP
