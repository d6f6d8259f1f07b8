"""Refuse a check that would judge the user's checkout while it runs in a worktree.

There are three ways back to the checkout: a path in the check's text, a link in the worktree, and whatever Python has
been set up to import. The first two are looked for before the check runs. The third is reported by a probe in each
Python process of the check (see runners/probes/untilgreen_imports.py).
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from untilgreen.core import CheckError, cures, text
from untilgreen.judge.check import shell_analysis
from untilgreen.system import Worktree, places
from untilgreen.system.environments.relocation import mentions_of
from untilgreen.system.git.commands import git, git_try, names

WATCHED = "LOOP_WATCHED_CHECKOUT"  # the probe reports what Python imports from this folder
_IMPORTS = "imports"  # the probe's file, in the folder of the runners' reports
_LINK_MODE = "120000"


def _holds_code(users_root: Path, path: str, commit: str) -> bool:
    """Whether a path in the user's checkout is a file of the commit, or a folder with such files."""
    if not Path(path).is_relative_to(users_root):
        return False
    return bool(git_try(users_root, "ls-files", f"--with-tree={commit}", "--", path))


def require_relative_paths(commands: Iterable[str], users_root: Path, cwd: Path, base: str) -> None:
    path_into_the_checkout = re.compile(mentions_of(str(users_root)).pattern + r"[^\s'\":;&|<>()*$]*")
    for command in commands:
        whole_text = "\n".join(shell_analysis.texts_of(command, cwd))
        for path in path_into_the_checkout.findall(whole_text):
            if _holds_code(users_root, path, base):
                relative = os.path.join(".", os.path.relpath(path, cwd))
                cause = f"The check names {path}, so in a worktree it would judge your checkout."
                raise CheckError(f"{cause} Give a relative path: {relative.removesuffix('/.')}")


def require_no_links_back(tree: Worktree, setup: str | None) -> None:
    """Look at the commit's links, and at those that --setup has made. Our own copies have none that lead back."""
    users_root = tree.users_root.resolve()
    links = _every_link(tree.root) if setup else _committed_links(tree.root)
    for link in links:
        target = os.path.realpath(link)
        if not Path(target).is_relative_to(tree.root) and _holds_code(users_root, target, "HEAD"):
            path = os.path.relpath(link, tree.root)
            raise CheckError(_on_a_link(tree, path, os.path.relpath(target, users_root), setup))


def _on_a_link(tree: Worktree, link: str, target: str, setup: str | None) -> str:
    cause = f"In the worktree, {link} is a link to {target} in your checkout, so the check would judge your checkout."
    if git_try(tree.root, "ls-files", "--", link):
        return f"{cause} Make that link relative, and start a new run."
    return f"{cause} Worktrees get your packages with no --setup: drop the part of `{setup}` that links them."


def _committed_links(root: Path) -> Iterator[str]:
    for line in names(git(root, "ls-files", "-zs")):
        header, _, path = line.partition("\t")
        if header.startswith(_LINK_MODE):
            yield str(root / path)


def _every_link(root: Path) -> Iterator[str]:
    folders = [str(root)]
    while folders:
        with os.scandir(folders.pop()) as entries:
            for entry in entries:
                if entry.is_symlink():
                    yield entry.path
                elif entry.is_dir() and entry.name != ".git" and os.access(entry.path, os.R_OK):
                    folders.append(entry.path)


def require_no_imports_from_the_checkout(reports: Path | None, env: Mapping[str, str]) -> None:
    """Read what the probe has reported of one command. `env` is that command's."""
    watched = env.get(WATCHED)
    if not (watched and reports and (reports / _IMPORTS).is_file()):
        return
    users_root = Path(watched)
    imported = {}  # the folder on Python's path in which each file was found
    for line in os.fsdecode((reports / _IMPORTS).read_bytes()).splitlines():
        file, _, folder = line.partition("\t")
        if not Path(file).is_relative_to(places.PACKAGE.resolve()):  # the check may call untilgreen itself
            imported[os.path.relpath(file, users_root)] = folder
    tracked = set(names(git(users_root, "ls-files", "-z"))) if imported else set()
    files = sorted(tracked.intersection(imported))
    if files:
        folders = dict.fromkeys(imported[file] for file in files)
        cause = f"The check imports {text.listed(files, 3)} from your checkout, not from the worktree."
        raise CheckError(f"{cause} {_cure_for_imports(list(folders), env)}")


def _cure_for_imports(folders: list[str], env: Mapping[str, str]) -> str:
    """A path into the checkout is the right cure, because a worktree's variables are relocated."""
    users_root = env[WATCHED]
    search_path = [folder for folder in env.get("PYTHONPATH", "").split(os.pathsep) if folder]
    suffixes = tuple(os.path.basename(users_root) + folder.removeprefix(users_root) for folder in folders)
    if any(folder.endswith(suffixes) for folder in search_path):
        return f"The check or the project puts {folders[0]} on Python's path itself. Make that path relative."
    users_own = os.environ.get("PYTHONPATH")
    return cures.by_a_variable("PYTHONPATH", os.pathsep.join(filter(None, [*folders, users_own])))
