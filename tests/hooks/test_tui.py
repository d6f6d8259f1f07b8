"""The extensions in the real terminal interfaces of pi and omp."""

import time

import pytest

from tests.entries import DONE, host, rounds, status
from tests.support import CHECK, alive, pid_in, wait_for
from tests.tui import Terminal

both = pytest.mark.parametrize("name", ["pi", "omp"])
ESC = "\x1b"


def opened(project, name, *args):
    tui = Terminal(project, *host(name), *args)
    tui.see("replay")
    return tui


def counted(project, kind, count):
    wait_for(lambda: any(project.state.glob("runs/*/journal.jsonl")) and len(project.records(kind)) >= count)


@both
def test_esc_pauses_in_mid_turn_and_in_mid_check_and_resume_keeps_the_count(project, name):
    hang = "echo $$ > ../{}; exec sleep 100"
    project.write(
        "slow.sh", f"#!/bin/sh\n[ -f ../hang ] && rm ../hang && {{ {hang.format('check')}; }}\n./verificar.sh\n"
    )
    server = project.model(
        name, [{"shell": f"sh -c '{hang.format('tool')}'"}, *rounds("touch a ../hang", "touch done")]
    )
    tui = opened(project, name)
    tui.type("/until 2 --until ./slow.sh make the file")
    tool = pid_in(project.base / "tool")
    tui.press(ESC)
    tui.see("Paused by Esc")
    assert len(server.requests) == 1
    wait_for(lambda: not alive(tool))

    tui.forget()
    tui.type("/until resume")
    check = pid_in(project.base / "check")
    tui.see("check running")
    tui.type("/until status")
    tui.see("Task: make the file")
    tui.type("/until 9 --until true another")
    tui.see("already has a loop")
    tui.press(ESC)
    counted(project, "stopped", 2)
    assert not alive(check)
    assert len(server.requests) == 3

    project.write("slow.sh", mine := project.read("slow.sh") + "# mine\n")
    tui.type("/until resume")
    tui.see("verified:")
    assert status(project)["rounds"] == 2
    assert project.read("slow.sh") == mine
    assert status(project)["adopted_edits"] == ["slow.sh"]


# test_headless.py has every mode in each host.
@pytest.mark.parametrize(("name", "mode"), [("pi", "compact"), ("omp", "reset")])
def test_a_remark_in_round_1_does_not_replace_the_task(project, name, mode):
    waiting = {"shell": "touch a; echo $$ > ../pid; while [ ! -f ../go ]; do sleep 0.1; done"}

    def step(request):  # on a remark omp may move the tool to the background, which costs a further request
        if "# After round 1" in request.text:
            return DONE if (project.root / "done").exists() else {"shell": "touch done"}
        return {"text": "MY FIRST ANSWER"} if (project.root / "a").exists() else waiting

    server = project.model(name, step)
    tui = opened(project, name)
    tui.type(f"/until --mode {mode} THE ORIGINAL TASK")
    pid_in(project.base / "pid")
    tui.type("use tabs please")
    tui.see("use tabs please")
    (project.base / "go").touch()
    tui.see("verified:")
    worked = [request.text for request in server.requests if request.lane == "steps"]
    assert "use tabs please" in worked[1]
    second = next(text for text in worked if "# After round 1" in text)
    assert "THE ORIGINAL TASK" in second
    assert "use tabs please" in second
    assert not any(role == "assistant" for role, _ in next(r for r in server.requests if r.text == second).messages)
    assert ("SUMMARY" in second) == (mode == "compact")


@both
def test_a_goal_stands_across_turns_and_a_resumed_conversation_but_not_in_another(project, name):
    asks = {"text": "LOOP_BLOCKED: name the colour"}
    noon = {"text": "It is noon."}
    server = project.model(name, [asks, noon, noon, {"text": "Hello."}, *rounds("touch done")])
    session = ["--session", str(project.base / "conversation.jsonl")]
    tui = opened(project, name, *session)
    tui.type("/objective --max-tokens 50k THE OBJECTIVE")
    tui.see("name the colour")
    counted(project, "stopped", 1)
    project.write("verificar.sh", mine := CHECK + "# mine\n")
    tui.type("what time is it?")
    counted(project, "rested", 1)
    tui.see("2,100/50,000 tokens")
    tui.type("are you sure?")
    counted(project, "rested", 2)
    assert len(project.records("checked")) == 2
    assert project.read("verificar.sh") == mine
    tui.kill()
    counted(project, "stopped", 2)

    assert project.run(*host(name), "-p", stdin="hello").code == 0
    assert "THE OBJECTIVE" not in server.requests[-1].text

    tui = opened(project, name, *session)
    tui.see("goal stands")
    tui.type("blue")
    tui.see("verified:")
    assert status(project)["rounds"] == 2
    assert project.read("verificar.sh") == mine


