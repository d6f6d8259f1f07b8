"""Combine two edits of one text file. Unlike git's merge, this accepts edits to neighbouring lines."""

from difflib import SequenceMatcher
from typing import NamedTuple

_LARGEST_FILE = 2**20


class _Change(NamedTuple):
    """The lines from `start` up to `end` of the base are replaced by `text`."""

    start: int
    end: int
    text: bytes


def merged(base: bytes, first: bytes, second: bytes) -> bytes | None:
    """Apply both edits of `base`. Returns None if they change the same lines, or if this is no ordinary text file."""
    for version in (base, first, second):
        if b"\0" in version or len(version) > _LARGEST_FILE:
            return None
    lines = base.splitlines(keepends=True)
    pieces = []
    position = 0
    for change in _combined(_changes(lines, first), _changes(lines, second)):
        if change.start < position:
            return None
        pieces += lines[position : change.start]
        pieces += change.text.splitlines(keepends=True)
        position = change.end
    pieces += lines[position:]
    would_join_two_lines = any(not piece.endswith((b"\n", b"\r")) for piece in pieces[:-1])
    return None if would_join_two_lines else b"".join(pieces)


def _changes(lines: list[bytes], version: bytes) -> list[_Change]:
    new_lines = version.splitlines(keepends=True)
    changes = []
    for kind, start, end, new_start, new_end in SequenceMatcher(None, lines, new_lines).get_opcodes():
        if kind != "equal":
            changes.append(_Change(start, end, b"".join(new_lines[new_start:new_end])))
    return changes


def _has_the_lines(text: bytes, lines: bytes) -> bool:
    if not lines:  # a deletion
        return not text
    return b"\n" + lines in b"\n" + text


def _combined(first: list[_Change], second: list[_Change]) -> list[_Change]:
    """List the changes in order. An editor may save a file that has the first edit already, which then counts once."""
    seconds_text = {(change.start, change.end): change.text for change in second}
    changes = []
    for change in first:
        other_text = seconds_text.get((change.start, change.end))
        if other_text is None or not _has_the_lines(other_text, change.text):
            changes.append(change)
    return sorted(changes + second, key=lambda change: (change.start, change.end))
