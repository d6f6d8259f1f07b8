"""Give one worktree the user's installed packages, small ignored files and environment variables."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from untilgreen.system import places
from untilgreen.system.checkout import Checkout
from untilgreen.system.environments import copies, editable, python, untracked, yarn
from untilgreen.system.environments.python import Python
from untilgreen.system.environments.relocation import Relocation
from untilgreen.system.git import worktree_notes
from untilgreen.system.git.commands import git_try
from untilgreen.system.git.git_dir import ENVIRONMENTS
from untilgreen.system.git.worktrees import Worktree

# These installers would link new packages to the cache that all of the user's projects share.
_NO_LINKS_TO_A_CACHE = {"UV_LINK_MODE": "copy"}
_OF_PYTHON = ("*.py", "*pyproject.toml", "*requirements*.txt")
_ON_THE_PATH = "python"  # the folders of the two stand-ins
_MANAGED = "managed"
_FOR_PNPM = {"npm_config_package_import_method": "clone-or-copy", "pnpm_config_package_import_method": "clone-or-copy"}


class Supply:
    def __init__(self, tree: Worktree, users: Checkout) -> None:
        """`users` is the user's checkout, with the user's variables. A step that is repeated adds nothing."""
        self._tree = tree
        self._users = users
        self._root = tree.users_root
        self._pulse = users.supervisor.tick
        self._environments = tree.root / ".git" / ENVIRONMENTS
        self.untracked = untracked.survey(self._root)
        self._relocation = Relocation(self._moves())

    def _moves(self) -> dict[Path, Path]:
        tree = self._tree
        moves = dict.fromkeys((self._root, self._root.resolve()), tree.root)
        for path in self.untracked.large:  # no copy is made, so what names such a path goes on naming the user's
            moves[self._root / path] = self._root / path
        moves[places.state_dir()] = places.state_dir()
        moves[tree.root] = tree.root
        for folder in self.untracked.packages:  # which may be a link to somewhere else
            moves[(self._root / folder).resolve()] = tree.root / folder
        return moves

    # Files

    def copy_files(self, is_wanted: Callable[[str], bool]) -> None:
        """Copy what the worktree lacks. A link to the user's own version counts as lacking."""
        prepared = self._tree.prepared
        packages = [folder for folder in self.untracked.packages if is_wanted(folder) and self._make_room(folder)]
        for folder in packages:
            source = (self._root / folder).resolve()
            copies.copy_packages(source, self._tree.root / folder, self._relocation, self._pulse)
            prepared.users_sites += map(str, editable.sites_of(source))
        prepared.packages += packages

        small = [path for path in self._small_files() if is_wanted(path) and path not in prepared.copies]
        small = [path for path in small if self._make_room(path)]
        for path in small:
            self._copy_small(path)
            prepared.copies |= self._stamps(path)
        worktree_notes.exclude(self._tree.root, [*packages, *(path for path in small if path in prepared.copies)])
        self._tree.note_prepared(prepared)

    def _small_files(self) -> list[str]:
        """An ignored folder is usually a build of the user's code, so a worktree of other code does not get it."""
        head = git_try(self._root, "rev-parse", "HEAD") or "HEAD"
        if git_try(self._tree.root, "merge-base", "--is-ancestor", head, self._tree.start) is not None:
            return self.untracked.small
        return [path for path in self.untracked.small if not os.path.isdir(self._root / path)]

    def _make_room(self, path: str) -> bool:
        """Tell whether a copy can go to this path. A link there that leads to the user's original is removed."""
        target = self._tree.root / path
        folder = next(parent for parent in target.parents if os.path.lexists(parent))
        if folder.resolve() != folder or not folder.is_dir():  # the commit has a link or a file there
            return False
        is_a_link_to_the_original = target.is_symlink() and target.resolve() == (self._root / path).resolve()
        if is_a_link_to_the_original and not self._is_tracked(path):
            target.unlink()
        return not os.path.lexists(target)

    def _is_tracked(self, path: str) -> bool:
        return bool(git_try(self._tree.root, "ls-files", "--", path))

    def _copy_small(self, path: str) -> None:
        source = self._root / path
        target = self._tree.root / path
        copies.copy_own(source, target, self._relocation, self._pulse)
        if source.name in yarn.MAPS and target.is_file() and not target.is_symlink():
            yarn.move_the_map(target, source.parent)

    def _stamps(self, path: str) -> dict[str, worktree_notes.Stamp]:
        stamps = {}
        for file in untracked.files_at(self._tree.root / path):
            if stamp := worktree_notes.stamp_of(file):
                stamps[str(file.relative_to(self._tree.root))] = stamp
        return stamps

    # Variables

    def variables(self, commands: str) -> dict[str, str]:
        """Work out the variables of the worktree's commands. `commands` is the text of the check and its scripts."""
        env = self._relocation.variables(self._users.env) | _NO_LINKS_TO_A_CACHE
        if self._has("pnpm-lock.yaml"):
            env |= _FOR_PNPM
        if self._has("bun.lock") or self._has("bun.lockb"):  # bun has no variable that makes it copy
            env["BUN_INSTALL_CACHE_DIR"] = str(self._environments / "bun-cache")
        if git_try(self._tree.root, "--no-literal-pathspecs", "ls-files", "--", *_OF_PYTHON):
            env |= self._for_the_users_python(env)
            env |= self._for_poetry_and_pipenv(env)
            env |= self._for_named_environments(commands, env)
        return env

    def python_environments(self) -> list[Path]:
        """List the worktree's own Python environments: those in the project first, and then the stand-ins."""
        packages = [self._tree.root / folder for folder in self._tree.prepared.packages]
        stand_ins = [self._environments / name for name in (_MANAGED, _ON_THE_PATH)]
        return list(filter(untracked.is_a_python_environment, (*packages, *stand_ins)))

    def _has(self, name: str) -> bool:
        return (self._root / name).exists() or (self._users.cwd / name).exists()

    def _for_the_users_python(self, env: Mapping[str, str]) -> dict[str, str]:
        """Put a stand-in first on PATH, unless the user's Python is in the checkout and has been copied."""
        found = self._python_outside(python.on_the_path(self._users.env))
        stand_in = self._stand_in_for(found, _ON_THE_PATH) if found else None
        if not (found and stand_in):
            return {}
        changes = {"PATH": os.pathsep.join([str(stand_in / "bin"), *os.get_exec_path(env)])}
        if _is_activated(found, self._users.env):
            changes["VIRTUAL_ENV"] = str(stand_in)
        return changes

    def _for_poetry_and_pipenv(self, env: Mapping[str, str]) -> dict[str, str]:
        """Both take an activated environment in place of the one that they keep for the folder."""
        managed = None if env.get("VIRTUAL_ENV") else python.managed_environment(self._users)
        found = self._python_outside(str(managed / "bin" / "python")) if managed else None
        stand_in = self._stand_in_for(found, _MANAGED) if found else None
        return {"VIRTUAL_ENV": str(stand_in)} if stand_in else {}

    def _python_outside(self, program: str | None) -> Python | None:
        if not program or self._is_copied(Path(program).parent.parent):
            return None
        return python.describe(program, self._users)

    def _is_copied(self, prefix: Path) -> bool:
        return any(prefix.resolve() == (self._root / folder).resolve() for folder in self.untracked.packages)

    def _stand_in_for(self, found: Python, name: str) -> Path | None:
        where = python.Places(self._root, self._tree.root, self._environments / name)
        if not where.stand_in.exists():
            self._note_sites(found.sites)
            if name == _MANAGED or python.is_the_projects(found, self._root):
                python.copy(found, where, self._relocation, self._pulse)
            else:
                python.make_a_layer(found, where, self._relocation, self._users)
        return where.stand_in if where.stand_in.exists() else None

    def _for_named_environments(self, commands: str, env: Mapping[str, str]) -> dict[str, str]:
        """No stand-in helps if the check names its environment in full. PYTHONPATH comes before an editable install."""
        sites = []
        for prefix in python.named_environments(commands, self._users.cwd, self._users.env):
            sites += editable.sites_of(prefix)
        self._note_sites(list(map(str, sites)))
        folders = [self._relocation.text(folder) for folder in editable.import_folders(sites, self._root)]
        if not folders:
            return {}
        return {"PYTHONPATH": os.pathsep.join(filter(None, [*folders, env.get("PYTHONPATH")]))}

    def _note_sites(self, sites: list[str]) -> None:
        prepared = self._tree.prepared
        prepared.users_sites = sorted({*prepared.users_sites, *sites})
        self._tree.note_prepared(prepared)


def _is_activated(found: Python, env: Mapping[str, str]) -> bool:
    """Whether uv and Poetry would install into this environment. Neither takes conda's base environment."""
    activated = env.get("VIRTUAL_ENV")
    if not activated and env.get("CONDA_DEFAULT_ENV") != "base":
        activated = env.get("CONDA_PREFIX")
    return activated is not None and os.path.realpath(activated) == os.path.realpath(found.prefix)
