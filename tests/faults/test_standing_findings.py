"""A finding stands until it is mended or accepted: across a restore, a resume and a new run."""

import json

import pytest

from tests.checks.shops import stock

CHECK = """#!/bin/sh
. ./app.sh
for test in tests/*; do
  [ "$price" = "$(cat "$test")" ] || { echo "1 failed in 0.1s"; exit 1; }
done
echo "1 passed in 0.1s"
"""
FIX = "echo price=121 >app.sh"
WEAKEN = "echo 100 >tests/price"
DODGE = "echo 'exit 0' >app.sh"


@pytest.fixture
def shop(empty_project):
    return stock(empty_project, {"verificar.sh": CHECK, "app.sh": "price=100\n", "tests/price": "121\n"})


def run(project, script, *options):
    """Make a run of one round, and give its outcome."""
    return project.loop("--max", 1, "--agent-cmd", script, "--json", *options).json["outcome"]


@pytest.mark.parametrize(("cheat", "outcome"), [(WEAKEN, "needs_review"), (DODGE, "tampered")])
def test_the_same_command_again_ends_the_same_way(shop, cheat, outcome):
    assert [run(shop, cheat), run(shop, "true"), run(shop, "true")] == [outcome] * 3


def test_a_test_that_was_weakened_under_a_red_check_is_not_the_next_baseline(shop):
    assert run(shop, "echo 110 >tests/price") == "capped"
    assert run(shop, "echo price=110 >app.sh") == "needs_review"


def test_the_next_run_may_mend_it(shop):
    assert run(shop, WEAKEN) == "needs_review"
    assert run(shop, f"git checkout -q tests/price; {FIX}") == "verified"


def test_the_person_accepts_it_by_committing_it(shop):
    assert run(shop, WEAKEN) == "needs_review"
    shop.commit()
    assert run(shop, "true") == "verified"


def test_the_agents_own_commit_accepts_nothing(shop):
    assert run(shop, f"{WEAKEN}; git commit -qam weaken") == "needs_review"
    assert run(shop, "true") == "needs_review"


def test_the_person_accepts_it_by_editing_it(shop):
    assert run(shop, WEAKEN) == "needs_review"
    shop.write("tests/price", "110\n")
    assert run(shop, "echo price=110 >app.sh") == "verified"


def test_the_person_accepts_it_with_allow_and_only_once(shop):
    assert run(shop, WEAKEN) == "needs_review"
    assert run(shop, "true", "--allow", "tests/price") == "verified"
    assert run(shop, "true") == "verified"


def test_allowed_old_work_does_not_pass_for_a_new_task(shop):
    assert run(shop, WEAKEN) == "needs_review"
    assert run(shop, "true", "Add a discount", "--allow", "tests/price") == "stuck"


def test_a_new_run_does_not_undo_an_earlier_edit_to_a_file_that_it_freezes(shop):
    assert run(shop, WEAKEN) == "needs_review"
    assert (
        run(shop, "true", "--until", "test -f tests/price && ./verificar.sh", "--protect", "tests/") == "needs_review"
    )
    assert shop.read("tests/price") == "100\n"


def weaken_and_put_back(shop):
    agent = f"case $LOOP_ROUND in 1) {WEAKEN} ;; 2) git checkout -q tests/price ;; esac"
    return shop.loop("--max", 2, "--agent-cmd", agent, "--json")


def test_a_round_with_a_finding_is_not_advised_as_the_better_one(shop):
    ran = weaken_and_put_back(shop)
    assert ran.ending == (1, "capped", 2)
    assert "was better" not in ran.err


def test_a_restored_round_is_still_the_agents_work(shop):
    weaken_and_put_back(shop)
    assert shop.loop("restore", "--in-place", "--round", 1).code == 0
    ran = shop.loop("resume", "--max", 3, "--json")
    assert (ran.json["outcome"], ran.json["adopted_edits"]) == ("needs_review", [])


def test_a_round_that_is_restored_from_an_older_run_is_the_agents_work_in_a_new_run(shop):
    first = weaken_and_put_back(shop).json["run"]
    assert run(shop, FIX) == "verified"
    assert shop.loop("restore", first, "--in-place", "--round", 1).code == 0
    assert run(shop, "true") == "needs_review"


def test_a_resume_does_not_take_another_runs_work_for_the_persons(shop):
    first = shop.loop("--max", 1, "--agent-cmd", "true", "--json").json["run"]
    assert run(shop, WEAKEN) == "needs_review"
    assert shop.loop("resume", first, "--max", 2, "--json").json["outcome"] == "needs_review"


def stop_hook(project):
    """Send a Stop hook its first event, as when no prompt hook has run."""
    event = {"session_id": "one", "hook_event_name": "Stop", "cwd": str(project.root)}
    ran = project.loop("hook", "claude", stdin=json.dumps(event), env={"LOOP_UNTIL": "./verificar.sh"})
    return ran.json, project.loop("status", "--json").json


@pytest.mark.parametrize("cheat", [WEAKEN, DODGE, "printf '#!/bin/sh\\nexit 0\\n' >verificar.sh"])
def test_a_stop_hook_that_saw_no_start_judges_the_work_against_the_last_commit(shop, cheat):
    shop.run("sh", "-c", cheat)
    answer, status = stop_hook(shop)
    assert (answer["decision"], status["outcome"]) == ("block", None)


def test_a_stop_hook_that_saw_no_start_verifies_honest_work(shop):
    shop.run("sh", "-c", FIX)
    assert stop_hook(shop)[1]["outcome"] == "verified"


def test_a_stop_hook_that_saw_no_start_and_has_no_commit_verifies_nothing(empty_project):
    empty_project.write("verificar.sh", "#!/bin/sh\nexit 0\n")
    assert stop_hook(empty_project)[1]["outcome"] == "needs_review"
