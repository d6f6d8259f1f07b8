"""Read Codex's rollout files: one for each thread, in sessions/YEAR/MONTH/DAY/rollout-TIME-THREAD.jsonl."""

import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from untilgreen.agents.call import Event
from untilgreen.agents.prices import priced_together
from untilgreen.agents.transcripts import Reader
from untilgreen.core import Usage

_USAGE_RECORD = b'"token_usage_record"'
_THREAD_ID_LENGTH = 36
_SEARCH_INTERVAL_SECONDS = 1


class Rollouts:
    """Follows what a thread and its subagents add to their rollout files from now on."""

    def __init__(self, home: Path, thread: str | None) -> None:
        self.thread = thread
        self.root: Path | None = None  # the thread's own rollout
        self._home = home
        self._reader = Reader(_USAGE_RECORD, b'"token_count"', b'"task_complete"', b'_call_output"')
        self._subagents: list[Path] = []
        self._find_files()
        if self.root:
            self._reader.skip([self.root, *self._subagents])
        self._next_search = 0.0

    def _find_files(self) -> None:
        if self.thread and not self.root:
            self.root = next(self._home.glob(f"sessions/*/*/*/rollout-*{self.thread}.jsonl"), None)
        if self.root:
            self._subagents = list(_subagent_rollouts(self.root))
            self._next_search = time.monotonic() + _SEARCH_INTERVAL_SECONDS

    def new_entries(self, search_now: bool) -> Iterator[Event]:
        """Yield the thread's new entries and its subagents' new usage records."""
        if search_now or time.monotonic() >= self._next_search:
            self._find_files()
        for path in self._subagents:
            yield from _own_usage_records(self._reader.new(path), path)
        if self.root:
            yield from self._reader.new(self.root)


def _thread_of(rollout: Path) -> str:
    return rollout.stem[-_THREAD_ID_LENGTH:]


def _start_of(rollout: Path) -> str:
    """Give a sort key for the second in which the rollout began."""
    return rollout.name[: len("rollout-YYYY-MM-DDThh-mm-ss")]


def _later_rollouts(root: Path) -> Iterator[Path]:
    """Yield the other rollouts that did not begin before `root`."""
    sessions = root.parent.parent.parent.parent
    for day in sessions.glob("[0-9]*/[0-9]*/[0-9]*"):
        if day < root.parent:
            continue
        for path in day.glob("rollout-*.jsonl"):
            if path != root and _start_of(path) >= _start_of(root):
                yield path


def _subagent_rollouts(root: Path) -> Iterator[Path]:
    """Find the subagents' rollouts. Each starts by naming the root thread as its session."""
    session_field = f'"session_id":"{_thread_of(root)}"'.encode()
    for path in _later_rollouts(root):
        with suppress(OSError), open(path, "rb") as file:
            if session_field in file.read(1000):
                yield path


def _own_usage_records(entries: Iterable[Event], rollout: Path) -> Iterator[Event]:
    """Keep the usage records of the rollout's own thread. A forked thread's file begins with a copy of its parent's."""
    for entry in entries:
        if entry["type"] == "token_usage_record" and entry["payload"]["thread_id"] == _thread_of(rollout):
            yield entry


def usage_of(counts: Event) -> Usage:
    cache_read = counts.get("cached_input_tokens", 0)
    cache_write = counts.get("cache_write_input_tokens", 0)
    uncached = counts["input_tokens"] - cache_read - cache_write
    return Usage(uncached, counts["output_tokens"], cache_read, cache_write)


def transcript_usage(path: str | Path, offset: int) -> tuple[Usage, int, str | None]:
    """Read a rollout from `offset` on. Returns the usage (subagents included), the next offset and the model."""
    path = Path(path)
    reader = Reader(_USAGE_RECORD)
    records = list(_own_usage_records(reader.since(path, offset), path))
    model = records[-1]["payload"].get("model") if records else None
    period = reader.period(path, offset)
    for subagent in _subagent_rollouts(path):
        records += _own_usage_records(reader.within(period, [subagent]), subagent)
    total = Usage()
    for record in records:
        total = total.plus(usage_of(record["payload"]["usage"]))
    return priced_together(total, model, _provider_of(path)), reader.offsets[path], model


def _provider_of(rollout: Path) -> str | None:
    with open(rollout, "rb") as file:
        found = re.search(rb'"model_provider":"([^"]+)"', file.readline())
    return found[1].decode(errors="replace") if found else None
