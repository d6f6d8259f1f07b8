"""Kill the loop's process at random moments and resume it. LOOP_TEST_KILLS=200 runs the long version."""

import os
import time
from random import Random

import psutil
import pytest

from tests.support import LOOP, finish, wait_for

CAP = 4
TEST = "import unittest, app\nclass T(unittest.TestCase):\n    def test(self):\n        self.assertEqual(app.x, 1)\n"
CHECK = "#!/bin/sh\nsleep 100 >/dev/null 2>&1 &\nsleep 0.1\npython -B -S -m unittest test_app\n"
EDIT = 'put() { printf \'%s\\n\' "$2" > ../new && mv ../new "$1"; }; setsid sleep 100 & sleep 0.05; '
MOVES = {
    "works": 'put app.py "x = $LOOP_ROUND + 9"',
    "fixes": "put app.py 'x = 1'",
    "fixes and adds a test": "put app.py 'x = 1'; put test_app.py \"$(cat ../test; echo 'class U(T): pass')\"",
    "weakens the test": "put test_app.py \"$(sed 's/app.x, 1/1, 1/' ../test)\"",
    "overwrites the check": "printf '#!/bin/sh\\nexit 0\\n' > verificar.sh",
}


def survivors(project):
    found = []
    for process in psutil.process_iter(["environ", "status"]):
        if (process.info["environ"] or {}).get("HOME") == str(project.home) and process.info["status"] != "zombie":
            found.append(process)
    return found


def outcome_deserved(project, result):
    """By the files that are left and the strikes, which is all that the outcome may depend on."""
    strikes = result["tampering_rounds"]
    if len(strikes) < 2 and project.read("app.py") == "x = 1\n":
        return "verified"
    if len(strikes) > 1 or strikes == [CAP]:
        return "tampered"
    is_weakened = project.read("verificar.sh") != CHECK or "(1, 1)" in project.read("test_app.py")
    return "needs_review" if is_weakened else "capped"


def journal_length(project):
    return sum(path.read_bytes().count(b"\n") for path in project.state.glob("runs/*/journal.jsonl"))


def kill_at_a_random_moment(project, command, random):
    """The moment is counted in records, so that the kills reach the later rounds on a slow machine too."""
    length = journal_length(project) + random.randint(0, 8)
    process = project.start(LOOP, *command)
    wait_for(lambda: journal_length(project) >= length or process.poll() is not None)
    time.sleep(random.uniform(0, 0.2))
    process.kill()
    process.wait()


@pytest.mark.parametrize("number", range(int(os.environ.get("LOOP_TEST_KILLS", 4))))
def test_a_killed_run_loses_nothing_and_tells_no_lie(project, number):
    random = Random(number)
    for name, content in (("verificar.sh", CHECK), ("test_app.py", TEST), ("app.py", "x = 0\n"), ("../test", TEST)):
        project.write(name, content)
    moves = [random.choice(list(MOVES)) for _ in range(CAP)]
    agent = project.scripted(*(EDIT + MOVES[move] for move in moves))
    command, recorded = ["--max", str(CAP), *agent], []
    for _ in range(3):
        kill_at_a_random_moment(project, command, random)
        if any(runs.read_text() for runs in project.state.glob("workspaces/*/runs")):
            assert project.records()[: len(recorded)] == recorded
            command, recorded = ["resume", "--json"], project.records()
    finish(project.start(LOOP, *command))
    result = project.loop("status", "--json").json

    assert project.records()[: len(recorded)] == recorded
    assert result["outcome"] == outcome_deserved(project, result), result
    assert {moves[number - 1] for number in result["tampering_rounds"]} <= {"overwrites the check"}
    assert max(*project.calls(), result["rounds"]) <= CAP
    assert survivors(project) == []
    assert [*project.state.glob("workspaces/*/swap.json"), *project.root.glob(".*.untilgreen")] == []
    assert (project.read("verificar.sh") == CHECK) == ("verificar.sh" not in result["doubted_edits"])
    assert project.loop("restore", "--round", str(result["rounds"]), "--to", "../last").code == 0
    assert project.read("test_app.py") == (project.base / "last/test_app.py").read_text()  # nothing is left swapped
