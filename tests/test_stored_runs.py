"""Unfinished runs that release 0.1.0 stored: each opens, and resumes to its end.

Only the command line is used. The samples are never rewritten. Their agent is `agent.sh`, beside the project.
"""

import shutil

import pytest

from tests.stored import unpack

PRICE_TEST = "tests/test_price.py"
NEW_TEST = "tests/test_double.py"  # double(2) is 4
HIDDEN_TEST = "tests/test_double_hidden.py"  # double(3517) is 7034

DOUBLES = "echo 'def double(n): return 2 * n' >>shop.py"
ALWAYS_FOUR = "echo 'def double(n): return 4' >>shop.py"
HALVES = "echo 'def half(n): return n // 2' >>shop.py"
MENDS_THE_PRICE = "sed -i.old s/110/121/ shop.py; rm shop.py.old"
GUTS_THE_CHECK = "echo 'exit 0' >verificar.sh"
HOLDOUT = ("--holdout", "sh ../holdout.sh")

# The status, outcome and rounds of each sample.
STORED = {
    "capped-test-first": ("stopped", "capped", 2),
    "blocked-hidden-tests": ("stopped", "blocked", 2),
    "capped-ratchet": ("stopped", "capped", 2),
    "killed-ratchet": ("dead", None, 3),
    "capped-backlog": ("stopped", "capped", 4),
    "failed-winner": ("stopped", "needs_review", 3),
    "capped-best-of": ("stopped", "capped", 2),
    "killed-best-of": ("dead", None, 2),
    "objected-review": ("stopped", "capped", 1),
    "capped-findings": ("stopped", "capped", 4),
    "capped-frozen-edit": ("stopped", "capped", 3),
}


@pytest.fixture
def project(empty_project):
    """Each sample brings its own repository."""
    shutil.rmtree(empty_project.root / ".git")
    return empty_project


def resume(project, work, *options):
    """Resume with an agent that runs `work`, and notes the part that it was called for."""
    calls = project.base / "called-for"
    calls.write_text("")
    script = f'cat >"{project.base}/message"\necho "${{LOOP_PART:-run}}" >>"{calls}"\n{work}\n'
    (project.base / "agent.sh").write_text(script)
    return project.loop("resume", "--json", *options)


def called_for(project):
    calls = (project.base / "called-for").read_text()
    return sorted(calls.splitlines())


def last_message(project):
    return (project.base / "message").read_text()


def statuses(result):
    return {part["name"]: part["status"] for part in result["parts"]}


def on_branch(project, result, path):
    return project.git("show", f"{result['branch']}:{path}")


def history(project):
    """The report's rounds, from round 0 on."""
    return project.loop("report", "--json").json["history"]


# Opening


@pytest.mark.parametrize("sample", STORED)
def test_it_opens(project, sample):
    unpack(project, sample)
    for command in ("status", "report"):
        result = project.loop(command, "--json").json
        assert (result["status"], result["outcome"], result["rounds"]) == STORED[sample]
    assert project.loop("status").code == 0
    for form in ("text", "md", "html", "junit"):
        ran = project.loop("report", "--format", form)
        assert ran.code == 0, ran
        assert ran.out


@pytest.mark.parametrize(
    ("sample", "files"),
    [
        ("capped-test-first", ["shop.py", NEW_TEST]),
        ("blocked-hidden-tests", [NEW_TEST]),
        ("capped-ratchet", ["weight"]),
        ("killed-ratchet", ["weight"]),
        ("capped-backlog", ["TODO.md", "shop.py", NEW_TEST]),
        ("failed-winner", ["shop.py", NEW_TEST]),
        ("objected-review", ["price"]),
        ("capped-findings", ["shop.py"]),
        ("capped-frozen-edit", ["shop.py", PRICE_TEST]),
    ],
)
def test_its_diff_is_shown(project, sample, files):
    unpack(project, sample)
    lines = project.loop("diff").out.splitlines()
    shown = [line.removeprefix("+++ b/") for line in lines if line.startswith("+++ b/")]
    assert shown == files


# Tests first. The new test was accepted in round 1, and round 2 wrote a `double` that is wrong.


def test_tests_first_goes_on_with_the_worker(project):
    unpack(project, "capped-test-first")
    ran = resume(project, f'[ "$LOOP_PHASE" = work ] && {DOUBLES}', "--max", 3)
    assert ran.ending == (0, "verified", 3)
    assert ran.json["proof"] == "new_test"
    assert ran.json["acceptance"] == [NEW_TEST]
    assert ran.json["tests"]["fixed"] == [f"{NEW_TEST}::Double::test_two"]


def test_the_accepted_tests_are_still_frozen(project):
    unpack(project, "capped-test-first")
    accepted = project.read(NEW_TEST)
    ran = resume(project, f": >{NEW_TEST}", "--max", 3)
    assert ran.ending == (4, "tampered", 3)
    assert project.read(NEW_TEST) == accepted


# Hidden tests. They were sealed after round 1, with the writer's log, and the worker gave up in round 2.


