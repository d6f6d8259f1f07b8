"""Create the .git folder of a worktree: it borrows a repository's objects and settings, and copies its refs."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

# The entries of .git that hold a checkout's own state. Every other entry is shared through a symlink: hooks, and what
# filters keep there, such as lfs or git-crypt's keys.
_NOT_SHARED = (
    r"[A-Z_]+(\..*)?|objects|refs|reftable|packed-refs|logs|info|shallow|config.*|.*index.*|worktrees|modules"
    r"|rebase-.*|sequencer|rr-cache|gc\..*|fsmonitor.*|commondir|gitdir|.*\.lock"
)
_COPIED = ("shallow", "info/exclude", "info/attributes")
_CONFIG = """\
[include]
path = "{included}"
[core]
bare = false
sparsecheckout = false
fsmonitor = false
{object_format}
[gc]
auto = 0
"""
_SHA1_FORMAT = "repositoryformatversion = 0"
_SHA256_FORMAT = "repositoryformatversion = 1\n[extensions]\nobjectformat = sha256"


def create_git_dir(git_dir: Path, source: Path, refs: Iterable[str], branch: str, commit: str) -> None:
    """Create `git_dir` from the .git folder `source`, with `branch` at `commit`. `refs` are lines of packed-refs."""

    def write(name: str, content: str | bytes) -> None:
        path = git_dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.fsencode(content))

    write("config", _config(source, commit))
    write("objects/info/alternates", f"{source / 'objects'}\n")
    write("packed-refs", "".join(f"{line}\n" for line in refs))
    write(f"refs/heads/{branch}", f"{commit}\n")
    write("HEAD", f"ref: refs/heads/{branch}\n")
    for name, content in _files_to_copy(source).items():
        write(name, content)
    for name in os.listdir(source):
        if not re.fullmatch(_NOT_SHARED, name):
            (git_dir / name).symlink_to(source / name)


def _config(source: Path, commit: str) -> str:
    escaped_path = str(source / "config").replace("\\", "\\\\").replace('"', '\\"')
    object_format = _SHA256_FORMAT if len(commit) == 64 else _SHA1_FORMAT
    return _CONFIG.format(included=escaped_path, object_format=object_format)


def _files_to_copy(source: Path) -> dict[str, bytes]:
    files = {}
    for name in _COPIED:
        with suppress(OSError):
            files[name] = (source / name).read_bytes()
    return files
