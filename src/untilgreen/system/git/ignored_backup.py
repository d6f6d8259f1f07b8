"""Keep copies of the user's ignored files, such as `.env` or a local database, and notice when one is lost.

The copies go into the snapshot store, but into no snapshot. Environments, caches and build output are left out.
"""

import json
import os
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import NamedTuple

import msgspec

from untilgreen.core import Entries, Entry
from untilgreen.core.records import are_stored
from untilgreen.system import places
from untilgreen.system.git.snapshot_scope import MOST_BYTES, size_of
from untilgreen.system.git.snapshots import Snapshots
from untilgreen.system.git.worktrees import TOOLS_OWN

MOST_FILES = 5000  # new files at one time
_SMALL_BYTES = 2**16  # a file of this size is saved even if the run's room is used up
_CROWDED = 100  # a folder with more new files than this comes last
_NOT_SAVED = (
    *TOOLS_OWN,
    *(".cache/", ".turbo/", ".parcel-cache/", ".svelte-kit/", ".nuxt/", ".terraform/", ".direnv/", ".yarn/"),
    *("coverage/", "htmlcov/", ".nyc_output/", ".coverage", ".coverage.*", "coverage.xml", ".eslintcache"),
    *("*.pyc", "*.o", "*.class", "*.tsbuildinfo", "*.swp", ".*.untilgreen"),
)
_MARKS_OF_A_TOOLS_FOLDER = ("/pyvenv.cfg", "/conda-meta/history", "/CACHEDIR.TAG")


class Writer(Enum):
    """Who has had the workspace since the files were last looked at."""

    PERSON = "person"
    FIRST_CHECK = "first check"  # on the user's own code
    CHECK = "check"  # a later check, or a person who saved a file meanwhile
    AGENT = "agent"


class _Owner(Enum):
    USER = "user"  # any change to the file is a loss
    USER_AND_CHECK = "user and check"  # a log, or the first check wrote it; only its deletion is a loss
    UNKNOWN = "unknown"  # it was written during the run, so only its deletion is a loss
    RUN = "run"  # the run made it, and it is not saved


class _File(msgspec.Struct):
    owner: _Owner = _Owner.RUN
    fingerprint: str = ""  # empty while there is no such file
    saved: Entry | None = None  # the latest version that was saved
    is_saved: bool = False  # that version is the one on disk


class _Notes(msgspec.Struct):
    files: dict[str, _File] = {}
    passed_over: set[str] = set()  # folders with more files than could be taken
    room: int = MOST_BYTES


class Update(NamedTuple):
    saved: Entries  # the latest saved version of each file, deleted files included
    lost: Entries  # the versions that have gone since the last update; None if the version was never saved
    unsaved: list[str]  # the user's files and folders for which there was no room


