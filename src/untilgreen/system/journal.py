"""A run's files: the append-only journal, and the folders beside it."""

import fcntl
import json
import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from untilgreen import __version__
from untilgreen.core.errors import UsageError
from untilgreen.core.records import FORMAT, Record
from untilgreen.core.state import State, fold
from untilgreen.system import places
from untilgreen.system.secrets import mask_text, unmask
from untilgreen.system.workspace import Workspace

_CACHE_AFTER_RECORDS = 100
_RUN_ID = r"\w[\w.-]{0,100}"
# Only free text is masked: a hash or a name that happens to hold a secret's value must stay usable.
_FREE_TEXT = ("settings", "nodes", "arms", "label", "prompt", "text", "reason", "extras")
_FREE_TEXT += ("error", "denied", "blocked", "leftovers", "failure", "dodged", "objection")  # type: ignore[assignment]


def new_run_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}"


def _each_text(value: object, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _each_text(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_each_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


class Journal:
    def __init__(self, run: str) -> None:
        self.run = run
        self.folder = places.state_dir() / "runs" / run
        self.path = self.folder / "journal.jsonl"
        self.logs = places.state_dir() / "logs" / run  # the agent is pointed here, so it lies apart
        self.stop_request = self.folder / "stop"
        self.process_note = self.folder / "process"
        self._writer: int | None = None

    @classmethod
    def find(cls, workspace: Workspace, run: str | None = None) -> "Journal":
        """The named run, or the workspace's latest."""
        if run is not None and not (re.fullmatch(_RUN_ID, run) and cls(run).path.exists()):
            raise UsageError(f"There is no run {run}. `loop status --all` lists them.")
        for journal in map(cls, [run] if run else reversed(workspace.runs())):
            if journal.path.exists():
                return journal
        raise UsageError(f"No run has been recorded in {workspace.root}. Start one with: loop --until CMD")

    @classmethod
    def at(cls, path: Path) -> "Journal":
        """For reading a journal file wherever it lies, such as one from another machine."""
        with suppress(ValueError, KeyError, TypeError), open(path, "rb") as file:
            first = json.loads(file.readline().decode())
            if first["type"] == "started" and re.fullmatch(_RUN_ID, first["run"]):
                journal = cls(first["run"])
                journal.path, journal.folder = path, journal.folder if journal.folder.exists() else path.parent
                return journal
        raise UsageError(f"{path} is not a journal. Name a run's journal.jsonl, as it was written.")

    def round_folder(self, number: int) -> Path:
        return self.folder / f"round-{number}"

    # Reading takes no lock

    def read_from(self, offset: int = 0) -> tuple[list[Record], int]:
        """The whole records from there on, and where they end. A last line without its LF was cut, and is left."""
        with open(self.path, "rb") as file:
            file.seek(offset)
            whole = file.read().rpartition(b"\n")[0]
        records = []
        for number, line in enumerate(whole.split(b"\n") if whole else (), 1):
            try:
                record = json.loads(line)
                record["type"], record["time"]
            except (ValueError, KeyError, TypeError):
                cure = "Delete that line to open the rest."
                raise UsageError(f"{self.path} is damaged at line {number}. {cure}") from None
            records.append(record)
        if not offset and (not records or records[0].get("format", FORMAT + 1) > FORMAT):
            cause = "was written by a newer untilgreen. Upgrade it" if records else "is empty. Start a new run"
            raise UsageError(f"{self.path} {cause}.")
        return records, offset + len(whole) + bool(whole)

    def records(self) -> list[Record]:
        return self.read_from()[0]

    def started(self) -> Record:
        """The first record, without reading the rest."""
        with suppress(ValueError, KeyError, TypeError), open(self.path, "rb") as file:
            first: Record = json.loads(file.readline())
            if first["format"] <= FORMAT:
                return first
        return self.records()[0]  # which says what is wrong

    def steps(self, number: int, purpose: str = "agent") -> list[Record]:
        """The requests, tool calls and messages of one call, less any that the log's cap cut."""
        found = []
        with suppress(FileNotFoundError), open(self.round_folder(number) / purpose / "steps.jsonl", "rb") as file:
            for line in file:
                with suppress(ValueError):
                    found.append(json.loads(line))
        return [step for step in found if isinstance(step, dict) and "kind" in step]

    def state(self) -> State:
        """The journal folded. A long one leaves a disposable cache, so that round 1,000 opens as fast as round 10."""
        cache, version = self.folder / "fold.cache", (__version__, State._fields)
        state, offset = State(), 0
        if cache.exists():
            import pickle

            with suppress(Exception):  # any fault in a cache only means reading it all
                cached_version, cached, size = pickle.loads(cache.read_bytes())
                if cached_version == version and size <= self.path.stat().st_size:
                    state, offset = cached, size
        records, end = self.read_from(offset)
        state = fold(records, state)
        if len(records) > _CACHE_AFTER_RECORDS:
            import pickle

            with suppress(OSError):
                places.write_whole(cache, pickle.dumps((version, state, end)))
        return state

    # Writing: one process at a time

    def acquire(self) -> bool:
        """Become the writer, unless another process is."""
        places.private_folder("runs", self.run)
        places.private_folder("logs", self.run)
        descriptor = os.open(self.path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return False
        self._writer = descriptor
        self._drop_cut_line(descriptor)
        return True

    def _drop_cut_line(self, descriptor: int) -> None:
        size = os.fstat(descriptor).st_size
        if size and os.pread(descriptor, 1, size - 1) != b"\n":
            os.ftruncate(descriptor, self.path.read_bytes().rfind(b"\n") + 1)

    def append(self, kind: str, /, **fields: object) -> Record:
        assert self._writer is not None
        record = {"type": kind, "time": round(time.time(), 3), **fields}
        masked = {key: _each_text(value, mask_text) if key in _FREE_TEXT else value for key, value in record.items()}
        line = json.dumps(masked, separators=(",", ":")).encode() + b"\n"
        try:
            while line:
                line = line[os.write(self._writer, line) :]
        except OSError as error:
            self._drop_cut_line(self._writer)
            raise OSError(error.errno, error.strerror, str(self.path)) from None
        return masked

    def beat(self) -> None:
        """The file's mtime tells a successor how long this runner lived."""
        os.utime(self.path)

    def close(self) -> None:
        if self._writer is not None:
            os.close(self._writer)
            self._writer = None


def with_secrets(state: State) -> State:
    """The state with the task and the commands as they were typed, for running them."""
    return state._replace(settings=state.settings.updated(_each_text(state.settings.to_json(), unmask)))
