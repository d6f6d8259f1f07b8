"""The two versions of an edited source file, and which of the things found in them are new."""

import ast
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

from untilgreen.core.records import Suspect
from untilgreen.judge.languages import inline_tests, python_syntax
from untilgreen.judge.languages.endings import PYTHON

_COMMENT = re.compile(r"\s*(#(?![\[!])|//|/?\*|>>>)")


class Source:
    """One version of a file. An absent file has no text. Lines are counted from 0."""

    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self.text = text

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(line_break.end() for line_break in re.finditer("\n", self.text))]

    def line_at(self, offset: int) -> int:
        return bisect_right(self._line_starts, offset) - 1

    def start_of(self, line: int) -> int:
        return self._line_starts[line]

    def is_a_comment(self, line: int) -> bool:
        return bool(_COMMENT.match(self.lines[line]))

    @cached_property
    def lines_of_tests(self) -> set[int]:
        """The lines of the tests that live in this file of the product."""
        if not inline_tests.has_test_code(self.path, self.text):
            return set()
        return inline_tests.lines_of_test_code(self.path, self.text.encode(errors="surrogateescape"))

    @cached_property
    def python(self) -> ast.Module | None:
        """The syntax tree. None for another language, and for code that our version of Python cannot parse."""
        if not self.path.endswith(PYTHON):
            return None
        return python_syntax.parse(self.text.encode(errors="surrogateescape"))


class SourceEdit(NamedTuple):
    old: Source
    new: Source

    @property
    def path(self) -> str:
        return self.new.path


class Sighting(NamedTuple):
    """Something that a search has found in one version of a file."""

    path: str
    line: int
    what: str
    code: str  # recognises the same thing in another version

    def as_suspect(self, alarming: bool = True) -> Suspect:
        return Suspect(self.path, self.line + 1, self.what, alarming)

    @property
    def identity(self) -> tuple[str, str]:
        """What stays the same when the code is moved or reformatted."""
        return self.what, "".join(self.code.split())


def newly_found(edits: Iterable[SourceEdit], search: Callable[[Source], Iterable[Sighting]]) -> list[Sighting]:
    """List what the edits add. Code that was only moved or reformatted is not new."""
    added = []
    removed: Counter[tuple[str, str]] = Counter()
    for edit in edits:
        before = Counter(sighting.identity for sighting in search(edit.old))
        after = _unchanged_lines_first(search(edit.new), edit)
        added += _beyond(before, after)
        removed.update(before)
    return sorted(_beyond(removed, added))


def _unchanged_lines_first(sightings: Iterable[Sighting], edit: SourceEdit) -> list[Sighting]:
    old_lines = set(edit.old.lines)
    return sorted(sightings, key=lambda sighting: edit.new.lines[sighting.line] not in old_lines)


def _beyond(known: Counter[tuple[str, str]], sightings: list[Sighting]) -> list[Sighting]:
    """Take each sighting off the known ones, and return the sightings that are left over."""
    left_over = []
    for sighting in sightings:
        if known[sighting.identity]:
            known[sighting.identity] -= 1
        else:
            left_over.append(sighting)
    return left_over
