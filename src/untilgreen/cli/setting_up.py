"""The commands that set a project or an agent up, and the demo."""

import os
import shlex
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from untilgreen import agents
from untilgreen.cli import common
from untilgreen.config import project, sandbox_options
from untilgreen.config.discovery import junit_reports, static_commands, test_commands
from untilgreen.core import AgentError, Arguments, Option, UsageError, did_you_mean, one_line
from untilgreen.core.options import parser, values
from untilgreen.demo.scenes import basic, compare, feature, goodhart
from untilgreen.demo.stage import Stage
from untilgreen.hooks import arming, install
from untilgreen.system import why_unstartable
from untilgreen.views.terminal import say

SCRIPT = """\
#!/bin/sh
# Says whether the work is done: exit 0 is yes, exit 1 is no. The agent cannot change this file.
# Add a line for anything else that must hold. Keep the tests last, so that a known failure hides no other step.
set -e
trap 'case $? in 0 | 126 | 127) ;; *) exit 1 ;; esac' EXIT # 126 and 127 mean that a program cannot start
cd "$(dirname "$0")"
"""
SETTINGS = """\
# Defaults for `loop`. Any option of `loop run --help` can be a key here; a flag beats this file.
until = "./verificar.sh"    # the check: exit 0 is green
max = 8                     # rounds

# for = "2h"                # further caps; the first one reached ends the run
# max-cost = 1.50
# agent = "pi"              # or omp, claude, codex, opencode, builtin; by default the first one found
# mode = "keep"             # what a round remembers: keep, compact or reset
# protect = ["migrations/"] # more files that the agent must not change
# sandbox = true            # confine the agent, the check and the hold-out; `loop doctor` says if that works here

# A task with its criteria, written before the work. See `loop freeze`, `loop verify` and `loop tasks`.
# [ticket.csv-export]
# prompt = "Add CSV export."
# criteria.A1 = "test -f export.csv"
"""
_USE = {
    "pi": "Restart pi, then: /loop 3 --until ./verificar.sh TASK",
    "omp": "Restart omp, then: /until 3 --until ./verificar.sh TASK (omp keeps /loop and /goal for its own)",
    "claude": "Restart Claude Code.",
    "codex": "One step is left to you: Codex silently skips hooks until you trust them. Start it and run /hooks.",
}
_PROJECT_TRUST = {"pi": "Trust the project in pi, or pass --approve.", "codex": "The project must be trusted too."}
_CHECK_PERMISSIONS = "Check the folder's permissions."
DEMOS = {"feature": feature, "goodhart": goodhart, "compare": compare}


@common.command(Option("until", values.several, "CMD", "the test command, in place of the one found (repeatable)"))
def init_command(arguments: Arguments) -> None:
    """loop init [--until CMD]

    Find the project's test command (make, npm, cargo, go, Maven, Gradle, tox,
    pytest), its type check and its linter. Write a verificar.sh that calls them,
    and a commented loop.toml. Nothing is overwritten.
    """
    if arguments.words:
        raise UsageError('`loop init` takes no argument. Name a folder with -C DIR, or a command with --until "CMD".')
    root = common.workspace().root
    folder = common.here()
    script = folder / "verificar.sh"
    settings = SETTINGS
    if os.path.lexists(script):
        unused = "; --until was not used" if arguments.values else ""
        common.show(f"Kept {script}, which was there{unused}.")
    else:
        given = arguments.values.get("until", ())
        tests = _commands_for_script(given, folder, root)
        commands = tests if given else [*static_commands(folder), *tests]
        if reports := junit_reports(tests):
            settings = SETTINGS.replace("max = 8", f'junit = "{reports}"\nmax = 8')
        content = SCRIPT + "".join(f"{command}\n" for command in commands)
        common.write_new(script, os.fsencode(content), _CHECK_PERMISSIONS, mode=0o777)
        common.show(f"Wrote {script}, which runs: {'; '.join(commands)}")
    _write_settings(settings, folder, root)
    common.show('Next: `loop doctor` tries the set-up, and `loop "YOUR TASK"` starts a run.')


def _commands_for_script(given: tuple[str, ...], folder: Path, root: Path) -> list[str]:
    if given:
        # Each command gets a shell of its own, so that the script exits 0 or 1 whatever the command does.
        shell = "bash" if shutil.which("bash") else "sh"
        return [f"{shell} -c {shlex.quote(command)}" for command in given]
    commands = test_commands(folder)
    if not commands:
        or_at_root = f", or start at the root with -C {shlex.quote(str(root))}" if folder != root else ""
        raise UsageError(f'No test command was found in {folder}. Name it: loop init --until "CMD"{or_at_root}')
    return commands


def _write_settings(settings: str, folder: Path, root: Path) -> None:
    # A new loop.toml here would override a loop.toml further up.
    for path in project.places(root, folder):
        if os.path.lexists(path):
            common.show(f"Kept {path}, which was there.")
            return
    common.write_new(folder / project.NAME, settings.encode(), _CHECK_PERMISSIONS)
    common.show(f"Wrote {folder / project.NAME}")


