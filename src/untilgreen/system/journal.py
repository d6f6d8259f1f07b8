"""A job's files: the append-only journal of its events, and the folders beside it."""

import fcntl
import json
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, cast

import msgspec
from msgspec.structs import replace

from untilgreen.core import FlowState, UsageError
from untilgreen.core.events import Began, Event, Resumed, Retasked, Started
from untilgreen.core.flow import state as flow_state
from untilgreen.core.flow.events import FLOW_KINDS, FlowResumed, FlowStarted, KeptGreen
from untilgreen.core.record_types import FLOW_RECORDS, RUN_RECORDS
from untilgreen.core.records import JOURNAL_FORMAT
from untilgreen.core.run import safekeeping, state
from untilgreen.core.upgrade import Upgrader
from untilgreen.system import places, secrets
from untilgreen.system.process.tracking import Identity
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
        fields = {}
        for name, field in msgspec.structs.asdict(value).items():
            fields[name] = _with_free_text(field, change, is_free or name in declared)
        return replace(value, **fields)
    if isinstance(value, dict):
        return {key: _with_free_text(item, change, is_free) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return tuple(_with_free_text(item, change, is_free) for item in value)
    if is_free and isinstance(value, str):
        return change(value)
    return value


def _has_commands(event: Event) -> bool:
    """Whether the event holds a task or commands, which a resume needs exactly as they were typed."""
    return isinstance(event, Began | Resumed | FlowResumed | Retasked | KeptGreen)


def _masked(event: E) -> E:
    mask = secrets.mask_reversibly if _has_commands(event) else secrets.mask_text
    return cast(E, _with_free_text(event, mask))


def as_typed(event: E) -> E:
    """Give the task and the commands in a recorded event their secrets back, so that they can be run."""
    if not _has_commands(event):
        return event
    return cast(E, _with_free_text(event, secrets.unmask))


def _as_event(record: dict[str, Any], types: Mapping[str, type[Event]]) -> Event:
    event_type = types.get(record["type"])
    if event_type is None:  # a later release may have written it
        return Event(time=float(record["time"]))
    return msgspec.convert(record, event_type, strict=False)


def _read_steps(path: Path) -> Iterator[Step]:
    """Read a log of steps, without the lines that the log's cap has cut."""
    with suppress(FileNotFoundError), open(path, "rb") as file:
        for line in file:
            try:
                step = json.loads(line)
            except ValueError:
                continue
            if isinstance(step, dict) and "kind" in step:
                yield step


def _lock(descriptor: int, patience: float) -> bool:
    """Lock the file, waiting up to `patience` seconds for another process to let go of it."""
    deadline = time.monotonic() + patience
    while True:
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.02)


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
        self._secret_checksums = self.folder / "secret-checksums.json"
        self._writer: int | None = None

    @classmethod
    def find(cls, workspace: Workspace, run: str | None = None) -> "Journal":
        """Find the named run, or the workspace's latest."""
        if run is not None:
            if re.fullmatch(_RUN_ID, run) and cls(run).path.exists():
                return cls(run)
            raise UsageError(f"There is no run {run}. `loop status --all` lists them.")
        for name in reversed(workspace.runs()):
            journal = cls(name)
            if journal.path.exists():
                return journal
        raise UsageError(f"No run has been recorded in {workspace.root}. Start one with: loop --until CMD")

    @classmethod
    def at(cls, path: Path) -> "Journal":
        """Open a journal file for reading wherever it lies, such as one from another machine."""
        with suppress(ValueError, KeyError, TypeError), open(path, "rb") as file:
            first_line = file.readline()
            first = json.loads(first_line.decode())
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
        types = FLOW_RECORDS if self.is_flow else RUN_RECORDS | safekeeping.RECORDS
        with open(self.path, "rb") as file:
            file.seek(offset)
            *lines, cut_line = file.read().split(b"\n")
            end = file.tell() - len(cut_line)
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
        workspace = Workspace(Path(self.started.root))
        return workspace.is_held_by(self.run)

    def steps(self, rounds: Iterable[int], purpose: str = "agent") -> list[Step]:
        """Read the requests, tool calls and messages of these rounds."""
        steps: list[Step] = []
        for number in rounds:
            steps += _read_steps(self.round_folder(number) / purpose / "steps.jsonl")
        return steps

    # Secrets

    def learn_secrets(self) -> None:
        """Have this process mask the job's secrets from now on, even if its environment does not hold them."""
        secrets.learn_env_files(Path(self.started.root))
        secrets.learn_checksums(self._secret_checksums)

    def record_secrets(self) -> None:
        """Learn the job's secrets as they are now, and let later processes recognise them."""
        self.learn_secrets()
        secrets.save_checksums(self._secret_checksums, salt=self.run)

    def unset_variables(self) -> list[str]:
        """Name the secret variables whose values stand in the task or the commands, but that are not set now."""
        names: set[str] = set()
        for event in filter(_has_commands, self.events()):
            names |= secrets.unset_variables(json.dumps(msgspec.to_builtins(event)))
        return sorted(names)

    # Writing: one job at a time

    def acquire(self, patience: float = 0) -> bool:
        """Become the writer. Returns False if another process is still the writer after `patience` seconds."""
        places.private_folder("runs", self.run, "sessions")
        places.private_folder("logs", self.run)
        descriptor = os.open(self.path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
        if not _lock(descriptor, patience):
            os.close(descriptor)
            return False
        self._writer = descriptor
        self._drop_cut_line(descriptor)
        return True

    def _drop_cut_line(self, descriptor: int) -> None:
        size = os.fstat(descriptor).st_size
        if size == 0:
            return
        last_byte = os.pread(descriptor, 1, size - 1)
        if last_byte != b"\n":
            end_of_lines = self.path.read_bytes().rfind(b"\n") + 1
            os.ftruncate(descriptor, end_of_lines)

    def append(self, event: E) -> E:
        """Write the event, stamped and masked, and return it as a reader will find it."""
        assert self._writer is not None
        record = msgspec.to_builtins(_masked(event))
        record["time"] = round(time.time(), 3)
        written = msgspec.convert(record, type(event), strict=False)  # a line that cannot be read is never written
        # msgspec's own JSON cannot hold the name of a file that is not UTF-8.
        line = json.dumps(record, separators=(",", ":")).encode() + b"\n"
        try:
            while line:
                count = os.write(self._writer, line)
                line = line[count:]
        except OSError as error:
            self._drop_cut_line(self._writer)
            raise OSError(error.errno, error.strerror, str(self.path)) from None
        return written

    def close(self) -> None:
        if self._writer is not None:
            os.close(self._writer)
            self._writer = None
