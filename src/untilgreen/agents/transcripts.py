"""Read an agent's own JSON Lines files from where the last reading stopped."""

import json
import mmap
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from untilgreen.agents.call import Event

_TIMESTAMP_KEY = b'"timestamp":"'
_LONGEST_TIMESTAMP = 64
_MTIME_SLACK_SECONDS = 2


class Period(NamedTuple):
    start: float  # exclusive, in epoch seconds
    end: float  # inclusive


class Reader:
    """Yields the entries that files have gained. Only lines that contain one of the `needles` are parsed."""

    def __init__(self, *needles: bytes) -> None:
        self.offsets: dict[Path, int] = {}
        self._needles = needles

    def skip(self, paths: Iterable[Path]) -> None:
        """Ignore what the files hold so far."""
        for path in paths:
            with suppress(OSError):
                self.offsets[path] = path.stat().st_size

    def new(self, *paths: Path) -> Iterator[Event]:
        for path in paths:
            for line in self._new_lines(path):
                if line.startswith(b"{") and any(needle in line for needle in self._needles):
                    with suppress(ValueError):
                        yield json.loads(line)

    def _new_lines(self, path: Path) -> Iterator[bytes]:
        with suppress(FileNotFoundError), open(path, "rb") as file:
            file.seek(self.offsets.setdefault(path, 0))
            for line in file:
                if not line.endswith(b"\n"):  # still being written
                    break
                self.offsets[path] += len(line)
                yield line

    def since(self, path: Path, offset: int) -> Iterator[Event]:
        self.offsets[path] = offset
        return self.new(path)

    def period(self, path: Path, start: int) -> Period:
        """Tell what period the file covers from the offset `start` to where it has been read.

        The periods of successive readings do not overlap, so each entry of a subagent belongs to one reading.
        """
        end = self.offsets[path]
        if end <= start:
            return Period(0, 0)
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            return Period(_last_time_before(data, start), _last_time_before(data, end))

    def within(self, period: Period, paths: Iterable[Path]) -> Iterator[Event]:
        """Yield the entries of this period. A file that was last written before the period is not opened."""
        if not period.end:
            return
        recent = [path for path in paths if path.stat().st_mtime >= period.start - _MTIME_SLACK_SECONDS]
        for entry in self.new(*recent):
            if period.start < _epoch(entry.get("timestamp", "")) <= period.end:
                yield entry


def _last_time_before(data: mmap.mmap, offset: int) -> float:
    position = data.rfind(_TIMESTAMP_KEY, 0, offset)
    if position < 0:
        return 0
    return time_of(data[position : position + _LONGEST_TIMESTAMP])


def time_of(line: bytes) -> float:
    """Read the time of an entry without parsing it. Returns 0 if the entry has no time."""
    _, _, after_key = line.partition(_TIMESTAMP_KEY)
    timestamp, _, _ = after_key[:_LONGEST_TIMESTAMP].partition(b'"')
    return _epoch(timestamp.decode(errors="replace"))


def _epoch(timestamp: str) -> float:
    with suppress(ValueError):
        return datetime.fromisoformat(timestamp.replace("Z", "+00:00")).timestamp()
    return 0