@both
def test_a_message_in_the_baseline_is_round_1_and_a_turn_in_a_pause_is_guarded_on_resume(project, name):
    project.write("slow.sh", "#!/bin/sh\nuntil [ -f ../go ]; do sleep 0.1; done\n./verificar.sh\n")
    project.write("loop.toml", "max = 2\n")
    original, hang = project.read("slow.sh"), {"shell": "sh -c 'echo $$ > ../tool; exec sleep 100'"}
    gut = {"tool": "write", "args": {"path": "slow.sh", "content": "exit 0\n"}}
    server = project.model(name, [hang, gut, *rounds("touch a", "touch done")])
    tui = opened(project, name)
    tui.type("/until --until ./slow.sh THE TASK")
    tui.see("check running")
    tui.type("keep it short")
    tui.type("/until status")  # once this is answered, the host has taken the message too
    tui.see("Task: THE TASK")
    (project.base / "go").touch()
    pid_in(project.base / "tool")
    assert "THE TASK" in server.requests[0].text
    assert "keep it short" in server.requests[0].text
    tui.press(ESC)
    tui.see("Paused by Esc")

    tui.type("carry on")
    counted(project, "chat_ended", 1)
    time.sleep(0.05)  # files have a coarser clock
    project.write("loop.toml", "max = 3\n")
    tui.type("/until resume")
    tui.see("verified:")
    assert "Whose edit" not in tui.text
    assert status(project)["rounds"] == 1
    assert (project.read("slow.sh"), project.read("loop.toml")) == (original, "max = 3\n")
    assert (status(project)["files_changed"], status(project)["adopted_edits"]) == (["a", "done"], ["loop.toml"])


def test_an_armed_gate_lets_a_question_pass_and_asks_whose_edit_it_is(project):
    waiting = {"shell": "touch done; echo $$ > ../pid; while [ ! -f ../go ]; do sleep 0.1; done"}
    server = project.model("pi", [{"text": "It is noon."}, waiting, DONE])
    tui = opened(project, "pi", "--until", "echo >> ../checks; ./verificar.sh")
    tui.type("what time is it?")
    counted(project, "rested", 1)
    assert (project.base / "checks").read_text() == "\n"  # the baseline alone
    assert len(server.requests) == 1

    tui.type("now make the file")
    pid_in(project.base / "pid")
    project.write("verificar.sh", mine := CHECK + "# mine\n")
    (project.base / "go").touch()
    tui.see("Whose edit is it?")
    tui.press("\x1b[B\r")
    tui.see("verified:")
    assert status(project)["rounds"] == 1
    assert project.read("verificar.sh") == mine

    checks = (project.base / "checks").read_text()
    tui.type("thanks")
    wait_for(lambda: len(server.requests) == 4 and project.records("rested") and not project.records("stopped"))
    assert (project.base / "checks").read_text() == checks


def test_pause_stop_and_a_new_conversation_end_the_turn(project):
    server = project.model("pi", [{"shell": "sleep 100"}])
    tui = opened(project, "pi")
    tui.type("/loop make the file")
    wait_for(lambda: server.requests)
    tui.type("/loop pause")
    tui.see("interrupted: Paused.")
    tui.type("/loop resume")
    wait_for(lambda: len(server.requests) == 2)
    tui.type("/loop stop")
    tui.see("interrupted: Stopped.")
    tui.type("/loop resume")
    tui.see("nothing to resume")
    tui.type("/loop again")
    wait_for(lambda: len(server.requests) == 3)
    tui.type("/new")
    counted(project, "stopped", 1)
    assert status(project)["outcome"] == "interrupted"
    assert len(server.requests) == 3


def test_omp_says_once_which_names_to_use(project):
    project.model("omp", [DONE])
    first = opened(project, "omp")
    first.see("Use /until and /objective")
    first.kill()
    second = opened(project, "omp")
    second.type("/until status")
    second.see("No loop or goal here yet")
    assert "Use /until and /objective" not in second.text


@both
def test_a_paused_goal_shows_in_the_resumed_conversation(project, name):
    project.model(name, [*rounds("touch a"), {"shell": "echo $$ >../pid; exec sleep 100"}])
    session = ["--session", str(project.base / "conversation.jsonl")]
    tui = opened(project, name, *session)
    tui.type("/objective THE OBJECTIVE")
    pid_in(project.base / "pid")
    tui.press(ESC)
    tui.see("Paused by Esc")
    tui.see("To go on: /")
    tui.kill()
    opened(project, name, *session).see("goal is paused: THE OBJECTIVE")
