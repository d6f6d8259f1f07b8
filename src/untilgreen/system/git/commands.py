"""Run git. Whatever repository the environment points at, the working directory decides."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from untilgreen.core import LoopError, UsageError, one_line
from untilgreen.system.process import children

_REDIRECTING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR", "GIT_PREFIX")
_OURS = {"GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0", "GIT_LITERAL_PATHSPECS": "1"}


class GitError(LoopError):
    outcome = "blocked"


class ForeignRepository(GitError):
    outcome = "usage_error"


def undirected(env: Mapping[str, str]) -> dict[str, str]:
    """Drop the variables that would lead git to another repository than the one around its directory."""
    return {name: value for name, value in env.items() if name not in _REDIRECTING}


def environment() -> dict[str, str]:
    # Any look at an index would start the monitor that the repository names, and an agent can make a repository.
    settings = f"{os.environ.get('GIT_CONFIG_PARAMETERS', '')} 'core.fsmonitor=false'".strip()
    return undirected(os.environ) | _OURS | {"GIT_CONFIG_PARAMETERS": settings}


def git(cwd: Path, *args: str, stdin: bytes = b"", env: Mapping[str, str] | None = None) -> bytes:
    """Run git and return its output. `env` replaces the environment; build it on environment()."""
    try:
        with children.tool(["git", *args], cwd, env or environment()) as process:
            output, errors = process.communicate(stdin)
    except FileNotFoundError as error:
        if error.filename != "git":
            raise
        raise UsageError("git is not on PATH. Install it: snapshots need it, also outside a repository.") from None
    if process.returncode and (foreign := re.search(rb"--add safe\.directory (.+)", errors)):
        folder = os.fsdecode(foreign[1])
        cure = f"Run as its owner, or if you trust it: git config --global --add safe.directory {folder}"
        raise ForeignRepository(f"Git will not open {folder}, which belongs to another user. {cure}")
    if process.returncode:
        name = next(arg for arg in args if arg != "-c" and "=" not in arg)
        said = one_line((errors or output).decode(errors="replace"), 400).rstrip(".")
        raise GitError(f"git {name} failed in {cwd}: {said}. Mend that, and try again.")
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


def differing_from(root: Path, commit: str, paths: Collection[str]) -> list[str]:
    """List those of the paths whose files are not as in the commit, whatever the index says of them."""
    if not paths:
        return []
    stored, on_disk = stored_in(root, commit) if git_try(root, "rev-parse", commit) else {}, _as_git_sees(root, paths)
    return sorted(path for path in paths if stored.get(path) != on_disk.get(path))


def stored_in(root: Path, commit: str) -> dict[str, list[str]]:
    lines = (line.partition("\t") for line in names(git(root, "ls-tree", "-rz", commit)))
    return {path: header.split()[::2] for header, _, path in lines if " blob " in header}


def _as_git_sees(root: Path, paths: Collection[str]) -> dict[str, list[str]]:
    """Work out each file's mode and blob from its bytes: the index can be told to overlook a file."""
    links = [path for path in paths if os.path.islink(root / path)]
    regular = [path for path in paths if os.path.isfile(root / path) and path not in links]
    blobs = git(root, "hash-object", "--stdin-paths", stdin=b"\n".join(map(_quoted, regular))).decode().split()
    seen = {
        path: ["100755" if os.stat(root / path).st_mode & 0o100 else "100644", blob]
        for path, blob in zip(regular, blobs, strict=True)
    }
    for path in links:
        target = os.fsencode(os.readlink(root / path))
        seen[path] = ["120000", git(root, "hash-object", "--stdin", stdin=target).decode().strip()]
    return seen


def _quoted(path: str) -> bytes:
    """Spell a path for a list that has one on each line."""
    return b'"%s"' % re.sub(rb'[\x00-\x1f"\\]', lambda found: b"\\%03o" % ord(found[0]), os.fsencode(path))
