"""Read an agent's own JSON Lines files from where the last reading stopped."""

import json
import mmap
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from untilgreen.agents.call import Event

_STAMP = b'"timestamp":"'


class Reader:
    """Gives the entries that files have gained. Only lines that hold one of the `needles` are parsed."""

    def __init__(self, *needles: bytes) -> None:
        self.offsets: dict[Path, int] = {}
        self._needles = needles

    def skip(self, paths: Iterable[Path]) -> None:
        for path in paths:
            with suppress(OSError):
                self.offsets[path] = path.stat().st_size

    def new(self, *paths: Path) -> Iterator[Event]:
        for path in paths:
            with suppress(FileNotFoundError), open(path, "rb") as file:
                file.seek(self.offsets.setdefault(path, 0))
                for line in file:
                    if not line.endswith(b"\n"):  # still being written
                        break
                    self.offsets[path] += len(line)
                    if line.startswith(b"{") and any(needle in line for needle in self._needles):
                        with suppress(ValueError):
                            yield json.loads(line)

    def since(self, path: Path, offset: int) -> Iterator[Event]:
        self.offsets[path] = offset
        return self.new(path)

    def period(self, path: Path, start: int) -> tuple[float, float]:
        """Date the part of a file read since `start`. The two times share out subagents' entries among readings."""
        end = self.offsets[path]
        if end <= start:
            return 0, 0
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            found = [data.rfind(_STAMP, 0, offset) for offset in (start, end)]
            first, last = (time_of(data[at : at + 64]) if at >= 0 else 0 for at in found)
        return first, last

    def within(self, times: tuple[float, float], paths: Iterable[Path]) -> Iterator[Event]:
        """Give the entries after the first time and up to the second. Files untouched since then are not opened."""
        recent = (path for path in paths if times[1] and path.stat().st_mtime >= times[0] - 2)
        return (entry for entry in self.new(*recent) if times[0] < _epoch(entry.get("timestamp", "")) <= times[1])


def time_of(line: bytes) -> float:
    """The time of an entry that has not been parsed; 0 if it has none."""
    return _epoch(line.partition(_STAMP)[2][:64].partition(b'"')[0].decode(errors="replace"))


def _epoch(stamp: str) -> float:
    with suppress(ValueError):
        return datetime.fromisoformat(stamp.replace("Z", "+00:00")).timestamp()
    return 0
