"""The tester and `loop accept` in backlogs, graphs and a best of N."""

from tests.proof.shop import (
    ADDS_TWO,
    APPROVES,
    DOUBLES,
    HIDDEN_NAME,
    HIDDEN_TEST,
    NEW_RATE,
    OLD_TEST,
    RAISES_THE_TAX,
    TASK,
    TESTS_DOUBLE,
    UPDATES_THE_OLD_TEST,
    WRITES_A_NOTE,
    agent,
    phases,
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
    assert ran.json["hidden_tests"] == {"files": [HIDDEN_TEST], "found": [HIDDEN_NAME]}
    assert "== 14" in project.git("show", f"{ran.json['branch']}:{HIDDEN_TEST}")


def test_a_winner_that_needs_review_is_accepted(project):
    stopped = project.loop(TASK, "--best-of", 2, "-j", 1, *agent(project, [WRITES_A_NOTE], ["echo unsure"]))
    assert (stopped.code, stopped.json["outcome"]) == (3, "needs_review")
    ran = project.loop("accept", "--json")
    assert (ran.code, ran.json["outcome"], phases(project)) == (0, "accepted", ["work", "work", "test"])