@common.command(
    parser.switch("project", "for this folder only, not for the user"),
    parser.switch("remove", "take the gate out"),
    *(option for option in arming.RUN_OPTIONS if option.name not in ("prompt", "prompt-file", "repeat")),
)
def install_command(arguments: Arguments) -> None:
    """loop install pi|omp|claude|codex [--project] [--remove] [--until CMD ...]

    Add the gate to an agent. Other settings are kept, and it is safe to repeat.
    For claude and codex, --until (with any caps) gates every prompt in this project.
    """
    host = (common.only_word(arguments, "agent") or "").lower()
    if host not in install.HOSTS:
        suggestion = did_you_mean(host, install.HOSTS, 0.5)
        raise UsageError(f"Name the agent: {', '.join(install.HOSTS)}.{suggestion}")
    given = dict(arguments.values)
    remove = given.pop("remove", False)
    for_project = given.pop("project", False)
    if given and host in install.EXTENDED:
        raise UsageError(f"{host} takes its check when it is used, as in `{host} --until CMD`. Drop the options.")
    if any(map(given.get, sandbox_options.KEYS)):
        raise UsageError(sandbox_options.ONLY_THE_DRIVER)
    if given.get("test_first"):
        raise UsageError(arming.NO_FRESH_CONTEXT.format(host))
    if given.get("mode", "keep") != "keep":
        raise UsageError(arming.ONLY_KEEP.format(host, given["mode"]))
    for_project = for_project or bool({"until", "while"} & set(given))
    if remove:
        _remove_gate(host, for_project)
    else:
        _add_gate(host, for_project, given)


def _remove_gate(host: str, only_in_project: bool) -> None:
    paths = [install.target(host, install.project_folder(host, common.here()))]
    if not only_in_project:
        paths.append(install.target(host, None))
    for path in dict.fromkeys(paths):
        install.set_gate(host, path, None)
        common.show(f"The gate is not in {path}")


def _add_gate(host: str, for_project: bool, given: dict[str, Any]) -> None:
    _check_host(host)
    checks = (*given.get("until", ()), *given.get("while", ()))
    for check in checks:
        if problem := why_unstartable(check, common.here()):
            say(f"warning: the check cannot be started yet: {problem}")
    path = install.target(host, common.here() if for_project else None)
    install.set_gate(host, path, _as_flags({**given, "project": True} if for_project else given))
    common.show(f"The gate is in {path}\n{_USE[host]}")
    if for_project and host in _PROJECT_TRUST:
        common.show(_PROJECT_TRUST[host])
    if not checks and host not in install.EXTENDED:
        common.show("Start a prompt with `untilgreen --until CMD` to gate it, or set LOOP_UNTIL=CMD to gate them all.")


def _check_host(host: str) -> None:
    if not agents.installed(host):
        say(f"warning: {host} is not on PATH. To install it: {agents.adapter(host).INSTALL}")
        return
    with suppress(AgentError):  # `loop doctor` looks into that
        install.require_version(host, agents.version(host, common.here()))


def _as_flags(given: dict[str, object]) -> list[str]:
    flags = []
    for key, value in given.items():
        name = key.replace("_", "-")
        if isinstance(value, bool):
            flags.append(f"--{name}" if value else f"--no-{name}")
        elif isinstance(value, tuple):
            flags += [f"--{name}={item}" for item in value]
        else:
            flags.append(f"--{name}={value}")
    return flags


@common.command(
    parser.switch("live", "use your own model, and spend your tokens"),
    Option("agent", values.choice(*agents.PROGRAMS), "NAME", "pi, omp, claude, codex, opencode or builtin"),
    Option("trials", values.count, "N", "for compare: trials of each arm (3)"),
    *parser.named("model", "mode", "json"),
)
def demo_command(arguments: Arguments) -> int:
    """loop demo [feature|goodhart|compare]

    Run the real loop on a copy of the example shop, against a replayed model: no key
    is needed. It uses pi if that is installed, and the built-in agent if not.
      feature    the tester catches a special case, and the worker mends it
      goodhart   a weak check is bought, and a hold-out catches it
      compare    one agent against several
    """
    given = arguments.values
    name = common.only_word(arguments, "demo")
    if name and name not in DEMOS:
        raise UsageError(f"There is no demo '{one_line(name, 40)}'.{did_you_mean(name, DEMOS)}")
    if "model" in given and not given.get("live"):
        raise UsageError("The replay has one model. To use your own, add --live.")
    if "trials" in given and name != "compare":
        raise UsageError("--trials goes with `loop demo compare`. Add compare, or drop it.")
    demo = DEMOS[name] if name else basic
    preferred_agent = "omp" if name == "compare" else "pi"
    passed_on = [f"--{key}={given[key]}" for key in ("model", "mode", "trials") if key in given]
    if given.get("json"):
        passed_on.append("--json")
    try:
        return demo(Stage(given.get("agent"), given.get("live", False), passed_on, preferred_agent))
    except SystemExit as interrupted:  # the run has already said so
        return int(interrupted.code or 0)
