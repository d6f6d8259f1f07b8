"""Find the command, run it or show its help, and turn whatever it raises into an exit code."""

import os
import sys
import warnings
from contextlib import suppress
from typing import NoReturn

from untilgreen import __version__
from untilgreen.cli import (  # noqa: F401  # importing a module registers its commands
    auditing,
    common,
    doctor,
    flowing,
    help,
    hook,
    recorded,
    reviewing,
    running,
    setting_up,
    shell_loop,
    steering,
    tickets,
    trees,
)
from untilgreen.cli.common import COMMANDS
from untilgreen.core import Interrupted, UsageError, did_you_mean, one_line
from untilgreen.core.options import parser
from untilgreen.system import places
from untilgreen.system.process import signals


def _help_for(words: list[str]) -> str:
    """Choose the help for `loop NAME --help` or `loop help NAME`, or else the overview."""
    for word in words[:2]:
        if word in COMMANDS:
            return help.of_command(word)
    return help.overview()


def _before_agent_args(argv: list[str]) -> list[str]:
    return argv[: argv.index("--")] if "--" in argv else argv


def _enter_directory(argv: list[str]) -> list[str]:
    """Act on -C DIR wherever it stands before `--`, and return the other arguments."""
    own = _before_agent_args(argv)
    if "-C" not in own:
        return argv
    at = own.index("-C")
    if at + 1 == len(own):
        raise UsageError("-C needs a value: -C DIR.")
    directory = own[at + 1]
    with places.trying_to(f"start in {directory}", "Check the path after -C."):
        os.chdir(directory)
    os.environ["PWD"] = os.getcwd()
    return _enter_directory(argv[:at] + argv[at + 2 :])


def _dispatch(argv: list[str]) -> int:
    if os.environ.get("LOOP_STATE_DIR"):  # it must mean the same after -C, and in children
        os.environ["LOOP_STATE_DIR"] = str(places.state_dir())
    if argv[:1] != ["hook"]:
        argv = _enter_directory(argv)
    match argv:
        case ["--json", name, *rest] if name in COMMANDS:
            argv = [name, "--json", *rest]
    own = _before_agent_args(argv)
    if own == ["--version"]:
        print(f"untilgreen {__version__}")
    elif {"--help", "-h"}.intersection(own) or own[:1] == ["help"]:
        print(_help_for(own))
    else:
        return _act(argv) or 0
    return 0


def _act(argv: list[str]) -> int | None:
    if argv and argv[0] in COMMANDS:
        name, *rest = argv
        command = COMMANDS[name]
        arguments = parser.parse(rest, command.options) if command.parsed else parser.Arguments({}, rest)
        return command.act(arguments)
    arguments = parser.parse(argv)
    _refuse_unknown_command(arguments.words)
    return running.run_command(arguments)


def _refuse_unknown_command(words: list[str]) -> None:
    """Refuse a task of a single word, which is more likely a mistyped command."""
    if not words or words[0] == "-" or len(words[0].split()) != 1:
        return
    word = one_line(words[0], 40)
    cure = f"If it is the task, write: loop run {word}" if len(words) == 1 else "Put a task in quotes."
    raise UsageError(f"Unknown command '{word}'.{did_you_mean(word, COMMANDS, 0.6)} {cure}")


def _prepare_streams() -> None:
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # the stream is closed, and its descriptor would go to the next opened file
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]


def _refuse(error: BaseException, argv: list[str]) -> int:
    name_position = 2 if argv[:1] == ["-C"] else 0
    if argv[name_position : name_position + 1] == ["verify"]:  # `loop verify` exits only 0 or 1, even for a bad -C
        common.refuse(error, as_json=False)
        return 1
    return common.refuse(error, as_json="--json" in _before_agent_args(argv))


def main() -> NoReturn:
    argv = sys.argv[1:]
    signals.install()
    warnings.simplefilter("ignore")  # a library's warnings are not for the user
    _prepare_streams()
    try:
        code = _dispatch(argv)
    except (Exception, Interrupted) as error:
        code = _refuse(error, argv)
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(code)  # an ordinary exit would flush again, and turn the code into 120 if a pipe is closed
