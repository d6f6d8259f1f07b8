"""A report before it has a format. Every string in it is raw: each format escapes what it writes."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from untilgreen.core.text import plain
from untilgreen.system.secrets import mask_text

Tone = Literal["", "good", "bad", "warn"]


class Paragraph(NamedTuple):
    text: str
    tone: Tone = ""


class Code(NamedTuple):
    text: str
    language: Literal["text", "diff"] = "text"


class Table(NamedTuple):
    columns: Sequence[str]  # none for a list of facts, whose first cells are their names
    rows: Sequence[Sequence[str]]
    tones: Sequence[Tone] = ()  # of the rows


class Mark(NamedTuple):
    label: str
    start: float
    length: float | None = None  # None is a dot
    tone: Tone = ""


class Chart(NamedTuple):
    """Lanes of marks on one axis, from zero to the furthest mark."""

    caption: str
    lanes: Sequence[tuple[str, Sequence[Mark]]]
    axis_end: str


class Node(NamedTuple):
    name: str
    note: str
    tone: Tone
    needs: Sequence[str]
    back_to: str | None = None


class Graph(NamedTuple):
    nodes: Sequence[Node]


class Section(NamedTuple):
    title: str
    blocks: Sequence["Block"]
    tone: Tone = ""
    folded: bool = False


# Only HTML draws a Chart or a Graph, so what they show must also stand in a table.
Block = Paragraph | Code | Table | Chart | Graph | Section


def safe(text: str) -> str:
    """The text without secrets or control characters. Every format's escaping starts here."""
    return mask_text(plain(text))


def safe_line(text: str) -> str:
    return " ".join(safe(text).split())
