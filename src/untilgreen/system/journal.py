"""A job's files: the append-only journal of its events, and the folders beside it."""

import fcntl
import json
import os
import re
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from untilgreen.core import FlowState, UsageError
from untilgreen.core.events import Began, Event, Resumed, Retasked, Started
from untilgreen.core.flow import state as flow_state
from untilgreen.core.flow.events import FLOW_KINDS, FlowResumed, FlowStarted, KeptGreen
from untilgreen.core.record_types import FLOW_RECORDS, RUN_RECORDS
from untilgreen.core.records import JOURNAL_FORMAT
from untilgreen.core.run import state
from untilgreen.core.upgrade import Upgrader
from untilgreen.system import places
from untilgreen.system.process.tracking import Identity
from untilgreen.system.secrets import mask_text, unmask
from untilgreen.system.workspace import Workspace

_RUN_ID = r"\w[\w.-]{0,100}"
Step = dict[str, Any]  # a request, a tool call or a message of an agent's
E = TypeVar("E", bound=Event)


def new_run_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(3).hex()}"


def _with_free_text(value: Any, change: Callable[[str], str], is_free: bool = False) -> Any:
    """Apply `change` to every text in the fields that are declared as free text, at any depth."""
    if isinstance(value, msgspec.Struct):
        declared = getattr(value, "free_text", ())
        fields = msgspec.structs.asdict(value)
        for name, field in fields.items():
            fields[name] = _with_free_text(field, change, is_free or name in declared)
        return replace(value, **fields)
    if isinstance(value, dict):
        return {key: _with_free_text(item, change, is_free) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return tuple(_with_free_text(item, change, is_free) for item in value)
    return change(value) if is_free and isinstance(value, str) else value


def as_typed(event: E) -> E:
    """Give the task and the commands in an event their secrets back, so that they can be run."""
    has_commands = isinstance(event, Began | Resumed | FlowResumed | Retasked | KeptGreen)
    return _with_free_text(event, unmask) if has_commands else event


def _as_event(record: dict[str, Any], types: Mapping[str, type[Event]]) -> Event:
    event_type = types.get(record["type"])
    if event_type is None:  # a later release may have written it
        return Event(time=float(record["time"]))
    return msgspec.convert(record, event_type, strict=False)


class Journal:
    def __init__(self, run: str) -> None:
        self.run = run
        self.folder = places.state_dir() / "runs" / run
        self.path = self.folder / "journal.jsonl"
        self.logs = places.state_dir() / "logs" / run  # the agent is pointed here, so it lies apart
        self.outputs = self.logs / "outputs"  # of a flow's nodes
        self.sessions = self.folder / "sessions"  # the agents' conversations
        self.stop_request = self.folder / "stop"
        self.process_note = self.folder / "process"
        self._writer: int | None = None

    @classmethod
    def find(cls, workspace: Workspace, run: str | None = None) -> "Journal":
        """Find the named run, or the workspace's latest."""
        if run is not None:
            if re.fullmatch(_RUN_ID, run) and cls(run).path.exists():
                return cls(run)
            raise UsageError(f"There is no run {run}. `loop status --all` lists them.")
        for journal in map(cls, reversed(workspace.runs())):
            if journal.path.exists():
                return journal
        raise UsageError(f"No run has been recorded in {workspace.root}. Start one with: loop --until CMD")

    @classmethod
    def at(cls, path: Path) -> "Journal":
        """Open a journal file for reading wherever it lies, such as one from another machine."""
        with suppress(ValueError, KeyError, TypeError), open(path, "rb") as file:
            first = json.loads(file.readline().decode())
            if first["type"] == "started" and re.fullmatch(_RUN_ID, first["run"]):
                journal = cls(first["run"])
                journal.path = path
                if not journal.folder.exists():
                    journal.folder = path.parent
                return journal
        raise UsageError(f"{path} is not a journal. Name a run's journal.jsonl, as it was written.")

    def round_folder(self, number: int) -> Path:
        return self.folder / f"round-{number}"

    # Reading takes no lock

    @cached_property
    def started(self) -> Started | FlowStarted:
        """The first event, which says how to read the rest."""
        with open(self.path, "rb") as file:
            line = file.readline()
        if not line.endswith(b"\n"):
            raise UsageError(f"{self.path} is empty. Start a new run.")
        try:
            record = json.loads(line)
            if record["format"] > JOURNAL_FORMAT:
                raise UsageError(f"{self.path} was written by a newer untilgreen. Upgrade it.")
            if record["kind"] in FLOW_KINDS:
                return msgspec.convert(record, FlowStarted, strict=False)
            return msgspec.convert(record, Started, strict=False)
        except (ValueError, KeyError, TypeError) as error:
            cure = "Copy it again, or start a new run."
            raise UsageError(f"{self.path} is damaged at line 1 ({error}). {cure}") from None

    @property
    def is_flow(self) -> bool:
        return isinstance(self.started, FlowStarted)

    def read_from(self, offset: int = 0) -> tuple[list[Event], int]:
        """Read the events from that offset on, and give the offset of their end.

        A last line with no line feed was cut by a crash, or is still being written, and is left out.
        """
        types = FLOW_RECORDS if self.is_flow else RUN_RECORDS
        with open(self.path, "rb") as file:
            file.seek(offset)
            *lines, cut = file.read().split(b"\n")
            end = file.tell() - len(cut)
        upgrader = Upgrader()
        found = []
        for number, line in enumerate(lines, 1):
            try:
                record = upgrader.upgrade(json.loads(line))
                found.append(_as_event(record, types))
            except (ValueError, KeyError, TypeError) as error:
                cure = "Copy the file again, or delete that line to open the rest."
                raise UsageError(f"{self.path} is damaged at line {number} ({error}). {cure}") from None
        return found, end

    def events(self) -> list[Event]:
        return self.read_from()[0]

    def state(self) -> state.State:
        return state.fold(self.events())

    def flow_state(self) -> FlowState:
        return flow_state.fold(self.events())

    def is_live(self) -> bool:
        """Whether the process that owns the job is alive. Ask before reading the state: it may end in between."""
        if self.is_flow:
            return Identity(*self.flow_state().owner).alive()
        return Workspace(Path(self.started.root)).is_held_by(self.run)

    def steps(self, rounds: Iterable[int], purpose: str = "agent") -> list[Step]:
        """Read the requests, tool calls and messages of these rounds, less any that the log's cap cut."""
        found = []
        for number in rounds:
            with suppress(FileNotFoundError), open(self.round_folder(number) / purpose / "steps.jsonl", "rb") as file:
                for line in file:
                    with suppress(ValueError):
                        found.append(json.loads(line))
        return [step for step in found if isinstance(step, dict) and "kind" in step]

    # Writing: one job at a time

    def acquire(self, patience: float = 0) -> bool:
        """Become the writer, unless another process stays that for `patience` seconds."""
        places.private_folder("runs", self.run, "sessions")
        places.private_folder("logs", self.run)
        descriptor = os.open(self.path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
        deadline = time.monotonic() + patience
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            if time.monotonic() >= deadline:
                os.close(descriptor)
                return False
            time.sleep(0.02)
        self._writer = descriptor
        self._drop_cut_line(descriptor)
        return True

    def _drop_cut_line(self, descriptor: int) -> None:
        size = os.fstat(descriptor).st_size
        if size and os.pread(descriptor, 1, size - 1) != b"\n":
            os.ftruncate(descriptor, self.path.read_bytes().rfind(b"\n") + 1)

    def append(self, event: E) -> E:
        """Write the event, stamped and masked, and return it as a reader will find it."""
        assert self._writer is not None
        record = msgspec.to_builtins(_with_free_text(event, mask_text))
        record["time"] = round(time.time(), 3)
        written = msgspec.convert(record, type(event), strict=False)  # a line that cannot be read is never written
        # msgspec's own JSON cannot hold the name of a file that is not UTF-8.
        line = json.dumps(record, separators=(",", ":")).encode() + b"\n"
        try:
            while line:
                line = line[os.write(self._writer, line) :]
        except OSError as error:
            self._drop_cut_line(self._writer)
            raise OSError(error.errno, error.strerror, str(self.path)) from None
        return written

    def close(self) -> None:
        if self._writer is not None:
            os.close(self._writer)
            self._writer = None
