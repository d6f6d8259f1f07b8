"""The structure of a Markdown checklist: its headings, its boxes, and which of them each line belongs to."""

import re
from dataclasses import dataclass, field
from itertools import accumulate
from typing import TYPE_CHECKING, Literal

from untilgreen.core import Texts, one_line
from untilgreen.core.text import plain
from untilgreen.flows.backlog.items import Mark

if TYPE_CHECKING:
    from markdown_it.tree import SyntaxTreeNode

# What may stand in a box, other than nothing
STARTED = ("-", "~", "/")
TICKED = ("x", "X", "\u2713", "\u2714", "\u221a", "\u2705", "\u2611")

# Editors may escape the brackets, and Kiro puts a star after an optional item's box.
# A link, a footnote and a tag such as [P] are no boxes.
_BOX = re.compile(r"\\?(?P<box>\[ *(?P<mark>[xX]|[^\]\s\w\\]?)\ufe0f? *\\?\])(?![(:\[])(?:\\?\*(?= ))? *(?=\S)")
# What people type in place of a list marker and its space
_LOOSE_MARKER = re.compile(
    r"(?P<indent>[ \t]*)(?:(?P<marker>[-*+]|\d{1,9}[.)])(?=\[.?\])|(?:[\u2022\u2013\u2014] *)?(?=\[[ xX]\] ))"
)
_ODD_SPACES = re.compile("[\u00a0\u2000-\u200b\u202f\u3000\ufeff]")


@dataclass(eq=False)
class Scope:
    """The file, the lines under a heading, or the lines of a box with its details."""

    parent: "Scope | None"
    lines: range
    title: str
    has_boxes: bool = False

    def with_ancestors(self) -> list["Scope"]:
        """List the scopes from the file down to this scope."""
        return [*self.parent.with_ancestors(), self] if self.parent else [self]


@dataclass(eq=False, kw_only=True)
class Box(Scope):
    mark: str
    tick: Mark
    labels: Texts  # the list's items that it is nested in
    paragraphs: list[str] = field(default_factory=list)  # its own, without code blocks and inner boxes
    inner: list["Box"] = field(default_factory=list)

    @property
    def is_struck_through(self) -> bool:
        return bool(re.match(r"(T?[\d.]+ +)?~~[^~]+~~", self.title))

    @property
    def is_open(self) -> bool:
        return self.mark in ("", *STARTED) and not self.is_struck_through


Surround = Literal["code", "comment", "heading"]


class Outline:
    def __init__(self, content: str) -> None:
        from markdown_it import MarkdownIt
        from markdown_it.tree import SyntaxTreeNode

        self._content = content
        self.lines = _ODD_SPACES.sub(" ", content).split("\n")
        self._offsets = [0, *accumulate(len(line) + 1 for line in self.lines)]
        whole_file = Scope(None, range(len(self.lines)), "")
        self.owners = [whole_file] * len(self.lines)  # the innermost scope of each line
        self.surrounds: dict[int, Surround] = {}  # by line
        self.boxes: list[Box] = []
        self.boxless_entries: list[int] = []  # the first lines of a list's entries whose neighbours have boxes

        parser = MarkdownIt("commonmark", {"maxNesting": 100}).disable("inline")
        tokens = parser.parse("\n".join(_with_a_proper_marker(plain(line)) for line in self.lines))
        sections = [(0, whole_file)]  # the enclosing sections, each with its heading's level
        for block in SyntaxTreeNode(tokens).children:
            lines = _lines_of(block)
            if block.type == "heading":
                level = int(block.tag[1:])
                sections = [section for section in sections if section[0] < level]
                sections.append((level, Scope(sections[-1][1], lines, block.children[0].content)))
            _, section = sections[-1]
            self._give(lines, section)
            self._visit(block, section, ())

    def _give(self, lines: range, owner: Scope) -> None:
        self.owners[lines.start : lines.stop] = [owner] * len(lines)

    def _visit(self, node: "SyntaxTreeNode", scope: Scope, labels: Texts) -> None:
        if surround := _surround(node):
            self.surrounds.update(dict.fromkeys(_lines_of(node), surround))
        if node.type == "inline" and isinstance(scope, Box):
            scope.paragraphs.append(node.content)
        if box := self._box(node, scope, labels):
            scope = box
        elif any(_BOX.match(_own_text(child)) for child in node.children):
            self._note_boxless_entries(node)
        if own_text := _own_text(node):
            labels = (*labels, one_line(own_text))
        for child in node.children:
            self._visit(child, scope, labels)

    def _box(self, node: "SyntaxTreeNode", parent: Scope, labels: Texts) -> Box | None:
        own_text = _own_text(node)
        found = _BOX.match(own_text)
        if not found:
            return None
        first_line = _lines_of(node.children[0]).start
        start = self._offsets[first_line] + self.lines[first_line].index(found["box"])
        as_saved = self._content[start : start + len(found["box"])]
        tick = Mark(start, as_saved, "[x\\]" if "\\" in as_saved else "[x]")
        title = own_text[found.end() :].partition("\n")[0].strip()
        lines = range(first_line, _lines_of(node).stop)
        box = Box(parent, lines, title, mark=found["mark"], tick=tick, labels=labels)

        self.boxes.append(box)
        self._give(lines, box)
        if isinstance(parent, Box):
            parent.inner.append(box)
        for scope in box.with_ancestors():
            scope.has_boxes = True
        return box

    def _note_boxless_entries(self, a_list: "SyntaxTreeNode") -> None:
        entries = a_list.children
        first_box = next(position for position, entry in enumerate(entries) if _BOX.match(_own_text(entry)))
        line_before = self.lines[_lines_of(entries[first_box]).start - 1]
        if not line_before.strip():  # Markdown joins the list above, such as one of files, to the boxes
            entries = entries[first_box:]
        for entry in entries:
            has_a_box = any(_BOX.match(_own_text(node)) for node in entry.walk())
            if _own_text(entry) and not has_a_box:
                self.boxless_entries.append(_lines_of(entry).start)


def _with_a_proper_marker(line: str) -> str:
    """Make a list's entry of a line such as `-[ ] Do it` or `[ ] Do it`."""
    loose = _LOOSE_MARKER.match(line)
    if not loose:
        return line
    marker = loose["marker"] or "-"
    return f"{loose['indent']}{marker} {line[loose.end() :]}"


def _lines_of(node: "SyntaxTreeNode") -> range:
    assert node.map
    return range(*node.map)


def _own_text(node: "SyntaxTreeNode") -> str:
    """Give the first paragraph of a list's entry, and nothing for any other node."""
    if node.type != "list_item" or not node.children:
        return ""
    first = node.children[0]
    is_underlined = first.type == "heading" and first.markup in ("-", "=")  # as by an empty entry on the next line
    return first.children[0].content if first.type == "paragraph" or is_underlined else ""


def _surround(node: "SyntaxTreeNode") -> Surround | None:
    if node.type in ("fence", "code_block"):
        return "code"
    if node.type == "html_block" and node.content.lstrip().startswith("<!--"):
        return "comment"
    return "heading" if node.type == "heading" else None
