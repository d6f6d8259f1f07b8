"""Tell the user of `claude -p` that the hook has given up.

That command prints only the model's last words, which may be "All done", and none of a hook's messages. It makes one
exception: the stderr of a SessionEnd hook that fails. So the reason waits in a file until the session ends.
"""

import sys
from contextlib import suppress

from untilgreen.core import UsageError
from untilgreen.engine import Gate
from untilgreen.system import places

_FILE = "gave-up"


def record(gate: Gate, reason: str) -> None:
    """Keep the reason why the conversation's latest run gave up. A run that succeeded has no reason."""
    if gate.host.name != "claude":
        return
    with suppress(OSError, UsageError):  # the reason may be that the state folder cannot be written
        gate.hooks_file(_FILE).write_text(reason, encoding="utf-8", errors="replace")


def announce(gate: Gate) -> int:
    """Print the recorded reason, once, and return the exit status for the SessionEnd hook."""
    if not (places.state_dir() / "conversations").is_dir():
        return 0  # a hook that nobody has armed makes no folder
    path = gate.hooks_file(_FILE)
    try:
        reason = path.read_text(encoding="utf-8")
        path.unlink()  # of two installations, only one can do this
    except OSError:
        return 0
    if not reason:
        return 0
    print(f"\nuntilgreen: this work is NOT verified, whatever the agent said.\n{reason}", file=sys.stderr)
    return 1
