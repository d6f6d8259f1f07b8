"""The backlogs that people already keep, a Markdown checklist or a prd.json: read their items, and tick one."""

import json
import math
import re
import textwrap
from collections import Counter
from collections.abc import Iterator
from hashlib import sha256
from itertools import chain
from typing import TYPE_CHECKING, Annotated, NamedTuple

import msgspec

from untilgreen.core import Texts, UsageError, one_line
from untilgreen.system.textfiles import decode

if TYPE_CHECKING:
    from markdown_it.tree import SyntaxTreeNode

_BOX = r"\[( ?|[xX])\]\s+(?=\S)"
_ID = r"T\d+[a-z]?"  # spec-kit's
_UNTIL_LINE = r"(?im)^[ \t]*until:[ \t]*(\S.*?)[ \t]*$"
_LONGEST_RANGE = 1000


class Mark(NamedTuple):
    """A change of the file's text: at this offset, `old` becomes `new`."""

    offset: int
    old: str
    new: str


class Item(NamedTuple):
    id: str  # the id that the file gives the item, or empty
    title: str
    task: str
    ticks: tuple[Mark, ...]  # the changes that mark the item as done; empty if it is done
    until: Texts = ()
    needs: Texts = ()
    parallel: bool = False  # spec-kit's [P]


def read(data: bytes, name: str) -> dict[str, Item]:
    """Read all items, in the order to do them. Each has a key that outlasts edits to the rest of the file."""
    content = decode(data, name)
    is_json = name.lower().endswith(".json") or content.lstrip().startswith("{")
    found = _stories(content, name) if is_json else _checklist(content)
    occurrences: Counter[str] = Counter()
    items = {}
    for item in found:
        label = f"{item.id} {item.title}"
        occurrences[label] += 1
        identity = f"{occurrences[label]} {label}".encode(errors="replace")
        key = sha256(identity).hexdigest()[:16]
        items[key] = item
    return items


def ticked(data: bytes, name: str, item: Item) -> bytes:
    """Mark the item as done. Every other byte stays, whatever the encoding and the line ends."""
    content = decode(data, name)
    for offset, old, new in sorted(item.ticks, reverse=True):
        # The offset counts characters, not bytes, so the place is found as the nth occurrence of `old`.
        occurrence = content.count(old, 0, offset)
        pattern = b"(\0*)".join(re.escape(letter.encode()) for letter in old)  # UTF-16 has zero bytes between letters
        found = list(re.finditer(pattern, data))[occurrence]
        padding = found[1]
        replacement = padding.join(letter.encode() for letter in new)
        data = data[: found.start()] + replacement + data[found.end() :]
    return data


# Markdown


def _checklist(content: str) -> Iterator[Item]:
    from markdown_it import MarkdownIt
    from markdown_it.tree import SyntaxTreeNode

    headings: dict[str, str] = {}  # the enclosing headings, by tag: h1, h2, ...
    lines = content.split("\n")
    tokens = MarkdownIt("commonmark", {"maxNesting": 100}).parse(content)
    for block in SyntaxTreeNode(tokens).children:
        if block.type == "heading":
            headings = {tag: title for tag, title in headings.items() if tag < block.tag}
            headings[block.tag] = block.children[0].content
        yield from _items_in(block, lines, tuple(headings.values()))


def _own_text(node: "SyntaxTreeNode") -> str:
    """Give the first paragraph of a list's item, and nothing for any other node."""
    if node.type != "list_item" or not node.children:
        return ""
    first = node.children[0]
    return first.children[0].content if first.type == "paragraph" else ""


def _ticks(node: "SyntaxTreeNode", lines: list[str]) -> tuple[Mark, ...]:
    """Return the change that ticks the node's own box, or nothing if the node has no open box."""
    box = re.match(_BOX, _own_text(node))
    if not box or box[1].strip():
        return ()
    line_range = node.children[0].map
    if not line_range:
        return ()
    line_number = line_range[0]
    line_start = sum(len(line) + 1 for line in lines[:line_number])
    old = f"[{box[1]}]"
    return (Mark(line_start + lines[line_number].index(old), old, "[x]"),)


def _items_in(node: "SyntaxTreeNode", lines: list[str], context: Texts) -> Iterator[Item]:
    own = _own_text(node)
    if box := re.match(_BOX, own):
        title = own[box.end() :].partition("\n")[0].strip()
        yield _item(node, title, lines, context)
    inner_context = (*context, one_line(own)) if own else context
    is_open = bool(_ticks(node, lines))
    for child in node.children:
        for item in _items_in(child, lines, inner_context):
            # The boxes under an open box are its steps, and are ticked with it.
            yield item._replace(ticks=()) if is_open else item


