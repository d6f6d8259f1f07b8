"""The text of a checklist that stands outside its items, such as the files to change under a task's heading.

An item gets the text under each heading that encloses it. A section with no boxes, such as "Notes", counts as text of
the heading above it.
"""

from itertools import groupby
from typing import NamedTuple

from untilgreen.flows.backlog.items import LONGEST_BACKGROUND, Omission
from untilgreen.flows.backlog.outline import Box, Outline, Scope

_HERE = "[The item stands here.]"
_GAP = "[...]"


class _Passage(NamedTuple):
    lines: range
    text: str
    scope: Scope | None  # the passage applies to the items in this scope
    is_an_aside: bool = False  # it stands in a section with no boxes


class Background:
    def __init__(self, outline: Outline) -> None:
        self._outline = outline
        self._passages: list[_Passage] = []
        self._too_far: set[_Passage] = set()  # from some item, whose task had no room for them
        numbers = [number for number, line in enumerate(outline.lines) if line.strip()]
        for owner, group in groupby(numbers, self._owner):
            if owner:
                self._add_passage(list(group), owner)

    def _owner(self, number: int) -> Scope | None:
        is_a_comment = self._outline.surrounds.get(number) == "comment"
        return None if is_a_comment else self._outline.owners[number]

    def _add_passage(self, numbers: list[int], owner: Scope) -> None:
        is_a_bare_heading = all(self._outline.surrounds.get(number) == "heading" for number in numbers)
        is_only_for_its_box = isinstance(owner, Box) and not owner.inner
        if is_a_bare_heading or is_only_for_its_box:
            return
        lines = range(numbers[0], numbers[-1] + 1)
        text = "\n".join(self._outline.lines[lines.start : lines.stop])
        with_boxes = [scope for scope in owner.with_ancestors() if scope.has_boxes]
        self._passages.append(_Passage(lines, text, with_boxes[-1] if with_boxes else None, not owner.has_boxes))

    def of(self, box: Box) -> str:
        """Quote the passages that apply to the box, in the file's order, and show where the box stands among them."""
        passages = self._nearest(box)
        if not passages:
            return ""
        passages.append(_Passage(box.lines, _HERE, box))
        passages.sort(key=lambda passage: passage.lines.start)
        paragraphs = []
        previous_end = passages[0].lines.start
        for passage in passages:
            skipped = self._outline.lines[previous_end : passage.lines.start]
            if any(map(str.strip, skipped)):
                paragraphs.append(_GAP)
            paragraphs.append(passage.text)
            previous_end = passage.lines.stop
        return "\n\n".join(paragraphs)

    def _nearest(self, box: Box) -> list[_Passage]:
        enclosing = set(box.with_ancestors()[:-1])
        applying = [passage for passage in self._passages if passage.scope in enclosing]
        applying.sort(key=lambda passage: (passage.is_an_aside, abs(passage.lines.start - box.lines.start)))
        room = LONGEST_BACKGROUND
        nearest = []
        for passage in applying:
            if len(passage.text) > room:
                self._too_far.add(passage)
            else:
                room -= len(passage.text)
                nearest.append(passage)
        return nearest

    def omissions(self) -> list[Omission]:
        why = f"a task has room for {LONGEST_BACKGROUND:,} characters of the text around its item"
        return [Omission(passage.lines.start + 1, passage.text, why) for passage in self._too_far]
