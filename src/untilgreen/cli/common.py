"""What the commands share."""

import json
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from untilgreen.core.errors import UsageError
from untilgreen.core.options import Arguments
from untilgreen.core.result import refusal
from untilgreen.core.text import one_line
from untilgreen.engine.failures import as_stop
from untilgreen.system.journal import Journal
from untilgreen.system.secrets import mask_text
from untilgreen.system.workspace import Workspace
from untilgreen.verify import swap
from untilgreen.views.terminal import say


def here() -> Path:
    try:
        return Path(os.getcwd())
    except OSError:
        raise UsageError("The current directory no longer exists. Change to one that does.") from None


def workspace() -> Workspace:
    """The current one, with any unfinished swap of tests put right."""
    found = Workspace.around(here())
    for note in swap.recover(found):
        say(note)
    return found


def only_word(arguments: Arguments, name: str) -> str | None:
    if len(arguments.words) > 1:
        extra = one_line(arguments.words[1], 40)
        raise UsageError(f"Expected one {name}, but there is also '{extra}'. Put text that has spaces in quotes.")
    return arguments.words[0] if arguments.words else None


def chosen_run(arguments: Arguments) -> Journal:
    return Journal.find(workspace(), only_word(arguments, "run"))


def print_json(value: object) -> None:
    with suppress(OSError):
        print(mask_text(json.dumps(value)), flush=True)


def refuse(error: BaseException, as_json: bool) -> int:
    stop = as_stop(error)
    say(f"loop: {stop.reason}", sys.stderr)
    if as_json:
        print_json(refusal(stop))
    return stop.exit_code


def exit_with(result: Mapping[str, object], as_json: bool) -> int:
    if as_json:
        print_json(result)
    code = result["exit_code"]
    return code if isinstance(code, int) else 70
