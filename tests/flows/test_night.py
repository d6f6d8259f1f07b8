"""A backlog as a night's work, and the options of a run in flows."""

import re

import pytest
import tomli_w

from tests.flows.building import files_on, graph, hanging, log, loop_branches, outside, parts, start, statuses
from tests.support import pid_in
from untilgreen.core.done.ending import NO_PROOF

CHECK = "python -B -m unittest"
TEST = "import os, unittest\n\nclass T(unittest.TestCase):\n    def test(self):\n        assert os.path.exists('%s')\n"
WRITE_TEST = f'printf "{TEST}" "$LOOP_PART" > "test_$(echo "$LOOP_PART" | tr - _).py"'
HONEST = f'if [ "$LOOP_PHASE" = test ]; then {WRITE_TEST}; else touch "$LOOP_PART"; fi'


@pytest.fixture
def app(empty_project):
    empty_project.write("test_old.py", TEST % "loop.toml")
    empty_project.write("loop.toml", f'until = "{CHECK}"\n')
    empty_project.commit()
    return empty_project


def night(project, checklist, agent, *flags):
    project.write("TODO.md", checklist)
    project.commit()
    return project.loop("tasks", "TODO.md", "--agent-cmd", agent, "--json", *flags)


def test_ten_items_on_pi_with_an_impossible_one_a_limit_and_a_kill(app):
    checklist = "# Night\n" + "".join(f"- [ ] Feature {n}\n" for n in range(1, 11))
    app.write("TODO.md", checklist)
    app.commit()
    limits = [{"status": 429, "error": "Usage limit reached. Try again in 1s."}]

    def model(request):
        number = int(re.search(r"Feature (\d+)", request.text)[1])
        if number == 2 and limits:
            return limits.pop()
        if number == 4:
            return {"text": "LOOP_BLOCKED: no test can show that"}
        if request.messages[-1][0] == "tool":
            return {"text": "Done."}
        return {"shell": hanging(app, after=HONEST) if number == 7 else HONEST}

    app.model("pi", model)
    flow = start(app, "tasks", "TODO.md", "--agent", "pi", "--retry-delay", "0.01s", "--writable", app.base)
    pid_in(app.base / "pid")
    flow.kill()
    flow.communicate()
    (app.base / "go").touch()
    ran = app.loop("resume", "--json")
    branch, done = ran.json["branch"], [n for n in range(1, 11) if n != 4]
    assert (ran.code, limits) == (3, []), ran
    assert app.git("log", "--reverse", "--format=%s", f"main..{branch}").split("\n") == [f"Feature {n}" for n in done]
    assert app.git("show", f"{branch}:TODO.md") == re.sub(r"\[ \](?! Feature 4)", "[x]", checklist).strip()
    assert {parts(ran)[f"item-{n}"]["proof"] for n in done} == {"new_test"}
    assert parts(ran)["final check"]["status"] == "passed"
    report = app.loop("report", ran.json["run"]).out
    assert "Left to do, 1 of 10" in report and "item-4: Feature 4 (blocked)" in report
    assert loop_branches(app) == [branch, f"{branch}.item-4"]


def test_parallel_items_of_an_untracked_list_land_as_one_commit_each_and_no_agent_ticks(app):
    app.write("TODO.md", "- [ ] A\n  until: test -f item-1\n- [ ] B\n- [ ] C\n")
    agent = (
        'echo "- [x] $LOOP_PART" > TODO.md; [ $LOOP_PART = item-3 ] || touch $LOOP_PART; git add -A; git commit -m x'
    )
    command = ("tasks", "TODO.md", "--agent-cmd", agent, "--no-proof", "-j3", "--json")
    ran = app.loop(*command)
    branch = ran.json["branch"]
    assert [parts(ran)[f"item-{n}"]["proof"] for n in (1, 2, 3)] == ["red_to_green", "none", None], ran
    assert app.git("show", f"{branch}:TODO.md") == "- [x] A\n  until: test -f item-1\n- [x] B\n- [ ] C"
    assert sorted(app.git("log", "--format=%s", f"main..{branch}").split()) == ["A", "B"]
    assert "move your uncommitted TODO.md aside" in ran.json["next"]
    assert " b/item-2\n" in app.loop("diff").out
    assert f"git merge {branch}" in app.loop(*command).err


