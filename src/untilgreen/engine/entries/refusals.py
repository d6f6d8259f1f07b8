"""The tool calls that a gate refuses while a round is open."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import psutil

from untilgreen.core import Phase, State
from untilgreen.engine.run import Context, Run
from untilgreen.judge import Checker, Verifier
from untilgreen.judge.files import frozen
from untilgreen.system import Checkout, Journal, Supervisor, Workspace, simple_commands
from untilgreen.system.git.commands import git_try

_WRITERS = ("write", "edit", "multiedit", "notebookedit", "ast_edit", "apply_patch")
_SHELLS = ("bash", "exec_command", "shell")
_MOVERS = ("EnterWorktree", "ExitWorktree")  # with these, Claude Code moves the whole conversation
_COMMIT = r"\bgit(\s+(-[cC]\s+\S+|--(git-dir|work-tree)\s+\S+|-\S+))*\s+commit(\s|$)"


def governing(cwd: Path) -> Journal | None:
    """Find the run of a gate that this process works under, as a subagent does."""
    claim = Workspace.around(cwd).live_claim()
    if claim is None or claim.owner.pid not in [parent.pid for parent in psutil.Process().parents()]:
        return None
    journal = Journal(claim.run)
    return journal if journal.state().entry not in ("driver", "shell") else None


def other_worktree(root: Path, cwd: Path) -> Path | None:
    """Find the checkout that holds `cwd`, if it is another one of the repository at `root`."""
    found = Workspace.around(cwd).root
    if found == root or not found.is_dir():
        return None
    ours, theirs = (git_try(folder, "rev-parse", "--git-common-dir") for folder in (root, found))
    return found if ours and theirs and (root / ours).resolve() == (found / theirs).resolve() else None


def refusal(journal: Journal | None, tool: str, arguments: Mapping[str, Any], cwd: Path, supervisor: Supervisor) -> str:
    """Say why a tool call may not go ahead, if it may not. A courtesy: a shell can write and commit anyway."""
    run = Run(journal, Context()) if journal else None  # only to read: another process may be the writer
    if run is None or run.state.phase is not Phase.WORKING:
        return ""
    if tool in _MOVERS and not other_worktree(run.workspace.root, cwd):  # from another one, it may be the way back
        return f"The check judges {run.workspace.root}, so the work must be done there. Stay in it."
    checker = Checker(Checkout(run.checkout.cwd, run.workspace, supervisor), run.settings, run.variables())
    verifier, state = Verifier(checker, run.journal.logs / "check-before-commit.log"), run.state
    if tool.lower() in _WRITERS:
        for path in _written(arguments):
            for spelling in (cwd / path, Path(os.path.realpath(cwd / path))):
                if verifier.files.is_frozen(name := frozen.name_of(spelling, run.workspace.root), state.baseline):
                    return f"{name} is frozen: it decides whether the work is done. Change the code instead."
    elif tool.lower() in _SHELLS and state.settings.gate_commits and _commits(str(arguments.get("command", ""))):
        return _against_a_commit(verifier, state)
    return ""


def _against_a_commit(verifier: Verifier, state: State) -> str:
    if changed := verifier.files.frozen_changes(state.baseline, state.tree, state.tree).files:
        return f"No commit while frozen files are changed ({', '.join(changed)}). Put them back."
    evidence = verifier.check(state.baseline)
    return "" if evidence.green else f"No commit while the check is red.\n{evidence.feedback}"


def _written(arguments: Mapping[str, Any]) -> list[str]:
    paths = [arguments.get(key) for key in ("path", "file_path", "notebook_path")] + list(arguments.get("paths") or ())
    patch = str(arguments.get("command") or arguments.get("input") or "")
    paths += re.findall(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+?)\s*$", patch, re.M)
    return [os.path.expanduser(path.removeprefix("@")) for path in paths if isinstance(path, str) and "\0" not in path]


def _commits(line: str) -> bool:
    commands = simple_commands(line)
    running = [" ".join(words) for words in commands if words[0] not in ("echo", "printf", "grep", "rg", "cat", "man")]
    return any(re.search(_COMMIT, command) for command in (running if commands else [line]))