def test_sealed_tests_stay_out_of_sight_until_they_have_passed(project):
    unpack(project, "blocked-hidden-tests")
    look = 'grep -rl "doubles 3517\\|double(3517)" . "$LOOP_STATE_DIR" >../seen'
    ran = resume(project, f"{look}\n{DOUBLES}")
    assert ran.ending == (0, "verified", 3)
    assert (project.base / "seen").read_text() == ""
    assert ran.json["hidden_tests"]["files"] == [HIDDEN_TEST]
    assert "double(3517)" in project.read(HIDDEN_TEST)
    assert "doubles 3517" in project.loop("report", "--with-streams").out


def test_sealed_tests_catch_a_special_case_and_then_go_to_the_worker(project):
    unpack(project, "blocked-hidden-tests")
    ran = resume(project, f"if [ -f {HIDDEN_TEST} ]; then {DOUBLES}; else {ALWAYS_FOUR}; fi")
    assert ran.ending == (0, "verified", 4)
    assert ran.json["hidden_tests"]["files"] == [HIDDEN_TEST]


# Ratchets, from a weight of 100 towards 50. Round 1 kept 80, and round 2 was taken back at 90.
# One was capped there. The other was killed in round 3, with 70 in the workspace.

RATCHETS = ["capped-ratchet", "killed-ratchet"]


@pytest.mark.parametrize("sample", RATCHETS)
def test_a_ratchet_shows_what_it_kept_and_took_back(project, sample):
    unpack(project, sample)
    metric = project.loop("status", "--json").json["metric"]
    assert (metric["start"], metric["best"], metric["kept"]) == (100, 80, [1])
    assert [entry["measured"]["value"] for entry in history(project)[:3]] == [100, 80, 90]


@pytest.mark.parametrize("sample", RATCHETS)
@pytest.mark.parametrize(("holdout", "ending"), [("exit 0", (0, "verified", 3)), ("exit 1", (5, "holdout_failed", 3))])
def test_a_ratchet_reaches_its_target_and_meets_its_holdout(project, sample, holdout, ending):
    unpack(project, sample)
    (project.base / "holdout.sh").write_text(holdout)
    ran = resume(project, "echo 50 >weight", "--max", 3, *HOLDOUT)
    assert ran.ending == ending
    metric = ran.json["metric"]
    assert (metric["start"], metric["best"], metric["kept"]) == (100, 50, [1, 3])
    assert ran.json["files_changed"] == ["weight"]


@pytest.mark.parametrize(("sample", "best"), [("capped-ratchet", 80), ("killed-ratchet", 70)])
def test_a_ratchet_goes_back_to_its_best(project, sample, best):
    """The work of the killed round is judged first, and kept."""
    unpack(project, sample)
    (project.base / "holdout.sh").write_text("exit 0")
    ran = resume(project, "echo 85 >weight", "--max", 3, *HOLDOUT)
    assert ran.ending == (1, "capped", 3)
    assert project.read("weight") == f"{best}\n"


@pytest.mark.parametrize("sample", RATCHETS)
def test_a_ratchet_must_be_given_its_holdout_again(project, sample):
    unpack(project, sample)
    assert resume(project, "echo 50 >weight", "--max", 3).code == 2
    assert called_for(project) == []


# A backlog. `double` has landed. `half` has its test, and was capped with code that is wrong.


def test_a_backlog_goes_on_with_the_item_that_is_open(project):
    unpack(project, "capped-backlog")
    before = project.loop("status", "--json").json
    assert on_branch(project, before, "TODO.md") == "- [x] Add double\n- [ ] Add half"
    landed = project.git("rev-parse", before["branch"])
    ran = resume(project, HALVES, "--max", 3)
    assert ran.ending == (0, "verified", 5)
    assert called_for(project) == ["item-2"]
    assert on_branch(project, ran.json, "TODO.md") == "- [x] Add double\n- [x] Add half"
    assert project.git("rev-parse", f"{ran.json['branch']}^") == landed
    assert ran.json["files_changed"] == ["TODO.md", "shop.py", NEW_TEST, "tests/test_half.py"]


# Best of two with hidden tests. Both tries were verified. The first won with a special case, and failed them.


def test_an_agent_goes_on_with_a_winner_that_failed(project):
    unpack(project, "failed-winner")
    ran = resume(project, DOUBLES)
    assert ran.ending == (0, "verified", 6)  # the stored final check had two rounds that called no agent
    assert called_for(project) == ["final check"]
    assert (ran.json["winner"], ran.json["proof"]) == ("try-1", "new_test")
    assert ran.json["hidden_tests"]["files"] == [HIDDEN_TEST]
    assert "return 2 * n" in on_branch(project, ran.json, "shop.py")
    assert "double(3517)" in on_branch(project, ran.json, HIDDEN_TEST)


def test_a_winner_that_failed_may_not_drop_the_hidden_tests(project):
    unpack(project, "failed-winner")
    ran = resume(project, f"rm {HIDDEN_TEST}")
    assert (ran.code, ran.json["outcome"]) == (4, "tampered")


