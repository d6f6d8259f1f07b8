"""A document as one HTML file, with no script and nothing to fetch."""

import html
import re
from collections import Counter
from graphlib import TopologicalSorter
from itertools import zip_longest
from pathlib import Path

from untilgreen.core import one_line
from untilgreen.core.text import figure
from untilgreen.views.document import (
    Block,
    Chart,
    Code,
    Graph,
    Mark,
    Node,
    Paragraph,
    Plot,
    Point,
    Section,
    Statements,
    Table,
    safe,
)

_DIFF_TONES = (
    ("diff ", "file"),
    (("@@", "+++ ", "--- ", "index ", "new file ", "deleted file "), "hunk"),
    ("+", "good"),
    ("-", "bad"),
)
_LABELLED = re.compile(r"([^:.]{1,60}): (.+)", re.DOTALL)
_BOX_WIDTH = 150
_BOX_HEIGHT = 46
_GAP = 44
_PLOT_LEFT = 80
_PLOT_RIGHT = 700
_PLOT_TOP = 16
_PLOT_BOTTOM = 200
_PLOT_AXIS = 222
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
    opening = name
    for key, value in attributes.items():
        if value:
            opening += f' {key.rstrip("_")}="{_escaped(str(value))}"'
    return f"<{opening}>{_escaped(text)}{inner}</{name}>"


def _escaped(text: str) -> str:
    return html.escape(safe(text))


def _block(block: Block, depth: int) -> str:
    match block:
        case Section(title, blocks, tone, folded):
            heading = _tag("summary" if folded else f"h{min(depth, 6)}", title, class_=tone)
            body = "\n".join(_block(inner, depth + 1) for inner in blocks)
            return _tag("details" if folded else "section", inner=heading + body)
        case Paragraph(text, tone):
            return _tag("p", text, class_=tone)
        case Statements(lines):
            return _table(Table((), list(map(_label_and_value, lines))))
        case Code(text, "diff"):
            return _tag("pre", inner="".join(map(_diff_line, text.rstrip().split("\n"))))
        case Code(text):
            return _tag("pre", text.rstrip())
        case Table():
            return _table(block)
        case Chart():
            return _chart(block)
        case Plot():
            return _plot(block)
        case Graph():
            return _graph(block)


def _label_and_value(line: str) -> tuple[str, ...]:
    labelled = _LABELLED.fullmatch(line)
    return labelled.groups() if labelled else (line,)


def _table(table: Table) -> str:
    head = ""
    if table.columns:
        head = _tag("tr", inner="".join(_tag("th", name) for name in table.columns))
    rows = []
    for row, tone in zip_longest(table.rows, table.tones, fillvalue=""):
        cells = "".join(_tag("td", cell) for cell in row)
        rows.append(_tag("tr", inner=cells, class_=tone))
    markup = _tag("table", inner=head + "\n".join(rows))
    return _tag("div", inner=markup, class_="scroll" if table.columns else "facts")


def _diff_line(line: str) -> str:
    for start, tone in _DIFF_TONES:
        if line.startswith(start):
            return _tag("span", line + "\n", class_=tone)
    return _tag("span", line + "\n")


def _chart(chart: Chart) -> str:
    ends = []
    for _, marks in chart.lanes:
        ends += [mark.start + (mark.length or 0) for mark in marks]
    axis_length = max(ends, default=0) or 1
    parts = [_tag("figcaption", chart.caption)]
    for name, marks in chart.lanes:
        drawn = "".join(_mark(mark, axis_length) for mark in marks)
        parts.append(_tag("span", name) + _tag("div", inner=drawn))
    axis_labels = _tag("span", "0") + _tag("span", chart.axis_end)
    parts.append(_tag("small", inner=axis_labels))
    return _tag("figure", inner="".join(parts))


def _mark(mark: Mark, axis_length: float) -> str:
    shape = "dot"
    style = f"left:{mark.start / axis_length:.2%};"
    if mark.length is not None:
        shape = "bar"
        style += f"width:{mark.length / axis_length:.2%}"
    return _tag("i", class_=f"{shape} {mark.tone}", style=style, title=mark.label)


class _Scale:
    """Maps a plot's rounds and values to the coordinates of the drawing."""

    def __init__(self, plot: Plot) -> None:
        values = [point.y for point in plot.points if point.y is not None]
        self.low = min(values)
        self.high = max(values)
        self.last_round = max(point.x for point in plot.points) or 1

    def x(self, round_number: int) -> int:
        margin = 12
        width = _PLOT_RIGHT - _PLOT_LEFT - 2 * margin
        return round(_PLOT_LEFT + margin + round_number / self.last_round * width)

    def y(self, value: float | None) -> int:
        if value is None:
            return _PLOT_AXIS
        span = (self.high - self.low) or 1
        share = (value - self.low) / span
        return round(_PLOT_BOTTOM - share * (_PLOT_BOTTOM - _PLOT_TOP))