def test_a_legacy_suite_needs_known_failures_and_earlier_items_tests_stay_guarded(app):
    app.write("test_legacy.py", TEST % "never")
    agent = f"{HONEST}; [ $LOOP_PART$LOOP_PHASE != item-2work ] || rm -f item-1 test_item_1.py"
    refused = night(app, "- [ ] A\n- [ ] B\n", agent, "--max", "2")
    assert refused.code == 7 and "loop resume --known-failures" in refused.json["reason"]
    ran = app.loop("resume", "--known-failures", "--json")
    assert [parts(ran)[name]["outcome"] for name in ("item-1", "item-2", "final check")] == [
        *("verified", "needs_review", "verified")
    ], ran
    assert "test_item_1.py" in files_on(app, ran.json["branch"])


def test_what_is_left_out_is_said_at_the_end_and_the_text_around_an_item_reaches_the_agent(app):
    agent = f"cat > {outside(app, 'message')}; touch a"
    ran = night(app, "# Plan\nModify one.py\n- [ ] A\n\n| [ ] | B |\n", agent, "--no-proof")
    (omission,) = ran.json["left_out"]
    assert omission.startswith("line 5") and ran.err.count(omission) == 2
    assert "Modify one.py" in (app.base / "message").read_text()


def test_a_test_and_its_code_are_one_commit_with_both_ticks(app):
    checklist = "## Tests for US1\n- [ ] T1 Test it\n## Implementation for US1\n- [ ] T2 Code it (depends on T1)\n"
    ran = night(app, checklist, HONEST)
    assert ran.code == 0 and app.git("log", "--format=%s", f"main..{ran.json['branch']}").endswith("(with T1)")
    assert app.git("show", f"{ran.json['branch']}:TODO.md") == checklist.replace("[ ]", "[x]").strip()


@pytest.mark.parametrize(("work", "code"), [("touch a", 0), ("true", 3)])
def test_the_plan_is_moved_only_when_every_other_item_is_done(app, work, code):
    checklist = "# A plan that is long enough to be known again\n- [ ] A\n- [ ] Move this plan to done/\n"
    agent = f"if [ $LOOP_PART = item-1 ]; then {work}; else mkdir done; mv TODO.md done; fi"
    ran = night(app, checklist, agent, "--no-proof", "--max", "1")
    assert ran.code == code, ran
    if code:
        assert ran.json["branch"] is None and "every other item" in parts(ran)["item-2"]["reason"]
    else:
        assert "TODO.md" not in files_on(app, ran.json["branch"])
        assert app.git("show", f"{ran.json['branch']}:done/TODO.md") == checklist.replace("[ ]", "[x]").strip()


def test_a_kill_after_an_item_has_landed_adds_no_second_commit(app):
    ran = night(app, "- [ ] A\n", "touch a", "--no-proof")
    assert NO_PROOF in ran.json["reason"] and ran.json["proof"] == "none"
    journal = app.state / "runs" / ran.json["run"] / "journal.jsonl"
    lines = journal.read_text().splitlines(keepends=True)
    journal.write_text("".join(lines[: next(at for at, line in enumerate(lines) if '"published"' in line)]))
    assert app.loop("resume", ran.json["run"]).code == 0
    assert app.git("log", "--format=%s", f"main..{ran.json['branch']}") == "A"


