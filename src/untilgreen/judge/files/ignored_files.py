"""Find the files that a guard names but git would not show: ignored files, and files behind a link."""

import os
from collections.abc import Iterable
from pathlib import Path

from untilgreen.core import Entries
from untilgreen.core.records import LINK
from untilgreen.judge.files import conventions
from untilgreen.judge.files.conventions import Globs
from untilgreen.system import Checkout
from untilgreen.system.git.commands import git_try
from untilgreen.system.git.snapshot_scope import Notes, tracked


class IgnoredFiles:
    def __init__(self, checkout: Checkout, protected: Globs, allowed: Globs) -> None:
        self._checkout = checkout
        self._root = checkout.root
        self._snapshots = checkout.snapshots
        self._sight = checkout.snapshots.sight
        self._protected = protected
        self._allowed = allowed
        named = " ".join(protected.patterns)
        # The user's own globs reach into build folders, and into installed packages if a glob names them.
        self._never_searched = [f"{name}/" for name in conventions.INSTALLED if name not in named]

    def snapshot(self) -> str:
        """Take a snapshot that includes the guarded files that git would not show."""
        tree = self._snapshots.take()
        if missing := self.search():
            tree = self._snapshots.take(hidden=missing)
            self._keep_private()
        return tree

    def added_to(self, tree: str) -> str:
        """Give the latest snapshot's tree with the guarded files that it lacks. Later snapshots are not affected."""
        missing = self._snapshots.store_files(self.search())
        return self._snapshots.tree_with(tree, missing) if missing else tree

    def search(self) -> list[str]:
        """List the guarded files that the latest snapshot lacks."""
        return self._guarded_files(self._sight.unseen(conventions.NOT_SEARCHED))

    def _guarded_files(self, unseen: list[str]) -> list[str]:
        """Pick the guarded files from `unseen`, and add those that only a glob or a link leads to."""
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
        """List the guarded files behind a link, except the files that are guarded under their real names."""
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
        """Whether the file is guarded only through the link. A link among the tests may well lead to the product."""
        if not self._is_guarded(link):
            return False
        if not file.is_relative_to(self._root):
            return True
        real_name = str(file.relative_to(self._root))
        return link in self._protected and real_name not in self._protected

    def _keep_private(self) -> None:
        """A file that is both ignored and protected is likely to hold secrets."""
        self._snapshots.keep_private(path for path in self._sight.notes.hidden if path in self._protected)

    def first_snapshot(self) -> str:
        """Take the snapshot that a run begins with, and record which links and ignored folders snapshots must cover."""
        self._reset_notes()
        plain_tree = self._snapshots.take()
        plain_files = self._snapshots.files(plain_tree)
        unseen = self._sight.unseen(conventions.NOT_SEARCHED)
        in_git = tracked(self._root)
        self._note_links_and_folders(plain_files, unseen, in_git)

        tree = plain_tree
        notes = self._sight.notes
        tracked_but_left_out = [path for path in in_git if path not in plain_files]
        if tracked_but_left_out or notes.folders or notes.links:
            tree = self._snapshots.take([*tracked_but_left_out, *notes.links])
            unseen = self._sight.unseen(conventions.NOT_SEARCHED)
        if missing := self._guarded_files(unseen):
            tree = self._snapshots.take(hidden=missing)
        self._snapshots.make_public(in_git)  # an earlier run may have found such a file ignored
        self._keep_private()
        self._snapshots.note_permissions(plain_files if tree == plain_tree else self._snapshots.files(tree))
        return tree

    def _reset_notes(self) -> None:
        earlier = self._sight.notes
        self._sight.notes = Notes(folders=earlier.folders, hidden=earlier.hidden, unstored=earlier.unstored)
        self._sight.save()

    def _note_links_and_folders(self, files: Entries, unseen: list[str], in_git: Iterable[str]) -> None:
        links = [path for path, entry in files.items() if entry and entry.mode == LINK]
        links += filter(self._is_a_link, unseen)
        sight = self._sight
        sight.unhide()
        sight.notes.hidden.difference_update(in_git)
        sight.notes.links = self._followed(links)
        sight.notes.folders |= self._folders_to_see(unseen)
        sight.save()

    def _is_a_link(self, path: str) -> bool:
        return os.path.islink(self._root / path)

    def _followed(self, links: list[str]) -> dict[str, str]:
        """Map each link that leads to guarded files to its target. Links behind such a link are followed too."""
        followed: dict[str, str] = {}
        while links:
            link = links.pop()
            target = os.path.realpath(self._root / link)
            is_a_circle = any(followed.get(str(folder)) == target for folder in Path(link).parents)
            if not is_a_circle and self._is_followed(link):
                followed[link] = target
                links += [path for path in self._behind(link) if path != link and self._is_a_link(path)]
        return followed

    def _is_followed(self, link: str) -> bool:
        is_skipped = f"{link}/" in Globs(conventions.NOT_SEARCHED, self._root, self._root)
        if is_skipped and f"{link}/" not in self._protected:
            return False
        return bool(self._behind(link))

    def _folders_to_see(self, unseen: list[str]) -> set[str]:
        """Find the ignored folders that hold work: clones, and the folder that the run starts in."""
        clones = {path for path in unseen if path.endswith("/") and not _is_another_checkout(self._root / path)}
        here = f"{self._checkout.cwd.relative_to(self._root)}/"
        is_ignored = here != "./" and git_try(self._root, "--no-literal-pathspecs", "check-ignore", here) is not None
        return clones | {here} if is_ignored else clones


def _is_another_checkout(folder: Path) -> bool:
    """Whether the folder is a `git worktree`, where the user may be working on something else."""
    pointer = folder / ".git"
    return pointer.is_file() and b"/worktrees/" in pointer.read_bytes()
