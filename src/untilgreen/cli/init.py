"""loop init [--until CMD]

Find the project's test command (make, npm, cargo, go, pytest) and write a
verificar.sh that calls it and a commented loop.toml. Nothing is overwritten.
"""

import os
import shlex
import sys
from pathlib import Path

from untilgreen.cli import common
from untilgreen.core import options, values
from untilgreen.core.errors import UsageError
from untilgreen.core.options import Option
from untilgreen.verify import project
from untilgreen.verify.discovery import test_commands
from untilgreen.views.terminal import say

OPTIONS = (Option("until", values.several, "CMD", "the test command, in place of the one found (repeatable)"),)
SCRIPT = """\
#!/bin/sh
# Says whether the work is done: exit 0 is yes, exit 1 is no. The agent cannot change this file.
# Add a line for anything else that must hold, such as a linter or a type checker.
cd "$(dirname "$0")" || exit 1
"""
SETTINGS = """\
# Defaults for `loop`. Any option of `loop run --help` can be a key here; a flag beats this file.
until = "./verificar.sh"    # the check: exit 0 is green
max = 8                     # rounds

# for = "2h"                # further caps; the first one reached ends the run
# max-cost = 1.50
# agent = "pi"              # or omp, claude, codex, builtin; by default the first one found
# mode = "keep"             # what a round remembers: keep, compact or reset
# protect = ["migrations/"] # more files that the agent must not change

# A task with its criteria, written before the work. See `loop freeze`, `loop verify` and `loop tasks`.
# [ticket.csv-export]
# prompt = "Add CSV export."
# criteria.A1 = "test -f export.csv"
"""


def main(argv: list[str]) -> int:
    arguments = options.parse(argv, OPTIONS)
    if arguments.words:
        raise UsageError('`loop init` takes no argument. Name a folder with -C DIR, or a command with --until "CMD".')
    root, folder = common.workspace().root, common.here()
    script = folder / "verificar.sh"
    if os.path.lexists(script):
        say(f"Kept {script}, which was there{'; --until was not used' if arguments.values else ''}.", sys.stdout)
    else:
        # In a shell of its own, whatever the command does, the script exits 0 or 1.
        commands = [f"sh -c {shlex.quote(line)}" for line in arguments.values.get("until", ())] or test_commands(folder)
        if not commands:
            above = f", or start at the root with -C {shlex.quote(str(root))}" if folder != root else ""
            raise UsageError(f'No test command was found in {folder}. Name it: loop init --until "CMD"{above}')
        _create(script, SCRIPT + "".join(f"{command} || exit 1\n" for command in commands), 0o777)
        say(f"Wrote {script}, which runs: {'; '.join(commands)}", sys.stdout)
    # A new one here would hide one further up.
    if existing := next(filter(os.path.lexists, project.places(root, folder)), None):
        say(f"Kept {existing}, which was there.", sys.stdout)
    else:
        _create(folder / project.NAME, SETTINGS, 0o666)
        say(f"Wrote {folder / project.NAME}", sys.stdout)
    say('Next: `loop doctor` tries the set-up, and `loop "YOUR TASK"` starts a run.', sys.stdout)
    return 0


def _create(path: Path, content: str, mode: int) -> None:
    try:
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(os.fsencode(content))
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Check the folder's permissions.") from None
