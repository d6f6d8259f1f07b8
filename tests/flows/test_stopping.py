"""Caps on a whole flow, and every way of stopping one."""

import os
import signal
import threading

import psutil
import pytest

from tests.agents.direct import HANG
from tests.clock import LIMIT
from tests.flows.building import (
    agent,
    checkout,
    files_on,
    graph,
    hanging,
    log,
    logging,
    make_dirty,
    outside,
    parts,
    start,
    statuses,
    worktrees,
    write,
)
from tests.support import alive, finish, pid_in, recorded_output_tokens, wait_for


def kill_all_of_ours(process):
    """The runner and its parts' processes, but not the agents that those started."""
    ours = [psutil.Process(process.pid), *psutil.Process(process.pid).children()]
    for action in (psutil.Process.suspend, psutil.Process.kill):
        for member in ours:
            action(member)


STOPS = {
    "ctrl-c": lambda project, process: os.killpg(process.pid, signal.SIGINT),
    "sigterm": lambda project, process: process.terminate(),
    "loop stop": lambda project, process: project.loop("stop"),
    "runner killed": lambda project, process: process.kill(),
    "part killed": lambda project, process: psutil.Process(process.pid).children()[0].kill(),
    "all killed": lambda project, process: kill_all_of_ours(process),
}


@pytest.mark.parametrize("how", STOPS)
def test_a_stopped_graph_leaves_nothing_behind_and_resumes_where_it_was(project, how):
    before = make_dirty(project)
    nodes = {
        "first": agent(logging(project, "touch first"), "test -f first"),
        "slow": agent(logging(project, hanging(project, "touch half", "mv half done")), "test -f done", needs="first"),
    }
    process = start(project, "graph", write(project, node=nodes))
    slow = pid_in(project.base / "pid")
    live = project.loop("status", "--json")
    assert live.json["status"] == "running"
    assert statuses(live)["slow"] == "running"
    assert "still going" in project.loop("resume").err
    STOPS[how](project, process)
    ended = finish(process)
    if how in ("runner killed", "all killed"):
        assert project.loop("status", "--json").json["status"] == "dead"
    else:
        assert (ended.code, ended.json["outcome"]) == (143 if how == "sigterm" else 130, "interrupted")
    if how != "all killed":
        assert not alive(slow)
        assert not worktrees(project)
        assert "half" in files_on(project, parts(project.loop("status", "--json"))["slow"]["branch"])
    (project.base / "go").touch()
    ran = project.loop("resume", "--json")
    assert ran.ending == (0, "verified", 2)
    assert log(project) == ["first", "slow", "slow"]
    assert not alive(slow)
    assert not worktrees(project)
    assert checkout(project) == before


def test_a_killed_part_says_where_its_ignored_files_are_and_gets_them_back(project):
    project.write(".gitignore", "notes\n")
    project.commit()
    node = agent(hanging(project, "echo mine > notes", "cp notes done"), "test -f done")
    process = start(project, "graph", write(project, node={"a": node}))
    pid_in(project.base / "pid")
    STOPS["part killed"](project, process)
    said = finish(process).err
    (kept,) = project.state.glob("runs/*/ignored/notes")
    assert f"[a] New or changed files that git ignores (notes) are in {kept.parent}" in said
    (project.base / "go").touch()
    assert project.git("show", f"{project.loop('resume', '--json').json['branch']}:done") == "mine"


def test_ten_runs_side_by_side_some_interrupted(project):
    before = make_dirty(project)
    quick = write(project, node={"a": agent("touch done", "test -f done")})
    slow = write(project, "slow.toml", node={"a": {"run": logging(project, "sleep 600")}})
    finishing = [start(project, "graph", quick) for _ in range(5)]
    interrupted = [start(project, "graph", slow) for _ in range(5)]
    wait_for(lambda: len(log(project)) == 5)
    for process in interrupted:
        process.terminate()
    assert [finish(process).code for process in (*finishing, *interrupted)] == [0] * 5 + [143] * 5
    assert checkout(project) == before
    assert not worktrees(project)
    listed = project.loop("status", "--all", "--json").json["runs"]
    assert sorted(run["outcome"] for run in listed) == ["interrupted"] * 5 + ["verified"] * 5
    assert project.loop("status", "--all").out.count(" graph ") >= 10


