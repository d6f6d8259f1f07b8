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

from untilgreen.system import Journal, Repository, Workspace, places
from untilgreen.system.git import worktrees
from untilgreen.system.git.commands import git, git_text, git_try

_STAY_BEHIND = ("sessions", "remarks", "process", "stop")  # in a run's folder


class Parcel(Struct, frozen=True):
    refs: dict[str, str]  # each one's object
    bundle: bytes  # empty if the receiver has every commit
    shallow: bytes  # where the history is cut off
    runs: bytes  # a zip archive
    folders: tuple[str, ...]  # the sender's, which its journals name


def refs_in(repository: Repository, *which: str) -> dict[str, str]:
    listing = git_text(repository.root, "for-each-ref", "--format=%(refname) %(objectname)", *which)
    return dict(line.rsplit(" ", 1) for line in listing.split("\n") if line)


def pack(repository: Repository, refs: dict[str, str], runs: Iterable[str], known: str | None = None) -> Parcel:
    """`known` is a commit that the receiver has."""
    cut = repository.git_dir / "shallow"
    shallow = cut.read_bytes() if cut.exists() else b""
    return Parcel(refs, _bundle(repository, refs, shallow, known), shallow, _archive(runs), _our_folders())


def new_repository(root: Path, like: str, shallow: bytes) -> Repository:
    """Make an empty repository, for commits that are named `like` this one."""
    root.mkdir(parents=True, exist_ok=True)
    git(root, "init", "-q", "--template=", *(["--object-format=sha256"] if len(like) == 64 else []))
    if shallow:
        (root / ".git" / "shallow").write_bytes(shallow)
    return Repository(root)


def set_refs(repository: Repository, refs: Mapping[str, str]) -> None:
    updates = "".join(f"update {ref} {found}\n" for ref, found in refs.items())
    git(repository.root, "-c", f"core.hooksPath={os.devnull}", "update-ref", "--stdin", stdin=os.fsencode(updates))


def _bundle(repository: Repository, refs: dict[str, str], shallow: bytes, known: str | None) -> bytes:
    if not refs:
        return b""
    with tempfile.TemporaryDirectory() as folder:  # a bundle is made of refs, and the user's are only read
        lender = new_repository(Path(folder), next(iter(refs.values())), shallow)
        (lender.git_dir / "objects/info/alternates").write_bytes(os.fsencode(f"{repository.git_dir}/objects\n"))
        set_refs(lender, refs)
        wanted = ["--all", *([f"^{known}"] if known else [])]
        has_news = git_try(lender.root, "rev-list", "-1", *wanted)
        return git(lender.root, "bundle", "create", "-q", "-", *wanted) if has_news else b""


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
        for journal in (journal for journal in map(Journal, runs) if journal.path.exists()):
            for kind, folder in _folders_of(journal, journal.started.root).items():
                for path in folder.rglob("*"):
                    if _travels(path, inner := path.relative_to(folder), kind):
                        archive.write(path, f"{journal.run}/{kind}/{inner}")
    return packed.getvalue()


def _travels(path: Path, inner: Path, kind: str) -> bool:
    is_plain = (path.is_file() or path.is_dir()) and not path.is_symlink() and str(inner).isprintable()
    return is_plain and not (kind == "run" and inner.parts[0] in _STAY_BEHIND)


def take_runs(parcel: Parcel, attempt: str) -> None:
    """Put the attempt's runs in our state folder, as if they had been made here."""
    with tempfile.TemporaryDirectory(dir=places.private_folder("cluster")) as folder:
        with ZipFile(io.BytesIO(parcel.runs)) as archive:  # which writes no link, and nothing outside the folder
            for member in archive.infolist():
                os.chmod(archive.extract(member, folder), member.external_attr >> 16 & 0o777 | 0o600)
        for run in (run for run in Path(folder).iterdir() if f"{run.name}-".startswith(f"{attempt}-")):
            root = _settle(run / "run" / "journal.jsonl", parcel.folders)
            for kind, target in _folders_of(Journal(run.name), root).items():
                if (run / kind).is_dir():
                    places.private_folder(target.parent.name)
                    places.remove_tree(target)
                    shutil.move(run / kind, target)
                    target.chmod(0o700)


def _settle(journal: Path, theirs: tuple[str, ...]) -> str:
    """Make a journal name our folders, and no conversation, since that stays with its agent. Returns its root."""
    ours = {json.dumps(old)[1:-1]: json.dumps(new)[1:-1] for old, new in zip(theirs, _our_folders(), strict=True)}
    moved = re.sub("|".join(map(re.escape, ours)), lambda found: ours[found[0]], journal.read_text())
    records = [json.loads(line) for line in moved.split("\n")[:-1]]
    records = [record | {"session": None} if record["type"] == "worked" else record for record in records]
    journal.write_text("".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records))
    return str(records[0]["root"])
