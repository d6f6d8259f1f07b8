"""Read --sandbox, --writable and --hide, and refuse them where they would not hold."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from untilgreen.core import Options, Settings, UsageError

_PATH_KEYS = ("writable", "hide")
KEYS = ("sandbox", *_PATH_KEYS)
ONLY_THE_DRIVER = (
    "The sandbox (--sandbox, or the key in loop.toml) can confine only an agent that `loop` starts itself. "
    'Use the driver, in a terminal: loop --sandbox "TASK". To go on here unconfined, add --no-sandbox.'
)
_OUT_OF_SIGHT = "the hold-out is only out of the agent's sight; `loop --sandbox` puts it out of reach"


def anchored(given: Mapping[str, Any], folder: Path) -> Options:
    """Resolve the paths now, so that they mean the same in a worktree, in a resume and after the agent's work."""
    options = dict(given)
    for key in _PATH_KEYS:
        if key in given:
            resolved = [os.path.realpath(folder / os.path.expanduser(path)) for path in given[key]]
            options[key] = tuple(dict.fromkeys(resolved))
    return options


def vet(settings: Settings) -> Iterator[str]:
    """Refuse options that do nothing, unless the sandbox was turned off on purpose. Yield any warnings."""
    if settings.sandbox is None and settings.hide:
        raise UsageError("--hide does nothing without the sandbox. Add --sandbox, or drop it.")
    if settings.sandbox is None and settings.writable and settings.agent_cmd and not settings.fallback:
        raise UsageError("--writable does nothing, since --agent-cmd is not confined. Add --sandbox, or drop it.")
    if settings.sandbox:
        for path in settings.hide:
            if not os.path.exists(path):
                yield f"warning: --hide names {path}, which does not exist"
    elif settings.holdout:
        yield _OUT_OF_SIGHT


def require_on_resume(recorded: Settings, given: Options) -> None:
    applies = {"hide": recorded.sandbox, "writable": recorded.sandbox is not False}
    for key in _PATH_KEYS:
        if given.get(key) and not applies[key]:
            raise UsageError(f"--{key} does nothing in a run that has no sandbox. Drop it, or start a new run.")


def require_the_same(whole: Settings, part: Settings, where: str) -> None:
    """Refuse a part with a sandbox of its own: its code also runs in the checks of the other parts."""
    if not (whole.sandbox or part.sandbox):
        return  # the default confines only each part's own agent
    for key in KEYS:
        if getattr(whole, key) != getattr(part, key):
            raise UsageError(f"{where}: {key} holds for all parts or for none. Move it to the top of the file.")