def _plot(plot: Plot) -> str:
    scale = _Scale(plot)
    axes = _tag("path", d=f"M{_PLOT_LEFT},{_PLOT_TOP - 8} V{_PLOT_AXIS} H{_PLOT_RIGHT}", class_="axis")
    parts = [axes, _best_so_far(plot, scale)]
    middle = (scale.low + scale.high) / 2
    for value in dict.fromkeys((scale.low, middle, scale.high)):
        label = figure(float(f"{value:.4g}"))
        parts.append(_tag("text", label, x=_PLOT_LEFT - 8, y=scale.y(value) + 4, class_="y"))
    rounds_per_label = scale.last_round // 20 + 1
    for point in plot.points:
        parts.append(_circle(point, scale))
        if point.x % rounds_per_label == 0:
            x = scale.x(point.x)
            parts.append(_tag("text", str(point.x), x=x, y=_PLOT_AXIS + 22))
    view_box = f"0 0 {_PLOT_RIGHT} {_PLOT_AXIS + 30}"
    drawing = _tag("svg", inner="".join(parts), viewBox=view_box, class_="plot")
    return _tag("p", plot.caption) + drawing


def _best_so_far(plot: Plot, scale: _Scale) -> str:
    """Draw a staircase through the kept points."""
    kept = [point for point in plot.points if point.is_kept and point.y is not None]
    corners = [(scale.x(point.x), scale.y(point.y)) for point in kept]
    start_x, start_y = corners[0]
    steps = " ".join(f"H{x} V{y}" for x, y in corners)
    end_x = scale.x(scale.last_round)
    return _tag("path", d=f"M{start_x},{start_y} {steps} H{end_x}", class_="best")


def _circle(point: Point, scale: _Scale) -> str:
    if point.is_kept:
        kind = "kept"
    elif point.y is None:
        kind = "unmeasured"
    else:
        kind = "discarded"
    tooltip = _tag("title", point.label)
    return _tag("circle", inner=tooltip, cx=scale.x(point.x), cy=scale.y(point.y), r=5, class_=kind)


def _corners(graph: Graph) -> dict[str, tuple[int, int]]:
    """Return each box's top left corner. A box is one row below the lowest node that it needs; rows are centred."""
    needs = {node.name: node.needs for node in graph.nodes}
    rows: dict[str, int] = {}
    for name in TopologicalSorter(needs).static_order():
        rows[name] = max((rows[needed] + 1 for needed in needs[name]), default=0)
    row_sizes = Counter(rows.values())
    widest = max(row_sizes.values())
    next_column = {row: (widest - size) // 2 for row, size in row_sizes.items()}
    corners = {}
    for name in needs:
        row = rows[name]
        x = next_column[row] * (_BOX_WIDTH + _GAP) + _GAP
        y = row * (_BOX_HEIGHT + _GAP) + 1
        corners[name] = (x, y)
        next_column[row] += 1
    return corners


def _edges(node: Node, corners: dict[str, tuple[int, int]]) -> str:
    corner = corners[node.name]
    edges = [_edge(corners[needed], corner) for needed in node.needs]
    if node.back_to:
        edges.append(_back_edge(corner, corners[node.back_to]))
    return "".join(edges)


def _edge(source: tuple[int, int], target: tuple[int, int]) -> str:
    """Draw an edge. If it skips a row it runs between the columns, since behind a box it would seem to end."""
    source_x, source_y = source
    target_x, target_y = target
    source_bottom = source_y + _BOX_HEIGHT
    detour = ""
    if target_y - source_bottom > _GAP:
        gutter = source_x - _GAP // 2
        detour = f"L{gutter},{source_bottom + _GAP // 2} V{target_y - _GAP + 8}"
    start = f"M{source_x + _BOX_WIDTH // 2},{source_bottom}"
    end = f"L{target_x + _BOX_WIDTH // 2},{target_y - 12} V{target_y}"
    return _tag("path", d=f"{start} {detour} {end}")


def _back_edge(source: tuple[int, int], target: tuple[int, int]) -> str:
    """Draw an on_fail edge, from the right side of the source up to the bottom of the target."""
    source_x, source_y = source
    target_x, target_y = target
    target_bottom = target_y + _BOX_HEIGHT
    start = f"M{source_x + _BOX_WIDTH},{source_y + _BOX_HEIGHT // 2} h{_GAP // 3}"
    end = f"V{target_bottom + 14} H{target_x + _BOX_WIDTH - 20} V{target_bottom}"
    return _tag("path", d=f"{start} {end}", class_="back")


def _box(node: Node, x: int, y: int) -> str:
    middle = x + _BOX_WIDTH // 2
    tooltip = _tag("title", f"{node.name}: {node.note}")
    frame = _tag("rect", x=x, y=y, width=_BOX_WIDTH, height=_BOX_HEIGHT, rx=6)
    name = _tag("text", one_line(node.name, 18), x=middle, y=y + 20)
    note = _tag("text", one_line(node.note, 22), x=middle, y=y + 37, class_="note")
    return _tag("g", inner=tooltip + frame + name + note, class_=node.tone)


def _graph(graph: Graph) -> str:
    corners = _corners(graph)
    edges = "".join(_edges(node, corners) for node in graph.nodes)
    boxes = "".join(_box(node, *corners[node.name]) for node in graph.nodes)
    width = max(x for x, _ in corners.values()) + _BOX_WIDTH + _GAP
    height = max(y for _, y in corners.values()) + _BOX_HEIGHT + 2
    style = f"max-width:{width}px;min-width:{width // 2}px"
    drawing = _tag("svg", inner=_ARROW + edges + boxes, viewBox=f"0 0 {width} {height}", style=style)
    return _tag("div", inner=drawing, class_="scroll")