def test_stop_clears_up_after_a_comparison_that_was_killed_inside_a_graph(project):
    write(project, "inner.toml", node={"a": {"run": hanging(project)}})
    arms = {"split": {"graph": "inner.toml"}, "one": {"agent-cmd": "touch done"}}
    process = start(project, "compare", write(project, arm=arms))
    script = pid_in(project.base / "pid")
    ours = [member for member in psutil.Process(process.pid).children(recursive=True) if member.pid != script]
    for action in (psutil.Process.suspend, psutil.Process.kill):
        for member in (psutil.Process(process.pid), *ours):
            action(member)
    assert project.loop("stop", "--json").json["outcome"] == "interrupted"
    assert not alive(script)
    assert not worktrees(project)


@pytest.mark.parametrize("cap", [("--max-tokens", "6000"), ("--max-cost", "0.015")])
def test_parallel_loops_share_one_budget(project, cap):
    answered, one_at_a_time = [], threading.Lock()

    def model(request):
        """Six answers reach the cap. Each waits until the earlier ones are counted, and the last ones hang."""
        wait_for(lambda: len(server.requests) >= 2)  # one from each loop
        with one_at_a_time:
            wait_for(lambda: recorded_output_tokens(project) >= 50 * min(len(answered), 6))
            answered.append(request)
            if len(answered) > 7:
                return HANG
            return {"shell": "true" if len(answered) < 6 else "sleep 600"}

    server = project.model("pi", model)
    nodes = {name: {"prompt": "Never ends.", "agent": "pi"} for name in "abc"}
    ran = graph(project, nodes, "-j2", *cap)
    assert ran.ending[:2] == (1, "capped")
    assert cap[0] in ran.json["next"]
    assert statuses(ran)["c"] == "pending"
    assert ran.json["usage"]["output"] in (6 * 50, 7 * 50)  # the other loop may have one request under way
    assert len(server.requests) <= 9


def test_a_nodes_own_cap_stops_only_that_node(project):
    project.model("pi", [{"shell": "true"}, {"shell": "sleep 600"}])
    nodes = {"a": {"prompt": "Never ends.", "agent": "pi", "max-tokens": 2000}, "b": agent("touch b", "test -f b")}
    ran = graph(project, nodes, "-j1")
    assert "2,000 tokens" in parts(ran)["a"]["reason"]
    assert statuses(ran)["b"] == "passed"


def test_the_time_cap_bounds_loops_and_scripts_and_is_raised_by_resume(project, clock):
    go, log_file = outside(project, "go"), outside(project, "log")
    both_began = f"until [ $(wc -l < {log_file}) -ge 2 ]; do sleep 0.05; done"
    hang = logging(project, f"if [ -f {go} ]; then touch done; else {both_began}; {clock.hang_command}; fi")
    ran = graph(project, {"a": agent(hang, "test -f done"), "b": {"run": hang}}, "--for", LIMIT)
    assert ran.ending[:2] == (1, "capped")
    assert "--for" in ran.json["next"]
    assert sorted(log(project)) == ["a", "b"]
    assert not worktrees(project)
    (project.base / "go").touch()
    assert project.loop("resume").code == 1
    assert project.loop("resume", "--for", "2h").code == 0


def test_a_budget_that_an_agent_cannot_keep_is_refused_at_the_start(project):
    ran = graph(project, {"a": agent("touch done", "true")}, "--max-cost", "1")
    assert ran.ending == (2, "usage_error", 0)
    assert "reports no usage" in ran.err
