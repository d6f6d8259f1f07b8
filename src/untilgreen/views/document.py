"""A report's blocks, and their text, Markdown and JUnit forms. Strings are raw: each form escapes what it writes."""

import html
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple
from xml.etree import ElementTree

from untilgreen.core import FAULTS, aligned, plain
from untilgreen.system import mask_text

Tone = Literal["", "good", "bad", "warn"]
LARGEST_MARKDOWN_BYTES = 900_000  # GitHub drops a job summary over 1 MiB
# Inline markup, then what GitHub turns into a link or an emoji, then what starts a list or a rule.
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&$#@]|:(?=\S)|(?<=www)\.|^[-+=]|(?<=\d)[.)](?= |$)")
_NOT_XML = {0xFFFE: None, 0xFFFF: None}


class Paragraph(NamedTuple):
    text: str
    tone: Tone = ""


class Code(NamedTuple):
    text: str
    language: Literal["text", "diff"] = "text"


class Table(NamedTuple):
    columns: Sequence[str]  # empty for a list of facts, where each row is a name and a value
    rows: Sequence[Sequence[str]]
    tones: Sequence[Tone] = ()  # of the rows


class Statements(NamedTuple):
    """Lines that are mostly of the form `Label: value`. HTML sets the labels in a column."""

    lines: Sequence[str]


class Mark(NamedTuple):
    label: str
    start: float
    length: float | None = None  # None is a dot
    tone: Tone | Literal["tester"] = ""


class Chart(NamedTuple):
    """Lanes of marks on one axis, from zero to the furthest mark."""

    caption: str
    lanes: Sequence[tuple[str, Sequence[Mark]]]
    axis_end: str


class Point(NamedTuple):
    x: int
    y: float | None  # None if the round has no measurement; the point is then drawn on the axis
    label: str
    is_kept: bool


class Plot(NamedTuple):
    """A figure for each round, and a line through the best so far."""

    caption: str
    points: Sequence[Point]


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


# Only HTML draws a Chart, a Plot or a Graph, so what they show must also stand in a table.
Block = Paragraph | Statements | Code | Table | Chart | Plot | Graph | Section


def safe(text: str) -> str:
    """The text without secrets or control characters. Every format's escaping starts here."""
    return mask_text(plain(text))


def safe_line(text: str) -> str:
    return " ".join(safe(text).split())


def as_text(document: Section) -> str:
    return "\n\n".join(_text(document, 0))


def _text(block: Block, depth: int) -> Iterator[str]:
    match block:
        case Section(title, blocks):
            marker = ("===", "==", "--")[min(depth, 2)]
            yield f"{marker} {safe_line(title)}"
            for inner in blocks:
                yield from _text(inner, depth + 1)
        case Paragraph(text):
            yield safe_line(text)
        case Statements(lines) if lines:
            yield "\n".join(map(safe_line, lines))
        case Code(text):  # behind a bar, so that it cannot pass for a line of the report
            lines = safe(text).rstrip().split("\n")
            yield "\n".join(f"  | {line}".rstrip() for line in lines)
        case Table(columns, rows):
            cells = [[safe_line(cell) for cell in row] for row in (columns, *rows) if row]
            yield "\n".join(aligned(cells))


def as_markdown(document: Section) -> str:
    pieces: list[str] = []
    size = 0
    for piece in _markdown(document, 1):
        size += len(piece.encode()) + 2
        if size > LARGEST_MARKDOWN_BYTES:
            opened = sum(kept.startswith("<details>") for kept in pieces)
            pieces += ["</details>"] * (opened - pieces.count("</details>"))
            pieces.append("The rest is too long for Markdown. The HTML report has it.")
            break
        pieces.append(piece)
    return "\n\n".join(pieces)


def escaped(line: str) -> str:
    """Escape the markup in a line that is already safe."""
    return _MARKUP.sub(r"\\\g<0>", line)


def _escaped(text: str) -> str:
    return escaped(safe_line(text))


def code_span(line: str) -> str:
    """Quote a line that is already safe. Markdown drops the padding that keeps a backtick off the fence."""
    longest_backticks = max(re.findall("`+", line), key=len, default="")
    fence = longest_backticks + "`"
    padding = " " if longest_backticks or not line else ""
    return f"{fence}{padding}{line}{padding}{fence}"


def _row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(map(_escaped, cells))} |"


def _markdown(block: Block, depth: int) -> Iterator[str]:
    match block:
        case Section(title, blocks, folded=folded):
            if folded:
                yield f"<details><summary>{html.escape(safe_line(title))}</summary>"
            else:
                yield f"{'#' * min(depth, 6)} {_escaped(title)}"
            for inner in blocks:
                yield from _markdown(inner, depth + 1)
            if folded:
                yield "</details>"
        case Paragraph(text, tone):
            yield f"**{_escaped(text)}**" if tone else _escaped(text)
        case Statements(lines):
            yield from map(_escaped, lines)
        case Code(text, language):
            text = safe(text).rstrip()
            longest_backticks = max(re.findall("``+", text), key=len, default="``")
            fence = longest_backticks + "`"
            yield f"{fence}{language}\n{text}\n{fence}"
        case Table(columns, rows) if columns:
            rule = "|" + "---|" * len(columns)
            yield "\n".join([_row(columns), rule, *map(_row, rows)])
        case Table(_, rows):
            yield "\n".join(f"- **{_escaped(name)}**: {_escaped(value)}" for name, value in rows)


def _xml_safe(text: str) -> str:
    return safe(text).translate(_NOT_XML)


def _element(parent: ElementTree.Element, tag: str, text: str = "", **attributes: object) -> ElementTree.Element:
    cleaned = {name: _xml_safe(str(value)) for name, value in attributes.items()}
    element = ElementTree.SubElement(parent, tag, cleaned)
    element.text = _xml_safe(text)
    return element


def _junit_status(result: Mapping[str, Any]) -> str | None:
    """Return the tag that marks a test case as not passed, or None if it passed."""
    if result["status"] == "dead" or result["outcome"] in (*FAULTS, "agent_error"):
        return "error"
    if result["exit_code"] is None:
        return "skipped"
    return "failure" if result["exit_code"] else None


def _add_case(suite: ElementTree.Element, kind: str, name: str, result: Mapping[str, Any]) -> None:
    case = _element(suite, "testcase", classname=f"untilgreen.{kind}", name=name, time=result["seconds"] or 0)
    outcome = result["outcome"] or result["status"]
    lines = [f"{outcome}: {result['reason']}", result.get("failure"), result.get("next")]
    details = "\n".join(line for line in lines if line)
    status = _junit_status(result)
    if status == "skipped":
        _element(case, status, details, message=result["reason"])
    elif status:
        _element(case, status, details, message=result["reason"], type=outcome)
    _element(case, "system-out", details)


def as_junit(cases: Sequence[tuple[str, Mapping[str, Any]]]) -> str:
    """Write result objects as tests, the whole run's first. GitLab shows only one test of each name."""
    _, whole_run = cases[0]
    statuses = [_junit_status(result) for _, result in cases]
    root = ElementTree.Element("testsuites")
    suite = _element(root, "testsuite", name="untilgreen", tests=len(cases), time=whole_run["seconds"])
    for attribute, status in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(statuses.count(status)))
    for name, result in cases:
        _add_case(suite, whole_run.get("kind", "loop"), name, result)
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, encoding="unicode")
