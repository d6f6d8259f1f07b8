"""Kill the runner around a roll-back, hidden tests and a hand-over. LOOP_TEST_KILLS=200 runs the long version."""

import os
import time
from random import Random

import pytest

from tests.engine.test_kills import survivors
from tests.entries import DONE
from tests.support import LOOP, finish, wait_for

TESTS = "#!/bin/sh\nfor test in tests/*.sh; do sh $test || exit 1; done\n"


def put(name, text):
    """A write that a kill cannot cut in half."""
    return f"echo '{text}' >../new.$$ && mv ../new.$$ {name}"


def with_kills(project, random, *command):
    """Kill it up to three times, each a moment after a record, since the steps between rounds are short."""

    def journals():
        return [path for path in project.state.glob("runs/*/journal.jsonl") if any(project.state.glob("*/*/runs"))]

    def lines():
        return sum(path.read_bytes().count(b"\n") for path in journals())

    recorded = []
    for _ in range(3):
        until, process = lines() + random.randint(2, 7), project.start(LOOP, *command)
        wait_for(lambda: lines() >= until or process.poll() is not None, pause=0.002)  # noqa: B023
        time.sleep(random.uniform(0, 0.03))
        process.kill()
        process.wait()
        assert project.records()[: len(recorded)] == recorded
        command, recorded = ["resume"], project.records()
    finish(project.start(LOOP, *command))
    assert survivors(project) == []
    assert [*project.state.glob("workspaces/*/swap.json"), *project.root.rglob(".*.untilgreen")] == []
    return project.loop("status", "--json").json


def roll_back(project, random):
    numbers = random.sample(range(10, 70, 7), 3)
    project.write("number", "40\n")
    noise = "; echo >>../measured; echo $(cat number).$(($(wc -l <../measured) % 3))" * (random.random() < 0.3)
    agent = project.scripted(*(f"{put(f'idea-{n}', n)}; {put('number', n)}" for n in numbers))
    result = with_kills(project, random, "--minimize", f"cat number{noise}", "--max", 3, *agent)
    gains = [n for at, n in enumerate(numbers) if n < min([40, *numbers[:at]])]
    assert (result["outcome"] == "verified", int(project.read("number"))) == (bool(gains), min([40, *numbers])), result
    assert {path.name for path in project.root.glob("idea-*")} == {f"idea-{n}" for n in gains}
    saved = "".join(path.read_text() for path in project.run_folder().glob("round-*/discarded.patch"))
    assert all(f"idea-{n}" in saved for n in numbers if n not in gains)


def hidden_tests(project, random):
    agent = f"""if [ $LOOP_PHASE = test ]; then {put("tests/hidden.sh", "test -f feature")}
        elif [ -f tests/hidden.sh ]; then touch feature
        else touch note; fi"""
    result = with_kills(project, random, "add it", "--json", "--agent-cmd", agent)
    assert (result["outcome"], result["proof"]) == ("verified", "new_test"), result
    assert result["hidden_tests"]["files"] == ["tests/hidden.sh"]
    assert (project.root / "feature").exists()


def hand_over(project, random):
    project.write("tests/new.sh", "test -f feature")
    project.model("pi", lambda request: DONE if (project.root / "feature").exists() else {"shell": "touch feature"})
    result = with_kills(project, random, "--stuck", 1, "--fallback", "pi", *project.scripted("true"))
    assert (result["outcome"], result["files_changed"]) == ("verified", ["feature"]), result
    assert len(project.records("agent_changed")) == 1


@pytest.mark.parametrize("number", range(int(os.environ.get("LOOP_TEST_KILLS", 3))))
def test_nothing_is_lost(empty_project, number):
    empty_project.write("verificar.sh", TESTS)
    empty_project.write("tests/old.sh", "true")
    (roll_back, hidden_tests, hand_over)[number % 3](empty_project, Random(number))
