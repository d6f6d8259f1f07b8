"""Run git. Whatever repository the environment points at, the working directory decides."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from untilgreen.core import LoopError, UsageError, one_line
from untilgreen.system import children

_REDIRECTING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR", "GIT_PREFIX")
_OURS = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "GIT_LITERAL_PATHSPECS": "1"}


class GitError(LoopError):
    pass


def undirected(env: Mapping[str, str]) -> dict[str, str]:
    """Drop the variables that would lead git to another repository than the one around its directory."""
    return {name: value for name, value in env.items() if name not in _REDIRECTING}


def environment() -> dict[str, str]:
    return undirected(os.environ) | _OURS


def git(cwd: Path, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
    """Run git and return its output. `env` replaces the environment; build it on environment()."""
    try:
        with children.tool(["git", *args], cwd, env or environment()) as process:
            output, errors = process.communicate(stdin)
    except FileNotFoundError as error:
        if error.filename != "git":
            raise
        raise UsageError("git is not on PATH. Install it: snapshots need it, also outside a repository.") from None
    if process.returncode:
        name = next(arg for arg in args if arg != "-c" and "=" not in arg)
        raise GitError(f"git {name} failed: {one_line((errors or output).decode(errors='replace'), 400)}")
    return output


def git_text(cwd: Path, *args: str) -> str:
    return os.fsdecode(git(cwd, *args)).rstrip("\n")


def git_try(cwd: Path, *args: str) -> str | None:
    """Ask a question to which git says no by failing."""
    try:
        return git_text(cwd, *args)
    except GitError:
        return None


def names(output: bytes) -> list[str]:
    """Split the fields of `-z` output."""
    return os.fsdecode(output).split("\0")[:-1]


def joined(paths: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{path}\0" for path in paths))
