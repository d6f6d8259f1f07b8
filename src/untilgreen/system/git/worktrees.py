"""Worktrees: temporary checkouts that borrow a repository's objects and settings, but have refs of their own.

Those of `git worktree` share refs and the stash, so parallel agents could see each other's commits, or move the
user's branches and tags. From these nothing reaches the repository but the branches that we publish.
"""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from untilgreen.core import Blocked, UsageError, listed, one_line
from untilgreen.system import places
from untilgreen.system.git.commands import GitError, environment, git, git_text, git_try, joined, names, stored_in
from untilgreen.system.git.snapshot_scope import MOST_BYTES, as_spelled
from untilgreen.system.git.snapshots import CACHES
from untilgreen.system.secrets import mask_text
from untilgreen.system.workspace import is_repository

BRANCHES = "loop/"
_START = "start"
_OF_THE_SETUP = "setup"
TOOLS_OWN = (*CACHES, "*venv/", ".tox/", ".nox/", ".gradle/", ".next/", "*.egg-info/", "build/", "dist/", "target/")
MOST_TO_SET_ASIDE = 500  # ignored files, for one check; more than that are a tool's output
_GITS_OWN = (
    r"[A-Z_]+(\..*)?|objects|refs|reftable|packed-refs|logs|info|shallow|config.*|.*index.*|worktrees|modules"
    r"|rebase-.*|sequencer|rr-cache|gc\..*|fsmonitor.*|commondir|gitdir|.*\.lock"
)
_NO_HOOKS = ("-c", f"core.hooksPath={os.devnull}")
_STAND_IN = ("-c", "user.name=untilgreen", "-c", "user.email=untilgreen@localhost")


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
        """Read a file of a commit, if there are both."""
        with suppress(GitError):
            return git(self.root, "cat-file", "blob", f"{commit}:{path}")
        return None

    def changed_lines(self, before: str, after: str) -> dict[str, int]:
        """Count the lines that are added and removed in each file. A binary or an empty one counts as one."""
        rows = names(git(self.root, "diff-tree", "-r", "-z", "--numstat", "--no-renames", before, after))
        counts = (row.split("\t", 2) for row in rows)
        return {path: 1 if added == "-" else int(added) + int(removed) or 1 for added, removed, path in counts}

    def dirty_files(self) -> list[str]:
        """List whatever differs from HEAD: staged, unstaged or untracked."""
        return [line[3:] for line in names(git(self.root, "status", "--porcelain", "-z", "-uall", "--no-renames"))]

    def move(self, branch: str, commit: str) -> None:
        """Put a commit that it has on one of our branches. Work that the branch would lose goes to one beside it."""
        tip = self.find(f"refs/heads/{branch}")
        if tip and git_try(self.root, "merge-base", "--is-ancestor", tip, commit) is None:
            git(self.root, *_NO_HOOKS, "update-ref", f"refs/heads/{branch}.aside-{tip[:7]}", tip)
        git(self.root, *_NO_HOOKS, "update-ref", f"refs/heads/{branch}", commit)

    def require_unused(self, branch: str) -> None:
        """Refuse a branch that is checked out: publishing would move it under the user's feet."""
        if folder := git_text(self.root, "for-each-ref", "--format=%(worktreepath)", f"refs/heads/{branch}").strip():
            raise UsageError(f"A branch of this run is checked out in {folder}. Switch to another one there first.")

    @cached_property
    def identity(self) -> tuple[str, ...]:
        return () if git_try(self.root, "var", "GIT_COMMITTER_IDENT") else _STAND_IN


def branch_name(run: str, part: str = "") -> str:
    return f"{BRANCHES}{run}.{part}" if part else BRANCHES + run


def all_names() -> list[str]:
    return sorted(name for name in os.listdir(places.private_folder("worktrees")) if not name.startswith("."))


def holder(name: str) -> Path:
    """Find the folder around a worktree, which also holds our notes on it."""
    return Path(os.path.realpath(places.private_folder("worktrees"))) / name


