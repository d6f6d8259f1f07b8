"""Detect a check that fails in a worktree only because its packages are installed in the user's checkout."""

import glob
import os
import re
from pathlib import Path

from untilgreen.core import CheckError, Settings
from untilgreen.judge.check.checker import Evidence
from untilgreen.system import Worktree
from untilgreen.system.git.commands import git, names

_MISSING = (
    r"No module named '?([\w-]+)",
    r"(?:Cannot find (?:module|package)|Failed to resolve import) ['\"](@?[^'\"\s]+)",
    r"([^\s:'\"\u2018\u2019]+)['\"\u2019]?: (?:\[Errno 2\] )?(?:(?:[Cc]ommand )?not found|No such file)",
    r"No such file or directory: '([^']+)'",
    r"cannot open ([^\s:]+)",
    r'Command "([^"]+)" not found',  # yarn and pnpm
    r'missing packages.*\["(@?[^"@]+)',  # npx
    r"(node_modules) state file",  # yarn
    r"(node_modules|\.?venv)/? (?:is missing|missing|not found|does not exist)",
)
# Where a folder of packages keeps a module or a program.
_PLACES = ("{}", "{}.*js", ".bin/{}", "bin/{}", "lib/python*/site-packages/{}", "lib/python*/site-packages/{}.*")


def package_folders(root: Path) -> list[str]:
    """List the folders of installed packages, which git does not track."""
    listing = git(root, "ls-files", "-zo", "--directory")
    untracked = [name.rstrip("/") for name in names(listing)]
    return [name for name in untracked if _holds_packages(root / name)]


def _holds_packages(folder: Path) -> bool:
    is_a_venv = os.path.exists(folder / "pyvenv.cfg") or os.path.exists(folder / "conda-meta")
    return is_a_venv or folder.name in ("node_modules", "vendor")


def cure(folder: str) -> str:
    link = f'ln -s "$LOOP_CHECKOUT/{folder}" {folder}'
    return f"A worktree has no {folder}. Install the packages with --setup CMD, or link yours: --setup '{link}'."


def require_installed_packages(worktree: Worktree, evidence: Evidence) -> None:
    """Refuse a run whose check misses something that the user's checkout has among its packages."""
    output = evidence.red_output.replace(f"{worktree.root}/", "")
    missing = [name for pattern in _MISSING for name in re.findall(pattern, output)]
    if not missing:
        return
    root = worktree.repository.root
    for folder in package_folders(root):
        for name in missing:
            if _provides(root / folder, name) and not _provides(worktree.root / folder, name):
                raise CheckError(f"The check cannot find {name}, so no agent was called. {cure(folder)}")


def _provides(folder: Path, name: str) -> bool:
    if name == folder.name:
        return folder.is_dir()
    inside = name.rpartition(f"{folder.name}/")[2]
    if inside.startswith(("/", "./", "../")):  # a file of the project, and the task may be to write that file
        return False
    if not inside.strip("."):
        return False
    patterns = [place.format(glob.escape(inside)) for place in _PLACES]
    return any(any(folder.glob(pattern)) for pattern in patterns)


def on_editable_installs(root: Path, settings: Settings) -> list[str]:
    """Warn if an editable install makes Python import the user's checkout, even when the check runs in a worktree."""
    commands = " ".join([*settings.checks, settings.setup or ""])
    if re.search(r"PYTHONPATH=|\b(install|sync|uv run|tox|nox)\b", commands):
        return []
    editable = [folder for folder in package_folders(root) if _imports_the_checkout(root, folder)]
    cure = "Install the project in --setup, or set PYTHONPATH in the check."
    return [f"warning: {name} imports the project from your checkout, not the worktree. {cure}" for name in editable]


def _imports_the_checkout(root: Path, folder: str) -> bool:
    """Whether this environment has an editable install of one of the project's subfolders.

    An install of the root is harmless, since Python usually looks in the current directory first.
    """
    into_the_checkout = rf"(?m)(^|['\"]){re.escape(str(root))}/(?!.*site-packages)\w"
    for site in (root / folder).glob("lib/python*/site-packages"):
        for pointer in (*site.glob("*.pth"), *site.glob("__editable__*.py")):
            if pointer.is_file() and re.search(into_the_checkout, pointer.read_text(errors="replace")):
                return True
    return False
