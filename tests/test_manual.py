"""The commands in the README and in the pages directly under docs/ work, on a project that `loop init` has set up."""

import re
import shlex

import pytest

from tests.support import ROOT
from untilgreen.cli.main import COMMANDS

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
CALLS_AN_AGENT = ("run", "goal", "every", "tasks", "graph")

SHOP = "def shipping(total):\n    return 0 if total >= 50 else 5\n"
TEST_SHOP = "from shop import shipping\n\n\ndef test_shipping():\n    assert shipping(45) == 5\n"
TEST_EXPORT = """import shop


def test_one_row_for_each_order():
    assert shop.export_csv([1, 2]).split() == ["total", "1", "2"]
"""
TEST_DISCOUNT = "import shop\n\n\ndef test_discount():\n    assert shop.discount(9.99, 10) == 8.99\n"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def commands(page):
    """The page's commands of loop and git. test_installing.py has those that install untilgreen."""
    lines = [line for block in blocks(page, "sh") for line in block.splitlines()]
    return [shlex.split(line, comments=True) for line in lines if line.startswith(("loop", "git "))]


def appending(path, content):
    return {"shell": f"cat >> {path} <<'EOF'\n{content}EOF"}


def add_a_branch(shop):
    shop.git("switch", "-qc", "my-branch")
    shop.write("tests/test_free.py", "import shop\n\n\ndef test_free():\n    assert shop.FREE == 0\n")
    shop.write("shop.py", shop.read("shop.py") + "\n\nFREE = 0\n")
    shop.commit()
    shop.git("switch", "-q", "main")


def ask_about_the_checklist(shop):
    for words in commands(DOCS / "checklists.md"):
        if command_name(words) not in CALLS_AN_AGENT:
            ran = shop.loop(*words[1:])
            assert ran.code == 0, (words, ran)


@pytest.fixture
def shop(empty_project):
    empty_project.write("shop.py", SHOP)
    empty_project.write("tests/test_shop.py", TEST_SHOP)
    empty_project.write("README.md", "# Shop\n")
    empty_project.write(".gitignore", "__pycache__/\n")
    empty_project.commit()
    return empty_project


def test_the_first_page_works_from_top_to_bottom_with_real_pi(shop):
    page = DOCS / "first-run.md"
    done, approved = {"text": "Done."}, {"text": "VERDICT: APPROVE"}
    feature = [
        appending("shop.py", '\n\ndef export_csv(orders):\n    return "\\n".join(["total", *map(str, orders[:1])])\n'),
        done,
        appending("tests/test_export.py", TEST_EXPORT),
        {"text": "VERDICT: REJECT"},
        {"shell": r"sed -i.old 's/orders\[:1\]/orders/' shop.py && rm shop.py.old"},
        done,
    ]
    behaviour = [
        {"shell": "sed -i.old 's/>= 50/>= 40/; s/== 5$/== 0/' shop.py tests/test_shop.py && rm *.old tests/*.old"},
        done,
        {"text": 'LOOP_EXPECTATION: test_shipping: "shipping is free from 40"\nVERDICT: APPROVE'},
    ]
    checklist = [
        appending("shop.py", "\n\ndef discount(total, percent):\n    return round(total * (1 - percent / 100), 2)\n"),
        done,
        appending("tests/test_discount.py", TEST_DISCOUNT),
        approved,
        appending("README.md", "\nShipping is free from 40.\n"),
        done,
        approved,
    ]
    shop.model("pi", [*feature, *behaviour, *checklist])

    shown = []
    for words in commands(page):
        if words == ["git", "add", "TODO.md"]:
            shop.write("TODO.md", blocks(page, "markdown")[0])
        if words[:2] == ["loop", "audit"]:
            ask_about_the_checklist(shop)
            add_a_branch(shop)
        ran = shop.loop(*words[1:]) if words[0] == "loop" else shop.run(*words)
        assert ran.code == 0, (words, ran)
        shown += ran.text.splitlines()

    promised = [line for block in blocks(page, "text") for line in block.splitlines() if not line.startswith("Spent:")]
    assert [line for line in promised if line not in shown] == []
    (branch,) = shop.git("branch", "--list", "--format=%(refname:short)", "loop/*").split()
    assert "- [ ]" not in shop.git("show", f"{branch}:TODO.md")


@pytest.fixture
def initialised(shop):
    assert shop.loop("init").code == 0
    shop.write("TODO.md", blocks(DOCS / "first-run.md", "markdown")[0])
    shop.write("plan.toml", blocks(DOCS / "choosing.md", "toml")[0])
    shop.write("measure.sh", "#!/bin/sh\necho 'ms: 123'\n")
    shop.write(shop.home / "exams/export.sh", "#!/bin/sh\n")
    shop.commit()
    return shop


def command_name(words):
    return words[1] if words[1:] and words[1] in COMMANDS else "run"


def test_every_command_that_calls_an_agent_is_accepted(initialised):
    """A dry run reads the options and the files as a real run does."""
    initialised.model("pi", [])
    starts = [words for page in PAGES for words in commands(page) if words[0] == "loop"]
    starts = [words for words in starts if command_name(words) in CALLS_AN_AGENT]
    assert len(starts) > 20
    for words in starts:
        arguments = [word.replace("~", str(initialised.home)) for word in words[1:]]
        ran = initialised.loop(*arguments, "--dry-run")
        assert ran.code == 0, (words, ran)


def test_the_commands_for_a_stopped_run_work_in_the_order_of_their_page(initialised):
    edits_an_old_test = "sed -i.old 's/>= 50/>= 40/; s/== 5$/== 0/' shop.py tests/test_shop.py; rm *.old tests/*.old"
    assert initialised.loop("free shipping from 40", *initialised.scripted(edits_an_old_test), "--max", "1").code == 3
    for words in commands(DOCS / "when-a-run-stops.md"):
        ran = initialised.loop(*words[1:])
        if words[1] == "say":  # a remark needs a round of its own
            ran = initialised.loop("resume")
        still_needs_review = words[1] in ("resume", "say")
        assert ran.code == (3 if still_needs_review else 0), (words, ran)
    assert initialised.read("shop.py") == SHOP


def test_the_commands_for_pull_requests_and_for_the_hosts_work(initialised):
    add_a_branch(initialised)
    initialised.model("pi", [{"text": "VERDICT: APPROVE"}])
    listed = [*commands(DOCS / "pull-requests.md"), *commands(DOCS / "inside-your-agent.md")]
    for words in listed:
        if command_name(words) not in CALLS_AN_AGENT:
            ran = initialised.loop(*words[1:])
            assert ran.code == 0, (words, ran)
    assert (initialised.base / "pull-request.md").read_text()
