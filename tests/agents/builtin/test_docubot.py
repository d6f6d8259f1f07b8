"""examples/docubot, run as its README says."""

import json
import runpy
import shutil

import pexpect
import pytest

from tests.support import QUICK_VENV, ROOT

EXAMPLE = ROOT / "examples" / "docubot"
PYTHON = str(QUICK_VENV / "bin" / "python")
TICKET = "I was charged twice. Open a ticket."


def docubot(project, *args, folder=EXAMPLE):
    return project.run(PYTHON, folder / "docubot.py", *args)


def test_the_limit_question_takes_two_tools_and_prints_each_step_s_cost(empty_project):
    ran = docubot(empty_project)
    assert ran.code == 0
    assert "No. Atlas has 27 open tasks, and your Team plan allows 200" in ran.out
    steps = [line.split() for line in ran.out.splitlines() if line[:1].isdigit()]
    assert [step[4] for step in steps] == ["consultar_proyecto", "buscar_documentacion", "reply"]
    assert all(float(step[2].removeprefix("~$")) > 0 for step in steps)
    assert "Replayed model" in ran.out


def test_the_replayed_answer_follows_the_data(empty_project):
    copy = shutil.copytree(EXAMPLE, empty_project.root / "copy")
    empty_project.write("copy/account.json", (EXAMPLE / "account.json").read_text().replace("Team", "Free"))
    assert "Yes. Atlas has 27 open tasks, and your Free plan allows 20 " in docubot(empty_project, folder=copy).out


def test_a_ticket_is_opened_once_a_person_says_yes(empty_project):
    argv = [str(EXAMPLE / "docubot.py"), TICKET]
    with pexpect.spawn(PYTHON, argv, cwd=empty_project.root, env=empty_project.env, timeout=120) as terminal:
        terminal.expect_exact("[y/N]")
        assert b"subject: Charged twice" in terminal.before
        assert not (empty_project.root / "tickets.jsonl").exists()
        terminal.sendline("y")
        terminal.expect_exact("Ticket 1 was opened.")
    assert json.loads(empty_project.read("tickets.jsonl"))["subject"] == "Charged twice"


def test_with_a_model_of_your_own_and_nobody_there_no_ticket_is_opened(empty_project):
    ticket = {"tool": "crear_ticket_soporte", "args": {"subject": "s", "description": "d"}}
    empty_project.model("builtin", [ticket, {"text": "\x1b[2JI could not."}])
    ran = docubot(empty_project, "Anything at all")
    assert "-> declined" in ran.out
    assert "\nI could not." in ran.out
    assert "Replayed" not in ran.out
    assert not (empty_project.root / "tickets.jsonl").exists()


def test_a_question_that_the_replay_does_not_know_lists_those_it_does(empty_project):
    ran = docubot(empty_project, "Anything at all")
    assert ran.code == 2
    assert "--model" in ran.err
    assert TICKET in ran.err


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("Does my project Atlas exceed my plan's task limit?", "[plans.md]"),
        ("how do I get refunds", "[billing.md]"),
        ('export" AND (csv*', "[export.md]"),
        ("smartwatch app", "NOTHING RELEVANT"),
        ("project smartwatch app", "NOTHING RELEVANT"),
        ("'); DROP TABLE pages; --", "NOTHING RELEVANT"),
        ("the", "NOTHING RELEVANT"),
    ],
)
def test_search(query, first):
    search = runpy.run_path(str(EXAMPLE / "support_tools.py"))["buscar_documentacion"]
    assert search.function(query).startswith(first)
