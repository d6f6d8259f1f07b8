"""Tell when a check fails in a worktree only for want of the packages that are installed in the user's checkout."""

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
_PLACES = ("{}", "{}.*js", ".bin/{}", "bin/{}", "lib/python*/site-packages/{}", "lib/python*/site-packages/{}.*")


def package_folders(root: Path) -> list[str]:
    """List the folders of installed packages, which git does not track."""
    untracked = (name.rstrip("/") for name in names(git(root, "ls-files", "-zo", "--directory")))
    return [name for name in untracked if Path(name).name in ("node_modules", "vendor") or _is_a_venv(root / name)]


def _is_a_venv(folder: Path) -> bool:
    return os.path.exists(folder / "pyvenv.cfg") or os.path.exists(folder / "conda-meta")


def cure(folder: str) -> str:
    link = f'ln -s "$LOOP_CHECKOUT/{folder}" {folder}'
    return f"A worktree has no {folder}. Install the packages with --setup CMD, or link yours: --setup '{link}'."


def require_installed_packages(worktree: Worktree, evidence: Evidence) -> None:
    """Refuse a run whose check misses something that the user's checkout has among its packages."""
    output = evidence.red_output.replace(f"{worktree.root}/", "")
    missing = [name for pattern in _MISSING for name in re.findall(pattern, output)]
    root = worktree.repository.root
    for folder in package_folders(root) if missing else ():
        for name in missing:
            if _provides(root / folder, name) and not _provides(worktree.root / folder, name):
                raise CheckError(f"The check cannot find {name}, so no agent was called. {cure(folder)}")


def _provides(folder: Path, name: str) -> bool:
    if name == folder.name:
        return folder.is_dir()
    inside = name.rpartition(f"{folder.name}/")[2]
    if inside.startswith(("/", "./", "../")):  # a file of the project's, which the task may be to write
        return False
    return any(any(folder.glob(place.format(glob.escape(inside)))) for place in _PLACES if inside.strip("."))


def on_editable_installs(root: Path, settings: Settings) -> list[str]:
    """Warn where the project's own environment leads Python back to the user's checkout, whichever tree it runs in."""
    commands = " ".join([*settings.checks, settings.setup or ""])
    if re.search(r"PYTHONPATH=|\b(install|sync|uv run|tox|nox)\b", commands):
        return []
    editable = [folder for folder in package_folders(root) if _imports_the_checkout(root, folder)]
    cure = "Install the project in --setup, or set PYTHONPATH in the check."
    return [f"warning: {name} imports the project from your checkout, not the worktree. {cure}" for name in editable]


def _imports_the_checkout(root: Path, folder: str) -> bool:
    """Whether a folder of the project is installed there in editable mode. The root is usually found first anyway."""
    packages = (root / folder).glob("lib/python*/site-packages")
    notes = [note for place in packages for name in ("*.pth", "__editable__*.py") for note in place.glob(name)]
    into_the_checkout = rf"(?m)(^|['\"]){re.escape(str(root))}/(?!.*site-packages)\w"
    return any(re.search(into_the_checkout, note.read_text(errors="replace")) for note in notes if note.is_file())
