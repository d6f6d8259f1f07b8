"""Refuse a check that is red in a worktree only because something is not installed or was not copied there."""

import json
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from untilgreen.core import CheckError, Settings, cures
from untilgreen.judge.check import shell_analysis
from untilgreen.system import Worktree
from untilgreen.system.environments import dependencies, editable, untracked
from untilgreen.system.environments.dependencies import normalized

Inventory = dict[str, list[str]]  # the names of the modules and programs that the user has, for "node" and "python"
SENDERS_INVENTORY = ".git/SENDERS_PACKAGES"  # in the clone of a cluster's worker, which gets none of those

_MISSING_PYTHON_MODULE = r"No module named '?([\w-]+)'?(?![\w.-])"
_MISSING_NODE_MODULE = (
    r"(?:Cannot find (?:module|package)|Failed to resolve import) ['\"]([^'\"\s]+)",
    r'missing packages.*\["(@?[^"@]+)',  # npx
)
_MISSING_FILE = (
    r"([^\s:'\"\u2018\u2019]+)['\"\u2019]?: (?:\[Errno 2\] )?(?:(?:[Cc]ommand )?not found|No such file)",
    r"(?i)no such file or directory[:,](?: \w+)? '([^']+)'",
    r"cannot open ([^\s:]+)",
    r'Command "([^"]+)" not found',  # yarn and pnpm
    r"(node_modules) state file",  # yarn
    r"([\w./-]+?)/? (?:is missing|missing|not found|does not exist|is not a directory|is not on PATH)",
    r"there is no file (\S+) in",  # our own words for a check that cannot start
)
_PACKAGE_OF_PROGRAM = {"tsc": "typescript", "biome": "@biomejs/biome", "playwright": "@playwright/test"}
_CONFIGURE = {"CMakeCache.txt": "cmake -S . -B {}", "meson-private": "meson setup {}"}


def inventory_of(users_root: Path) -> Inventory:
    folders = [users_root / folder for folder in untracked.survey(users_root).packages]
    folders += [Path(os.environ[name]) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if os.environ.get(name)]
    node: set[str] = set()
    python: set[str] = set()
    for folder in folders:
        if folder.name == "node_modules":
            node.update(entry.name for entry in (*folder.glob("[!.@]*"), *folder.glob(".bin/*")))
            node.update(str(entry.relative_to(folder)) for entry in folder.glob("@*/*"))
        for site in editable.sites_of(folder):
            python.update(re.sub(r"-\d.*|\.py$|\.pth$", "", entry.name) for entry in site.iterdir())
    return {"node": sorted(node), "python": sorted(python)}


def require_environment(tree: Worktree, cwd: Path, settings: Settings, red_output: str) -> None:
    """Look at the output of a check that is red before any work. What the task may be to write is ordinary red."""
    if not red_output:
        return
    search = _Search(tree, cwd, settings, red_output)
    problems = [*search.uncopied_files(), *search.node_packages(), *search.python_packages()]
    for problem, command in problems:
        if command:
            raise CheckError(f"{problem}, so no agent was called. {cures.by_a_setup(command, settings.setup)}")
    if problems:  # a module's name need not be its package's, so none is guessed
        problem, _ = problems[0]
        cure = "The project lists no requirements, so give a --setup that installs the package."
        raise CheckError(f"{problem}, so no agent was called. {cure}")


def _found_in(output: str, patterns: Iterable[str]) -> list[str]:
    # The patterns take quadratic time on one very long word.
    output = re.sub(r"\S{1000,}", "", output)
    return list(dict.fromkeys(name for pattern in patterns for name in re.findall(pattern, output)))


