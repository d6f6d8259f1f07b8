"""Take the traces of hidden tests out of sight: the writer's logs and conversation, and what tools have cached.

Each file is compressed into the run's own folder, where no search for text finds it and a sandbox hides it.
"""

import gzip
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from untilgreen import agents
from untilgreen.engine.run import Run
from untilgreen.system.git import overlay

_PACKAGES = ("node_modules", ".venv", "venv", ".tox", ".nox", ".git")
_CACHES_AMONG_PACKAGES = ("node_modules/.cache", "node_modules/.vite")
_LARGEST_SEARCHED = 20 * 2**20


def seal(run: Run, hidden: Iterable[str]) -> None:
    for name in hidden:
        overlay.drop_bytecode(run.workspace.root / name)
    for kind, paths in (("records", _records(run)), ("caches", _caches(run, hidden))):
        for path in list(paths):
            sealed = run.journal.folder / "sealed" / kind / str(path).lstrip("/")
            sealed.parent.mkdir(parents=True, exist_ok=True)
            with open(path, "rb") as plain, gzip.open(sealed, "wb") as packed:
                shutil.copyfileobj(plain, packed)
            path.unlink()


def unseal(run: Run) -> None:
    """Put the writer's records back. The tools have made their caches anew."""
    folder = run.journal.folder / "sealed" / "records"
    for sealed in list(_files_in(folder)):
        with suppress(OSError), gzip.open(sealed) as packed, open(Path("/", sealed.relative_to(folder)), "wb") as plain:
            shutil.copyfileobj(packed, plain)
            sealed.unlink()


def _files_in(place: Path) -> Iterator[Path]:
    if place.is_file() and not place.is_symlink():
        yield place
    for folder, inner, names in os.walk(place) if not place.is_symlink() else ():
        inner[:] = [name for name in inner if name not in _PACKAGES]
        yield from (path for name in names if (path := Path(folder, name)).is_file() and not path.is_symlink())


def _records(run: Run) -> Iterator[Path]:
    journal = run.journal
    for place in (journal.sessions, *journal.folder.glob("round-*/agent"), *journal.folder.glob("round-*/summary*")):
        yield from _files_in(place)
    hidden = [run.checkout.snapshots.read(entry) for entry in run.state.tests_first.hidden.values() if entry]
    longest_lines = [max(source.split(b"\n"), key=len).strip() for source in hidden if source.strip()]
    for path in (*journal.folder.glob("round-*/undone.patch"), *_files_in(journal.logs)):
        if any(line in path.read_bytes() for line in longest_lines):
            yield path
    if run.context.conversation:  # a host's own record is the user's, and in use
        return
    sessions = {session for event in journal.events() if (session := getattr(event, "session", None))}
    for home in agents.homes(run.checkout.env).values():
        for session in (session for session in sessions if len(session) > 20 and "/" not in session):
            yield from (path for found in home.folder.rglob(f"*{session}*") for path in _files_in(found))


def _caches(run: Run, hidden: Iterable[str]) -> Iterator[Path]:
    """Find the ignored files that were written in this run, and name a hidden test."""
    root, stems = run.workspace.root, [Path(path).stem for path in hidden]
    names = {spelling for stem in stems for spelling in (stem, stem.replace(".", ""))}  # Jest drops the dots
    ignored = [root / path for path in run.checkout.snapshots.sight.ignored() if Path(path).name not in _PACKAGES]
    others = [*(root / path for path in _CACHES_AMONG_PACKAGES), *Path(tempfile.gettempdir()).glob("jest_*")]
    for path in {path for place in (*ignored, *others) for path in _files_in(place)}:
        with suppress(OSError):
            found = path.stat()
            if found.st_mtime < run.state.started_at or path.is_relative_to(run.journal.folder.parent.parent):
                continue
            is_searched = path.is_relative_to(root) and found.st_size <= _LARGEST_SEARCHED
            content = path.read_bytes() if is_searched else b""
            if any(name in path.name or os.fsencode(name) in content for name in names):
                yield path
