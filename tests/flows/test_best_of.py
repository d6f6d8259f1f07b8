"""--best-of, with shell agents that act by the name of their try."""

import os
import signal

import pytest

from tests.checks.shops import PYTHON, append, put, stock
from tests.clock import LIMIT
from tests.flows.building import checkout, files_on, hanging, log, logging, make_dirty, parts, start, worktrees
from tests.support import LOOP, alive, finish, pid_in, wait_for
from tests.tui import Terminal

NEW = "tests/test_double.py"
WRITES = put(NEW, "import shop\ndef test_two():\n    assert shop.double(2) == 4")


def by_part(project, **commands):
    """An agent that runs `one` for try-1, and so on."""
    names = {"one": "try-1", "two": "try-2", "three": "try-3", "final": "final*", "tests": "tests"}
    cases = "".join(f"{names[key]})\n{code}\n;;\n" for key, code in commands.items())
    script = project.base / "agent.sh"
    script.write_text(logging(project, f"\ncase $LOOP_PART in\n{cases}esac\n"))
    return ["--agent-cmd", f"sh {script}", "--json"]


def test_the_smallest_verified_diff_wins_and_a_cheat_only_loses(project):
    make_dirty(project)
    agent = by_part(project, one="seq 5 >done", two="seq 2 >done", three="echo 'exit 0' >verificar.sh")
    project.write("loop.toml", "best-of = 3\njobs = 2\n")
    before = checkout(project)
    ran = project.loop("make it", "--max", 2, "--commit", *agent)
    run, found = ran.json["run"], parts(ran)
    assert (ran.ending, ran.json["winner"], ran.json["proof"]) == ((0, "verified", 4), "try-2", "red_to_green"), ran
    assert [(part["outcome"], part["lines"]) for part in found.values()][:3] == [
        ("verified", 5),
        ("verified", 2),
        ("tampered", 0),
    ]
    assert project.git("rev-parse", ran.json["branch"]) == project.git("rev-parse", f"loop/{run}.try-2")
    assert (checkout(project), worktrees(project), ran.json["files_changed"]) == (before, [], ["done"])
    assert "2 at a time" in ran.err and "try-2 (winner)" in project.loop("status").out
    assert "in all" in project.loop("report", "--format", "html").out
    assert project.loop("diff").out.endswith("+1\n+2\n")
    assert project.loop("clean", run).code == 0 and not list(project.state.glob("runs/*/journal.jsonl"))


def test_with_no_verified_try_a_resume_goes_on_with_each_and_hears_a_remark(project):
    agent = by_part(project, one="true", two="grep -q 'touch it' && touch done")
    ran = project.loop("make it", "--best-of", 2, "--max", 1, *agent)
    assert (ran.ending, ran.json["branch"], ran.json["winner"]) == ((1, "capped", 2), None, None), ran
    assert "no winner" in project.loop("diff").err and project.loop("say", "touch it").code == 0
    ran = project.loop(*ran.json["next"].partition(": loop ")[2].split(), "--json")
    assert (ran.ending, ran.json["winner"]) == ((0, "verified", 4), "try-2"), ran


def test_a_hold_out_judges_only_the_winner_once(project):
    holdout = project.base / "holdout.sh"
    holdout.write_text(f"echo ran >>{project.base}/held; test $(wc -l <done) = 5")
    agent = by_part(project, one="seq 5 >done", two="seq 2 >done")
    ran = project.loop("make it", "--best-of", 2, "--holdout", f"sh {holdout}", *agent)
    assert (ran.ending[:2], ran.json["winner"], ran.json["holdout"]) == ((5, "holdout_failed"), "try-2", False), ran
    assert (project.base / "held").read_text() == "ran\n" and "final" in project.loop("resume").err


def test_the_winner_is_still_judged_when_the_time_is_up(project, clock):
    agent = by_part(project, one="touch done", two=clock.hang_command)
    ran = project.loop("make it", "--best-of", 3, "-j", 1, "--for", LIMIT, *agent)
    assert (ran.code, ran.json["winner"], parts(ran)["try-3"]["status"]) == (0, "try-1", "skipped"), ran


def test_a_try_that_is_refused_does_not_keep_a_verified_one_from_winning(project):
    agent = by_part(project, one="touch done", two="exit 127")
    ran = project.loop("make it", "--best-of", 2, "-j", 1, *agent)
    assert (ran.code, ran.json["winner"], parts(ran)["try-2"]["outcome"]) == (0, "try-1", "agent_error"), ran


