"""Read the items of a Markdown checklist."""

import re
import textwrap
from collections.abc import Iterator
from itertools import chain

from untilgreen.core import Texts, UsageError, listed, one_line
from untilgreen.core.text import plain
from untilgreen.flows.backlog.background import Background
from untilgreen.flows.backlog.items import Found, Item, Mark, Omission, require_few_enough
from untilgreen.flows.backlog.outline import STARTED, TICKED, Box, Outline

MOST_LINES = 50_000  # which bounds the time that parsing takes
_ID = r"T\d+[a-z]?"  # spec-kit's
_UNTIL_LINE = r"(?im)^[ \t]*until:[ \t]*(\S.*?)[ \t]*$"
_LONGEST_RANGE = 1000
_LIKE_A_BOX = re.compile(
    r"""(?<![\w\])]) \[ (\ +|[-~/]) \\? \]        # but not an index, as in a[ ]
      | (^|[-*+|]) \s* (\[\]|\(\ \)) \ +[\w|]
      | [\u2610\u25a1\u25fb\u2b1c] | \uff3b\ *\uff3d | \u3010\ *\u3011
      | <input(?![^<>]*checked)[^<>]*checkbox""",
    re.VERBOSE,
)
_WHY_NO_ITEM = {
    "code": "it is in a code block, or is indented like one",
    "comment": "it is in a comment",
    "heading": "a heading is no item",
    None: 'an item is a line such as "- [ ] Add CSV export"',
}


def read(content: str, name: str) -> Found:
    lines = content.count("\n")
    if lines > MOST_LINES:
        raise UsageError(f"{name} has {lines:,} lines, and the most is {MOST_LINES:,}. Split it.")
    outline = Outline(content)
    taken = {box for box in outline.boxes if box.is_open and not _is_inside_a_decided_box(box)}
    require_few_enough(len(taken), name)

    background = Background(outline)
    items = []
    for box in outline.boxes:
        item = _item(box, outline)
        if box in taken:
            item = item._replace(ticks=_ticks(box), until=_criteria(box), background=background.of(box))
        elif not _is_inside_a_decided_box(box):
            item = item._replace(left_out=_why_left_out(box))
        items.append(item)
    omissions = [*_near_misses(outline), *background.omissions()]
    return Found(items, omissions, list(_on_started_boxes(taken)))


def _is_inside_a_decided_box(box: Box) -> bool:
    """The boxes under an open box are its steps, and those under a box that is left out are left out with it."""
    parent = box.parent
    return isinstance(parent, Box) and _decides_for_its_lines(parent)


def _decides_for_its_lines(box: Box) -> bool:
    return box.mark not in TICKED or _is_inside_a_decided_box(box)


def _why_left_out(box: Box) -> str:
    if box.mark in TICKED:
        return ""
    return "it is struck through" if box.is_struck_through else f"its box is [{box.mark}], not [ ]"


def _on_started_boxes(taken: set[Box]) -> Iterator[str]:
    """Kiro writes [-] for a task that is under way, but some people write it for a task that they have dropped."""
    started = sorted(box.lines.start + 1 for box in taken if box.mark in STARTED)
    if started:
        lines = listed([f"line {number}" for number in started])
        yield f"A box such as [-] counts as unfinished, so its item is taken ({lines}). To drop it, write ~~its text~~."


def _near_misses(outline: Outline) -> Iterator[Omission]:
    """Find the lines that look like open items, but are neither an item nor a part of an item's text."""
    box_lines = {box.lines.start for box in outline.boxes}
    boxless_entries = set(outline.boxless_entries)
    for number, line in enumerate(outline.lines):
        owner = outline.owners[number]
        if number in box_lines or (isinstance(owner, Box) and _decides_for_its_lines(owner)):
            continue
        without_code_spans = re.sub(r"`[^`]*`", "", plain(line))
        if _LIKE_A_BOX.search(without_code_spans):
            yield Omission(number + 1, line.strip(), _WHY_NO_ITEM[outline.surrounds.get(number)])
        elif number in boxless_entries and not isinstance(owner, Box):
            yield Omission(number + 1, line.strip(), "it has no box")


def _item(box: Box, outline: Outline) -> Item:
    detail_lines = outline.lines[box.lines.start + 1 : box.lines.stop]
    details = textwrap.dedent("\n".join(detail_lines)).strip()
    sections = [scope for scope in box.with_ancestors() if scope.parent and not isinstance(scope, Box)]
    headings = tuple(section.title for section in sections)
    task = f"{box.title}\n\n{details}".strip()

    dependencies = re.findall(r"(?i)\(depends on:? ([^)]*)\)", box.paragraphs[0])
    needs = tuple(_ids_in(" ".join(dependencies)))
    leading_id = re.match(rf"\**({_ID})\b", box.title)
    item_id = leading_id[1] if leading_id else ""
    listed_under = " > ".join((*headings, *box.labels))
    return Item(
        item_id,
        box.title,
        task,
        ticks=(),
        needs=needs,
        parallel="[P]" in box.title,
        line=box.lines.start + 1,
        headings=headings,
        listed_under=listed_under,
    )


def _ticks(box: Box) -> tuple[Mark, ...]:
    """List the changes that tick the box and its open steps."""
    own = [box.tick] if box.is_open else []
    return tuple(chain(own, *map(_ticks, box.inner)))


def _ids_in(dependencies: str) -> Iterator[str]:
    """Yield each id in a list such as `T001, T003-T005`, with the ranges spelled out."""
    for first, last in re.findall(rf"({_ID})(?:\s*(?:[-\u2013]|\.\.|to|through)\s*({_ID}))?", dependencies):
        yield first
        if first[1:].isdigit() and last[1:].isdigit():
            between = range(int(first[1:]) + 1, int(last[1:]))[:_LONGEST_RANGE]
            digits = len(first) - 1
            yield from (f"T{number:0{digits}}" for number in between)
        if last:
            yield last


def _criteria(box: Box) -> Texts:
    """List the `until:` commands of an item and of its open steps.

    An item with no command of its own has criteria only if every open step has a command.
    """
    written = re.findall(_UNTIL_LINE, "\n".join(box.paragraphs))
    steps = [_criteria(step) for step in box.inner if step.is_open]
    if not written and not all(steps):
        return ()
    return tuple(chain(map(_command, written), *steps))


def _command(written: str) -> str:
    """Take a command out of its code spans, since a shell would run what stands between backticks."""
    if not written.startswith("`"):
        return written
    span = r"(?<!`)(`+)(?!`)(.+?)(?<!`)\1(?!`)"
    if not re.fullmatch(r"(\s*(&&|\|\|?))*\s*", re.sub(span, "", written)):
        raise UsageError(f"The line 'until: {one_line(written, 80)}' has words beside its command. Leave only that.")
    return re.sub(span, lambda found: found[2].strip(), written)