class _Search:
    """Each method yields problems, each with the command that cures it, which is empty if none is known."""

    def __init__(self, tree: Worktree, cwd: Path, settings: Settings, output: str) -> None:
        self._tree = tree
        self._cwd = cwd
        self._settings = settings
        self._files = _found_in(output, _MISSING_FILE)
        self._node_modules = _found_in(output, _MISSING_NODE_MODULE)
        self._python_modules = _found_in(output, [_MISSING_PYTHON_MODULE])
        self._senders: Inventory = {}
        with suppress(OSError):
            self._senders = json.loads((tree.users_root / SENDERS_INVENTORY).read_bytes())

    def _lacks(self, what: str) -> str:
        if not any(self._senders.values()):
            return f"The check needs {what}, which is not installed"
        return f"The check needs {what}, and this worker has no environment with it: your packages are not sent"

    def _from_the_cwd(self, path: str) -> str:
        return os.path.relpath(self._tree.root / path, self._cwd)

    def _in(self, folder: Path, command: str) -> str:
        relative = os.path.relpath(folder, self._cwd)
        return command if relative == "." or not command else f"(cd {shlex.quote(relative)} && {command})"

    def _folders(self) -> list[Path]:
        """List the folders whose manifests count, the outermost first: a workspace is installed from its root."""
        above = [folder for folder in self._cwd.parents if folder.is_relative_to(self._tree.root)]
        return [*reversed(above), self._cwd]

    # What the checkout has, and the worktree was not given

    def uncopied_files(self) -> Iterator[tuple[str, str]]:
        users = untracked.survey(self._tree.users_root)
        missed = self._paths([*self._files, *self._node_modules])
        # A check may fail without a word when a file is missing, as `test -f` does.
        named = self._paths(self._words_of_the_check()) if users.large else []
        for path in (*users.large, *users.tied, *users.small):
            if os.path.lexists(self._tree.root / path):
                continue
            is_named = path in users.large and os.path.basename(path) not in ("build", "dist") and _has(path, named)
            if is_named or _has(path, missed):
                yield f"The check needs {path}, which git ignores and worktrees are not given", self._making(path)

    def _words_of_the_check(self) -> list[str]:
        words = []
        for command in self._settings.checks:
            for source in shell_analysis.texts_of(command, self._cwd):
                words += re.findall(r"[\w./-]+", source)
        return words

    def _paths(self, names: Iterable[str]) -> list[str]:
        """Take the names as paths from the worktree's root, and keep those that the user's checkout has."""
        paths = [os.path.relpath(os.path.realpath(self._cwd / name), self._tree.root) for name in names]
        return [path for path in paths if os.path.exists(self._tree.users_root / path)]

    def _making(self, path: str) -> str:
        target = shlex.quote(self._from_the_cwd(path))
        for marker, command in _CONFIGURE.items():
            if (self._tree.users_root / path / marker).exists():  # a copy would build the checkout's code
                return command.format(target)
        copy = f'cp -R "$LOOP_CHECKOUT"/{shlex.quote(path)} {target}'
        folder = os.path.dirname(path)
        if (self._tree.root / folder).is_dir():
            return copy
        return f"mkdir -p {shlex.quote(self._from_the_cwd(folder))} && {copy}"

    # What the project asks for, and nobody has installed

    def node_packages(self) -> Iterator[tuple[str, str]]:
        folders = [folder for folder in self._folders() if (folder / "package.json").exists()]
        if not folders:
            return
        expected = {name for folder in folders for name in dependencies.of_node(folder)}
        expected.update(self._senders.get("node", ()))
        install = self._in(folders[0], dependencies.node_installer(folders[0]))
        for name in map(_package_of, self._node_modules):
            is_installed = any((folder / "node_modules" / name).exists() for folder in folders)
            if name in expected and not is_installed:
                yield self._lacks(name), install
        has_packages = any((folder / name).exists() for folder in folders for name in ("node_modules", ".pnp.cjs"))
        if expected and not has_packages:
            for name in self._files:
                if "node_modules" in name or _PACKAGE_OF_PROGRAM.get(name, name) in expected:
                    yield self._lacks(name), install

    def python_packages(self) -> Iterator[tuple[str, str]]:
        for folder in reversed(self._folders()):
            declared = dependencies.of_python(folder)
            expected = {*declared, *map(normalized, self._senders.get("python", ()))}
            for name in (*self._python_modules, *self._files):
                environment = _environment_of(name)
                if environment and (self._cwd / environment).exists():
                    environment = None
                if environment or normalized(os.path.basename(name)) in expected:
                    yield self._lacks(name), self._in(folder, self._python_installer(folder, environment, name))

    def _python_installer(self, folder: Path, missing_environment: str | None, name: str) -> str:
        if missing_environment:
            return dependencies.new_python_environment(folder, os.path.relpath(self._cwd / missing_environment, folder))
        declared = dependencies.of_python(folder)
        requirement = declared.get(normalized(os.path.basename(name)))
        return dependencies.python_installer(folder, self._environment_in_use(folder), requirement)

    def _environment_in_use(self, folder: Path) -> str | None:
        """Find the virtual environment that the check names. Otherwise it uses the Python on PATH."""
        named = filter(None, map(_environment_of, self._words_of_the_check()))
        return next((os.path.relpath(self._cwd / path, folder) for path in named), None)


def _has(entry: str, paths: Iterable[str]) -> bool:
    return any(f"{path}/".startswith(f"{entry}/") for path in paths)


def _package_of(module: str) -> str:
    """Find the package in `@scope/name/file` or `name/file`. Empty for a file of the project."""
    found = re.match(r"@[\w.-]+/[\w.-]+|\w[\w.-]*", module)
    return found[0] if found else ""


def _environment_of(path: str) -> str | None:
    """Find the virtual environment in a relative path such as `.venv/bin/pytest`."""
    found = re.match(r"(?!/)(?:.*/)?(?:\.?venv(?=/bin/|$)|\.?env(?=/bin/))", path)
    return found[0] if found else None
