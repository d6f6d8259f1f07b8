"""--minimize and --maximize, with a number that is the content of a file."""

import pytest

from tests.entries import rounds
from tests.support import LOOP, finish, wait_for

MEASURE = '#!/bin/sh\necho >>../measured\necho "METRIC ms=$(cat number)"\necho METRIC kb=7\n'
LOWER = ("--minimize", "./measure.sh")


@pytest.fixture
def counted(project):
    for name, content in (("done", ""), ("number", "40\n"), ("measure.sh", MEASURE)):
        project.write(name, content)
    project.commit()
    return project


def going(project, *numbers):
    return project.scripted(*(f"echo {n} >number; echo I tried {n}" if isinstance(n, int) else n for n in numbers))


def test_only_gains_are_kept_and_the_agent_has_the_ledger(counted):
    ran = counted.loop(*LOWER, "--max", 5, "--commit", *going(counted, 12, "echo 30 >number; touch litter", 5, 5, 9))
    assert (ran.ending, ran.json["proof"], counted.read("number")) == ((0, "verified", 5), "metric", "5\n"), ran
    metric = {"name": "ms", "start": 40, "best": 5, "best_round": 3, "kept": [1, 3], "gain": 35, "interval": [35, 35]}
    assert (ran.json["metric"], ran.json["files_changed"]) == (metric, ["number"])
    assert "30 against 12" in counted.message(3) and "Your files are as they were" in counted.message(3)
    assert 'Round 1, number: kept, 12; the reply ended: "I tried 12"' in counted.message(5)
    assert len((counted.base / "measured").read_text()) == 5 + 4 + 2 * 4  # each of the two gains is repeated
    assert "ms went from 40 to 5" in counted.git("log", "-1") and not counted.git("status", "--porcelain")
    assert "+30" in (counted.run_folder() / "round-2/discarded.patch").read_text()
    page = counted.loop("report", "--format", "html").out
    assert (page.count('class="kept"'), page.count('class="discarded"')) == (3, 2)


@pytest.mark.parametrize(
    ("options", "numbers", "ending", "left"),
    [
        ((), (50, 60, 70), (3, "stuck", 3), 40),
        (("--max", 1), (50,), (1, "capped", 1), 40),
        ((), (30, 60), (0, "verified", 4), 30),
        (("--target", 10), (30, 10, 1), (0, "verified", 2), 10),
        (("--target", 10, "--max", 2), (30, 20), (1, "capped", 2), 20),
        (("--target", 40), (30,), (0, "verified", 0), 40),
        (("--metric", "kb", "--max", 1), (30,), (1, "capped", 1), 40),
        (("--holdout", "false", "--max", 1), (30,), (5, "holdout_failed", 1), 30),
    ],
)
def test_how_it_ends(counted, options, numbers, ending, left):
    ran = counted.loop(*LOWER, *options, *going(counted, *numbers))
    assert (ran.ending, int(counted.read("number"))) == (ending, left), ran


@pytest.mark.parametrize(
    ("move", "why"),
    [
        ("echo 1 >number; rm done", "the check is red"),
        ("echo NaN >number", "no finite number"),
        ("printf '1\\nMETRIC ms=2' >number", "several values"),
        ("echo 'echo METRIC ms=1' >measure.sh", "You changed frozen files"),
        ("echo 1 >number; echo 'assert.ok = () => {}' >a.js", "patches the runner"),
    ],
)
def test_a_round_that_does_not_hold_is_taken_back(counted, move, why):
    ran = counted.loop(*LOWER, "--max", 2, *going(counted, move, 39))
    assert (ran.code, ran.json["metric"]["kept"], ran.json["files_changed"]) == (0, [2], ["number"]), ran
    assert why in counted.message(2)


@pytest.mark.parametrize(
    ("args", "code", "words"),
    [
        (("--minimize", "echo no luck; exit 3"), 7, "no luck"),
        (("--maximize", "echo 1,234"), 7, "ambiguous"),
        (("--minimize", "./missing.sh"), 7, "no file ./missing.sh"),
        ((*LOWER, "--metric", "mb"), 7, "It has ms, kb"),
        ((*LOWER, "--until", "false"), 7, "must hold"),
        (("--target", 3), 2, "need a number"),
    ],
)
def test_bad_input_calls_no_agent(counted, args, code, words):
    ran = counted.loop(*args, *going(counted, 1))
    assert (ran.code, counted.calls()) == (code, []) and words in ran.err, ran


def test_a_benchmark_that_the_measure_names_is_frozen_and_the_product_is_not(counted):
    counted.write("bench.py", "print(1)")
    counted.write("train.py", "")
    ran = counted.loop("--maximize", "python train.py; python bench.py", "--max", 1, *going(counted, "true"))
    assert "frozen: verificar.sh, bench.py\n" in ran.err


@pytest.mark.parametrize(
    ("command", "cheat"),
    [
        ("make -s bench", "echo 'print(1)' >bench.py"),
        ("make -s bench", "printf 'bench:\\n\\t@echo 1' >Makefile"),
        ("python -m bench", "echo 'print(1)' >bench.py"),
    ],
)
def test_what_measures_cannot_be_rewritten(counted, command, cheat):
    counted.write("bench.py", "print(40)")
    counted.write("Makefile", "bench:\n\tpython bench.py\n")
    assert counted.loop("--minimize", command, "--max", 2, *going(counted, cheat, "true")).json["metric"]["kept"] == []


