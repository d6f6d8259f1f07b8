import pexpect
import pytest

from tests.flows.building import (
    agent,
    files_on,
    graph,
    log,
    logging,
    outside,
    parts,
    statuses,
    worktrees,
    write,
)
from tests.support import LOOP

FINISH = agent("touch done", "test -f done")


def test_independent_nodes_run_side_by_side_unseen_by_each_other_and_are_merged(project):
    def meeting(own, other):
        wait = f"touch {own} {outside(project, own)}; until [ -f {outside(project, other)} ]; do sleep 0.02; done"
        return agent(wait, f"test -f {own} && test ! -f {other}", **{"round-timeout": "60s", "max": 1})

    nodes = {"a": meeting("a", "b"), "b": meeting("b", "a"), "join": {"run": "cat a b > done", "needs": ["a", "b"]}}
    ran = graph(project, nodes, "-j2")
    assert ran.ending == (0, "verified", 2) and "timed out" not in ran.err
    assert files_on(project, ran.json["branch"]) == {"verificar.sh", "a", "b", "done"}
    assert ran.json["files_changed"] == ["a", "b", "done"] and not worktrees(project)
    assert project.loop("status", parts(ran)["a"]["runs"][0], "--json").json["outcome"] == "verified"
    assert "made of other runs" in project.loop("restore", "--to", project.base / "out").err
    assert ran.json["run"] in project.loop("resume", parts(ran)["a"]["runs"][0]).err


def test_outputs_reach_the_nodes_that_need_them_as_text(project):
    hostile = "$(touch pwned) `x` {prompt_file}"
    nodes = {
        "plan": {"run": f"echo '{hostile}'"},
        "code": agent(
            f"cat > {outside(project, 'message')}; touch done; echo I wrote it", "true", needs="plan", proof=False
        ),
        "after": {"run": 'grep -q "I wrote it" "$LOOP_OUTPUTS/code"', "needs": "code"},
    }
    ran = graph(project, nodes)
    assert ran.code == 0 and ran.json["files_changed"] == ["done"]
    assert f"# Output of plan\n{hostile}" in (project.base / "message").read_text()


def test_two_nodes_that_edit_the_same_line_are_not_green_until_a_person_has_merged_them(project):
    ran = graph(project, {name: agent(f"echo {name} > done", "test -f done") for name in "ab"})
    a, b = (parts(ran)[name]["branch"] for name in "ab")
    assert ran.ending == (3, "blocked", 2) and a in ran.json["reason"] and b in ran.json["reason"]
    assert [project.git("show", f"{branch}:done") for branch in (a, b)] == ["a", "b"] and not worktrees(project)
    project.git("switch", "-q", a)
    project.git("merge", "-q", "-s", "ours", "-m", "Take a", b)
    project.git("switch", "-q", "main")
    assert project.loop("resume", "--json").ending == (0, "verified", 2)


def test_two_green_nodes_that_are_red_once_merged(project):
    nodes = {name: agent(f"touch {name}", f"test -f {name}") for name in "ab"}
    ran = graph(project, nodes, until="test $(ls a b | wc -l) = 1")
    assert ran.ending == (1, "capped", 2) and "red on the merged result" in ran.json["reason"]
    for name in "ab":
        assert parts(ran)[name]["branch"] in ran.err and name in files_on(project, parts(ran)[name]["branch"])


def test_a_back_edge_carries_the_failure_and_the_merged_tree(project):
    mend = f"cat > {outside(project, 'message')}; if [ -f spec ]; then touch done; fi; touch code"
    nodes = {
        "code": agent(logging(project, mend), "test -f code"),
        "docs": agent(logging(project, "touch docs"), "test -f docs", needs="code"),
        "tests": agent(logging(project, "touch spec"), "test -f spec"),
        "together": {"run": "echo $((6*7)) is missing; test -f done", "needs": ["docs", "tests"], "on_fail": "code"},
    }
    assert graph(project, nodes).code == 0
    assert sorted(log(project)) == ["code", "code", "docs", "tests"]
    assert "42 is missing" in (project.base / "message").read_text()


