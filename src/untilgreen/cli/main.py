"""Find the command, run it or show its help, and turn whatever it raises into an exit code."""

import importlib
import inspect
import os
import sys
from contextlib import suppress
from typing import NoReturn, cast

from untilgreen import __version__
from untilgreen.cli import common
from untilgreen.cli.common import COMMANDS
from untilgreen.core import Interrupted, UsageError, did_you_mean, one_line
from untilgreen.core.options import parser
from untilgreen.system import places, textfiles
from untilgreen.system.process import signals
from untilgreen.views.terminal import say

OVERVIEW = """\
Keep a coding agent working until a script says the work is done.
  loop --until ./verificar.sh --max 3            make the check pass
  loop "add CSV export" --test-first             a feature, with proof
  loop --minimize ./measure.sh --for 2h          improve a number
  loop tasks TODO.md --for 8h                    a checklist, one commit an item
  loop demo                                      see it work; needs no key

Caps     --max N (8)  --for 2h  --max-tokens 500k  --max-cost 1.50
Agent    --agent pi|omp|claude|codex|builtin  --model M  --fallback AGENT
Tests    --hidden-tests  --known-failures  --fix TEST  --retries N
Tries    --best-of N  --jobs N  --cluster ADDRESS
Guards   --protect GLOB  --allow GLOB  --holdout CMD  --review  --sandbox
Output   --json  --verbose  --dry-run     Every option: loop run --help

Runs     status  say  stop  resume  diff  restore  report  clean
Work     goal  every  tasks  graph  compare  freeze  verify
Set-up   init  doctor  demo  install      Each has its own --help

Exit     0 verified, accepted, completed   1 capped   2 usage_error
         3 stuck, blocked, needs_review    4 tampered 5 holdout_failed
         6 agent_error   7 check_error     70 internal_error
         128+n interrupted"""


def _load(name: str) -> common.Command:
    return cast(common.Command, getattr(importlib.import_module(COMMANDS[name]), f"{name}_command"))


def _help(name: str) -> str:
    command = _load(name)
    rows = [(f"--{option.name} {option.value_name}", option.help) for option in command.options]
    rows.append(("-C DIR", "start in DIR"))
    return "\n".join([inspect.getdoc(command.act) or "", "", *(f"  {flag:<26} {help}" for flag, help in rows)])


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
    with places.trying_to(f"start in {own[at + 1]}", "Check the path after -C."):
        os.chdir(own[at + 1])
    os.environ["PWD"] = os.getcwd()
    return _enter_directory(argv[:at] + argv[at + 2 :])


def _dispatch(argv: list[str]) -> int:
    if os.environ.get("LOOP_STATE_DIR"):  # it must mean the same after -C, and in children
        os.environ["LOOP_STATE_DIR"] = str(places.state_dir())
    if argv[:1] != ["hook"]:
        argv = _enter_directory(argv)
    if argv[:1] == ["--json"] and set(argv[1:2]).intersection(COMMANDS):
        argv = [argv[1], argv[0], *argv[2:]]
    own = _before_agent_args(argv)
    if own == ["--version"]:
        print(f"untilgreen {__version__}")
    elif {"--help", "-h"}.intersection(own) or own[:1] == ["help"]:
        print(next((_help(word) for word in own[:2] if word in COMMANDS), OVERVIEW))
    else:
        return _act(argv) or 0
    return 0


def _act(argv: list[str]) -> int | None:
    if argv and argv[0] in COMMANDS:
        command = _load(argv[0])
        arguments = parser.parse(argv[1:], command.options) if command.parsed else parser.Arguments({}, argv[1:])
        return command.act(arguments)
    arguments = parser.parse(argv)
    if arguments.words and len(arguments.words[0].split()) == 1 and arguments.words[0] != "-":
        word = one_line(arguments.words[0], 40)
        cure = f"If it is the task, write: loop run {word}" if len(arguments.words) == 1 else "Put a task in quotes."
        raise UsageError(f"Unknown command '{word}'.{did_you_mean(word, COMMANDS, 0.6)} {cure}")
    return _load("run").act(arguments)


def main() -> NoReturn:
    argv = sys.argv[1:]
    signals.install()
    textfiles.tell_guesses_to(say)
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # closed; left so, its descriptor would go to the next file that we open
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        code = _dispatch(argv)
    except (Exception, Interrupted) as error:
        code = common.refuse(error, as_json="--json" in _before_agent_args(argv) and argv[:1] != ["verify"])
        code = 1 if argv[:1] == ["verify"] else code  # it exits only 0 or 1, even for a bad -C
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(code)  # an ordinary exit would flush again, and turn the code into 120 if a pipe is closed
