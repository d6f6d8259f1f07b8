"""The tester and `loop accept` in backlogs, graphs and a best of N."""

from pathlib import Path

import pytest

from tests.proof.shop import (
    ADDS_TWO,
    APPROVES,
    DOUBLES,
    HIDDEN_NAME,
    HIDDEN_TEST,
    NEW_RATE,
    OLD_NAME,
    OLD_TEST,
    RAISES_THE_TAX,
    REJECTS,
    TASK,
    TESTS_DOUBLE,
    UPDATES_THE_OLD_TEST,
    WRITES_A_NOTE,
    agent,
    message,
    phases,
    writes_test,
)

CHANGES_BOTH = f"{RAISES_THE_TAX}; {UPDATES_THE_OLD_TEST}"
CONFIRMS = f"""echo 'LOOP_EXPECTATION: test_price: "{NEW_RATE}"'"""


def backlog(project, *items):
    project.write("TODO.md", "".join(f"- [ ] {item}\n" for item in items))
    project.commit()


def outcomes(result, kind):
    return [part["outcome"] for part in result["parts"] if part["kind"] == kind]


def test_a_feature_a_changed_expectation_and_a_document_all_land(project):
    backlog(project, TASK, NEW_RATE, "Write a note.")
    options = agent(project, [DOUBLES, CHANGES_BOTH, WRITES_A_NOTE], [TESTS_DOUBLE, CONFIRMS, APPROVES])
    ran = project.loop("tasks", "TODO.md", *options)
    assert (ran.code, ran.json["outcome"]) == (0, "accepted")
    assert outcomes(ran.json, "ticket") == ["verified", "verified", "accepted"]
    assert project.git("show", f"{ran.json['branch']}:TODO.md").count("[x]") == 3
    assert "Verified" not in project.git("log", "-1", "--format=%B", ran.json["branch"])
    closing = ran.err.partition("\naccepted: ")[2].splitlines()
    assert closing[1:4] == [
        f"Changed expectations: {OLD_NAME}",
        "Verified: item-1, item-2",
        "Accepted, with no proof: item-3: Write a note.",
    ]
    assert len(closing) == 7 and "3 of 3 items landed" in Path(closing[4].split()[-1]).read_text()
    assert "NOTES.md" in project.loop("diff", "item-3").out
    assert "== 121" in project.loop("diff", ran.json["run"], "the tax").out
    assert "no such item" in project.loop("diff", "item-4").err
    assert NEW_RATE in project.loop("report", "item-2", "--format", "pr").out


@pytest.mark.parametrize(("verdict", "outcome"), [(APPROVES, "accepted"), (REJECTS, "capped")])
def test_the_tester_decides_whether_an_earlier_item_has_done_the_work(project, verdict, outcome):
    backlog(project, TASK, "Let shop.py double a number.")
    ran = project.loop("tasks", "TODO.md", "--max", 1, *agent(project, [DOUBLES, "true"], [TESTS_DOUBLE, verdict]))
    assert outcomes(ran.json, "ticket") == ["verified", outcome]
    assert project.git("show", f"{ran.json['branch']}:TODO.md").count("[x]") == 1 + (outcome == "accepted")
    assert "change nothing and say so" in message(project, "work", 2)
    assert "change nothing and say so" not in message(project, "test", 2)
    assert "judge the project as it is" in message(project, "test", 2)


def test_an_item_is_accepted_by_its_name_and_an_agent_then_resolves_its_conflict(project):
    backlog(project, "Add half(n).", "Write a note.", TASK)
    halves = "echo 'def half(n): return n / 2' >>shop.py"
    resolves = "grep -v '^[<=>]' shop.py >merged; mv merged shop.py"
    testers = ["echo unsure", "echo unsure", TESTS_DOUBLE, writes_test("half", "shop.half(4) == 2")]
    stopped = project.loop("tasks", "TODO.md", *agent(project, [halves, WRITES_A_NOTE, DOUBLES, resolves], testers))
    assert outcomes(stopped.json, "ticket") == ["needs_review", "needs_review", "verified"]
    assert "not waiting for a review" in project.loop("accept", "item-3").err
    assert outcomes(project.loop("accept", "item-2", "--json").json, "ticket") == [
        "needs_review",
        "accepted",
        "verified",
    ]
    in_conflict = project.loop("accept", "item-1", "--json")
    assert (in_conflict.code, phases(project).count("work")) == (3, 3) and "loop resume" in in_conflict.json["next"]
    ran = project.loop("resume", "--json")
    assert (ran.code, outcomes(ran.json, "ticket")) == (0, ["verified", "accepted", "verified"]), ran
    assert "conflict in shop.py" in message(project, "work", 4)
    assert project.git("show", f"{ran.json['branch']}:shop.py").count("def ") == 3
    assert project.git("rev-list", "--count", f"main..{ran.json['branch']}") == "3"


def test_accept_lands_an_item_with_its_tick_and_starts_no_other(project):
    backlog(project, NEW_RATE, TASK)
    options = agent(project, [CHANGES_BOTH, "echo 'LOOP_BLOCKED: no'"], [APPROVES])
    stopped = project.loop("tasks", "TODO.md", *options)
    assert outcomes(stopped.json, "ticket")[0] == "needs_review"
    assert "loop accept" in stopped.json["next"]
    calls = phases(project)
    ran = project.loop("accept", "--json")
    assert (ran.code, outcomes(ran.json, "ticket")[0], phases(project)) == (3, "verified", calls), ran
    assert outcomes(ran.json, "final") == ["verified"]
    assert project.git("show", f"{ran.json['branch']}:TODO.md") == f"- [x] {NEW_RATE}\n- [ ] {TASK}"
    assert "== 121" in project.git("show", f"{ran.json['branch']}:{OLD_TEST}")


def test_a_graphs_node_has_a_tester(project):
    project.write("graph.toml", f'[node.double]\nprompt = "{TASK}"\n')
    project.commit()
    ran = project.loop("graph", "graph.toml", *agent(project, [ADDS_TWO, DOUBLES], [TESTS_DOUBLE]))
    assert (ran.ending, ran.json["proof"]) == ((0, "verified", 2), "new_test")


def test_only_the_winner_meets_the_tester_and_mends_what_it_finds(project):
    options = agent(project, [ADDS_TWO, ADDS_TWO, DOUBLES], [TESTS_DOUBLE])
    ran = project.loop(TASK, "--best-of", 2, "-j", 1, *options)
    assert (ran.code, ran.json["outcome"]) == (0, "verified")
    assert phases(project) == ["work", "work", "test", "work"]
    assert ran.err.count("[final check] try-1: check green") == 1
    assert ran.json["hidden_tests"] == {"files": [HIDDEN_TEST], "found": [HIDDEN_NAME]}
    assert "== 14" in project.git("show", f"{ran.json['branch']}:{HIDDEN_TEST}")


def test_a_winner_that_needs_review_is_accepted(project):
    stopped = project.loop(TASK, "--best-of", 2, "-j", 1, *agent(project, [WRITES_A_NOTE], ["echo unsure"]))
    assert (stopped.code, stopped.json["outcome"]) == (3, "needs_review")
    ran = project.loop("accept", "--json")
    assert (ran.code, ran.json["outcome"], phases(project)) == (0, "accepted", ["work", "work", "test"])
