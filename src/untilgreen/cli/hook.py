"""`loop hook`: the command that the hosts' extensions and hooks call."""

from untilgreen.cli.common import command
from untilgreen.core import Arguments, UsageError
from untilgreen.hooks import arming, relay, stop
from untilgreen.system import adopt_orphans

_SERVERS = {"pi": relay.serve, "omp": relay.serve, "claude": stop.serve, "codex": stop.serve}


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
    return _SERVERS[host](host, argv[1:])
