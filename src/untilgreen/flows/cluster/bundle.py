"""What travels between machines: commits as a git bundle, and runs with their logs and snapshots."""

import io
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from msgspec import Struct

from untilgreen.core import UsageError
from untilgreen.system import Journal, Repository, Workspace, places
from untilgreen.system.git import worktrees
from untilgreen.system.git.commands import git, git_text, git_try

_STAY_BEHIND = ("sessions", "remarks", "process", "stop")  # in a run's folder


class Parcel(Struct, frozen=True):
    refs: dict[str, str]  # the object id of each ref
    bundle: bytes  # empty if the receiver has every commit
    shallow: bytes  # git's `shallow` file, which says where the history is cut off
    runs: bytes  # a zip archive
    folders: tuple[str, ...]  # the sender's worktree and state folders, which its journals name


def refs_in(repository: Repository, *which: str) -> dict[str, str]:
    listing = git_text(repository.root, "for-each-ref", "--format=%(refname) %(objectname)", *which)
    return dict(line.rsplit(" ", 1) for line in listing.split("\n") if line)


def pack_for_a_worker(repository: Repository, base: str, branches: Iterable[str], run: str) -> Parcel:
    """Pack the base with its history and tags, the branches that build on it, and the attempt's run so far.

    A partial clone lacks the files of earlier commits, so its history is cut off at the base.
    """
    refs = {"refs/heads/base": base, **refs_in(repository, *branches)}
    if _is_partial(repository):
        refs |= refs_in(repository, "--points-at", base, "refs/tags")
        shallow = f"{base}\n".encode()
    else:
        refs |= refs_in(repository, "--merged", base, "refs/tags")
        shallow = _shallow_file(repository)
    return Parcel(refs, _bundle(repository, refs, shallow, None), shallow, _archive([run]), _our_folders())


def pack_the_result(repository: Repository, refs: dict[str, str], runs: Iterable[str], base: str) -> Parcel:
    """Pack the refs and the runs. The receiver has the base, so its history is left out."""
    shallow = _shallow_file(repository)
    return Parcel(refs, _bundle(repository, refs, shallow, base), shallow, _archive(runs), _our_folders())


def _shallow_file(repository: Repository) -> bytes:
    file = repository.git_dir / "shallow"
    return file.read_bytes() if file.exists() else b""


def _is_partial(repository: Repository) -> bool:
    return any((repository.git_dir / "objects" / "pack").glob("*.promisor"))


def require_sendable(repository: Repository, base: str) -> None:
    """Refuse a partial clone that lacks files of the base itself, as a sparse one does."""
    if not _is_partial(repository):
        return
    objects = git_text(repository.root, "rev-list", "--objects", "--no-walk", "--missing=print", base)
    if re.search(r"(?m)^\?", objects):
        cause = f"This is a partial clone that lacks files of commit {base[:10]}, so it cannot be sent to workers."
        raise UsageError(f"{cause} Fetch them with `git archive {base[:10]} > /dev/null`, or drop --cluster.")


def new_repository(root: Path, like: str, shallow: bytes) -> Repository:
    """Make an empty repository that uses the same hash function as the object id `like`."""
    root.mkdir(parents=True, exist_ok=True)
    object_format = ["--object-format=sha256"] if len(like) == 64 else []
    git(root, "init", "-q", "--template=", *object_format)
    if shallow:
        (root / ".git" / "shallow").write_bytes(shallow)
    return Repository(root)


def set_refs(repository: Repository, refs: Mapping[str, str]) -> None:
    updates = "".join(f"update {ref} {found}\n" for ref, found in refs.items())
    git(repository.root, "-c", f"core.hooksPath={os.devnull}", "update-ref", "--stdin", stdin=os.fsencode(updates))


