"""Worktrees: temporary checkouts that borrow a repository's objects and settings, but have refs of their own.

The checkouts of `git worktree` share refs and the stash, so parallel agents could see each other's commits, or move the
user's branches and tags. From our worktrees, nothing reaches the repository but the branches that we publish.
"""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from untilgreen.core import Blocked, UsageError, listed, one_line
from untilgreen.core.records import REGULAR
from untilgreen.system import places
from untilgreen.system.environments import editable
from untilgreen.system.git import worktree_notes
from untilgreen.system.git.commands import (
    NO_HOOKS,
    GitError,
    environment,
    git,
    git_text,
    git_try,
    joined,
    names,
    stored_in,
)
from untilgreen.system.git.git_dir import Setting, create_git_dir
from untilgreen.system.git.merges import conflicted_files
from untilgreen.system.git.snapshot_scope import MOST_BYTES, as_spelled
from untilgreen.system.git.snapshots import CACHES
from untilgreen.system.git.worktree_notes import Prepared
from untilgreen.system.secrets import mask_text
from untilgreen.system.workspace import is_repository

BRANCHES = "loop/"
# Our notes on a worktree, in the folder around it
_START_NOTE = "start"  # the commit that the work builds on
_SETUP_NOTE = "setup"  # the files that --setup made or changed
# Caches and build folders, which are nobody's work
TOOLS_OWN = (*CACHES, "*venv/", ".tox/", ".nox/", ".gradle/", ".next/", "*.egg-info/", "build/", "dist/", "target/")
MOST_TO_SET_ASIDE = 500  # ignored files, for one check; more than that are a tool's output
_SUBMODULE_MODE = "160000"
_IDENTITY_KEYS = r"^(user|author|committer|gpg)\.|^(commit|tag)\.gpgsign$"
_FALLBACK_IDENTITY = ("-c", "user.name=untilgreen", "-c", "user.email=untilgreen@localhost")


class Repository:
    def __init__(self, root: Path) -> None:
        if not is_repository(root):
            raise UsageError(f"Worktrees need a git repository, and {root} is none. Run `git init`, and commit.")
        self.root = root
        self.git_dir = root / git_text(root, "rev-parse", "--git-common-dir")

    def find(self, name: str) -> str | None:
        return git_try(self.root, "rev-parse", "--verify", "-q", "--end-of-options", f"{name}^{{commit}}")

    def commit(self, name: str) -> str:
        if found := self.find(name):
            return found
        if name == "HEAD":
            raise UsageError(f"A worktree starts from a commit, and {self.root} has none. Commit your files.")
        raise UsageError(f"git does not know {one_line(name, 80)}. Check the name, or fetch it.")

    def read(self, commit: str, path: str) -> bytes | None:
        """Read a file of a commit. Returns None if the commit or the file does not exist."""
        with suppress(GitError):
            return git(self.root, "cat-file", "blob", f"{commit}:{path}")
        return None

    def changed_lines(self, before: str, after: str) -> dict[str, int]:
        """Count the lines that are added and removed in each file. A binary or empty file counts as one line."""
        counts = {}
        for row in names(git(self.root, "diff-tree", "-r", "-z", "--numstat", "--no-renames", before, after)):
            added, removed, path = row.split("\t", 2)
            is_binary = added == "-"
            counts[path] = 1 if is_binary else max(1, int(added) + int(removed))
        return counts

    def dirty_files(self) -> list[str]:
        """List whatever differs from HEAD: staged, unstaged or untracked."""
        lines = names(git(self.root, "status", "--porcelain", "-z", "-uall", "--no-renames"))
        return [line[len("XY ") :] for line in lines]

    def move(self, branch: str, commit: str) -> None:
        """Point one of our branches at a commit that the repository has. Commits that it would lose are kept aside."""
        self.keep_lost_commits(branch, commit, self.root)
        git(self.root, *NO_HOOKS, "update-ref", f"refs/heads/{branch}", commit)

    def keep_lost_commits(self, branch: str, new_tip: str, checkout: Path) -> None:
        """If the branch's tip is no ancestor of `new_tip`, save it as another branch. `checkout` has both commits."""
        tip = self.find(f"refs/heads/{branch}")
        if tip and not _is_ancestor(checkout, tip, new_tip):
            git(self.root, *NO_HOOKS, "update-ref", f"refs/heads/{_aside_branch(branch, tip)}", tip)

    def remove_branch(self, branch: str, earlier_tip: str = "") -> None:
        """Remove one of our branches, and the branch on which its `earlier_tip` was kept aside."""
        branches = [branch, _aside_branch(branch, earlier_tip)] if earlier_tip else [branch]
        git_try(self.root, *NO_HOOKS, "branch", "-D", *branches)  # git refuses a branch that is checked out

    def require_unused(self, branch: str) -> None:
        """Refuse a branch that is checked out: publishing would move it under the user's feet."""
        folder = git_text(self.root, "for-each-ref", "--format=%(worktreepath)", f"refs/heads/{branch}").strip()
        if folder:
            raise UsageError(f"A branch of this run is checked out in {folder}. Switch to another one there first.")

    def identity(self) -> list[Setting]:
        """List the settings that say who commits here. They may come from an `includeIf` that names this folder."""
        listing = git_try(self.root, "config", "-z", "--get-regexp", _IDENTITY_KEYS) or ""
        settings = []
        for entry in listing.split("\0")[:-1]:
            key, has_a_value, value = entry.partition("\n")
            settings.append((key, value if has_a_value else "true"))
        return settings

    @cached_property
    def fallback_identity(self) -> tuple[str, ...]:
        """The options that let git commit even if the user has set no name."""
        return () if git_try(self.root, "var", "GIT_COMMITTER_IDENT") else _FALLBACK_IDENTITY