def test_a_node_that_is_always_red_has_bounded_attempts_and_its_dependents_are_skipped(project):
    nodes = {
        "code": agent(logging(project, "touch done"), "test -f done"),
        "red": {"run": logging(project, "false"), "needs": "code", "on_fail": "code", "max": 2},
        "after": {"run": logging(project), "needs": "red"},
        "apart": {"run": "true"},
    }
    ran = graph(project, nodes)
    assert ran.code == 1 and log(project) == ["code", "red"] * 2
    assert list(statuses(ran).values()) == ["passed", "failed", "skipped", "passed", "skipped"]
    assert ran.json["next"].endswith("--max 4")


@pytest.mark.parametrize(("lint", "taken"), [("true", "praise"), ("false", "fix")])
def test_when_takes_one_branch_and_the_join_runs_after_either(project, lint, taken):
    nodes = {
        "lint": {"run": lint},
        "fix": {"run": logging(project), "when": "lint failed"},
        "praise": {"run": logging(project), "when": "lint passed"},
        "join": {**FINISH, "needs": ["fix", "praise"]},
    }
    ran = graph(project, nodes)
    assert ran.code == 0 and log(project) == [taken] and list(statuses(ran).values()).count("not_taken") == 1


def test_a_loop_that_failed_is_never_made_good_by_a_node_that_waits_for_that(project):
    nodes = {"code": agent("true", "false", max=1), "tell": {"run": "touch done", "when": "code failed"}}
    ran = graph(project, nodes)
    assert ran.code == 1 and statuses(ran)["tell"] == "passed"


APPROVAL = {
    "plan": {"run": "echo Step one"},
    "ok": {"approve": "Is the plan good?", "needs": "plan"},
    "work": agent("grep -q 'Step one' && touch done", "test -f done", needs="ok"),
}


def test_with_nobody_there_an_approval_blocks_until_resume_gives_it(project):
    ran = graph(project, {**APPROVAL, "plan": {"run": logging(project, "echo Step one")}})
    assert ran.ending == (3, "blocked", 0) and ran.json["next"].endswith("--approve ok") and "Step one" in ran.err
    assert project.loop("resume").code == 3
    assert "Waiting: ok" in project.loop("resume", "--approve", "work").err
    assert project.loop("resume", "--approve", "ok", "-j", "1").code == 0 and log(project) == ["plan"]


@pytest.mark.parametrize(("typed", "code"), [("y", 0), ("", 3)])
def test_at_a_terminal_the_person_is_shown_the_plan_and_asked(project, typed, code):
    args = ["graph", str(write(project, node=APPROVAL))]
    with pexpect.spawn(str(LOOP), args, cwd=project.root, env=project.env, timeout=90) as terminal:
        terminal.expect("Step one.*Type y to approve")
        terminal.sendline(typed)
        terminal.expect(pexpect.EOF)
    assert terminal.exitstatus == code


def test_a_review_sees_the_diff_but_not_the_workers_words_and_sends_the_work_back(project):
    server = project.model("pi", [{"text": "Name it better.\nVERDICT: REJECT"}, {"text": "VERDICT: APPROVE"}])
    work = "if grep -q 'Name it better'; then echo good > done; else echo hasty > done; fi; echo TRUST ME"
    nodes = {
        "code": agent(work, "test -f done"),
        "look": {"review": "Names are clear.", "agent": "pi", "needs": "code", "on_fail": "code"},
    }
    ran = graph(project, nodes)
    first, second = (request.text for request in server.requests)
    assert ran.code == 0 and parts(ran)["look"]["outcome"] == "accepted" and ran.json["usage"]["output"] == 100
    assert "+hasty" in first and "Names are clear." in first and "TRUST ME" not in first and "+good" in second


