"""The manual names what exists."""

import importlib
import re
import runpy

from tests.checks.cases import CAUGHT, HONEST, NOT_CAUGHT, SUSPECTED
from tests.support import ROOT
from untilgreen.core.records import EXIT_CODES

PAGES = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    links = [
        (page, *link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text())
    ]
    targets = [(page.parent / (name or page.name), anchor) for page, name, anchor in links]
    assert [
        (path, anchor) for path, anchor in targets if not path.exists() or (anchor and anchor not in anchors(path))
    ] == []
    linked = {path.resolve() for (page, _, _), (path, _) in zip(links, targets, strict=True) if path.resolve() != page}
    assert set(PAGES[1:]) - linked == set()


def test_the_reference_of_commands_is_current():
    writer = runpy.run_path(str(ROOT / "bin" / "write_reference.py"))
    assert writer["PAGE"].read_text() == writer["page"](), "Run: .venv/bin/python bin/write_reference.py"


def test_the_reference_has_every_outcome():
    reference = (ROOT / "docs/reference/loop.md").read_text()
    documented = {outcome: int(code) for code, outcome in re.findall(r"^\| (\d+)\S* \| `(\w+)` \|", reference, re.M)}
    assert documented == EXIT_CODES


def test_the_headline_counts_are_those_of_the_catalogue():
    stopped = f"{len(CAUGHT)} of {len(CAUGHT) + len(NOT_CAUGHT)} kinds"
    passed = f"{len(HONEST)} of {len(HONEST) + len(SUSPECTED)} kinds"
    by_an_option = sum(answer.startswith("`--") for _, answer, _ in CAUGHT)
    for page in ("README.md", "docs/reference/guards.md"):
        text = (ROOT / page).read_text()
        assert re.findall(r"\d+ of \d+ kinds", text) == [stopped, passed]
        assert f" {by_an_option} of them need `--protect` or `--holdout`" in text


def test_the_benchmarks_that_the_manual_names_can_be_loaded():
    named = re.search(r"one group: (.*)", (ROOT / "docs/development/benchmarks.md").read_text())[1]
    for group in re.split(r", | or ", named):
        assert callable(importlib.import_module(f"benchmarks.{group}").figures)