def branch_name(run: str, part: str = "") -> str:
    return f"{BRANCHES}{run}.{part}" if part else BRANCHES + run


def _aside_branch(branch: str, commit: str) -> str:
    return f"{branch}.aside-{commit[:7]}"


def _is_ancestor(checkout: Path, ancestor: str, commit: str) -> bool:
    return git_try(checkout, "merge-base", "--is-ancestor", ancestor, commit) is not None


def all_names() -> list[str]:
    return sorted(name for name in os.listdir(places.private_folder("worktrees")) if not name.startswith("."))


def holder(name: str) -> Path:
    """Find the folder around a worktree, which also holds our notes on the worktree."""
    return Path(os.path.realpath(places.private_folder("worktrees"))) / name


def remove(name: str) -> None:
    folder = holder(name)
    (folder / _START_NOTE).unlink(missing_ok=True)  # first, so that a half-deleted worktree is never saved as work
    prepared = worktree_notes.read(folder)
    with suppress(OSError):
        editable.point_back(map(Path, prepared.users_sites), Path(prepared.root), Path(prepared.users_root))
    for parent, subfolders, _ in os.walk(folder):  # Go, for one, makes its folders read-only
        for subfolder in subfolders:
            path = Path(parent, subfolder)
            if not path.is_symlink() and not os.access(path, os.W_OK | os.X_OK | os.R_OK):
                path.chmod(0o700)
    places.remove_tree(folder)


def in_nested_repositories(root: Path, paths: Iterable[str]) -> list[str]:
    nested = []
    for path in paths:
        folders_below_root = Path(path).parents[:-1]
        if any(is_repository(root / folder) for folder in folders_below_root):
            nested.append(path)
    return nested


def _is_file_or_link(path: Path) -> bool:
    return os.path.islink(path) or os.path.isfile(path)


def _is_in_a_tools_folder(path: str) -> bool:
    *folders, _ = path.split("/")
    return any(fnmatchcase(f"{folder}/", pattern) for folder in folders for pattern in TOOLS_OWN)


def _has_no_links(path: Path) -> bool:
    return os.path.realpath(path) == str(path)


def _move(path: str, source: Path, target: Path) -> None:
    (target / path).parent.mkdir(parents=True, exist_ok=True)
    os.replace(source / path, target / path)


def _submodules(root: Path) -> Iterator[tuple[str, str]]:
    """Yield the path and the commit of each submodule."""
    if not (root / ".gitmodules").exists():
        return
    for line in names(git(root, "ls-files", "-zs")):
        header, _, path = line.partition("\t")
        mode, commit, _ = header.split()
        if mode == _SUBMODULE_MODE:
            yield path, commit


def _fill_submodules(root: Path, users_root: Path) -> None:
    """Check out the submodules that the user has, from the user's copies, so that no network is needed."""
    for path, commit in _submodules(root):
        source = users_root / path
        if not is_repository(source) or not Repository(source).find(commit):
            continue
        if not is_repository(root / path):
            git(root, "clone", "-q", "--shared", "--no-checkout", "--", str(source), path)
        git(root / path, *NO_HOOKS, "checkout", "-q", "--force", "--detach", commit)
        _fill_submodules(root / path, source)