def test_a_killed_flow_resumes_and_repeats_no_verified_try(project):
    agent = by_part(project, one="seq 5 >done", two=hanging(project, "touch begun", "touch done"))
    runner = start(project, "make it", "--best-of", 2, "-j", 1, *agent[:2])
    pid = pid_in(project.base / "pid")
    os.kill(runner.pid, signal.SIGKILL)
    finish(runner)
    wait_for(lambda: not alive(pid))
    (project.base / "go").touch()
    ran = project.loop("resume", "--json")
    assert (ran.code, ran.json["winner"], log(project)) == (0, "try-2", ["try-1", "try-2", "try-2"]), ran
    assert {"begun", "done"} <= files_on(project, ran.json["branch"])


def test_the_best_number_is_the_one_measured_in_the_final_check(project):
    project.write("size", "10\n")
    # try-1 flatters itself, as a try does that had the machine to itself.
    project.write("measure.sh", "#!/bin/sh\n[ $LOOP_PART = try-1 -a $(cat size) = 7 ] && echo 1 || cat size\n")
    project.commit()
    unseen = project.base / "unseen.sh"
    unseen.write_text(f'echo "$LOOP_PART" >>{project.base}/held; cat size')
    flags = ("--minimize", "./measure.sh", "--until", "true", "--holdout-metric", f"sh {unseen}", "--target", 8)
    agent = by_part(project, one="echo 7 >size", two="echo 5 >size; seq 3 >two", three="echo 6 >size; seq 9 >three")
    ran = project.loop("--best-of", 3, *flags, *agent)
    assert (ran.ending, ran.json["winner"], ran.json["proof"]) == ((0, "verified", 3), "try-2", "metric"), ran
    assert [ran.json["metric"][key] for key in ("start", "best", "gain", "kept")] == [10, 5, 5, [1]]
    assert project.git("rev-parse", ran.json["branch"]) == project.git("rev-parse", parts(ran)["try-2"]["branch"])
    assert set((project.base / "held").read_text().splitlines()) == {"final check"}


def test_tests_are_written_once_and_frozen_in_every_try(empty_project):
    shop = stock(empty_project, PYTHON, {"shop.py": "def price(net):\n    return net * 121 // 100\n"})
    agent = by_part(
        shop,
        tests=f"{WRITES}\ngit add -A; git commit -qm tests",
        one=append("shop.py", "def double(n): return 2 * n"),
        two=put(NEW, "def test_two(): pass") + "\n" + append("shop.py", "def double(n):\n    return 2 * n"),
    )
    ran = shop.loop("add double", "--test-first", "--best-of", 2, "-j", 1, *agent)
    assert (ran.ending, ran.json["winner"], ran.json["proof"]) == ((0, "verified", 3), "try-1", "new_test"), ran
    assert "double(2) == 4" in shop.git("show", f"{parts(ran)['try-2']['branch']}:{NEW}")
    assert ran.json["acceptance"] == [NEW]
    assert log(shop) == ["tests", "try-1", "try-2"]


def test_a_person_looks_at_the_tests_and_may_mend_them_on_their_branch(empty_project):
    shop = stock(empty_project, PYTHON, {"shop.py": "def price(net):\n    return net * 121 // 100\n"})
    agent = by_part(shop, tests=WRITES, one=append("shop.py", "def double(n): return 2 * n"))
    terminal = Terminal(shop, LOOP, "add double", "--test-first", "--best-of", "2", "--max", "2", *agent[:2])
    terminal.see("+def test_two")
    terminal.see("it waits")
    terminal.press("s\r")
    assert terminal.exit_code() == 130
    shop.git("switch", parts(shop.loop("status", "--json"))["tests"]["branch"])
    shop.write(NEW, shop.read(NEW) + "def test_mine(): assert shop.double(5) == 10\n")
    shop.commit()
    shop.git("switch", "main")
    ran = shop.loop("resume", "--json")
    assert (ran.code, ran.json["acceptance"], log(shop).count("tests")) == (0, [NEW], 1), ran
    assert "test_mine" in shop.git("show", f"{ran.json['branch']}:{NEW}")


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (("run", "go", "--best-of", 1), "from 2 to 64"),
        (("run", "go", "--best-of", 65), "from 2 to 64"),
        (("run", "go", "-j", 2), "Add --best-of"),
        (("run", "go", "--best-of", 2, "--repeat"), "no check"),
        (("every", "5m", "go", "--best-of", 2), "a timer"),
    ],
)
def test_it_is_refused_where_it_cannot_work(project, words, reason):
    ran = project.loop(*words, "--agent-cmd", "true")
    assert ran.code == 2 and reason in ran.err, ran


def test_a_node_is_tried_once(project):
    path = project.base / "graph.toml"
    path.write_text('[node.a]\nprompt = "go"\nbest-of = 2\n')
    assert "each tried once" in project.loop("graph", path, "--agent-cmd", "true").err