def remove(name: str) -> None:
    (holder(name) / _START).unlink(missing_ok=True)  # so that what a kill leaves of it is never saved as work
    for parent, folders, _ in os.walk(holder(name)):  # Go, for one, makes its folders read-only
        for path in (Path(parent, folder) for folder in folders):
            if not (path.is_symlink() or os.access(path, os.W_OK | os.X_OK | os.R_OK)):
                path.chmod(0o700)
    places.remove_tree(holder(name))


def in_nested_repositories(root: Path, paths: Iterable[str]) -> list[str]:
    return [path for path in paths if any(is_repository(root / folder) for folder in Path(path).parents[:-1])]


def _move(path: str, source: Path, target: Path) -> None:
    (target / path).parent.mkdir(parents=True, exist_ok=True)
    os.replace(source / path, target / path)


def _fill_submodules(root: Path, users: Path) -> None:
    """Check out the submodules that the user has, from their copies, so that no network is needed."""
    if not (root / ".gitmodules").exists():
        return
    for header, _, path in (line.partition("\t") for line in names(git(root, "ls-files", "-zs"))):
        mode, commit, _ = header.split()
        if mode == "160000" and is_repository(users / path) and Repository(users / path).find(commit):
            if not is_repository(root / path):
                git(root, "clone", "-q", "--shared", "--no-checkout", "--", str(users / path), path)
            git(root / path, *_NO_HOOKS, "checkout", "-q", "--force", "--detach", commit)
            _fill_submodules(root / path, users / path)


