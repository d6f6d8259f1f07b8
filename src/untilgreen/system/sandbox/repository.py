"""The files of a repository that matter to a sandbox. The agent can write most of .git, so little there is trusted."""

import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from untilgreen.system.git.commands import git_try
from untilgreen.system.sandbox.policy import real


def _named_in(file: Path, prefix: str = "") -> Path | None:
    """Read the path in one of git's pointer files, such as a .git file or `alternates`."""
    with suppress(OSError, ValueError):
        if file.is_file():
            content = os.fsdecode(file.read_bytes())
            return real(file.parent / content.removeprefix(prefix).strip())
    return None


def _hooks_and_config(git_dir: Path) -> list[Path]:
    with suppress(OSError):
        (git_dir / "hooks").mkdir(exist_ok=True)  # only what exists can be made read-only
    return [git_dir / "hooks", git_dir / "config", git_dir / "config.worktree"]


class GitFiles:
    def __init__(self, root: Path, source: Path | None = None) -> None:
        """`source` is the repository whose objects a worktree of ours borrows."""
        self._root = root
        self._source = source
        self._dot_git = root / ".git"

    @cached_property
    def outside(self) -> list[Path]:
        """The folder that a linked worktree or a submodule commits to. It counts only if it points back to here."""
        folder = _named_in(self._dot_git, "gitdir:")
        if not folder or folder.is_relative_to(self._root):
            return []
        if folder.parent.name == "worktrees" and _named_in(folder / "gitdir") == self._dot_git:
            return [folder.parent.parent]
        work_tree = git_try(Path("/"), "config", "-f", str(folder / "config"), "core.worktree")
        return [folder] if work_tree and real(folder / work_tree) == self._root else []

    @cached_property
    def wherever_git_writes(self) -> list[Path]:
        """The folders that git itself names for this workspace, also where .git is a link or points elsewhere."""
        named = git_try(self._root, "rev-parse", "--git-dir", "--git-common-dir") if self._dot_git.exists() else None
        return [self._root / folder for folder in (named or "").splitlines()]

    @cached_property
    def shared_lfs_store(self) -> list[Path]:
        """Git LFS's store in the source repository. A worktree's git writes there even for `git status`."""
        git_dir = git_try(self._source, "rev-parse", "--git-common-dir") if self._source else None
        if not (self._source and git_dir):
            return []
        store = real(self._source / git_dir / "lfs")
        is_in_a_git_dir = store.name == "lfs" and (store.parent / "HEAD").is_file()  # a link could lead anywhere
        return [store] if is_in_a_git_dir else []

    @property
    def borrowed(self) -> list[Path]:
        return [self._source / ".git"] if self._source else []

    @property
    def sources(self) -> list[Path]:
        """The repositories that git reads for this workspace: a worktree can be made from a worktree."""
        found = list(self.borrowed)
        for dot_git in self.borrowed:
            if linked := _named_in(dot_git, "gitdir:"):
                found.append(linked)
            if alternate := _named_in(dot_git / "objects" / "info" / "alternates"):
                found.append(alternate)
        return found

    @cached_property
    def _git_dirs(self) -> list[Path]:
        return [self._dot_git] if self._dot_git.is_dir() else self.outside

    @cached_property
    def settings(self) -> list[Path]:
        """The hooks and the configuration, those of submodules and linked worktrees too, and what points to them."""
        found = [self._dot_git] if self._dot_git.is_file() else []
        if not self._git_dirs:
            return found
        for git_dir in self._git_dirs:
            found += _hooks_and_config(git_dir)
            for pattern in ("modules/*/config", "modules/*/*/config"):
                for submodule_config in git_dir.glob(pattern):
                    found += _hooks_and_config(submodule_config.parent)
            found += git_dir.glob("worktrees/*/commondir")
            found += git_dir.glob("worktrees/*/config.worktree")
        if hooks := git_try(self._root, "config", "--type=path", "core.hooksPath"):
            found.append(self._root / hooks)
        return found

    @property
    def redirections(self) -> list[Path]:
        """The files that the agent could create to lead git to other hooks and another configuration."""
        return [folder / "commondir" for folder in self._git_dirs]
