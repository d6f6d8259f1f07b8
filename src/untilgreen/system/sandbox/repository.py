"""The files of a repository that matter to a sandbox. The agent can write most of .git, so little there is trusted."""

import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from untilgreen.system.git.commands import git_try
from untilgreen.system.sandbox.policy import real


def _named_in(file: Path, prefix: str = "") -> Path | None:
    """Follow one of git's files that hold a path."""
    with suppress(OSError, ValueError):
        if file.is_file():
            return real(file.parent / os.fsdecode(file.read_bytes()).removeprefix(prefix).strip())
    return None


class GitFiles:
    def __init__(self, root: Path, source: Path | None = None) -> None:
        """`source` is the repository whose objects a worktree of ours borrows."""
        self._root, self._source = root, source
        self._own = root / ".git"

    @cached_property
    def outside(self) -> list[Path]:
        """The folder that a linked worktree or a submodule commits to. It counts only if it names the workspace too."""
        folder = _named_in(self._own, "gitdir:")
        if not folder or folder.is_relative_to(self._root):
            return []
        if folder.parent.name == "worktrees" and _named_in(folder / "gitdir") == self._own:
            return [folder.parent.parent]
        tree = git_try(Path("/"), "config", "-f", str(folder / "config"), "core.worktree")
        return [folder] if tree and real(folder / tree) == self._root else []

    @property
    def borrowed(self) -> list[Path]:
        return [self._source / ".git"] if self._source else []

    @property
    def sources(self) -> list[Path]:
        """The repositories that git reads for this one: a worktree can be made from a worktree."""
        linked = (_named_in(folder, "gitdir:") for folder in self.borrowed)
        further = (_named_in(folder / "objects" / "info" / "alternates") for folder in self.borrowed)
        return [*self.borrowed, *filter(None, (*linked, *further))]

    @cached_property
    def _folders(self) -> list[Path]:
        return [self._own] if self._own.is_dir() else self.outside

    @cached_property
    def settings(self) -> list[Path]:
        """The hooks and the configuration, those of submodules and linked worktrees too, and what points to them."""
        found = [self._own] if self._own.is_file() else []
        for folder in self._folders:
            modules = [file.parent for stars in ("*", "*/*") for file in folder.glob(f"modules/{stars}/config")]
            for each in (folder, *modules):
                with suppress(OSError):
                    (each / "hooks").mkdir(exist_ok=True)  # only what exists can be made read-only
                found += [each / "hooks", each / "config", each / "config.worktree"]
            found += [file for name in ("commondir", "config.worktree") for file in folder.glob(f"worktrees/*/{name}")]
        hooks = git_try(self._root, "config", "--type=path", "core.hooksPath") if self._folders else None
        return [*found, self._root / hooks] if hooks else found

    @property
    def redirections(self) -> list[Path]:
        """The files that, once made, would lead git to hooks and a configuration of the agent's."""
        return [folder / "commondir" for folder in self._folders]
