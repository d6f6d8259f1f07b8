"""A document as one HTML file, with no script and nothing to fetch."""

import html
from collections import Counter
from graphlib import TopologicalSorter
from itertools import zip_longest
from pathlib import Path

from untilgreen.core import one_line
from untilgreen.core.text import figure
from untilgreen.views.document import Block, Chart, Code, Graph, Mark, Node, Paragraph, Plot, Section, Table, safe

_DIFF_TONES = (("diff ", "file"), ("@@", "hunk"), ("+++ ", "hunk"), ("--- ", "hunk"), ("+", "good"), ("-", "bad"))
_BOX_WIDTH, _BOX_HEIGHT, _GAP = 150, 46, 44
_PLOT_LEFT, _PLOT_RIGHT, _PLOT_TOP, _PLOT_BOTTOM, _PLOT_AXIS = 80, 700, 16, 200, 222
_ARROW = (
    '<marker id="arrow" viewBox="0 0 8 8" refX="8" refY="4" markerWidth="6" markerHeight="6" orient="auto">'
    '<polygon points="0,0 8,4 0,8"/></marker>'
)


def as_html(document: Section) -> str:
    style = Path(__file__).with_name("page.css").read_text(encoding="utf-8")
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
{_tag("title", document.title)}
<style>{style}</style></head>
<body>{_block(document, 1)}</body></html>"""


def _tag(name: str, text: str = "", inner: str = "", **attributes: object) -> str:
    """The one place where text enters the page. `inner` is markup that this function made."""
    given = (f' {key.rstrip("_")}="{html.escape(safe(str(value)))}"' for key, value in attributes.items() if value)
    return f"<{name}{''.join(given)}>{html.escape(safe(text))}{inner}</{name}>"


def _block(block: Block, depth: int) -> str:
    match block:
        case Section(title, blocks, tone, folded):
            heading = _tag("summary" if folded else f"h{min(depth, 6)}", title, class_=tone)
            body = "\n".join(_block(inner, depth + 1) for inner in blocks)
            return _tag("details" if folded else "section", inner=heading + body)
        case Paragraph(text, tone):
            return _tag("p", text, class_=tone)
        case Code(text, "diff"):
            return _tag("pre", inner="".join(map(_diff_line, text.rstrip().split("\n"))))
        case Code(text):
            return _tag("pre", text.rstrip())
        case Table(columns, rows, tones):
            head = _tag("tr", inner="".join(_tag("th", name) for name in columns)) if columns else ""
            cells = ("".join(_tag("td", cell) for cell in row) for row in rows)
            body = "\n".join(_tag("tr", inner=row or "", class_=tone) for row, tone in zip_longest(cells, tones))
            return _tag("div", inner=_tag("table", inner=head + body), class_="scroll" if columns else "facts")
        case Chart():
            return _chart(block)
        case Plot():
            return _plot(block)
        case Graph():
            return _graph(block)


def _diff_line(line: str) -> str:
    return _tag("span", line + "\n", class_=next((tone for start, tone in _DIFF_TONES if line.startswith(start)), ""))


def _chart(chart: Chart) -> str:
    end = max((mark.start + (mark.length or 0) for _, marks in chart.lanes for mark in marks), default=0) or 1

    def drawn(mark: Mark) -> str:
        shape, width = ("dot", "") if mark.length is None else ("bar", f"width:{mark.length / end:.2%}")
        return _tag("i", class_=f"{shape} {mark.tone}", style=f"left:{mark.start / end:.2%};{width}", title=mark.label)

    lanes = [_tag("span", name) + _tag("div", inner="".join(map(drawn, marks))) for name, marks in chart.lanes]
    axis = _tag("small", inner=_tag("span", "0") + _tag("span", chart.axis_end))
    return _tag("figure", inner=_tag("figcaption", chart.caption) + "".join(lanes) + axis)


def _plot(plot: Plot) -> str:
    ends = [point.y for point in plot.points if point.y is not None]
    low, high, last = min(ends), max(ends), max(point.x for point in plot.points) or 1

    def across(number: int) -> int:
        return round(_PLOT_LEFT + 12 + number / last * (_PLOT_RIGHT - _PLOT_LEFT - 24))

    def down(value: float) -> int:
        return round(_PLOT_BOTTOM - (value - low) / ((high - low) or 1) * (_PLOT_BOTTOM - _PLOT_TOP))

    best = [(across(point.x), down(point.y)) for point in plot.points if point.is_kept and point.y is not None]
    steps = " ".join(f"H{x} V{y}" for x, y in best)
    parts = [_tag("path", d=f"M{_PLOT_LEFT},{_PLOT_TOP - 8} V{_PLOT_AXIS} H{_PLOT_RIGHT}", class_="axis")]
    parts.append(_tag("path", d=f"M{best[0][0]},{best[0][1]} {steps} H{across(last)}", class_="best"))
    for value in dict.fromkeys((low, (low + high) / 2, high)):
        parts.append(_tag("text", figure(float(f"{value:.4g}")), x=_PLOT_LEFT - 8, y=down(value) + 4, class_="y"))
    for point in plot.points:
        x, y = across(point.x), _PLOT_AXIS if point.y is None else down(point.y)
        kind = "kept" if point.is_kept else "unmeasured" if point.y is None else "discarded"
        parts.append(_tag("circle", inner=_tag("title", point.label), cx=x, cy=y, r=5, class_=kind))
        if point.x % (last // 20 + 1) == 0:
            parts.append(_tag("text", str(point.x), x=x, y=_PLOT_AXIS + 22))
    drawing = _tag("svg", inner="".join(parts), viewBox=f"0 0 {_PLOT_RIGHT} {_PLOT_AXIS + 30}", class_="plot")
    return _tag("p", plot.caption) + drawing


def _corners(graph: Graph) -> dict[str, tuple[int, int]]:
    """Each box's top left corner: a row below the last node that it needs. The columns line up."""
    needs, levels = {node.name: node.needs for node in graph.nodes}, dict[str, int]()
    for name in TopologicalSorter(needs).static_order():
        levels[name] = max((levels[needed] + 1 for needed in needs[name]), default=0)
    sizes, placed, corners = Counter(levels.values()), Counter[int](), {}
    for name in needs:
        level = levels[name]
        column = placed[level] + (max(sizes.values()) - sizes[level]) // 2
        corners[name] = (column * (_BOX_WIDTH + _GAP) + _GAP, level * (_BOX_HEIGHT + _GAP) + 1)
        placed[level] += 1
    return corners