class IgnoredBackup:
    def __init__(self, snapshots: Snapshots, notes_file: Path) -> None:
        self._snapshots = snapshots
        self._scope = snapshots.sight
        self._notes_file = notes_file
        self._notes = _Notes()
        with suppress(FileNotFoundError):
            self._notes = msgspec.convert(json.loads(notes_file.read_bytes()), _Notes)

    def update(self, writer: Writer) -> Update:
        """Save the files that are new or changed. Call it right after a snapshot, and then call `save_notes`."""
        files = self._notes.files
        crowded_folders = self._update_the_list(writer)
        changed = self._changed_fingerprints()
        owners = {path: _owner_after(path, files[path], bool(changed[path]), writer) for path in changed}
        to_save = [path for path in changed if changed[path] and owners[path] is not _Owner.RUN]
        versions = {} if writer is Writer.FIRST_CHECK else self._save(to_save, owners, writer)

        lost: Entries = {}
        unsaved = sorted(f"{folder or '.'}/" for folder in crowded_folders)
        for path, fingerprint in changed.items():
            file = files[path]
            version = versions.get(path)
            if file.is_saved and version == file.saved:  # it was only touched
                file.fingerprint = fingerprint
                continue
            if _is_a_loss(file, bool(fingerprint), writer):
                lost[path] = file.saved
            if writer is Writer.PERSON and fingerprint and not version:
                unsaved.append(path)
            files[path] = _File(owners[path], fingerprint, version or file.saved, bool(version))
        saved: Entries = {path: file.saved for path, file in files.items() if file.saved}
        return Update(saved, lost, unsaved)

    def users_content(self) -> dict[str, str]:
        """Map each saved file to its blob, without the logs and the check's output."""
        files = self._notes.files.items()
        return {path: file.saved.blob for path, file in files if file.saved and file.owner is not _Owner.USER_AND_CHECK}

    def has_on_disk(self, path: str, version: Entry | None) -> bool:
        file = self._notes.files.get(path)
        return bool(file and file.is_saved and file.saved == version)

    def save_notes(self) -> None:
        places.write_whole(self._notes_file, json.dumps(msgspec.to_builtins(self._notes)).encode())

    # Which files

    def _update_the_list(self, writer: Writer) -> set[str]:
        """Add the new ignored files to the notes. Returns the folders that have more than can be taken."""
        notes = self._notes
        listed = self._listed()
        if writer is Writer.PERSON:  # they may have stopped ignoring a file
            for path in notes.files.keys() - listed:
                if os.path.lexists(self._snapshots.root / path):
                    del notes.files[path]
        new = {path for path in listed - notes.files.keys() if os.path.dirname(path) not in notes.passed_over}
        if new:
            new.difference_update(self._scope.untracked())  # such a file was made since the snapshot
        ordered = _likely_precious_first(new)
        for path in ordered[:MOST_FILES]:
            notes.files[path] = _File()
        crowded_folders = set(map(os.path.dirname, ordered[MOST_FILES:]))
        notes.passed_over |= crowded_folders
        return crowded_folders if writer is Writer.PERSON else set()

    def _listed(self) -> set[str]:
        scope = self._scope
        guarded = [path for path in scope.notes.hidden if not scope.link_above(path)]
        paths = [path for path in (*scope.unseen(_NOT_SAVED), *guarded) if not path.endswith("/")]
        tools_folders = []
        for mark in _MARKS_OF_A_TOOLS_FOLDER:
            tools_folders += [f"{path.removesuffix(mark)}/" for path in paths if path.endswith(mark)]
        prefixes = tuple(tools_folders)
        return {path for path in paths if not path.startswith(prefixes)}

    def _changed_fingerprints(self) -> dict[str, str]:
        changed = {}
        for path, mode in self._scope.modes(self._notes.files).items():
            fingerprint = self._scope.fingerprint(path) if mode else ""
            if fingerprint != self._notes.files[path].fingerprint:
                changed[path] = fingerprint
        return changed

    # Saving

    def _save(self, paths: list[str], owners: dict[str, _Owner], writer: Writer) -> dict[str, Entry]:
        """Store the files for which there is room, the smallest first."""
        sizes = {path: size_of(self._snapshots.root / path) for path in paths}
        chosen = []
        for path in sorted(paths, key=sizes.__getitem__):
            # A log or a test database changes in every round, and would soon use up the room.
            keeps_changing = owners[path] is _Owner.USER_AND_CHECK and writer is not Writer.PERSON
            if sizes[path] <= self._notes.room and not keeps_changing:
                self._notes.room -= sizes[path]
                chosen.append(path)
            elif sizes[path] <= _SMALL_BYTES:
                chosen.append(path)
        if not chosen:
            return {}
        if writer is not Writer.AGENT:
            self._snapshots.note_permissions(chosen)
        stored = self._snapshots.store_files(chosen)
        return {path: entry for path, entry in stored.items() if entry and are_stored(entry)}


def _likely_precious_first(paths: Iterable[str]) -> list[str]:
    """Order the files so that a data set or a tool's output does not crowd out a `.env` file."""
    paths = sorted(paths)
    population = Counter(map(os.path.dirname, paths))

    def rank(path: str) -> tuple[bool, int]:
        is_in_a_crowd = population[os.path.dirname(path)] > _CROWDED
        return is_in_a_crowd, path.count("/")

    return sorted(paths, key=rank)


def _owner_after(path: str, file: _File, exists: bool, writer: Writer) -> _Owner:
    """Decide whose the file is, now that this writer has changed it."""
    if not exists:
        return _Owner.RUN
    if file.owner is _Owner.USER_AND_CHECK:
        return file.owner
    if writer is Writer.PERSON:
        return _Owner.USER_AND_CHECK if path.endswith(".log") else _Owner.USER
    if writer is Writer.FIRST_CHECK:
        return _Owner.USER_AND_CHECK if file.owner is _Owner.USER else file.owner
    is_made_by_the_run = file.owner is _Owner.RUN and (writer is Writer.AGENT or bool(file.fingerprint))
    return _Owner.RUN if is_made_by_the_run else _Owner.UNKNOWN


def _is_a_loss(file: _File, still_exists: bool, writer: Writer) -> bool:
    if writer in (Writer.PERSON, Writer.FIRST_CHECK) or file.owner is _Owner.RUN:
        return False
    return file.owner is _Owner.USER or not still_exists
