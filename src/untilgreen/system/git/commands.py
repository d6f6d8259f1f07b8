"""Run git. The working directory chooses the repository, whatever the environment points at."""

import os
import re
import stat
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from untilgreen.core import LoopError, UsageError, one_line
from untilgreen.core.records import EXECUTABLE, LINK, REGULAR
from untilgreen.system.process import children

_REDIRECTING_VARIABLES = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_COMMON_DIR",
    "GIT_PREFIX",
)
NO_HOOKS = ("-c", f"core.hooksPath={os.devnull}")
_FIXED_VARIABLES = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "GIT_LITERAL_PATHSPECS": "1"}


class GitError(LoopError):
    outcome = "blocked"


class ForeignRepository(GitError):
    outcome = "usage_error"


def undirected(env: Mapping[str, str]) -> dict[str, str]:
    """Drop the variables that would lead git to another repository than the one around its directory."""
    return {name: value for name, value in env.items() if name not in _REDIRECTING_VARIABLES}


def environment() -> dict[str, str]:
    # Reading an index starts the program that the repository's core.fsmonitor names, and an agent can create a
    # repository.
    settings = f"{os.environ.get('GIT_CONFIG_PARAMETERS', '')} 'core.fsmonitor=false'".strip()
    return undirected(os.environ) | _FIXED_VARIABLES | {"GIT_CONFIG_PARAMETERS": settings}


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
        raise _failure(cwd, args, output, errors)
    return output


def _failure(cwd: Path, args: Sequence[str], output: bytes, errors: bytes) -> GitError:
    if advice := re.search(rb"--add safe\.directory (.+)", errors):
        folder = os.fsdecode(advice[1])
        cure = f"Run as its owner, or if you trust it: git config --global --add safe.directory {folder}"
        return ForeignRepository(f"Git will not open {folder}, which belongs to another user. {cure}")
    subcommand = next(arg for arg in args if arg != "-c" and "=" not in arg)
    message = (errors or output).decode(errors="replace")
    summary = one_line(message, 400).rstrip(".")
    return GitError(f"git {subcommand} failed in {cwd}: {summary}. Mend that, and try again.")


def git_text(cwd: Path, *args: str) -> str:
    return os.fsdecode(git(cwd, *args)).rstrip("\n")


def git_try(cwd: Path, *args: str) -> str | None:
    """Run git and return its output, or None if it fails."""
    try:
        return git_text(cwd, *args)
    except GitError:
        return None


def names(output: bytes) -> list[str]:
    """Split the fields of `-z` output."""
    return os.fsdecode(output).split("\0")[:-1]


def joined(paths: Iterable[str]) -> bytes:
    """Join paths as input for `-z --stdin`."""
    return os.fsencode("".join(f"{path}\0" for path in paths))


def differing_from(root: Path, commit: str, paths: Collection[str]) -> list[str]:
    """List the paths whose files on disk differ from the commit's, whatever the index says."""
    if not paths:
        return []
    committed = stored_in(root, commit) if git_try(root, "rev-parse", commit) else {}
    on_disk = _modes_and_blobs_on_disk(root, paths)
    return sorted(path for path in paths if committed.get(path) != on_disk.get(path))


def stored_in(root: Path, commit: str) -> dict[str, list[str]]:
    """Map each file of the commit to its mode and blob."""
    files = {}
    for line in names(git(root, "ls-tree", "-rz", commit)):
        header, _, path = line.partition("\t")
        mode, kind, blob = header.split()
        if kind == "blob":
            files[path] = [mode, blob]
    return files


def _modes_and_blobs_on_disk(root: Path, paths: Collection[str]) -> dict[str, list[str]]:
    """Work out each file's mode and blob from its bytes: the index can be told to overlook a file."""
    files = {}
    regular = []
    for path in paths:
        if os.path.islink(root / path):
            target = os.fsencode(os.readlink(root / path))
            blob = git(root, "hash-object", "--stdin", stdin=target).decode().strip()
            files[path] = [LINK, blob]
        elif os.path.isfile(root / path):
            regular.append(path)
    path_list = b"\n".join(_quoted(path) for path in regular)
    blobs = git(root, "hash-object", "--stdin-paths", stdin=path_list).decode().split()
    for path, blob in zip(regular, blobs, strict=True):
        is_executable = os.stat(root / path).st_mode & stat.S_IXUSR
        files[path] = [EXECUTABLE if is_executable else REGULAR, blob]
    return files


def _quoted(path: str) -> bytes:
    """Quote a path in C style, for input that has one path on each line."""

    def octal_escape(found: re.Match[bytes]) -> bytes:
        return b"\\%03o" % ord(found[0])

    escaped = re.sub(rb'[\x00-\x1f"\\]', octal_escape, os.fsencode(path))
    return b'"%s"' % escaped
