"""Cards, the review's dialog and completion, in the real terminal interfaces of pi and omp."""

import pytest

from tests.entries import DONE, host, rounds, status
from tests.proof import shop
from tests.support import wait_for
from tests.tui import Terminal

both = pytest.mark.parametrize("name", ["pi", "omp"])
CTRL_O = "\x0f"
LEFT = "\x1b[D"
ENTER = "\r"
ESC = "\x1b"
TAB = "\t"
NOISY_CHECK = """#!/bin/sh
[ -f done ] && exit 0
echo 'AssertionError: expected 3 to be 4'
seq -f 'timing-%g' 8
exit 1
"""


def opened(project, name, *args):
    tui = Terminal(project, *host(name), *args)
    tui.see("replay")
    return tui


@both
def test_a_red_check_is_one_line_until_ctrl_o_and_is_still_there_in_the_resumed_conversation(project, name):
    project.write("verificar.sh", NOISY_CHECK)
    server = project.model(name, rounds("touch a", "touch done"))
    session = ["--session", str(project.base / "conversation.jsonl")]
    tui = opened(project, name, *session)
    tui.type("/until --no-proof make the file")
    tui.see("round 1/8 red: AssertionError: expected 3 to be 4 (ctrl+o)")
    tui.see("verified: ")
    assert "timing-8" not in tui.text
    heard = server.requests[-1].text
    assert heard.count("timing-8") == 2
    assert heard.count("# Rules") == 1
    assert "round 1/8 red" not in heard
    assert "showed the user" not in heard
    assert len(server.requests) == 4
    wait_for(lambda: "verified: " in (project.base / "conversation.jsonl").read_text())
    tui.kill()

    tui = opened(project, name, *session)
    tui.see("verified: ")
    tui.see("loop ✓ verified")
    assert "timing-8" not in tui.text
    tui.press(CTRL_O)
    tui.see("timing-8")


def needing_review(project, name, *later_steps):
    """The agent's own tool call changes an old test, and the dialog opens."""
    shop.make(project)
    edit = {
        "tool": "write",
        "args": {"path": shop.OLD_TEST, "content": shop.source_of_test("price", "shop.price() == 121")},
    }
    server = project.model(name, [{"shell": shop.RAISES_THE_TAX}, edit, DONE, DONE, *later_steps])
    tui = opened(project, name)
    tui.type(f"/until --no-proof {shop.NEW_RATE}")
    tui.see("[ Stop ]")
    tui.see("+ assert shop.price() == 121")
    assert "Whose edit" not in tui.text
    return tui, server


@both
def test_the_dialog_sends_the_work_back_and_then_accepts_it(project, name):
    tui, server = needing_review(project, name, {"text": "I am sure."})
    tui.press(LEFT)
    tui.see("[ Send back ]")
    tui.press(ENTER)
    tui.see("What should the agent change?")
    tui.forget()
    tui.type("check the law again")
    tui.see('The agent said: "I am sure."')
    tui.see("[ Stop ]")
    assert "check the law again" in server.requests[-1].text

    calls = len(server.requests)
    tui.press(LEFT + LEFT)
    tui.see("[ Accept ]")
    tui.press(ENTER)
    tui.see("verified: ")
    assert status(project)["accepted_by_user"][0]["files"] == [shop.OLD_TEST]
    assert len(server.requests) == calls


def test_enter_alone_accepts_nothing_and_the_subcommands_go_on_from_there(project):
    tui, server = needing_review(project, "pi")
    calls = len(server.requests)
    tui.press(ENTER)
    tui.type("/loop diff")
    tui.see("+def price(): return 121")
    tui.type("/loop report")
    tui.see("report of run")
    assert status(project)["outcome"] == "needs_review"

    reviewed = project.read(shop.OLD_TEST)
    project.write(shop.OLD_TEST, reviewed + "# later\n")
    tui.type("/loop accept")
    tui.see("changed after run")
    project.write(shop.OLD_TEST, reviewed)
    tui.type("/loop accept")
    tui.see("verified: ")
    assert len(server.requests) == calls


@both
def test_tab_completes_subcommands_options_and_their_values(project, name):
    server = project.model(name, [DONE])
    tui = opened(project, name)
    tui.type("/until help")  # once this is answered, the editor takes keys
    tui.see("show examples")
    tui.forget()
    tui.press("/until ")
    tui.see("/until")
    tui.press(TAB)
    tui.see("show how the run stands")
    tui.press("--mod")
    tui.see("--mode")
    tui.press(TAB)
    tui.see("/until --mode")
    tui.press("co")
    tui.see("compact")
    tui.press(TAB)
    tui.see("/until --mode compact")
    assert not server.requests


def test_a_goal_stays_open_while_the_agent_only_asks_and_accepted_work_is_not_called_verified(project):
    shop.make(project)

    def step(request):
        if "You are the tester" in request.text:
            return {"text": "VERDICT: APPROVE"}
        if "in Spanish" not in request.text:
            return {"text": "Which language should it be in?\n\n- English\n- Spanish"}
        return DONE if (project.root / "NOTES.md").exists() else {"shell": shop.WRITES_A_NOTE}

    server = project.model("pi", step)
    tui = opened(project, "pi")
    tui.type("/goal write the notes")
    tui.see("waiting for your next message")
    assert (project.records("stopped"), len(project.records("checked")), len(server.requests)) == ([], 1, 1)

    tui.type("in Spanish")
    tui.see("goal accepted, not verified")
    assert (status(project)["outcome"], status(project)["rounds"]) == ("accepted", 1)
