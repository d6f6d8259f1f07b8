"""The way in for the hosts' hooks."""

import importlib

from untilgreen.cli.common import command
from untilgreen.core import Arguments, UsageError
from untilgreen.hooks import arming
from untilgreen.system import adopt_orphans

# The module that serves each host. Only that one is imported: a Stop hook is a new process at every event.
_SERVERS = {"pi": "relay", "omp": "relay", "claude": "stop", "codex": "stop"}


@command(*arming.OPTIONS, parsed=False)
def hook_command(arguments: Arguments) -> int:
    """loop hook pi|omp|claude|codex [options]

    Plumbing: what the extensions and the Stop hooks call. It reads the host's events
    on stdin. With --until, a Stop hook gates every prompt. `loop install` sets it up.
    """
    argv = arguments.words
    host = argv[0] if argv else ""
    if host not in _SERVERS:
        raise UsageError("Name the host: loop hook pi|omp|claude|codex.")
    adopt_orphans()
    return int(importlib.import_module(f"untilgreen.hooks.{_SERVERS[host]}").serve(host, argv[1:]))
