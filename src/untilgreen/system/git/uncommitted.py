"""Store the user's uncommitted work as a commit, without touching their index, their branch or their files."""

import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path

from untilgreen.system.git.commands import environment, git, joined
from untilgreen.system.git.worktrees import Repository

SUBJECT = "Uncommitted work from before the run"
Version = tuple[str, bytes]  # a file's mode and content


def commit(
    repository: Repository,
    head: str,
    paths: Collection[str],
    instead: Mapping[str, Version],
    objects: Path | None = None,
) -> str:
    """Commit these paths as they are on disk, on top of `head`. The files of `instead` get those versions.

    Returns `head` if that changes nothing. With `objects`, a worktree's object store, the repository gains nothing.
    """
    with tempfile.TemporaryDirectory() as folder:
        env = {**environment(), "GIT_INDEX_FILE": str(Path(folder, "index"))}
        if objects:
            env["GIT_OBJECT_DIRECTORY"] = str(objects)

        def run(*args: str, stdin: bytes = b"") -> str:
            options = ("-c", "core.splitIndex=false", *repository.fallback_identity)
            return git(repository.root, *options, *args, stdin=stdin, env=env).decode().strip()

        run("read-tree", head)
        run("update-index", "-z", "--force-remove", "--stdin", stdin=joined(paths))
        present = [path for path in paths if _is_a_file(repository.root / path)]
        run("update-index", "-z", "--add", "--replace", "--stdin", stdin=joined(present))
        for path, (mode, content) in instead.items():
            blob = run("hash-object", "-w", "--stdin", f"--path={path}", stdin=content)
            run("update-index", "--add", "--replace", "--cacheinfo", mode, blob, path)
        tree = run("write-tree")
        if tree == run("rev-parse", f"{head}^{{tree}}"):
            return head
        return run("commit-tree", "--no-gpg-sign", "-p", head, "-m", SUBJECT, tree)


def _is_a_file(path: Path) -> bool:
    return path.is_symlink() or path.is_file()
