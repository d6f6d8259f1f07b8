"""The tool calls that a gate refuses while a round is open."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import psutil

from untilgreen.core import Phase, State
from untilgreen.engine.context import Context
from untilgreen.engine.run import Run
from untilgreen.judge import Checker, Checks
from untilgreen.judge.files import frozen
from untilgreen.system import Checkout, Journal, Supervisor, Workspace, shell_syntax
from untilgreen.system.git.commands import git_try

_WRITING_TOOLS = ("write", "edit", "multiedit", "notebookedit", "ast_edit", "apply_patch")
_SHELL_TOOLS = ("bash", "exec_command", "shell")
_MOVING_TOOLS = ("EnterWorktree", "ExitWorktree")  # with these tools, Claude Code moves the whole conversation
_PATCHED_FILE = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+?)\s*$", re.MULTILINE)
_TEXT_PROGRAMS = ("echo", "printf", "grep", "rg", "cat", "man")  # their arguments are not commands
_GIT_OPTIONS_WITH_A_VALUE = ("-c", "-C", "--git-dir", "--work-tree")


def governing(cwd: Path) -> Journal | None:
    """Find the gate's run that this process works under, as a subagent does."""
    claim = Workspace.around(cwd).live_claim()
    if claim is None:
        return None
    ancestors = [parent.pid for parent in psutil.Process().parents()]
    if claim.owner.pid not in ancestors:
        return None
    journal = Journal(claim.run)
    return journal if journal.state().entry not in ("driver", "shell") else None


def other_worktree(root: Path, cwd: Path) -> Path | None:
    """Find the checkout that holds `cwd`, if that is another checkout of the repository at `root`."""
    found = Workspace.around(cwd).root
    if found == root or not found.is_dir():
        return None
    ours = _common_git_dir(root)
    return found if ours and ours == _common_git_dir(found) else None


def _common_git_dir(checkout: Path) -> Path | None:
    folder = git_try(checkout, "rev-parse", "--git-common-dir")
    return (checkout / folder).resolve() if folder else None


def refusal(journal: Journal | None, tool: str, arguments: Mapping[str, Any], cwd: Path, supervisor: Supervisor) -> str:
    """Say why a tool call is refused, or return "". This is a courtesy: a shell can write and commit anyway."""
    if journal is None:
        return ""
    run = Run(journal, Context())  # only to read: another process may be the writer
    if run.state.phase is not Phase.WORKING:
        return ""
    # From another worktree, a move may be the way back.
    if tool in _MOVING_TOOLS and not other_worktree(run.workspace.root, cwd):
        return f"The check judges {run.workspace.root}, so the work must be done there. Stay in it."
    if tool.lower() in _WRITING_TOOLS:
        return _against_a_write(_checks_of(run, supervisor), run, written_paths(arguments), cwd)
    if tool.lower() in _SHELL_TOOLS and run.state.settings.gate_commits:
        line = str(arguments.get("command", ""))
        if runs_git_commit(line):
            return _against_a_commit(_checks_of(run, supervisor), run.state)
    return ""


def _checks_of(run: Run, supervisor: Supervisor) -> Checks:
    checkout = Checkout(run.checkout.cwd, run.workspace, supervisor, policy_for=run.checkout.policy_for)
    checker = Checker(checkout, run.settings, run.variables())
    return Checks(checker, run.journal.logs / "check-before-commit.log")


def _against_a_write(checks: Checks, run: Run, paths: list[str], cwd: Path) -> str:
    for path in paths:
        real_path = Path(os.path.realpath(cwd / path))
        for spelling in (cwd / path, real_path):
            name = frozen.name_of(spelling, run.workspace.root)
            if checks.files.is_frozen(name, run.state.baseline):
                return f"{name} is frozen: it decides whether the work is done. Change the code instead."
    return ""


def _against_a_commit(checks: Checks, state: State) -> str:
    if changed := checks.files.frozen_changes(state.baseline, state.tree, state.tree).files:
        return f"No commit while frozen files are changed ({', '.join(changed)}). Put them back."
    evidence = checks.run(state.baseline)
    return "" if evidence.green else f"No commit while the check is red.\n{evidence.feedback}"


def written_paths(arguments: Mapping[str, Any]) -> list[str]:
    values = [arguments.get(key) for key in ("path", "file_path", "notebook_path")]
    values += arguments.get("paths") or ()
    patch = str(arguments.get("command") or arguments.get("input") or "")
    values += _PATCHED_FILE.findall(patch)
    paths = [value for value in values if isinstance(value, str) and "\0" not in value]
    paths += [path[1:] for path in paths if path.startswith("@")]  # omp, and pi before 1.11, drop that sign
    return [os.path.expanduser(path) for path in paths]


def runs_git_commit(line: str) -> bool:
    """Whether a shell command commits, directly or in text that it gives to another program such as `sh -c`."""
    for command in shell_syntax.parse(line).commands():
        if command.keyword or not command.words or command.words[0] in _TEXT_PROGRAMS:
            continue
        if _has_git_commit(command.words):
            return True
        for text in command.texts():
            if _has_git_commit(re.split(r"""[\s;&|()`'"]+""", text)):
                return True
    return False


def _has_git_commit(words: list[str]) -> bool:
    """Whether the words hold `git`, then any of git's own options, and then `commit`."""
    awaits_subcommand = False
    remaining = iter(words)
    for word in remaining:
        if not awaits_subcommand:
            awaits_subcommand = os.path.basename(word) == "git"
        elif word == "commit":
            return True
        elif word in _GIT_OPTIONS_WITH_A_VALUE:
            next(remaining, None)
        elif not word.startswith("-"):
            awaits_subcommand = False
    return False
