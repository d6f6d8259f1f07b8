"""A document as plain text and as Markdown."""

import html
import re
from collections.abc import Iterator, Sequence

from untilgreen.views.document import Block, Code, Paragraph, Section, Table, safe, safe_line

LARGEST_MARKDOWN_BYTES = 900_000  # GitHub drops a job summary over 1 MiB
# Inline markup, then what GitHub turns into a link or an emoji, then what starts a list or a rule.
_MARKUP = re.compile(r"[\\`*_\[\]<>|~&$#@]|:(?=\S)|(?<=www)\.|^[-+=]|(?<=\d)[.)](?= |$)")


def as_text(document: Section) -> str:
    return "\n\n".join(_text(document, 0))


def _text(block: Block, depth: int) -> Iterator[str]:
    match block:
        case Section(title, blocks):
            yield f"{('===', '==', '--')[min(depth, 2)]} {safe_line(title)}"
            for inner in blocks:
                yield from _text(inner, depth + 1)
        case Paragraph(text):
            yield safe_line(text)
        case Code(text):  # behind a bar, so that it cannot pass for a line of the report
            yield "\n".join(f"  | {line}".rstrip() for line in safe(text).rstrip().split("\n"))
        case Table(columns, rows):
            cells = [[safe_line(cell) for cell in row] for row in (columns, *rows) if row]
            widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
            yield "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def as_markdown(document: Section) -> str:
    pieces, size = list[str](), 0
    for piece in _markdown(document, 1):
        size += len(piece.encode()) + 2
        if size > LARGEST_MARKDOWN_BYTES:
            opened = sum(kept.startswith("<details>") for kept in pieces)
            pieces += ["</details>"] * (opened - pieces.count("</details>"))
            pieces.append("The rest is too long for Markdown. The HTML report has it.")
            break
        pieces.append(piece)
    return "\n\n".join(pieces)


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", safe_line(text))


def _row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(map(_escaped, cells))} |"


def _markdown(block: Block, depth: int) -> Iterator[str]:
    match block:
        case Section(title, blocks, folded=folded):
            summary = f"<details><summary>{html.escape(safe_line(title))}</summary>"
            yield summary if folded else f"{'#' * min(depth, 6)} {_escaped(title)}"
            for inner in blocks:
                yield from _markdown(inner, depth + 1)
            if folded:
                yield "</details>"
        case Paragraph(text, tone):
            yield f"**{_escaped(text)}**" if tone else _escaped(text)
        case Code(text, language):
            text = safe(text).rstrip()
            fence = "`" + max(re.findall("``+", text), key=len, default="``")
            yield f"{fence}{language}\n{text}\n{fence}"
        case Table(columns, rows) if columns:
            yield "\n".join([_row(columns), "|" + "---|" * len(columns), *map(_row, rows)])
        case Table(_, rows):
            yield "\n".join(f"- **{_escaped(name)}**: {_escaped(value)}" for name, value in rows)
