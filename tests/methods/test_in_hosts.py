"""Tests first and the ratchet in the real agents, by what the model receives."""

import pytest

from tests.entries import enter, host, rounds, status
from tests.hooks.events import event
from tests.tui import Terminal

CHECK = "#!/bin/sh\nfor test in tests/*.sh; do sh $test || exit 1; done\n"
WRITER = [
    {"shell": "echo 'test -f feature' >tests/new.sh"},
    {"text": "MY REASONING"},
]


@pytest.fixture
def green(empty_project):
    empty_project.write("verificar.sh", CHECK)
    empty_project.write("tests/old.sh", "true\n")
    empty_project.commit()
    return empty_project


@pytest.mark.parametrize("entry", ["driver", "loop.sh", "pi", "omp"])
def test_the_worker_sees_nothing_of_the_writer_in_any_round(green, entry):
    server = green.model("omp" if entry == "omp" else "pi", [*WRITER, *rounds("touch wrong", "touch feature")])
    ran = enter(green, entry, "add the feature", "--test-first")
    assert (ran.code, status(green)["proof"]) == (0, "new_test"), ran
    asked = [request.text for request in server.requests if request.lane == "steps"]
    assert len(asked) == 6 and "Do not do the task" in asked[0] and "touch wrong" in str(server.requests[-1].body)
    for request in server.requests[2:]:
        assert "add the feature" in request.text and "tests/new.sh" in request.text
        assert not any(words in str(request.body) for words in ("MY REASONING", "Do not do the task"))


@pytest.mark.parametrize("name", ["pi", "omp"])
def test_a_goal_in_a_tui_shows_the_tests_and_takes_a_remark(green, name):
    server = green.model(name, [*WRITER, *rounds("echo 'test -f more' >>tests/new.sh", "touch feature more")])
    tui = Terminal(green, *host(name))
    tui.see("replay")
    tui.type("/objective --test-first add the feature")
    tui.see("Revise them")
    assert "+test -f feature" in tui.text
    tui.press("\x1b[C")
    tui.press("\r")
    tui.see("writer change?")
    tui.forget()
    tui.type("ask for more")
    tui.see("+test -f more")
    tui.see("Revise them")
    tui.press("\r")
    tui.see("verified:")
    asked = [request.text for request in server.requests if request.lane == "steps"]
    assert "ask for more" in asked[2] and "ask for more" not in asked[-1]


def test_a_stop_hook_refuses_tests_first_and_names_the_driver(green):
    assert green.loop("install", "claude", "--until", "true", "--test-first").code == 2
    assert "loop --agent claude --test-first" in str(
        event(green, "UserPromptSubmit", prompt="untilgreen --test-first add it")
    )


@pytest.mark.parametrize("name", ["pi", "omp"])
def test_a_ratchet_in_a_host(green, name):
    green.write("number", "40\n")
    server = green.model(name, rounds("echo 50 >number", "echo 5 >number"))
    ran = enter(green, name, "make it small", "--minimize", "cat number", "--target", "10")
    assert (ran.code, status(green)["metric"]["kept"]) == (0, [2]), ran
    assert "Your files are as they were" in server.requests[-1].text
