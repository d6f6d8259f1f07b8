"""Refuse a tool call early: a write to a frozen file, or a commit while red. A courtesy: a shell can do both."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from untilgreen.core.state import State
from untilgreen.engine.run import Run, Unwatched
from untilgreen.system.commands import simple_commands
from untilgreen.system.journal import Journal
from untilgreen.system.supervisor import Supervisor
from untilgreen.system.workspace import Workspace
from untilgreen.verify import frozen
from untilgreen.verify.check import run_checks

_WRITERS = ("write", "edit", "multiedit", "notebookedit", "ast_edit", "apply_patch")
_SHELLS = ("bash", "exec_command", "shell")
_COMMIT = r"\bgit(\s+(-[cC]\s+\S+|--(git-dir|work-tree)\s+\S+|-\S+))*\s+commit(\s|$)"


def governing(cwd: Path) -> State | None:
    """The run of a gate that this process works under, as a subagent does."""
    claim = Workspace.around(cwd).live_claim()
    if claim is None:
        return None
    import psutil

    if claim.owner.pid not in [parent.pid for parent in psutil.Process().parents()]:
        return None
    state = Journal(claim.run).state()
    return state if state.entry not in ("driver", "shell") else None


def refusal(
    state: State, tool: str, arguments: Mapping[str, Any], cwd: Path, supervisor: Callable[[], Supervisor]
) -> str:
    """Why the call may not go ahead, or nothing."""
    if state.phase != "working":
        return ""
    run = Run(Journal(state.run), state, Unwatched())  # only to read: another process may be the writer
    if tool.lower() in _WRITERS:
        for path in _written(arguments):
            for spelling in (cwd / path, Path(os.path.realpath(cwd / path))):
                if run.freezer.covers(name := frozen.name_of(spelling, run.workspace.root), state.frozen):
                    return f"{name} is frozen: it decides whether the work is done. Change the code instead."
    elif tool.lower() in _SHELLS and state.settings.gate_commits and _commits(str(arguments.get("command", ""))):
        if changed := run.freezer.violations(state.frozen, state.tree, state.tree):
            return f"No commit while frozen files are changed ({', '.join(changed)}). Put them back."
        checker = run.checker()._replace(supervisor=supervisor())
        report = run_checks(checker, run.settings, run.journal.logs / "check-before-commit.log")
        return "" if report.green else f"No commit while the check is red.\n{report.feedback}"
    return ""


def _written(arguments: Mapping[str, Any]) -> list[str]:
    paths = [arguments.get(key) for key in ("path", "file_path", "notebook_path")] + list(arguments.get("paths") or ())
    patch = str(arguments.get("command") or arguments.get("input") or "")
    paths += re.findall(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+?)\s*$", patch, re.M)
    return [os.path.expanduser(path.removeprefix("@")) for path in paths if isinstance(path, str) and "\0" not in path]


def _commits(line: str) -> bool:
    commands = simple_commands(line)
    running = [" ".join(words) for words in commands if words[0] not in ("echo", "printf", "grep", "rg", "cat", "man")]
    return any(re.search(_COMMIT, command) for command in (running if commands else [line]))
