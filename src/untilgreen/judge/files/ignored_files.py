"""Find the files that a guard names but git would not show: ignored ones, and those behind a link."""

import os
from pathlib import Path

from untilgreen.core.records import LINK
from untilgreen.judge.files import conventions
from untilgreen.judge.files.conventions import Globs
from untilgreen.system import Checkout
from untilgreen.system.git.commands import git_try
from untilgreen.system.git.snapshot_scope import Notes, tracked


class HiddenFiles:
    def __init__(self, checkout: Checkout, protected: Globs, allowed: Globs) -> None:
        self._checkout, self._snapshots, self._root = checkout, checkout.snapshots, checkout.root
        self._sight, self._protected, self._allowed = checkout.snapshots.sight, protected, allowed
        named = " ".join(protected.patterns)
        # The user's own globs reach into build folders, and into installed packages if they name those.
        self._never_searched = [f"{name}/" for name in conventions.INSTALLED if name not in named]

    def snapshot(self) -> str:
        """Take a snapshot that has them."""
        tree = self._snapshots.take()
        if hidden := self.search():
            tree = self._snapshots.take(hidden=hidden)
            self._keep_private()
        return tree

    def search(self) -> list[str]:
        """List those that the latest snapshot lacks."""
        return self._among(self._sight.unseen(conventions.NOT_SEARCHED))

    def _among(self, unseen: list[str]) -> list[str]:
        links = [link for link in self._sight.notes.links if self._sight.link_above(link)]
        found = [path for path in unseen if self._is_guarded(path)]
        if self._protected.patterns:
            found += [path for path in self._sight.unseen(self._never_searched) if path in self._protected]
        found += [path for link in links for path in self._behind(link)]
        found += conventions.startup_hooks(self._root)
        folders = [link for link in links if os.path.isdir(self._root / link)]
        return [path for path in found if not (path.endswith(("/", ".DS_Store")) or path in folders)]

    def _is_guarded(self, path: str) -> bool:
        is_named = conventions.kind(path) or conventions.shadows_runner(self._root, path) or path in self._protected
        return bool(is_named) and path not in self._allowed

    def _behind(self, link: str) -> list[str]:
        """List the guarded files behind a link, less those that are guarded under their real names."""
        target = Path(os.path.realpath(self._root / link))
        if os.path.isfile(target):
            return [link] if self._stands_for(link, target) else []
        if not os.path.isdir(target) or (self._root / link).is_relative_to(target):
            return []
        found = [path for path in self._sight.behind(link, conventions.NOT_SEARCHED) if self._is_guarded(path)]
        if not target.is_relative_to(self._root):
            return found
        real = target.relative_to(self._root)
        return [path for path in found if not self._is_guarded(f"{real}{path.removeprefix(link)}")]

    def _stands_for(self, link: str, file: Path) -> bool:
        """Whether a link brings a file under the guards. One among the tests may well lead to the product."""
        if not file.is_relative_to(self._root):
            return self._is_guarded(link)
        return (
            link in self._protected
            and self._is_guarded(link)
            and str(file.relative_to(self._root)) not in self._protected
        )

    def _keep_private(self) -> None:
        """A file that is both ignored and protected is likely to hold secrets."""
        self._snapshots.keep_private(path for path in self._sight.notes.hidden if path in self._protected)

    def first_snapshot(self) -> str:
        """Take the snapshot that a run begins with, having found what else it must see."""
        sight, earlier = self._sight, self._sight.notes
        sight.notes = Notes(folders=earlier.folders, hidden=earlier.hidden, unstored=earlier.unstored)
        sight.save()
        tree = self._snapshots.take()
        held, unseen, in_git = self._snapshots.files(tree), sight.unseen(conventions.NOT_SEARCHED), tracked(self._root)
        links = [path for path, entry in held.items() if entry and entry.mode == LINK]
        links += [path for path in unseen if os.path.islink(self._root / path)]
        sight.unhide()
        sight.notes.hidden.difference_update(in_git)
        sight.notes.links = self._followed(links)
        sight.notes.folders |= self._folders_to_see(unseen)
        sight.save()
        whole = tree
        if (also := [path for path in in_git if path not in held]) or sight.notes.folders or sight.notes.links:
            whole, unseen = self._snapshots.take([*also, *sight.notes.links]), sight.unseen(conventions.NOT_SEARCHED)
        if hidden := self._among(unseen):
            whole = self._snapshots.take(hidden=hidden)
        self._keep_private()
        self._snapshots.note_permissions(held if whole == tree else self._snapshots.files(whole))
        return whole

    def _followed(self, links: list[str]) -> dict[str, str]:
        """Find the links to see through, among these and behind them, with their targets."""
        followed: dict[str, str] = {}
        while links:
            link = links.pop()
            target = os.path.realpath(self._root / link)
            is_a_circle = any(followed.get(str(folder)) == target for folder in Path(link).parents)
            if not is_a_circle and self._is_followed(link):
                followed[link] = target
                links += [path for path in self._behind(link) if path != link and os.path.islink(self._root / path)]
        return followed

    def _is_followed(self, link: str) -> bool:
        is_skipped = f"{link}/" in Globs(conventions.NOT_SEARCHED, self._root, self._root)
        return (not is_skipped or f"{link}/" in self._protected) and bool(self._behind(link))

    def _folders_to_see(self, unseen: list[str]) -> set[str]:
        """Find the ignored folders that hold work: clones, and the one that the run starts in."""
        clones = {path for path in unseen if path.endswith("/") and not _is_another_checkout(self._root / path)}
        here = f"{self._checkout.cwd.relative_to(self._root)}/"
        is_ignored = here != "./" and git_try(self._root, "--no-literal-pathspecs", "check-ignore", here) is not None
        return clones | {here} if is_ignored else clones


def _is_another_checkout(folder: Path) -> bool:
    """Whether it is a `git worktree`, where the user may be working on something else."""
    pointer = folder / ".git"
    return pointer.is_file() and b"/worktrees/" in pointer.read_bytes()