class Worktree:
    def __init__(self, repository: Repository, name: str) -> None:
        self.repository, self.name = repository, name
        self.root = holder(name) / (repository.root.name or "root")
        self._unsaved = False

    @property
    def start(self) -> str:
        """The commit that its work builds on. Empty unless the worktree is there, and whole."""
        with suppress(FileNotFoundError):
            return (holder(self.name) / _START).read_text()
        return ""

    def _git(self, *args: str, stdin: bytes = b"", **variables: str) -> str:
        settings = (*_NO_HOOKS, *self.repository.identity) if args[0] in ("commit-tree", "merge") else _NO_HOOKS
        return os.fsdecode(git(self.root, *settings, *args, stdin=stdin, env=self._env(**variables))).strip()

    def _env(self, **variables: str) -> dict[str, str]:
        # Named, because git would look for a repository further up if an agent had deleted this one.
        return {**environment(), "GIT_DIR": str(self.root / ".git"), **variables}

    def create(self, commit: str, branch: str, sealed: bool = False) -> None:
        """Check the commit out. A `sealed` worktree is told of no branch or tag that is ahead of the commit."""
        source, own = self.repository.git_dir, self.root / ".git"
        places.remove_tree(self.root)
        which = ["--merged", commit] if sealed else []
        listing = git_text(self.repository.root, "for-each-ref", "--format=%(objectname) %(refname)", *which)
        hidden = (f" refs/heads/{BRANCHES}", " refs/stash")
        refs = [line for line in listing.splitlines() if not any(name in line for name in hidden)]
        included = str(source / "config").replace("\\", "\\\\").replace('"', '\\"')
        sha256 = "repositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n" if len(commit) == 64 else ""
        files = {
            "config": f'[include]\npath = "{included}"\n[core]\nbare = false\nsparsecheckout = false\n'
            f"fsmonitor = false\n{sha256 or 'repositoryformatversion = 0'}\n[gc]\nauto = 0\n",
            "objects/info/alternates": f"{source / 'objects'}\n",
            "packed-refs": "".join(f"{line}\n" for line in refs),
            f"refs/heads/{branch}": f"{commit}\n",
            "HEAD": f"ref: refs/heads/{branch}\n",
        }
        for name in ("shallow", "info/exclude", "info/attributes"):
            with suppress(OSError):
                files[name] = os.fsdecode((source / name).read_bytes())
        for name, content in files.items():
            (own / name).parent.mkdir(parents=True, exist_ok=True)
            (own / name).write_bytes(os.fsencode(content))
        for name in os.listdir(source):  # hooks, and what filters keep there, such as lfs or git-crypt's keys
            if not re.fullmatch(_GITS_OWN, name):
                (own / name).symlink_to(source / name)
        try:
            self.reset(commit)
        except GitError as error:
            cure = "Work in your own checkout instead, without --worktree."
            raise UsageError(f"Commit {commit[:10]} cannot be checked out in a worktree. {error} {cure}") from None
        places.write_whole(holder(self.name) / _START, commit.encode())

    def reset(self, commit: str) -> None:
        self._git("reset", "-q", "--hard", "--no-recurse-submodules", commit)
        _fill_submodules(self.root, self.repository.root)

    def set_head(self, commit: str) -> None:
        """Have the next commit build on this one. No file changes."""
        self._git("update-ref", "--no-deref", "HEAD", commit)

    def bring(self, commit: str, paths: Collection[str]) -> None:
        """Make these files what they are in the commit, which may lack some of them."""
        index = str(holder(self.name) / "index")
        for file in (self.root / path for path in paths):
            is_inside = os.path.realpath(file.parent) == str(file.parent)  # no link leads out of the worktree
            if is_inside and (file.is_symlink() or file.is_file()):
                file.unlink()
        self._git("read-tree", commit, GIT_INDEX_FILE=index)
        wanted = stored_in(self.root, commit).keys() & paths
        self._git("checkout-index", "-f", "-z", "--stdin", stdin=joined(wanted), GIT_INDEX_FILE=index)

    def merge(self, branches: Sequence[str]) -> None:
        for at, branch in enumerate(branches):
            plainly = ("--ff", "--no-edit", "--no-gpg-sign", "--no-verify-signatures")
            try:
                self._git("merge", "-q", *plainly, "-m", f"Merge {branch}", self.repository.commit(branch))
            except GitError:
                if not (files := names(git(self.root, "diff", "-z", "--name-only", "--diff-filter=U"))):
                    raise
                cause = f"Branch {branch} conflicts with {listed(branches[:at]) or 'the start'} in {listed(files)}."
                raise Blocked(f"{cause} The branches are kept: merge one into the other, then resume.") from None
        if branches:
            _fill_submodules(self.root, self.repository.root)
            places.write_whole(holder(self.name) / _START, self._git("rev-parse", "HEAD").encode())

    def _listed(self, command: str, *args: str) -> set[str]:
        """List the files that git names, less the set-up's."""
        note = holder(self.name) / _OF_THE_SETUP
        paths = {path for path in names(git(self.root, command, "-z", *args, env=self._env())) if path[-1] != "/"}
        return paths.difference(names(note.read_bytes())) if note.exists() else paths

    def note_the_setup(self) -> None:
        """Note that what is here now is nobody's work, unless work was begun before."""
        if not (note := holder(self.name) / _OF_THE_SETUP).exists():
            places.write_whole(note, joined(self.differing() | self.ignored()))

    def differing(self) -> set[str]:
        """List the files that are not as in the starting commit, less ignored ones, caches and the set-up's."""
        edited = self._listed("diff", "--name-only", "--no-renames", "--ignore-submodules", self.start, "--")
        new = self._listed("ls-files", "-o", "--exclude-standard", *(f"--exclude={cache}" for cache in CACHES))
        return edited | new

    def ignored(self) -> set[str]:
        """List the new files that git ignores, less caches, build folders and the set-up's."""
        found = self._listed("ls-files", "-o", *(f"--exclude={folder}" for folder in TOOLS_OWN))
        return found and found - self._listed("ls-files", "-o", "--exclude-standard")

    def set_ignored_aside(self, work: Collection[str], folder: Path) -> list[str]:
        """Move the new files that no branch will hold into that folder, and list them."""
        ignored = sorted(self.ignored().difference(work))
        for path in ignored:
            _move(path, self.root, folder)
        return ignored

    def bring_ignored_back(self, folder: Path) -> None:
        """Move them back, unless their place is taken or git no longer ignores them."""
        kept = [str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_symlink() or path.is_file()]
        # The set-up may have made a folder on the way a link to somewhere else.
        direct = [path for path in kept if os.path.realpath(self.root / path) == str(self.root / path)]
        asked = joined(f"./{path}" for path in direct if not os.path.lexists(self.root / path))
        env = self._env(GIT_LITERAL_PATHSPECS="0")
        with suppress(GitError):  # its way to say none
            for path in names(git(self.root, "check-ignore", "-z", "--stdin", stdin=asked, env=env)):
                with suppress(OSError):
                    _move(path, folder, self.root)

    def unsnapshotted(self, known: Collection[str]) -> set[str]:
        """List work that no round's changes show: tracked files that the check rewrote, forced adds, large files."""
        found = self.differing().difference(known)
        tracked = self._listed("ls-files") if found else set()
        there = (path for path in found if os.path.lexists(self.root / path))
        return {path for path in there if path in tracked or os.lstat(self.root / path).st_size > MOST_BYTES}

    def own_commits(self) -> int:
        return int(git_try(self.root, "rev-list", "--count", f"{self.start}..HEAD") or 0)

    def commit(self, paths: Iterable[str], message: str) -> str:
        """Commit these files as they are now, over the starting commit's, on top of the commits that were made here.

        It has an index of its own: what the agent staged, or told git to overlook, makes no difference.
        """
        paths, index = sorted(paths), str(holder(self.name) / "index")
        if nested := in_nested_repositories(self.root, paths):
            raise GitError(f"a nested repository holds {listed(nested)}")
        there = as_spelled(self.root, paths)
        present = [path for path in there if os.path.islink(self.root / path) or os.path.isfile(self.root / path)]
        self._git("read-tree", self.start, GIT_INDEX_FILE=index)
        self._git("update-index", "-z", "--force-remove", "--stdin", stdin=joined(paths), GIT_INDEX_FILE=index)
        self._git("update-index", "-z", "--add", "--stdin", stdin=joined(present), GIT_INDEX_FILE=index)
        tree = self._git("write-tree", GIT_INDEX_FILE=index)
        went_on = git_try(self.root, "merge-base", "--is-ancestor", self.start, "HEAD") is not None
        tip = "HEAD" if went_on else self.start
        parent, parents_tree = self._git("rev-parse", tip, f"{tip}^{{tree}}").split()
        text = mask_text(message).encode(errors="replace")
        return parent if tree == parents_tree else self._git("commit-tree", "-p", parent, tree, stdin=text)

    def commit_with(self, path: str, content: bytes | None, parent: str, message: str) -> str:
        """Make one commit on `parent` of the starting commit's files, with this one replaced or removed."""
        index = str(holder(self.name) / "index")
        self._git("read-tree", self.start, GIT_INDEX_FILE=index)
        if content is None:
            self._git("update-index", "--force-remove", "--", path, GIT_INDEX_FILE=index)
        else:
            blob = self._git("hash-object", "-w", "--stdin", stdin=content)
            mode = self._git("ls-tree", parent, "--", path)[:6] or "100644"
            self._git("update-index", "--add", "--replace", "--cacheinfo", mode, blob, path, GIT_INDEX_FILE=index)
        tree = self._git("write-tree", GIT_INDEX_FILE=index)
        return self._git("commit-tree", "-p", parent, tree, stdin=mask_text(message).encode(errors="replace"))

    def publish(self, commit: str, branch: str) -> None:
        """Put the commit on a branch of the repository. Work that the branch would lose goes to one beside it."""
        tip = self.repository.find(f"refs/heads/{branch}")
        if tip and git_try(self.root, "merge-base", "--is-ancestor", tip, commit) is None:
            git(self.repository.root, *_NO_HOOKS, "update-ref", f"refs/heads/{branch}.aside-{tip[:7]}", tip)
        self._git("update-ref", "refs/published", commit)
        quietly = ("-q", "--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--no-recurse-submodules", "--no-prune")
        source = (str(self.root), f"+refs/published:refs/heads/{branch}")
        git(self.repository.root, *_NO_HOOKS, "-c", "protocol.file.allow=always", "fetch", *quietly, *source)

    def publish_strays(self, branch: str) -> list[str]:
        """Publish the commits that only another branch of this worktree holds, or its stash. Returns the branches."""
        refs, published = self.root / ".git" / "refs", []
        for path in filter(Path.is_file, [*sorted((refs / "heads").rglob("*")), refs / "stash"]):  # others are packed
            commit = path.read_text().strip()
            if path.suffix != ".lock" and not self.repository.find(commit):
                published.append(f"{branch}.aside-{commit[:7]}")
                self.publish(commit, published[-1])
        return published

    @contextmanager
    def saving(self, branch: str) -> Iterator[None]:
        """Spare the folder if what is done inside fails."""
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
