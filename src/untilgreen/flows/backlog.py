"""The backlogs that people already keep, a Markdown checklist or a prd.json: read their items, and tick one."""

import json
import re
import textwrap
from collections import Counter
from collections.abc import Iterator
from hashlib import sha256
from typing import TYPE_CHECKING, Annotated, NamedTuple

import msgspec

from untilgreen.core import Texts, UsageError, one_line
from untilgreen.system.textfiles import decode

if TYPE_CHECKING:
    from markdown_it.tree import SyntaxTreeNode

_BOX = r"\[( ?|[xX])\]\s+(?=\S)"
_ID = r"T\d+[a-z]?"  # spec-kit's
_LONGEST_RANGE = 1000


class Mark(NamedTuple):
    """A change of the file's text: at this offset, `old` becomes `new`."""

    offset: int
    old: str
    new: str


class Item(NamedTuple):
    id: str  # its own, if it has one
    title: str
    task: str
    ticks: tuple[Mark, ...]  # none if it is done
    until: Texts = ()
    needs: Texts = ()
    parallel: bool = False  # spec-kit's [P]


def read(data: bytes, name: str) -> dict[str, Item]:
    """Read all items, in the order to do them. Each has a key that outlasts edits to the rest of the file."""
    content, seen, items = decode(data, name), Counter[str](), {}
    is_json = name.lower().endswith(".json") or content.lstrip().startswith("{")
    for item in _stories(content, name) if is_json else _checklist(content):
        label = f"{item.id} {item.title}"
        seen[label] += 1
        items[sha256(f"{seen[label]} {label}".encode(errors="replace")).hexdigest()[:16]] = item
    return items


def ticked(data: bytes, name: str, item: Item) -> bytes:
    """Mark the item as done. Every other byte stays, whatever the encoding and the line ends."""
    content = decode(data, name)
    for offset, old, new in sorted(item.ticks, reverse=True):
        # In UTF-16, zero bytes stand between the letters.
        spelled = b"(\0*)".join(re.escape(letter.encode()) for letter in old)
        found = list(re.finditer(spelled, data))[content.count(old, 0, offset)]
        data = data[: found.start()] + found[1].join(letter.encode() for letter in new) + data[found.end() :]
    return data


# Markdown


def _checklist(content: str) -> Iterator[Item]:
    from markdown_it import MarkdownIt
    from markdown_it.tree import SyntaxTreeNode

    headings: dict[str, str] = {}
    lines = content.split("\n")
    for block in SyntaxTreeNode(MarkdownIt("commonmark", {"maxNesting": 100}).parse(content)).children:
        if block.type == "heading":
            headings = {tag: title for tag, title in headings.items() if tag < block.tag}
            headings[block.tag] = block.children[0].content
        yield from _items_in(block, lines, tuple(headings.values()))


def _own_text(node: "SyntaxTreeNode") -> str:
    """Give the first paragraph of a list's item, and nothing for any other node."""
    has_text = node.type == "list_item" and node.children and node.children[0].type == "paragraph"
    return node.children[0].children[0].content if has_text else ""


def _ticks(node: "SyntaxTreeNode", lines: list[str]) -> tuple[Mark, ...]:
    box = re.match(_BOX, _own_text(node))
    if not (box and not box[1].strip() and (place := node.children[0].map)):
        return ()
    old = f"[{box[1]}]"
    return (Mark(sum(map(len, lines[: place[0]])) + place[0] + lines[place[0]].index(old), old, "[x]"),)


def _items_in(node: "SyntaxTreeNode", lines: list[str], context: Texts) -> Iterator[Item]:
    own = _own_text(node)
    box = re.match(_BOX, own)
    if box:
        yield _item(node, own[box.end() :].partition("\n")[0].strip(), lines, context)
    for child in node.children:
        for item in _items_in(child, lines, (*context, one_line(own)) if own else context):
            # The boxes under an open one are its steps, and are ticked with it.
            yield item._replace(ticks=()) if _ticks(node, lines) else item


def _item(node: "SyntaxTreeNode", title: str, lines: list[str], context: Texts) -> Item:
    assert node.map and node.children[0].map
    details = textwrap.dedent("\n".join(lines[node.children[0].map[0] + 1 : node.map[1]])).strip()
    needs = _ids_in(" ".join(re.findall(r"(?i)\(depends on:? ([^)]*)\)", _own_text(node))))
    name = re.match(rf"\**({_ID})\b", title)
    where = f"It is listed under: {' > '.join(context)}" if context else ""
    steps = tuple(mark for inner in node.walk() for mark in _ticks(inner, lines))
    return Item(
        name[1] if name else "",
        title,
        "\n\n".join(filter(None, (title, details, where))),
        steps if _ticks(node, lines) else (),
        _criteria(node, lines) if _ticks(node, lines) else (),
        tuple(needs),
        "[P]" in title,
    )


def _ids_in(listed: str) -> Iterator[str]:
    """Yield each of `T001, T003-T005`."""
    for first, last in re.findall(rf"({_ID})(?:\s*(?:[-\u2013]|\.\.|to|through)\s*({_ID}))?", listed):
        yield first
        if first[1:].isdigit() and last[1:].isdigit():
            between = range(int(first[1:]) + 1, int(last[1:]))[:_LONGEST_RANGE]
            yield from (f"T{number:0{len(first) - 1}}" for number in between)
        yield from [last] if last else []


def _criteria(node: "SyntaxTreeNode", lines: list[str]) -> Texts:
    """List an item's `until:` commands. Those of its steps show it done only if every open step has one."""
    own, steps, inside = list[str](), list[Texts](), list(node.children)
    while inside:
        inner = inside.pop(0)
        if re.match(_BOX, _own_text(inner)):
            steps += [_criteria(inner, lines)] if _ticks(inner, lines) else []
        elif inner.type == "inline":
            own += map(_command, re.findall(r"(?im)^[ \t]*until:[ \t]*(\S.*?)[ \t]*$", inner.content))
        else:
            inside[:0] = inner.children
    return (*own, *(command for step in steps for command in step)) if own or all(steps) else ()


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
        # With each `false` replaced by its offset, a story's `passes` says where in the text it stands.
        located = re.sub(r'"(?:\\.|[^"\\])*"|(false)', lambda at: str(at.start()) if at[1] else at[0], content)
        offsets = [story["passes"] for story in json.loads(located)["userStories"]]
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        cure = 'It takes {"userStories": [{"id": "US-1", "title": "...", "passes": false}]}.'
        raise UsageError(f"{name} cannot be read as a prd.json: {one_line(str(error))}. {cure}") from None
    ranked = sorted(
        zip(stories, offsets, strict=True), key=lambda pair: (pair[0].priority is None, pair[0].priority or 0)
    )
    for story, offset in ranked:
        criteria = "".join(f"\n- {line}" for line in story.acceptance_criteria or ())
        task = (story.title, story.description, criteria and f"Acceptance criteria:{criteria}")
        yield Item(
            str(story.id).strip(),
            f"{story.id}: {story.title}" if story.id else story.title,
            "\n\n".join(filter(None, task)),
            () if story.passes else (Mark(offset, "false", "true"),),
            needs=tuple(str(needed).strip() for needed in story.depends_on or ()),
        )
