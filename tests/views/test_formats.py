import html
import re

from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from untilgreen.views.document import (
    Chart,
    Code,
    Graph,
    Mark,
    Node,
    Paragraph,
    Section,
    Statements,
    Table,
    as_markdown,
    safe_line,
)
from untilgreen.views.page import as_html

PIECES = [
    *"\\`*_[]()<>|~&$#@!-+=:.\"' \n\t1a",
    "```",
    "<b>",
    "&amp;",
    "www.a.b",
    "http://a.b",
    "1. ",
    "\x1b[1m",
    "    ",
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=12).map("".join).filter(safe_line)


def document(text, figures=False):
    blocks = [Paragraph(text), Paragraph(text, "bad"), Table((text,), [(text,)]), Table((), [(text, text)])]
    blocks += [Statements([f"Label: {text}"]), Statements([f"No label. {text}"])]
    blocks.append(Section(text, [Code(text)], folded=True))
    drawn = [Chart(text, [(text, [Mark(text, 1)])], text), Graph([Node(text, text, "", ())])]
    return Section(text, blocks + drawn * figures)


def rendered(markdown):
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(markdown)


def tags(page):
    return re.findall(r"</?\w+", page)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(TEXTS)
def test_no_text_changes_the_structure_or_is_lost(text):
    page = rendered(as_markdown(document(text)))
    assert tags(page) == tags(rendered(as_markdown(document("x"))))
    assert html.unescape(re.search(r"<p>(.*)</p>", page)[1]) == safe_line(text)
    assert tags(as_html(document(text, True))) == tags(as_html(document("x", True)))


def test_markdown_fits_a_job_summary_and_stays_well_formed():
    markdown = as_markdown(Section("Run", [Section("Log", [Code("é" * 100_000)] * 20, folded=True)]))
    assert len(markdown.encode()) < 2**20
    assert markdown.endswith("```\n\n</details>\n\nThe rest is too long for Markdown. The HTML report has it.")


def test_a_node_is_drawn_below_what_it_needs():
    nodes = [Node("c", "", "", ("a", "b"), back_to="a"), Node("a", "", "", ()), Node("b", "", "", ())]
    page = as_html(Section("Graph", [Graph(nodes)]))
    c, a, b = [(int(x), int(y)) for x, y in re.findall(r'<rect x="(\d+)" y="(\d+)"', page)]
    assert a[1] == b[1] < c[1] and a[0] < b[0]
    assert (page.count("<path"), page.count('class="back"')) == (3, 1)
