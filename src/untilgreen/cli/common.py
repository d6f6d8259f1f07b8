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
from untilgreen.core.run.advice import advice_for
from untilgreen.engine import as_stop
from untilgreen.system import Journal, Workspace, mask_text, places
from untilgreen.system.git import overlay
from untilgreen.views.terminal import say

Handler = Callable[[Arguments], int | None]


class Command(NamedTuple):
    act: Handler  # its docstring is the command's help; it returns the exit code, or None for 0
    options: tuple[Option, ...]
    parsed: bool  # if false, the handler gets the raw arguments as words


COMMANDS: dict[str, Command] = {}  # filled by @command as cli.main imports the modules


def command(*options: Option, parsed: bool = True) -> Callable[[Handler], Handler]:
    """Register the function `NAME_command` as `loop NAME`."""

    def register(handler: Handler) -> Handler:
        name = handler.__name__.removesuffix("_command")
        COMMANDS[name] = Command(handler, options, parsed)
        return handler

    return register


def here() -> Path:
    try:
        return Path(os.getcwd())
    except OSError:
        raise UsageError("The current directory no longer exists. Change to one that does.") from None


def workspace() -> Workspace:
    """Find the current workspace. If a crashed run left test files swapped there, restore them first."""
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
    journal = Journal.find(workspace(), only_word(arguments, "run"))
    journal.learn_secrets()
    return journal


def refuse_an_audit(journal: Journal) -> None:
    """For the commands that would go on with a run."""
    if journal.started.settings.audit:
        advice = advice_for(journal.state()) or "Audit again instead."
        raise UsageError(f"Run {journal.run} is an audit, which has no worker and no work of its own. {advice}")


def write_new(path: Path | str, content: bytes, cure: str, verb: str = "write", mode: int = 0o666) -> None:
    """Create a file, and refuse to overwrite an existing file."""
    opener = partial(os.open, mode=mode)
    with places.trying_to(f"{verb} {path}", cure), open(path, "xb", opener=opener) as file:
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
