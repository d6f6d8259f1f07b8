"""Tell when a check fails in a worktree only for want of the packages that are installed in the user's checkout."""

import glob
import os
import re
from pathlib import Path

from untilgreen.core import CheckError
from untilgreen.system import Worktree
from untilgreen.system.git import git, names
from untilgreen.verify.check import Evidence

_MISSING = (
    r"No module named '?([\w-]+)",
    r"(?:Cannot find (?:module|package)|Failed to resolve import) ['\"](@?[^'\"\s]+)",
    r"([^\s:]+): (?:(?:[Cc]ommand )?not found|No such file)",
    r"cannot open ([^\s:]+)",
)
_PLACES = ("{}", ".bin/{}", "bin/{}", "lib/python*/site-packages/{}", "lib/python*/site-packages/{}.*")


def package_folders(root: Path) -> list[str]:
    """List the folders of installed packages, which git does not track."""
    untracked = (name.rstrip("/") for name in names(git(root, "ls-files", "-zo", "--directory")))
    return [name for name in untracked if Path(name).name in ("node_modules", "vendor") or _is_a_venv(root / name)]


def _is_a_venv(folder: Path) -> bool:
    return os.path.exists(folder / "pyvenv.cfg") or os.path.exists(folder / "conda-meta")


def cure(folder: str) -> str:
    link = f'ln -s "$LOOP_CHECKOUT/{folder}" {folder}'
    return f"A worktree has no {folder}. Install the packages with --setup CMD, or link yours: --setup '{link}'"


def require_installed_packages(worktree: Worktree, evidence: Evidence) -> None:
    """Refuse a run whose check misses something that the user's checkout has among its packages."""
    output = "\n".join(ran.digest.text(20_000) for ran in evidence.red).replace(f"{worktree.root}/", "")
    missing = [name for pattern in _MISSING for name in re.findall(pattern, output)]
    root = worktree.repository.root
    for folder in package_folders(root) if missing else ():
        for name in missing:
            if _provides(root / folder, name) and not _provides(worktree.root / folder, name):
                raise CheckError(f"The check cannot find {name}, so no agent was called. {cure(folder)}")


def _provides(folder: Path, name: str) -> bool:
    inside = name.rpartition(f"{folder.name}/")[2]
    if inside.startswith(("/", "./", "../")):  # a file of the project's, which the task may be to write
        return False
    return any(any(folder.glob(place.format(glob.escape(inside)))) for place in _PLACES if inside.strip("."))