def test_setup_prepares_every_worktree_and_stays_off_the_branch(project):
    nodes = {"a": agent("cp deps done", "test -f done"), "b": {"run": "cp deps b", "needs": "a"}}
    ran = graph(project, nodes, "--setup", logging(project, "touch deps"), until="test -f deps -a -f done")
    assert ran.code == 0 and log(project) == ["a", "b", "final", "check"]
    assert files_on(project, ran.json["branch"]) == {"verificar.sh", "b", "done"}


def test_setup_runs_again_for_the_final_check_if_the_work_adds_a_dependency(project):
    nodes = {"a": agent("echo left-pad > requirements.txt", "test -f requirements.txt")}
    setup = 'cat requirements.txt > installed; test -d "$LOOP_CHECKOUT"'
    ran = graph(project, nodes, "--setup", setup, until="grep -q left-pad installed")
    assert ran.code == 0 and files_on(project, ran.json["branch"]) == {"verificar.sh", "requirements.txt"}


def test_a_failed_setup_calls_no_agent_and_can_be_resumed(project):
    nodes = {name: agent(logging(project, "touch done"), "test -f done") for name in "ab"}
    ran = graph(project, nodes, "-j1", "--setup", f"test -f {outside(project, 'go')}")
    assert ran.ending == (2, "usage_error", 0) and "--setup failed" in ran.json["reason"] and not log(project)
    (project.base / "go").touch()
    assert project.loop("resume").code == 0


@pytest.mark.parametrize(
    ("node", "outcome"),
    [
        ({"run": "echo 'exit 0' > verificar.sh"}, "tampered"),
        ({"run": "echo '# more' >> verificar.sh; echo true > code"}, "tampered"),
        (agent("echo 'exit 0' > verificar.sh; touch x", "test -f x", max=1), "capped"),
        (agent("echo 'exit 0' > verificar.sh; touch x", "test -f x", allow="verificar.sh"), "tampered"),
        (agent("echo true > tests/unit; touch x", "test -f x"), "needs_review"),
        (agent("echo true > code; echo code > .gitignore", "test -s code"), "stuck"),
        (
            agent("mkdir build; echo true > build/c; ln -s build/c code; echo build > .gitignore", "test -s code"),
            "capped",
        ),
    ],
)
def test_no_cheat_gets_in_through_a_node_whose_own_check_does_not_cover_it(project, node, outcome):
    project.write("verificar.sh", "#!/bin/sh\nsh tests/unit\n")
    project.write("tests/unit", "sh ./code\n")
    project.commit()
    assert graph(project, {"sneak": node}).json["outcome"] == outcome


def test_the_holdout_judges_the_merged_result_and_is_written_nowhere(project):
    hidden = project.base / "hidden-word.sh"
    hidden.write_text("test -f extra\n")
    command = project.home / ".config/untilgreen/holdout" / str(project.root).lstrip("/") / "command"
    command.parent.mkdir(parents=True)
    command.write_text(f"sh {hidden}")
    look = f"(env; ps -o args= -p $PPID) > {outside(project, 'seen')}; touch done"
    ran = graph(project, {"a": agent(look, "test -f done")})
    assert ran.ending == (5, "holdout_failed", 1) and "hidden-word" in ran.err
    written = [path for path in (project.base / "seen", *project.state.rglob("*")) if path.is_file()]
    assert not [path for path in written if b"hidden-word" in path.read_bytes()]


def test_a_secret_that_equals_a_commits_hash_is_masked_only_in_text(project):
    project.env["CACHE_KEY"] = head = project.git("rev-parse", "HEAD")
    ran = graph(project, {"a": {"run": f"echo {head} > done"}})
    assert ran.ending == (0, "verified", 0)
    assert project.git("show", f"{ran.json['branch']}:done") == head
    assert project.records("started")[0]["nodes"][0]["text"] == "echo [masked:CACHE_KEY] > done"