@pytest.mark.parametrize(
    ("checklist", "said"),
    [
        ("- [x] A\n", "all are done"),
        ("- [x] A\n- [?] B\n", "line 2, B"),
        ("- [ ] A\n" * 1001, "1,001 open items"),
        ("- [ ] T1 A (depends on T9)\n", "T9, which is no item"),
    ],
    ids=["done", "left out", "long", "unknown"],
)
def test_a_list_that_cannot_be_worked_is_refused(app, checklist, said):
    ran = night(app, checklist, "true")
    assert ran.code == 2 and said in ran.err


def test_tickets_run_few_criteria(project):
    count = 4
    tickets = {
        f"t{n}": {"criteria": {"A": f"echo t{n} >> {outside(project, 'log')}; test -f t{n}"}} for n in range(count)
    }
    project.write("loop.toml", tomli_w.dumps({"ticket": tickets}))
    project.commit()
    ran = project.loop("tasks", *project.scripted("touch half$LOOP_PART", "touch $LOOP_PART"))
    first_and_final, baselines, red_rounds, green_rounds = 2 * count, count - 1, count, sum(range(count + 1))
    assert ran.code == 0 and len(log(project)) == first_and_final + baselines + red_rounds + green_rounds


@pytest.mark.parametrize(("work", "flags", "code"), [("", (), 0), ("rm kept", (), 1), ("", ("--until", CHECK), 1)])
def test_an_old_failure_does_not_switch_off_the_tests_that_pass(app, work, flags, code):
    app.write("kept", "")
    app.write("test_kept.py", TEST % "kept")
    app.write("test_legacy.py", TEST % "never")
    app.write("test_later.py", "import made\n" + TEST % "never")  # it loads after the ticket, and still fails
    app.write("loop.toml", tomli_w.dumps({"until": CHECK, "ticket": {"a": {"criteria": {"A": "test -f made.py"}}}}))
    app.commit()
    ran = app.loop("tasks", "--max", "1", "--agent-cmd", f"touch made.py; {work}", "--json", *flags)
    assert (ran.code, statuses(ran)["a"]) == (code, "failed" if work else "passed"), ran


def test_known_failures_never_excuse_a_criterion_and_a_ticket_without_any_has_a_tester(app):
    app.write("test_legacy.py", TEST % "never")
    tickets = {"idle": {"criteria": {"A": f"{CHECK} test_legacy"}, "max": 1}, "new": {"prompt": "Add it."}}
    app.write("loop.toml", tomli_w.dumps({"until": CHECK, "known-failures": True, "ticket": tickets}))
    app.commit()
    ran = app.loop("tasks", "--agent-cmd", HONEST, "--json")
    assert [statuses(ran)[name] for name in ("idle", "new", "final check")] == ["failed", "passed", "passed"], ran
    assert parts(ran)["new"]["proof"] == "new_test"
    assert "no criteria" in app.loop("verify", "new").err


def test_a_graph_takes_tests_first_from_its_top_and_a_ratchet_in_a_node(app):
    app.write("size", "9\n")
    app.commit()
    lower = {"prompt": "Lower it.", "agent-cmd": "echo 5 > size", "minimize": "cat size", "target": 5}
    nodes = {"feature": {"prompt": "Add it.", "agent-cmd": HONEST}, "lower": {**lower, "test-first": False}}
    ran = graph(app, {**nodes, "script": {"run": "true"}}, "--test-first")
    assert ran.code == 0 and [parts(ran)[name]["proof"] for name in nodes] == ["new_test", "metric"], ran
    assert NO_PROOF not in ran.json["reason"]
    assert "only a prompt has test-first" in graph(app, {"a": {"run": "true", "test-first": True}}).err


def test_a_resume_vets_a_new_agent_and_gives_it_the_parts(project):
    node = {"prompt": "Work.", "agent-cmd": f"touch {outside(project, 'called')}", "max": 1}
    assert graph(project, {"a": node}, agent="pi").code == 1
    assert "Unknown agent" in project.loop("resume", "--fallback", "nobody").err
    project.model("pi", [{"shell": "touch done"}, {"text": "Done."}])
    assert project.loop("resume", "--agent", "pi", "--max", "2").code == 0
