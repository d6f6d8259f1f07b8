"""What the commands share."""

import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import msgspec

from untilgreen.core import Arguments, Option, Result, State, UsageError, one_line, run_result
from untilgreen.engine import as_stop
from untilgreen.system import Journal, Workspace, mask_text, places
from untilgreen.system.git import overlay
from untilgreen.views.terminal import say

# Each command is `NAME_command` in one of these modules, which is imported when it is used.
_MODULES = {
    "running": ("run", "goal", "every", "next"),
    "flowing": ("tasks", "graph", "compare", "resume"),
    "recorded": ("status", "stop", "report", "clean"),
    "trees": ("diff", "restore"),
    "steering": ("say",),
    "tickets": ("freeze", "verify"),
    "setting_up": ("init", "install", "demo"),
    "doctor": ("doctor",),
    "hook": ("hook",),
}
COMMANDS = {name: f"untilgreen.cli.{module}" for module, names in _MODULES.items() for name in names}


class Command(NamedTuple):
    act: Callable[[Arguments], int | None]  # its docstring is its help; it returns its exit code, or None for 0
    options: tuple[Option, ...]
    parsed: bool  # else it gets its arguments as words


def command(*options: Option, parsed: bool = True) -> Callable[[Callable[[Arguments], int | None]], Command]:
    return lambda act: Command(act, options, parsed)


def here() -> Path:
    try:
        return Path(os.getcwd())
    except OSError:
        raise UsageError("The current directory no longer exists. Change to one that does.") from None


def workspace() -> Workspace:
    """Find the current workspace, with any unfinished swap of tests put right."""
    found = Workspace.around(here())
    for note in overlay.recover(found):
        say(note)
    return found


def only_word(arguments: Arguments, name: str) -> str | None:
    if len(arguments.words) > 1:
        extra = one_line(arguments.words[1], 40)
        raise UsageError(f"Expected one {name}, but there is also '{extra}'. Put text that has spaces in quotes.")
    return arguments.words[0] if arguments.words else None


def chosen_run(arguments: Arguments) -> Journal:
    return Journal.find(workspace(), only_word(arguments, "run"))


def write_new(path: Path | str, content: bytes, cure: str, verb: str = "write", mode: int = 0o666) -> None:
    with places.trying_to(f"{verb} {path}", cure), open(path, "xb", opener=partial(os.open, mode=mode)) as file:
        file.write(content)


def show(text: str, record: object = None, as_json: bool = False) -> None:
    """Print a command's answer on stdout: the text, or with --json the record."""
    if as_json:
        print_json(record)
    else:
        say(text, sys.stdout)


def print_json(value: object) -> None:
    with suppress(OSError):
        print(mask_text(json.dumps(msgspec.to_builtins(value))), flush=True)


def refuse(error: BaseException, as_json: bool) -> int:
    stop = as_stop(error)
    say(f"loop: {stop.reason}", sys.stderr)
    if as_json:
        print_json(run_result(State(stop=stop)))
    return stop.exit_code


def exit_with(result: Result, as_json: bool) -> int:
    if as_json:
        print_json(result)
    return 70 if result["exit_code"] is None else result["exit_code"]