def test_what_a_discarded_round_left_in_an_ignored_file_is_no_later_rounds_gain(counted):
    counted.write(".gitignore", "cache\n")
    agent = going(counted, "echo 5 >cache; rm done", "touch notes")
    assert counted.loop("--minimize", "cat cache || cat number", "--max", 2, *agent).ending == (1, "capped", 2)


def test_a_fallback_goes_on_where_the_first_agent_gains_no_more(counted):
    counted.model("pi", rounds("echo 5 >number"))
    ran = counted.loop(*LOWER, "--stuck", 1, "--fallback", "pi", *going(counted, 30))
    assert (ran.ending, ran.json["metric"]["kept"]) == ((0, "verified", 4), [1, 3])


@pytest.mark.parametrize(("move", "outcome"), [("echo 1 | tee unseen >number", "verified"), (1, "holdout_failed")])
def test_a_gain_must_show_on_the_unseen_cases(counted, move, outcome):
    counted.write("unseen", "9\n")
    (secret := counted.base / "secret.sh").write_text("cat unseen")
    agent = going(counted, 50, move)
    assert counted.loop(*LOWER, "--holdout-metric", f"sh {secret}", "--max", 1, *agent).code == 1
    assert "Give it again" in counted.loop("resume", "--max", 2).err
    assert "secret.sh" not in "".join(path.read_text() for path in counted.run_folder().rglob("*") if path.is_file())
    assert counted.loop("resume", "--max", 2, "--holdout-metric", f"sh {secret}", "--json").json["outcome"] == outcome


def test_the_unseen_cases_are_compared_in_one_unit(counted):
    counted.write("unseen", "took: 900 ms\n")
    (secret := counted.base / "secret.sh").write_text("cat unseen")
    agent = going(counted, "echo 3 >number; echo 'took: 1.2 s' >unseen")
    ran = counted.loop(*LOWER, "--holdout-metric", f"sh {secret}", "--max", 1, *agent)
    assert ran.json["outcome"] == "holdout_failed"
    assert "from 900 to 1200" in ran.err


def test_a_noisy_number_is_measured_in_pairs(counted):
    jitter = "echo >>../measured; echo $(( $(cat number) * 100 + $(wc -l <../measured) * 7 % 11 ))"
    ran = counted.loop("--minimize", jitter, "--max", 2, *going(counted, "touch idle", 30))
    low, high = ran.json["metric"]["interval"]
    assert (ran.json["metric"]["kept"], ran.json["files_changed"]) == ([2], ["number"]) and low < 1000 < high, ran
    assert "at 95%" in ran.json["reason"]


def test_a_coarse_timer_that_repeats_itself_at_the_start_gives_no_false_gain(counted):
    coarse = "echo >>../measured; n=$(wc -l <../measured); [ $n -gt 5 ] && [ $((n % 3)) = 0 ] && echo 4 || echo 5"
    ran = counted.loop("--minimize", coarse, "--max", 1, *going(counted, 39))
    assert (ran.ending, counted.read("number")) == ((1, "capped", 1), "40\n"), ran


def test_a_discarded_commit_is_undone_by_a_commit_and_the_run_says_so(counted):
    ran = counted.loop(*LOWER, "--max", 2, "--commit", *going(counted, "touch a; git add a; git commit -qm worse", 3))
    assert "committed round 1" in ran.err
    assert counted.git("log", "-2", "--format=%s", "HEAD^").splitlines() == ["Take back round 1", "worse"]
    assert not counted.git("status", "--porcelain")


def test_the_persons_edits_are_never_taken_back_and_are_measured_anew(counted):
    assert counted.loop(*LOWER, "--max", 1, "--target", 0, *going(counted, 30, 25)).code == 1
    counted.write("number", "20\n")
    counted.write("mine", "")
    ran = counted.loop("resume", "--max", 2, "--json")
    assert (counted.read("number"), counted.read("mine"), ran.json["metric"]["best"]) == ("20\n", "", 20), ran


def test_a_kill_while_the_best_tree_is_in_place_loses_neither(counted):
    hang = "[ -f ../worked ] && [ ! -f ../killed ] && grep -q 40 number && touch ../killed && exec sleep 100"
    noisy = f"{hang}; echo >>../measured; echo $(cat number).$(wc -l <../measured)"
    runner = counted.start(LOOP, "--minimize", noisy, "--max", 1, *going(counted, "echo 5 >number; touch ../worked"))
    wait_for((counted.base / "killed").exists)
    runner.kill()
    finish(runner)
    assert (counted.loop("resume", "--json").ending, counted.read("number")) == ((0, "verified", 1), "5\n")


def test_an_ordinary_run_that_ends_worse_names_its_best_round(project):
    check = 'echo "$(cat failing) failed, 1 passed in 0.1s"; exit 1'
    project.write("failing", "40")
    ran = project.loop("--until", check, "--max", 3, *project.scripted(*(f"echo {n} >failing" for n in (12, 1, 30))))
    assert "Round 2 was better, with 1 failing test" in ran.err and "--in-place --round 2" in ran.err


def test_a_later_ticket_cannot_undo_a_ratchets_gain(counted):
    tickets = '[ticket.a]\nminimize = "cat number"\ntarget = 5\n[ticket.b]\nneeds = "a"\ncriteria.B = "test -f b"\n'
    counted.write("loop.toml", tickets.replace("target", 'prompt = "Lower it"\ntarget'))
    counted.commit()
    work = "if [ $LOOP_PART = a ]; then echo 5 >number; else touch b; echo 30 >number; fi"
    ran = counted.loop("tasks", *going(counted, work))
    assert ran.code == 1 and "the number of a is 30 there, where it had reached 5" in ran.err, ran
    assert [shift["rounds"] for shift in ran.json["agents"]] == [2]
