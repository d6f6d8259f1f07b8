"""Read the diffs that git prints.

unidiff parses the hunks. It is not given git's file headers, because it leaves quoted paths escaped and rejects a
path that contains " b/". A diff is also split into files here, so that a clipped diff can still be shown.
"""

import os
import re
from contextlib import suppress
from typing import NamedTuple

from unidiff.errors import UnidiffParseError
from unidiff.patch import PatchSet

from untilgreen.core import LoopError

ADDED = "+"
REMOVED = "-"
UNCHANGED = " "

_HEADER = "diff --git "
# Every line of content starts with a sign, so content cannot match these.
_BEFORE_A_HEADER = re.compile(f"^(?={_HEADER})", re.MULTILINE)
_NEW_NAME = re.compile(r"^(?:rename|copy) to (.+)", re.MULTILINE)
_BINARY_PATCH = "\nGIT binary patch\n"


class Line(NamedTuple):
    sign: str  # ADDED, REMOVED or UNCHANGED
    text: str  # without the sign and the line ending


class Hunk(NamedTuple):
    first_line: int  # its number in the new file
    lines: tuple[Line, ...]


class FileDiff(NamedTuple):
    """The part of a diff that is about one file."""

    path: str  # the new path of a renamed file; empty for text that comes before the first header
    text: str  # exactly as in the diff, header included

    def hunks(self) -> list[Hunk]:
        """Parse the hunks. A clipped or damaged hunk raises LoopError, so that no added line is overlooked."""
        start = self.text.find("\n@@ ")
        if start < 0:
            return []
        try:
            patch = PatchSet("--- old\n+++ new" + self.text[start:])
        except UnidiffParseError as error:
            raise LoopError(f"The diff of {self.path} cannot be read: {error}") from None

        hunks = []
        for hunk in patch[0]:
            lines = []
            for line in hunk:
                if line.line_type in (ADDED, REMOVED, UNCHANGED):  # not "\ No newline at end of file"
                    lines.append(Line(line.line_type, line.value.rstrip("\r\n")))
            hunks.append(Hunk(hunk.target_start, tuple(lines)))
        return hunks

    def without_binary_patch(self, note: str) -> str:
        """Return the text, with the note in place of the encoded content of a binary file."""
        header, marker, _ = self.text.partition(_BINARY_PATCH)
        return f"{header}\n{note}\n" if marker else self.text


def by_file(diff: str) -> list[FileDiff]:
    """Split a diff into files. This accepts any text, and the parts add up to the whole."""
    sections = _BEFORE_A_HEADER.split(diff)
    return [FileDiff(_path_of(section), section) for section in sections if section]


def _path_of(section: str) -> str:
    if not section.startswith(_HEADER):
        return ""
    if renamed := _NEW_NAME.search(section):
        return _unquote(renamed[1])
    # The header is "a/PATH b/PATH". A path may contain spaces, so the only safe place to cut is the middle.
    first_line = section.partition("\n")[0]
    both_paths = first_line.removeprefix(_HEADER)
    middle = len(both_paths) // 2
    return _unquote(both_paths[middle + 1 :]).removeprefix("b/")


def _unquote(path: str) -> str:
    """Undo the C-style quoting that git gives a path with unusual bytes."""
    if path.startswith('"'):
        with suppress(UnicodeError):  # the header was clipped inside an escape
            one_character_per_byte = os.fsencode(path[1:-1]).decode("unicode_escape")
            return os.fsdecode(one_character_per_byte.encode("latin-1"))
    return path