def _edges(node: Node, corners: dict[str, tuple[int, int]]) -> str:
    """Draw a node's edges. One that passes a row keeps to the gutters, since behind a box it would seem to end."""
    (x, y), middle, edges = corners[node.name], _BOX_WIDTH // 2, ""
    for from_x, from_y in (corners[needed] for needed in node.needs):
        below, gutter = from_y + _BOX_HEIGHT, from_x - _GAP // 2
        detour = f"L{gutter},{below + _GAP // 2} V{y - _GAP + 8}" if y - below > _GAP else ""
        edges += _tag("path", d=f"M{from_x + middle},{below} {detour} L{x + middle},{y - 12} V{y}")
    if node.back_to:
        to_x, below = corners[node.back_to][0] + _BOX_WIDTH - 20, corners[node.back_to][1] + _BOX_HEIGHT
        path = f"M{x + _BOX_WIDTH},{y + _BOX_HEIGHT // 2} h{_GAP // 3} V{below + 14} H{to_x} V{below}"
        edges += _tag("path", d=path, class_="back")
    return edges


def _box(node: Node, x: int, y: int) -> str:
    parts = [
        _tag("title", f"{node.name}: {node.note}"),
        _tag("rect", x=x, y=y, width=_BOX_WIDTH, height=_BOX_HEIGHT, rx=6),
        _tag("text", one_line(node.name, 18), x=x + _BOX_WIDTH // 2, y=y + 20),
        _tag("text", one_line(node.note, 22), x=x + _BOX_WIDTH // 2, y=y + 37, class_="note"),
    ]
    return _tag("g", inner="".join(parts), class_=node.tone)


def _graph(graph: Graph) -> str:
    corners = _corners(graph)
    edges = "".join(_edges(node, corners) for node in graph.nodes)
    boxes = "".join(_box(node, *corners[node.name]) for node in graph.nodes)
    width = max(x for x, _ in corners.values()) + _BOX_WIDTH + _GAP
    height = max(y for _, y in corners.values()) + _BOX_HEIGHT + 2
    size = {"viewBox": f"0 0 {width} {height}", "style": f"max-width:{width}px;min-width:{width // 2}px"}
    return _tag("div", inner=_tag("svg", inner=_ARROW + edges + boxes, **size), class_="scroll")
