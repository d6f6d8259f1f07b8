"""Read the text of stored files, many at a time."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from untilgreen.core.records import EXECUTABLE, REGULAR, Entry
from untilgreen.system.git.commands import names
from untilgreen.system.git.snapshots import Snapshots

_FILES_IN_A_BATCH = 500  # so that memory does not grow with the project


class TreeFiles:
    """The regular files of one snapshot."""

    def __init__(self, snapshots: Snapshots, tree: str) -> None:
        self._snapshots = snapshots
        self._tree = tree

    @cached_property
    def _blobs(self) -> dict[str, tuple[Entry, int]]:
        """The version and the size of each file."""
        blobs = {}
        for line in names(self._snapshots.query("ls-tree", "-r", "-l", "-z", self._tree)):
            header, _, path = line.partition("\t")
            mode, _, blob, size = header.split()
            if mode in (REGULAR, EXECUTABLE) and size.isdigit():
                blobs[path] = (Entry(mode, blob), int(size))
        return blobs

    @cached_property
    def sizes(self) -> dict[str, int]:
        return {path: size for path, (_, size) in self._blobs.items()}

    def texts(self, paths: Iterable[str]) -> Iterator[tuple[str, str]]:
        """Yield each path that exists, with its text."""
        existing = [path for path in paths if path in self.sizes]
        blobs = [self._entry(path).blob for path in existing]
        return zip(existing, texts_of(self._snapshots, blobs), strict=True)

    def store_another(self, path: str, text: str) -> Entry:
        """Store another version of a file, with the same mode."""
        return self._snapshots.store_bytes(self._entry(path).mode, as_bytes(text))

    def _entry(self, path: str) -> Entry:
        entry, _ = self._blobs[path]
        return entry


def texts_of(snapshots: Snapshots, blobs: Sequence[str]) -> Iterator[str]:
    for first in range(0, len(blobs), _FILES_IN_A_BATCH):
        batch = blobs[first : first + _FILES_IN_A_BATCH]
        output = snapshots.query("cat-file", "--batch=%(objectsize)", stdin="\n".join(batch).encode())
        position = 0
        for _ in batch:
            start = output.index(b"\n", position) + 1
            end = start + int(output[position:start])
            yield as_text(output[start:end])
            position = end + 1  # a line break follows each blob


def as_text(content: bytes) -> str:
    """Decode a file so that `as_bytes` gives the same bytes back, whatever its encoding."""
    return content.decode(errors="surrogateescape")


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
