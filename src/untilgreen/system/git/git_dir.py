"""Create the .git folder of a worktree: it borrows a repository's objects and settings, and copies its refs."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

ENVIRONMENTS = "environments"  # in .git: those that stand in for the user's environments outside the checkout
Setting = tuple[str, str]  # a key such as user.name, and its value

# The entries of .git that hold a checkout's own state. Every other entry is shared through a symlink: hooks, and what
# filters keep there, such as lfs or git-crypt's keys.
_NOT_SHARED = (
    r"[A-Z_]+(\..*)?|objects|refs|reftable|packed-refs|logs|info|shallow|config.*|.*index.*|worktrees|modules"
    r"|rebase-.*|sequencer|rr-cache|gc\..*|fsmonitor.*|commondir|gitdir|.*\.lock|" + ENVIRONMENTS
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


def create_git_dir(
    git_dir: Path, source: Path, refs: Iterable[str], branch: str, commit: str, identity: Iterable[Setting]
) -> None:
    """Create `git_dir` from the .git folder `source`, with `branch` at `commit`. `refs` are lines of packed-refs."""

    def write(name: str, content: str | bytes) -> None:
        path = git_dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(os.fsencode(content))

    write("config", _config(source, commit) + as_config(identity))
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
    object_format = _SHA256_FORMAT if len(commit) == 64 else _SHA1_FORMAT
    return _CONFIG.format(included=_escaped(str(source / "config")), object_format=object_format)


def as_config(settings: Iterable[Setting]) -> str:
    """Write settings as lines of a git configuration file."""
    lines = []
    for key, value in settings:
        section, _, name = key.rpartition(".")
        section, _, subsection = section.partition(".")
        heading = f'{section} "{_escaped(subsection)}"' if subsection else section
        lines.append(f'[{heading}]\n{name} = "{_escaped(value)}"\n')
    return "".join(lines)


def _escaped(value: str) -> str:
    return value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")


def _files_to_copy(source: Path) -> dict[str, bytes]:
    files = {}
    for name in _COPIED:
        with suppress(OSError):
            files[name] = (source / name).read_bytes()
    return files
