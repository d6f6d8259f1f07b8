"""Find the command, run it, and turn whatever it raises into an exit code."""

import importlib
import os
import sys
from contextlib import suppress
from typing import NoReturn

from untilgreen import __version__
from untilgreen.core.errors import Interrupted, UsageError
from untilgreen.system import signals, textfiles
from untilgreen.views.terminal import say

# Each is a module here with `main(argv) -> int`, OPTIONS, and a docstring that is its help.
COMMANDS = (
    *("run", "goal", "every", "status", "stop", "resume", "restore", "report", "clean", "freeze", "verify"),
    *("tasks", "graph", "compare", "init", "doctor", "demo", "install", "next", "hook"),
)


def _enter_directory(argv: list[str]) -> list[str]:
    """Act on -C DIR wherever it stands before `--`, and return the other arguments."""
    own = argv[: argv.index("--")] if "--" in argv else argv
    if "-C" not in own:
        return argv
    at = own.index("-C")
    if at + 1 == len(own):
        raise UsageError("-C needs a value: -C DIR.")
    try:
        os.chdir(own[at + 1])
    except OSError as error:
        raise UsageError(f"Cannot start in {own[at + 1]}: {error.strerror}. Check the path after -C.") from None
    os.environ["PWD"] = os.getcwd()
    return _enter_directory(argv[:at] + argv[at + 2 :])


def _dispatch(argv: list[str]) -> int:
    if state_dir := os.environ.get("LOOP_STATE_DIR"):  # it must mean the same after -C, and in children
        os.environ["LOOP_STATE_DIR"] = os.path.abspath(os.path.expanduser(state_dir))
    if argv[:1] != ["hook"]:
        argv = _enter_directory(argv)
    if argv[:1] == ["--json"] and argv[1:2] and argv[1] in COMMANDS:
        argv = [argv[1], argv[0], *argv[2:]]
    named = bool(argv) and argv[0] in COMMANDS
    own = argv[: argv.index("--")] if "--" in argv else argv
    if own == ["--version"]:
        print(f"untilgreen {__version__}")
        return 0
    if "--help" in own or "-h" in own or own[:1] == ["help"]:
        from untilgreen.cli.help import show_help

        return show_help(next((word for word in own[:2] if word in COMMANDS), None))
    if not named:
        from untilgreen.cli import run

        return run.main(argv, implied=True)
    code: int = importlib.import_module(f"untilgreen.cli.{argv[0]}").main(argv[1:])
    return code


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
        from untilgreen.cli.common import refuse

        code = refuse(error, as_json="--json" in (argv[: argv.index("--")] if "--" in argv else argv))
        code = 1 if argv[:1] == ["verify"] else code  # it exits only 0 or 1, even for a bad -C
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(code)  # tearing the interpreter down costs a hook a tenth of its time, and can fail on a closed pipe