def _bundle(repository: Repository, refs: dict[str, str], shallow: bytes, known: str | None) -> bytes:
    if not refs:
        return b""
    # A bundle is made from refs. The user's refs must not change, so a scratch repository borrows the objects.
    with tempfile.TemporaryDirectory() as folder:
        any_object = next(iter(refs.values()))
        scratch = new_repository(Path(folder), any_object, shallow)
        alternates = scratch.git_dir / "objects/info/alternates"
        alternates.write_bytes(os.fsencode(f"{repository.git_dir}/objects\n"))
        set_refs(scratch, refs)
        wanted = ["--all", f"^{known}"] if known else ["--all"]
        has_new_commits = git_try(scratch.root, "rev-list", "-1", *wanted)
        return git(scratch.root, "bundle", "create", "-q", "-", *wanted) if has_new_commits else b""


def take_commits(parcel: Parcel, repository: Repository) -> None:
    """Add the objects. No ref is moved."""
    if parcel.bundle:
        with tempfile.NamedTemporaryFile() as file:
            Path(file.name).write_bytes(parcel.bundle)
            git(repository.root, "bundle", "unbundle", file.name)


def _our_folders() -> tuple[str, ...]:
    return f"{worktrees.holder('any').parent}/", f"{places.state_dir()}/"


def _folders_of(journal: Journal, root: str) -> dict[str, Path]:
    return {"logs": journal.logs, "workspace": Workspace(Path(root)).folder, "run": journal.folder}


def _archive(runs: Iterable[str]) -> bytes:
    packed = io.BytesIO()
    with ZipFile(packed, "w", ZIP_DEFLATED, strict_timestamps=False) as archive:
        for journal in map(Journal, runs):
            if journal.path.exists():
                _add_run(archive, journal)
    return packed.getvalue()


def _add_run(archive: ZipFile, journal: Journal) -> None:
    for kind, folder in _folders_of(journal, journal.started.root).items():
        for path in folder.rglob("*"):
            inner = path.relative_to(folder)
            stays_behind = kind == "run" and inner.parts[0] in _STAY_BEHIND
            if _is_ordinary(path) and str(inner).isprintable() and not stays_behind:
                archive.write(path, f"{journal.run}/{kind}/{inner}")


def _is_ordinary(path: Path) -> bool:
    return (path.is_file() or path.is_dir()) and not path.is_symlink()


def take_runs(parcel: Parcel, attempt: str) -> None:
    """Put the attempt's runs in our state folder, as if they had been made here."""
    with tempfile.TemporaryDirectory(dir=places.private_folder("cluster")) as folder:
        with ZipFile(io.BytesIO(parcel.runs)) as archive:  # ZipFile writes no link, and nothing outside the folder
            for member in archive.infolist():
                permissions = (member.external_attr >> 16) & 0o777  # ZipFile stores them, but does not restore them
                os.chmod(archive.extract(member, folder), permissions | 0o600)
        for run in Path(folder).iterdir():
            if run.name == attempt or run.name.startswith(f"{attempt}-"):
                _install_run(run, parcel.folders)


def _install_run(unpacked: Path, senders_folders: tuple[str, ...]) -> None:
    root = _localise_journal(unpacked / "run" / "journal.jsonl", senders_folders)
    for kind, target in _folders_of(Journal(unpacked.name), root).items():
        if (unpacked / kind).is_dir():
            places.private_folder(target.parent.name)
            places.remove_tree(target)
            shutil.move(unpacked / kind, target)
            target.chmod(0o700)


def _localise_journal(journal: Path, senders_folders: tuple[str, ...]) -> str:
    """Replace the sender's folders in a journal with ours, and return the root of the run's workspace."""
    replacements = {}
    for theirs, ours in zip(senders_folders, _our_folders(), strict=True):
        replacements[_as_in_json(theirs)] = _as_in_json(ours)
    pattern = "|".join(map(re.escape, replacements))
    content = re.sub(pattern, lambda found: replacements[found[0]], journal.read_text())
    records = [json.loads(line) for line in content.split("\n")[:-1]]
    for record in records:
        if record["type"] == "worked":
            record["session"] = None  # the conversation stays on the agent's machine
    journal.write_text("".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records))
    return str(records[0]["root"])


def _as_in_json(text: str) -> str:
    """Escape the text as it appears between the quotes of a JSON string."""
    return json.dumps(text)[1:-1]