class Worktree:
    def __init__(self, repository: Repository, name: str, users_root: Path | None = None) -> None:
        """`users_root` is the user's checkout, if `repository` is another worktree's."""
        self.repository = repository
        self.users_root = users_root or repository.root
        self.name = name
        self.root = holder(name) / (repository.root.name or "root")
        self._unsaved = False

    @property
    def start(self) -> str:
        """The commit that the work builds on. Empty if the worktree is missing or incomplete."""
        with suppress(FileNotFoundError):
            return (holder(self.name) / _START_NOTE).read_text()
        return ""

    def _git(self, *args: str, stdin: bytes = b"", **variables: str) -> str:
        options = list(NO_HOOKS)
        if args[0] in ("commit-tree", "merge"):
            options += self.repository.fallback_identity
        output = git(self.root, *options, *args, stdin=stdin, env=self._env(**variables))
        return os.fsdecode(output).strip()

    def _git_with_own_index(self, *args: str, stdin: bytes = b"") -> str:
        """Run git with an index that is not the agent's."""
        return self._git(*args, stdin=stdin, GIT_INDEX_FILE=str(holder(self.name) / "index"))

    def _env(self, **variables: str) -> dict[str, str]:
        # Without GIT_DIR, git would use a repository further up if an agent had deleted .git.
        return {**environment(), "GIT_DIR": str(self.root / ".git"), **variables}

    def create(self, commit: str, branch: str, sealed: bool = False) -> None:
        """Check the commit out. A `sealed` worktree gets no branch or tag that is ahead of the commit."""
        places.remove_tree(self.root)
        refs = self._refs_to_copy(merged_into=commit if sealed else None)
        create_git_dir(self.root / ".git", self.repository.git_dir, refs, branch, commit, self.repository.identity())
        self.note_prepared(Prepared(str(self.root), str(self.users_root)))
        try:
            self.reset(commit)
        except GitError as error:
            cure = "Work in your own checkout instead, without --worktree."
            raise UsageError(f"Commit {commit[:10]} cannot be checked out in a worktree. {error} {cure}") from None
        self._note_start(commit)

    def _refs_to_copy(self, merged_into: str | None) -> list[str]:
        """List the repository's refs as lines of packed-refs, without the stash and our own branches."""
        options = ["--merged", merged_into] if merged_into else []
        listing = git_text(self.repository.root, "for-each-ref", "--format=%(objectname) %(refname)", *options)
        lines = []
        for line in listing.splitlines():
            _, _, ref = line.partition(" ")
            if not ref.startswith((f"refs/heads/{BRANCHES}", "refs/stash")):
                lines.append(line)
        return lines

    def _note_start(self, commit: str) -> None:
        places.write_whole(holder(self.name) / _START_NOTE, commit.encode())

    def reset(self, commit: str) -> None:
        self._git("reset", "-q", "--hard", "--no-recurse-submodules", commit)
        _fill_submodules(self.root, self.repository.root)

    def set_head(self, commit: str) -> None:
        """Make this commit the parent of the next commit, without changing any file."""
        self._git("update-ref", "--no-deref", "HEAD", commit)

    def bring(self, commit: str, paths: Collection[str]) -> None:
        """Check these files out from the commit, and delete those that the commit lacks."""
        for path in paths:
            file = self.root / path
            if _has_no_links(file.parent) and _is_file_or_link(file):  # a link could lead out of the worktree
                file.unlink()
        self._git_with_own_index("read-tree", commit)
        wanted = stored_in(self.root, commit).keys() & paths
        self._git_with_own_index("checkout-index", "-f", "-z", "--stdin", stdin=joined(wanted))

    def switch_to(self, commit: str) -> list[str]:
        """Check a later commit out, and list the files in which it differs from the start. Other files stay."""
        changed = list(Repository(self.root).changed_lines(self.start, commit))
        self.bring(commit, changed)
        for folder in filter(_has_no_links, {(self.root / path).parent for path in changed}):
            with suppress(OSError):  # as in git, a folder goes with its last file
                os.removedirs(folder)
        self._git("reset", "-q", "--mixed", commit)
        _fill_submodules(self.root, self.repository.root)
        return changed

    def merge(self, branches: Sequence[str]) -> None:
        """Merge the branches in turn, and make the result the starting commit."""
        if not branches:
            return
        for index, branch in enumerate(branches):
            self._merge_one(branch, already_merged=branches[:index])
        _fill_submodules(self.root, self.repository.root)
        self._note_start(self._git("rev-parse", "HEAD"))

    def _merge_one(self, branch: str, already_merged: Sequence[str]) -> None:
        options = ("-q", "--ff", "--no-edit", "--no-gpg-sign", "--no-verify-signatures")
        try:
            self._git("merge", *options, "-m", f"Merge {branch}", self.repository.commit(branch))
        except GitError:
            conflicts = conflicted_files(self.root)
            if not conflicts:
                raise
            cause = f"Branch {branch} conflicts with {listed(already_merged) or 'the start'} in {listed(conflicts)}."
            raise Blocked(f"{cause} The branches are kept: merge one into the other, then resume.") from None

    def _list_files(self, command: str, *args: str) -> set[str]:
        """List the files that a git command names, without nested repositories and the set-up's files."""
        output = git(self.root, command, "-z", *args, env=self._env())
        paths = {path for path in names(output) if not path.endswith("/")}
        setup_note = holder(self.name) / _SETUP_NOTE
        if setup_note.exists():
            paths.difference_update(names(setup_note.read_bytes()))
        return self.prepared.without_these(paths)

    @property
    def prepared(self) -> Prepared:
        return worktree_notes.read(holder(self.name))

    def note_prepared(self, prepared: Prepared) -> None:
        worktree_notes.write(holder(self.name), prepared)

    def note_the_setup(self) -> None:
        """Note the changes so far as the set-up's, so that they are nobody's work. Only the first call counts."""
        note = holder(self.name) / _SETUP_NOTE
        if not note.exists():
            places.write_whole(note, joined(self.differing() | self.ignored()))

    def add_to_the_setup(self, paths: Iterable[str]) -> None:
        note = holder(self.name) / _SETUP_NOTE
        places.write_whole(note, note.read_bytes() + joined(paths))

    def differing(self) -> set[str]:
        """List the files that differ from the starting commit, except ignored files, caches and the set-up's."""
        edited = self._list_files("diff", "--name-only", "--no-renames", "--ignore-submodules", self.start, "--")
        new = self._list_files("ls-files", "-o", "--exclude-standard", *(f"--exclude={cache}" for cache in CACHES))
        return edited | new

    def ignored(self) -> set[str]:
        """List the new files that git ignores, except caches, build folders and the set-up's."""
        excludes = [f"--exclude={folder}" for folder in TOOLS_OWN]
        untracked = self._list_files("ls-files", "-o", *excludes)
        if not untracked:
            return set()
        not_ignored = self._list_files("ls-files", "-o", "--exclude-standard")
        return untracked - not_ignored

    def changed_copies(self) -> list[str]:
        """List the copies of the user's ignored files that were changed here, except those in build folders."""
        changed = self.prepared.changed_copies()
        return [path for path in changed if not _is_in_a_tools_folder(path)]

    def set_ignored_aside(self, work: Collection[str], folder: Path) -> list[str]:
        """Move the new and changed files that no branch will hold into that folder, and list them."""
        ignored = sorted(self.ignored().difference(work).union(self.changed_copies()))
        for path in ignored:
            _move(path, self.root, folder)
        return ignored

    def bring_ignored_back(self, folder: Path) -> None:
        """Undo `set_ignored_aside`, except for files whose place is taken or that git no longer ignores."""
        movable = []
        for file in folder.rglob("*"):
            path = file.relative_to(folder)
            target = self.root / path
            # The set-up may have turned a folder above the target into a link to somewhere else.
            if _is_file_or_link(file) and _has_no_links(target) and not os.path.lexists(target):
                movable.append(f"./{path}")
        for ignored_path in self._check_ignore(movable):
            with suppress(OSError):
                _move(ignored_path, folder, self.root)

    def _check_ignore(self, paths: Iterable[str]) -> list[str]:
        env = self._env(GIT_LITERAL_PATHSPECS="0")
        with suppress(GitError):  # git fails if it ignores none of the paths
            return names(git(self.root, "check-ignore", "-z", "--stdin", stdin=joined(paths), env=env))
        return []

    def unsnapshotted(self, known: Collection[str]) -> set[str]:
        """List work that no round's changes show: tracked files that the check rewrote, forced adds, large files."""
        unknown = self.differing().difference(known)
        if not unknown:
            return set()
        tracked = self._list_files("ls-files")
        work = set()
        for path in unknown:
            file = self.root / path
            if os.path.lexists(file) and (path in tracked or file.lstat().st_size > MOST_BYTES):
                work.add(path)
        return work

    def own_commits(self) -> int:
        return int(git_try(self.root, "rev-list", "--count", f"{self.start}..HEAD") or 0)

    def commit(self, paths: Iterable[str], message: str) -> str:
        """Commit the starting commit's tree with these files as they are now, on top of the agent's own commits.

        What the agent staged, or told git to overlook, makes no difference. If nothing changes, no commit is made.
        """
        paths = sorted(self.prepared.without_these(paths))
        if nested := in_nested_repositories(self.root, paths):
            raise GitError(f"a nested repository holds {listed(nested)}")
        present = [path for path in as_spelled(self.root, paths) if _is_file_or_link(self.root / path)]
        self._git_with_own_index("read-tree", self.start)
        self._git_with_own_index("update-index", "-z", "--force-remove", "--stdin", stdin=joined(paths))
        self._git_with_own_index("update-index", "-z", "--add", "--stdin", stdin=joined(present))
        tree = self._git_with_own_index("write-tree")
        keeps_its_commits = _is_ancestor(self.root, self.start, "HEAD") and not self._has_the_users_files("HEAD")
        tip = "HEAD" if keeps_its_commits else self.start
        parent, parents_tree = self._git("rev-parse", tip, f"{tip}^{{tree}}").split()
        if tree == parents_tree:
            return parent
        return self._commit_tree(tree, parent, message)

    def _has_the_users_files(self, commit: str) -> bool:
        """Whether the agent has committed a copy of an ignored file, such as .env, on the way to this commit."""
        prepared = self.prepared
        if not (prepared.copies or prepared.packages):
            return False
        options = ("-z", "-m", "--format=", "--name-only", "--no-renames", "--no-show-signature")
        committed = set(names(git(self.root, "log", *options, f"{self.start}..{commit}", env=self._env())))
        return prepared.without_these(committed) != committed

    def commit_with(self, path: str, content: bytes | None, parent: str, message: str) -> str:
        """Commit the starting commit's tree on `parent`, with one file replaced, or removed if `content` is None."""
        self._git_with_own_index("read-tree", self.start)
        if content is None:
            self._git_with_own_index("update-index", "--force-remove", "--", path)
        else:
            blob = self._git("hash-object", "-w", "--stdin", stdin=content)
            mode, _, _ = self._git("ls-tree", parent, "--", path).partition(" ")
            self._git_with_own_index("update-index", "--add", "--replace", "--cacheinfo", mode or REGULAR, blob, path)
        return self._commit_tree(self._git_with_own_index("write-tree"), parent, message)

    def _commit_tree(self, tree: str, parent: str, message: str) -> str:
        masked_message = mask_text(message).encode(errors="replace")
        return self._git("commit-tree", "-p", parent, tree, stdin=masked_message)

    def publish(self, commit: str, branch: str) -> None:
        """Put the commit on a branch of the repository. Commits that the branch would lose are kept aside."""
        self.repository.keep_lost_commits(branch, commit, self.root)
        self._git("update-ref", "refs/published", commit)
        options = ("-q", "--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--no-recurse-submodules", "--no-prune")
        refspec = f"+refs/published:refs/heads/{branch}"
        settings = (*NO_HOOKS, "-c", "protocol.file.allow=always")
        git(self.repository.root, *settings, "fetch", *options, str(self.root), refspec)

    def publish_strays(self, branch: str) -> list[str]:
        """Publish the commits that only another branch of this worktree holds, or its stash. Returns the branches."""
        published = []
        for commit in self._tips_and_stashes():
            if not (self.repository.find(commit) or self._has_the_users_files(commit)):
                aside = _aside_branch(branch, commit)
                self.publish(commit, aside)
                published.append(aside)
        return published

    def _tips_and_stashes(self) -> Iterator[str]:
        # Refs that were made here are files. The refs that came from the repository are packed.
        git_dir = self.root / ".git"
        for ref_file in sorted((git_dir / "refs" / "heads").rglob("*")):
            if ref_file.is_file() and ref_file.suffix != ".lock":
                yield ref_file.read_text().strip()
        if (git_dir / "refs" / "stash").is_file():
            yield from self._git("rev-list", "--walk-reflogs", "refs/stash").split()

    @contextmanager
    def saving(self, branch: str) -> Iterator[None]:
        """Wrap the saving of the work. If that fails, `remove` keeps the worktree."""
        self._unsaved = True
        try:
            yield
        except (GitError, OSError) as error:
            cure = f"It stays in {holder(self.name)}: take what you need, then delete that folder."
            raise GitError(f"The work could not be put on {branch} ({error}). {cure}") from None
        self._unsaved = False

    def remove(self) -> None:
        if not self._unsaved:
            remove(self.name)
