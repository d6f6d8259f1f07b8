import os
import re

import pytest
from hypothesis import given, settings

from tests.proof import shop
from tests.views.test_formats import TEXTS, rendered, tags
from untilgreen.views.pr_text import MOST_LINES, Topic, Wording, laid_out


def description(project):
    """The description by section. The opening has the key ``."""
    ran = project.loop("report", "--format", "pr")
    assert ran.code == 0, ran
    assert len(ran.out.splitlines()) <= MOST_LINES
    assert str(project.base) not in ran.out
    assert not re.search(r"loop (accept|resume|diff|restore)|git merge", ran.out)
    opening, *rest = re.split(r"(?m)^## (.+)$", ran.out)
    return {"": opening, **dict(zip(rest[::2], rest[1::2], strict=True))}


def test_a_run_names_its_task_its_files_and_its_proof(empty_project):
    project = shop.make(empty_project)
    agent = shop.agent(project, [shop.ADDS_TWO, shop.DOUBLES], [shop.TESTS_DOUBLE])
    assert project.loop(f"{shop.TASK} See {project.root}/shop.py", *agent).code == 0
    sections = description(project)
    assert list(sections) == ["", "What changed", "Proof"]
    assert sections[""].startswith("**Verified.**")
    assert f"{shop.TASK} See shop.py" in sections["What changed"]
    assert f"`shop.py`, `{shop.HIDDEN_TEST}`" in sections["What changed"]
    assert f"- `{shop.HIDDEN_NAME}`" in sections["Proof"]


def test_work_is_not_called_verified_until_its_changed_test_is_accepted(empty_project):
    project = shop.make(empty_project)
    agent = shop.agent(project, [f"{shop.RAISES_THE_TAX}; {shop.UPDATES_THE_OLD_TEST}"], ["true"])
    assert project.loop(shop.NEW_RATE, *agent).json["outcome"] == "needs_review"
    sections = description(project)
    assert sections[""].startswith("**Not verified: the run ended `needs_review`.**")
    assert "Proof" not in sections

    assert project.loop("accept").code == 0
    sections = description(project)
    assert list(sections)[1] == "Changed expectations"
    assert shop.OLD_NAME in sections["Changed expectations"]
    assert "A person has accepted" in sections["Only accepted"]


def test_a_backlog_covers_the_items_that_landed(empty_project):
    project = empty_project
    project.write("TODO.md", "- [ ] Add `double(n)`\n- [ ] Write a note\n- [ ] Fly\n")
    shop.make(project)
    gives_up = "echo wings >wings.txt; echo 'LOOP_BLOCKED: no wings'"
    worker = f"case $LOOP_PART in item-1) {shop.DOUBLES} ;; item-2) {shop.WRITES_A_NOTE} ;; *) {gives_up} ;; esac"
    tester = f"case $LOOP_PART in item-1) {shop.TESTS_DOUBLE} ;; *) {shop.APPROVES} ;; esac"
    project.loop("tasks", "TODO.md", *shop.agent(project, [worker], [tester]))
    sections = description(project)
    assert sections[""].startswith("**2 of 3 items landed**: 1 verified, 1 without proof.")
    assert re.search(rf"Add `double\(n\)`.*`{shop.HIDDEN_NAME}`", sections["What changed"])
    assert "NOTES.md" in sections["What changed"]
    assert "wings" not in sections["What changed"]
    assert "Write a note" in sections["Only accepted"]
    assert "double" not in sections["Only accepted"]
    assert "- Fly (blocked)" in sections["Not included"]


def test_a_best_of_describes_its_winner(empty_project):
    project = shop.make(empty_project)
    assert (
        project.loop(shop.TASK, "--best-of", "2", *shop.agent(project, [shop.DOUBLES], [shop.TESTS_DOUBLE])).code == 0
    )
    sections = description(project)
    assert shop.TASK in sections["What changed"]
    assert "`shop.py`" in sections["What changed"]
    assert shop.HIDDEN_NAME in sections["Proof"]


def test_a_flow_in_which_nothing_landed_has_no_description(project):
    project.loop("--best-of", "2", "--max", "1", *project.scripted("touch other"))
    ran = project.loop("report", "--format", "pr")
    assert ran.code == 2
    assert "Nothing has landed" in ran.err


def test_long_lists_share_the_lines_and_a_short_list_stays_whole():
    topics = [Topic(f"Long {number}", ["Text."], [f"entry {n}" for n in range(500)]) for number in range(4)]
    topics.append(Topic("Short", bullets=["first", "second"]))
    lines = laid_out(["Verdict."], topics, "Footer.").split("\n")
    assert MOST_LINES - 4 < len(lines) <= MOST_LINES
    assert lines[-4:] == ["- first", "- second", "", "Footer."]
    shown = sum(line.startswith("- entry") for line in lines)
    left_out = sum(int(line.split()[2]) for line in lines if line.endswith(" more"))
    assert shown + left_out == 2000


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("/srv/shop/.venv/bin/pytest /srv/shop", "`.venv/bin/pytest .`"),
        ("PATH=/opt/go/bin:/bin ~/bin/check >/dev/null", "`PATH=.../bin:.../bin .../check >/dev/null`"),
        ("sh '/srv/shop-2/check.sh' tests/unit", "`sh '.../check.sh' tests/unit`"),
        ("curl http://localhost/health", "`curl http://localhost/health`"),
    ],
)
def test_a_command_names_no_folder_of_this_machine(command, shown):
    assert Wording(["/srv/shop"]).commands([command]) == shown


def test_prose_keeps_a_route_and_loses_the_home_folder(monkeypatch):
    monkeypatch.setitem(os.environ, "HOME", "/home/sam")
    assert Wording([]).prose("Serve /api/users, as /home/sam/a/spec says") == "Serve /api/users, as .../spec says"
    assert Wording([]).prose("Look in /home/sam") == r"Look in \~"


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(TEXTS)
def test_text_becomes_no_markup_but_code(text):
    wording = Wording([])
    page = rendered(f"{wording.prose(text)}\n\n- {wording.name(text)} {wording.prose(text)}")
    assert [tag for tag in tags(page) if "code" not in tag] == ["<p", "</p", "<ul", "<li", "</li", "</ul"]


def test_an_audit_does_not_pass_the_testers_tests_off_as_the_branchs(empty_project):
    project = shop.make(empty_project)
    project.run("sh", "-c", shop.DOUBLES)
    assert project.loop("audit", "--prompt", shop.TASK, *shop.agent(project, [], [shop.TESTS_DOUBLE])).code == 0
    sections = description(project)
    assert "1 file: `shop.py`" in sections["What changed"]
    assert "not in this change" in sections["Proof"]


def test_a_backlog_names_its_known_failures_once(empty_project):
    project = shop.make(empty_project, price=0)
    project.write("TODO.md", "- [ ] Write a note.\n- [ ] Write another.\n")
    project.commit()
    project.loop("tasks", "TODO.md", "--known-failures", *shop.agent(project, [shop.WRITES_A_NOTE], [shop.APPROVES]))
    description = project.loop("report", "--format", "pr").out
    assert description.count(shop.OLD_NAME) == 1
    assert "(for 2 items)" in description