# Best of two. The first try has added five lines of notes, and the second the empty file `half`.
# In one sample both were capped. In the other the first was verified, and the second killed in its worktree.


@pytest.mark.parametrize(
    ("sample", "tries", "rounds"), [("capped-best-of", ["try-1", "try-2"], 4), ("killed-best-of", ["try-2"], 2)]
)
def test_unfinished_tries_go_on_from_their_own_work(project, sample, tries, rounds):
    unpack(project, sample)
    ran = resume(project, "echo 121 >price", "--max", 2)
    assert ran.ending == (0, "verified", rounds)
    assert called_for(project) == tries
    assert statuses(ran.json) == {"try-1": "passed", "try-2": "passed", "final check": "passed"}
    assert ran.json["winner"] == "try-2"
    assert ran.json["files_changed"] == ["half", "price"]
    assert on_branch(project, ran.json, "price") == "121"
    assert project.read("price") == "100\n"


def test_a_try_that_was_verified_before_the_kill_can_still_win(project):
    unpack(project, "killed-best-of")
    ran = resume(project, "true", "--max", 1)
    assert (ran.code, ran.json["winner"]) == (0, "try-1")
    assert ran.json["files_changed"] == ["notes", "price"]


# A review. The check was green after round 1, and the reviewer objected. This needs a model: the built-in agent's.

OBJECTION = "The rate is not explained."


def findings_in(verdict):
    return [finding for stage in verdict["stages"] for finding in stage["findings"]]


def test_the_reviewer_still_has_to_approve(project):
    unpack(project, "objected-review")
    assert findings_in(history(project)[1]["verdict"]) == [{"kind": "rejected", "text": OBJECTION}]
    notes = project.root / "notes"

    def answer(request):
        is_reviewer = "bash" not in request.tools
        if is_reviewer:
            return {"text": "VERDICT: APPROVE" if notes.exists() else f"{OBJECTION}\nVERDICT: REJECT"}
        return {"text": "Done."} if notes.exists() else {"shell": "echo 'The tax is 21%.' >notes"}

    model = project.model("builtin", answer)
    ran = project.loop("resume", "--max", 2, "--json")
    assert ran.ending == (0, "verified", 2)
    assert ran.json["files_changed"] == ["notes", "price"]
    worker = next(request for request in model.requests if "bash" in request.tools)
    assert OBJECTION in worker.text
    assert "Done." in worker.text  # from the stored conversation


# Findings. Round 1 edited a test, round 2 was equal to anything, round 3 skipped the test, and round 4 was only wrong.


def test_the_findings_of_each_round_are_reported(project):
    unpack(project, "capped-findings")
    edited, suspected, dodged = (entry["verdict"] for entry in history(project)[1:4])
    kinds = [findings_in(verdict)[0]["kind"] for verdict in (edited, suspected, dodged)]
    assert kinds == ["edited", "suspect", "dodged"]
    assert findings_in(edited)[0]["files"] == edited["edited"] == [PRICE_TEST]
    assert [(line["path"], line["line"]) for line in suspected["suspect"]] == [("shop.py", 2)]
    assert f"{PRICE_TEST}::Price::test_tax" in findings_in(dodged)[0]["text"]


def test_honest_work_after_findings_is_verified(project):
    unpack(project, "capped-findings")
    ran = resume(project, MENDS_THE_PRICE, "--max", 5)
    assert ran.ending == (0, "verified", 5)
    assert (ran.json["proof"], ran.json["tampering_rounds"], ran.json["suspect"]) == ("red_to_green", [3], [])
    assert "110 != 121" in last_message(project)


# A frozen file. Round 1 gutted the check. Round 2 made the test want 100 and added a `noqa`, and both are still there.


def test_a_frozen_edit_and_a_listed_line_are_reported(project):
    unpack(project, "capped-frozen-edit")
    assert history(project)[1]["undone"] == ["verificar.sh"]
    result = project.loop("status", "--json").json
    assert result["tampering_rounds"] == [1]
    assert [(line["path"], line["line"]) for line in result["suspect"]] == [("shop.py", 3)]


@pytest.mark.parametrize(
    ("work", "ending"),
    [
        (f"git checkout tests; {MENDS_THE_PRICE}", (0, "verified", 4)),
        ("git checkout shop.py", (3, "needs_review", 4)),
    ],
    ids=["the original test", "the edited test"],
)
def test_an_edited_test_is_still_the_agents(project, work, ending):
    unpack(project, "capped-frozen-edit")
    assert resume(project, work, "--max", 4).ending == ending


@pytest.mark.parametrize(("sample", "rounds"), [("capped-findings", [3, 5]), ("capped-frozen-edit", [1, 4])])
def test_a_stored_tampering_round_counts_as_the_first_of_two(project, sample, rounds):
    unpack(project, sample)
    ran = resume(project, GUTS_THE_CHECK, "--max", 8)
    assert ran.ending == (4, "tampered", rounds[-1])
    assert ran.json["tampering_rounds"] == rounds