def _item(node: "SyntaxTreeNode", title: str, lines: list[str], context: Texts) -> Item:
    assert node.map and node.children[0].map
    title_line = node.children[0].map[0]
    detail_lines = lines[title_line + 1 : node.map[1]]
    details = textwrap.dedent("\n".join(detail_lines)).strip()
    where = f"It is listed under: {' > '.join(context)}" if context else ""
    task = "\n\n".join(part for part in (title, details, where) if part)
    dependencies = re.findall(r"(?i)\(depends on:? ([^)]*)\)", _own_text(node))
    needs = tuple(_ids_in(" ".join(dependencies)))
    leading_id = re.match(rf"\**({_ID})\b", title)
    item_id = leading_id[1] if leading_id else ""
    ticks: tuple[Mark, ...] = ()
    until: Texts = ()
    if _ticks(node, lines):
        ticks = tuple(mark for inner in node.walk() for mark in _ticks(inner, lines))
        until = _criteria(node, lines)
    return Item(item_id, title, task, ticks, until, needs, parallel="[P]" in title)


def _ids_in(listed: str) -> Iterator[str]:
    """Yield each id in a list such as `T001, T003-T005`, with the ranges spelled out."""
    for first, last in re.findall(rf"({_ID})(?:\s*(?:[-\u2013]|\.\.|to|through)\s*({_ID}))?", listed):
        yield first
        if first[1:].isdigit() and last[1:].isdigit():
            between = range(int(first[1:]) + 1, int(last[1:]))[:_LONGEST_RANGE]
            digits = len(first) - 1
            yield from (f"T{number:0{digits}}" for number in between)
        if last:
            yield last


def _criteria(node: "SyntaxTreeNode", lines: list[str]) -> Texts:
    """List the `until:` commands of an item and of its open steps.

    An item with no command of its own has criteria only if every open step has a command.
    """
    own: list[str] = []
    steps: list[Texts] = []
    for inner in _text_and_steps(node):
        if inner.type == "inline":
            own += map(_command, re.findall(_UNTIL_LINE, inner.content))
        elif _ticks(inner, lines):
            steps.append(_criteria(inner, lines))
    if not own and not all(steps):
        return ()
    return tuple(chain(own, *steps))


def _text_and_steps(node: "SyntaxTreeNode") -> Iterator["SyntaxTreeNode"]:
    """Yield the runs of text and the checkbox items inside the node, without looking into those items."""
    for child in node.children:
        if child.type == "inline" or re.match(_BOX, _own_text(child)):
            yield child
        else:
            yield from _text_and_steps(child)


def _command(written: str) -> str:
    """Take a command out of its code spans, since a shell would run what stands between backticks."""
    if not written.startswith("`"):
        return written
    span = r"(?<!`)(`+)(?!`)(.+?)(?<!`)\1(?!`)"
    if not re.fullmatch(r"(\s*(&&|\|\|?))*\s*", re.sub(span, "", written)):
        raise UsageError(f"The line 'until: {one_line(written, 80)}' has words beside its command. Leave only that.")
    return re.sub(span, lambda found: found[2].strip(), written)


# prd.json


class _Story(msgspec.Struct, rename="camel"):
    title: Annotated[str, msgspec.Meta(pattern=r"\S")]
    passes: bool
    id: str | int = ""
    description: str | None = None
    acceptance_criteria: list[str] | None = None
    priority: float | None = None
    depends_on: list[str | int] | None = None


class _Prd(msgspec.Struct, rename="camel"):
    user_stories: list[_Story]


def _stories(content: str, name: str) -> Iterator[Item]:
    try:
        stories = msgspec.convert(json.loads(content), _Prd).user_stories
        offsets = _offsets_of_passes(content)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        cure = 'It takes {"userStories": [{"id": "US-1", "title": "...", "passes": false}]}.'
        raise UsageError(f"{name} cannot be read as a prd.json: {one_line(str(error))}. {cure}") from None
    located = zip(stories, offsets, strict=True)
    for story, offset in sorted(located, key=lambda pair: _rank(pair[0])):
        yield _story_item(story, offset)


def _offsets_of_passes(content: str) -> list[int]:
    """Find where each open story's `passes` stands, by parsing the JSON with every `false` replaced by its offset."""

    def offset_for_false(token: re.Match[str]) -> str:
        return str(token.start()) if token[0] == "false" else token[0]

    string_or_false = r'"(?:\\.|[^"\\])*"|false'
    with_offsets = json.loads(re.sub(string_or_false, offset_for_false, content))
    return [story["passes"] for story in with_offsets["userStories"]]


def _rank(story: _Story) -> float:
    return math.inf if story.priority is None else story.priority


def _story_item(story: _Story, offset: int) -> Item:
    paragraphs = [story.title]
    if story.description:
        paragraphs.append(story.description)
    if story.acceptance_criteria:
        bullets = "".join(f"\n- {line}" for line in story.acceptance_criteria)
        paragraphs.append(f"Acceptance criteria:{bullets}")
    title = f"{story.id}: {story.title}" if story.id else story.title
    ticks = () if story.passes else (Mark(offset, "false", "true"),)
    needs = tuple(str(needed).strip() for needed in story.depends_on or ())
    return Item(str(story.id).strip(), title, "\n\n".join(paragraphs), ticks, needs=needs)
