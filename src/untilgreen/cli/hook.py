"""The way in for the hosts' hooks."""

from untilgreen.cli.common import command
from untilgreen.core import Arguments, UsageError
from untilgreen.hooks import arming, relay, stop
from untilgreen.system import adopt_orphans


@command(*arming.OPTIONS, parsed=False)
def hook_command(arguments: Arguments) -> int:
    """loop hook pi|omp|claude|codex [options]

    Plumbing: what the extensions and the Stop hooks call. It reads the host's events
    on stdin. With --until, a Stop hook gates every prompt. `loop install` sets it up.
    """
    argv = arguments.words
    host = argv[0] if argv else ""
    adopt_orphans()
    if host in ("claude", "codex"):
        return stop.serve(host, argv[1:])
    if host not in ("pi", "omp"):
        raise UsageError("Name the host: loop hook pi|omp|claude|codex.")
    return relay.Relay(host).serve()
