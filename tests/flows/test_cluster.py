"""--cluster, on a real scheduler with two workers."""

import os
import signal
import socket

import psutil
import pytest
from distributed import Client

from tests.flows.building import files_on, hanging, log, logging, parts, start, statuses, worktrees, write
from tests.flows.dask_cluster import Cluster
from tests.support import alive, finish, pid_in, wait_for
from untilgreen import __version__
from untilgreen.core import UsageError
from untilgreen.flows.cluster import access, bundle, task
from untilgreen.replay.server import ReplayServer
from untilgreen.system import Repository


@pytest.fixture(scope="module")
def shared_cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    yield cluster
    cluster.close()


@pytest.fixture
def cluster(shared_cluster):
    shared_cluster.have_workers(2)
    return shared_cluster


def best_of_two(project, cluster, first, second):
    agent = logging(project, f'if [ "$LOOP_PART" = try-1 ]; then {first}; else {second}; fi')
    return "make it", "--best-of", 2, "--cluster", cluster.address, "--agent-cmd", agent


@pytest.mark.slow
def test_tries_run_on_the_workers_with_their_keys_and_all_comes_back(project, cluster):
    project.env.update(OPENAI_API_KEY="the-key-of-the-client-0123456789", ONLY_HERE="yes")
    seen = f'echo "$ONLY_HERE$OPENAI_API_KEY {project.env["OPENAI_API_KEY"]}" >{project.base}/seen'
    ran = project.loop(*best_of_two(project, cluster, "seq 5 >done", f"{seen}; echo 1 >done"), "--json")
    assert (ran.ending, ran.json["winner"]) == ((0, "verified", 2), "try-2"), ran
    assert (project.base / "seen").read_text().split() == [cluster.machine.env["OPENAI_API_KEY"]] * 2
    assert "[try-1] round 1/8: check green" in ran.err
    assert project.loop("diff").out.endswith("+1\n")
    loser = parts(ran)["try-1"]
    assert project.git("show", f"{loser['branch']}:done")[-1] == project.loop("diff", loser["runs"][0]).out[-2] == "5"
    assert "+5" in project.loop("report").out
    wait_for(lambda: not list(cluster.machine.base.glob("untilgreen-*")))
    assert project.loop("clean", ran.json["run"]).code == 0
    assert not list(project.state.glob("workspaces/*/*.git"))


@pytest.mark.slow
def test_a_stop_brings_the_work_home_and_a_resume_goes_on_from_it(project, cluster):
    second = hanging(project, "touch begun", "grep -q 'mind the gap' && test -f begun && touch done")
    runner = start(project, *best_of_two(project, cluster, "seq 5 >done", second))
    pid = pid_in(project.base / "pid")
    stopped = project.loop("stop", "--json")
    assert (finish(runner).code, alive(pid), worktrees(project)) == (130, False, [])
    assert "begun" in files_on(project, parts(stopped)["try-2"]["branch"])
    (project.base / "go").touch()
    project.loop("say", "mind the gap")
    ran = project.loop("resume", "--json")
    assert (ran.code, ran.json["winner"], parts(ran)["try-2"]["rounds"]) == (0, "try-2", 1), ran


@pytest.mark.slow
@pytest.mark.parametrize("how", ["killed", "retired"])
def test_a_try_whose_worker_goes_is_lost_and_never_starts_twice(project, cluster, how):
    runner = start(project, *best_of_two(project, cluster, "seq 5 >done", hanging(project, after="touch done")))
    pid = pid_in(project.base / "pid")
    parents = [parent.pid for parent in psutil.Process(pid).parents()]
    (worker,) = (worker for worker in cluster.workers if worker.pid in parents)
    wait_for(lambda: statuses(project.loop("status", "--json"))["try-1"] == "passed", pause=0.3)
    if how == "killed":
        os.kill(worker.pid, signal.SIGKILL)
    else:
        with Client(cluster.address) as client:
            client.retire_workers([at for at, its in client.run(os.getpid).items() if its == worker.pid])
    ran = finish(runner)
    assert (ran.ending[:2], list(statuses(ran).values())) == ((3, "blocked"), ["passed", "lost", "skipped"]), ran
    wait_for(lambda: not alive(pid))
    worker.wait(60)
    assert sorted(log(project)) == ["try-1", "try-2"]
    (project.base / "go").touch()
    ran = project.loop("resume", "--json")
    assert (ran.code, ran.json["winner"], sorted(log(project))) == (0, "try-2", ["try-1", "try-2", "try-2"]), ran


@pytest.mark.slow
def test_the_budget_holds_across_the_trials_of_a_comparison(project, cluster):
    arms = {"quick": {"agent-cmd": "touch done"}, "slow": {"agent-cmd": logging(project, "sleep 600")}}
    # The workers have the real clock, so more time is given until both trials have got far enough.
    for seconds in (5, 20, 80):
        (project.base / "log").unlink(missing_ok=True)
        flags = ("--cluster", cluster.address, "--for", seconds, "--json")
        ran = project.loop("compare", write(project, trials=1, arm=arms), *flags)
        assert ran.ending[:2] == (1, "capped"), ran
        if log(project) and parts(ran)["quick-1"]["figures"]:
            break
    assert log(project) == ["slow-1"]
    assert parts(ran)["quick-1"]["figures"]["passed"]
    assert not project.git("branch", "--list", "loop/*")


@pytest.mark.slow
def test_a_cap_on_tokens_counts_what_other_workers_have_spent(project, cluster):
    steps = [{"text": "Not yet.", "usage": (1000, 0)}] * 20
    with ReplayServer(steps) as model:
        agent = ("--agent", "builtin", "--model", "openai/replay", "--base-url", f"{model.url}/v1")
        flags = ("--cluster", cluster.address, "-j", 1, "--max", 2, "--max-tokens", 3000, "--stuck", 0, "--json")
        ran = project.loop("make it", "--best-of", 3, *agent, *flags)
    assert (ran.ending, [part["rounds"] for part in ran.json["parts"]]) == ((1, "capped", 3), [2, 1, 0, 0]), ran


@pytest.mark.slow
@pytest.mark.parametrize("is_declared", [True, False])
def test_a_worker_says_that_it_lacks_a_package_and_takes_a_setup_on_resume(project, cluster, is_declared):
    project.write(".gitignore", ".venv\nleftpad.py\n__pycache__\n")
    project.run("python3", "-m", "venv", "--without-pip", ".venv")
    (next(project.root.glob(".venv/lib/*/site-packages")) / "leftpad.py").touch()
    project.write("verificar.sh", "#!/bin/sh\npython3 -c 'import leftpad' && test -f done\n")
    if is_declared:
        project.write("requirements.txt", "leftpad\n")
    project.commit()
    project.env["PATH"] = f"{project.root}/.venv/bin:{project.env['PATH']}"
    ran = project.loop(*best_of_two(project, cluster, "touch done", "touch done"), "--json")
    assert (ran.ending, log(project)) == ((7, "check_error", 0), []), ran
    assert "leftpad, and this worker has no environment" in ran.json["reason"]
    assert "--setup" in ran.json["reason"]
    assert ("pip install" in ran.json["next"]) == is_declared
    assert project.loop("resume", "--setup", "touch leftpad.py").code == 0


def partial_clone(project, *options):
    project.write("folder/file", "first")
    project.commit()
    project.write("folder/file", "second")
    project.commit()
    project.git("config", "uploadpack.allowFilter", "true")
    project.git("clone", "-q", "--filter=blob:none", *options, project.root.as_uri(), "../partial")
    return Repository(project.base / "partial")


def test_of_a_partial_clone_a_worker_gets_the_files_without_their_history(project, inside):
    clone = partial_clone(project)
    base = clone.commit("HEAD")
    bundle.require_sendable(clone, base)
    parcel = bundle.pack_for_a_worker(clone, base, ["refs/heads/loop"], "none")
    workers = bundle.new_repository(project.base / "workers", base, parcel.shallow)
    bundle.take_commits(parcel, workers)
    assert workers.read(base, "folder/file") == b"second"
    assert project.git("-C", workers.root, "rev-list", base) == base


def test_a_partial_clone_that_lacks_files_is_refused_with_a_cure_that_works(project, inside):
    clone = partial_clone(project, "--sparse")
    base = clone.commit("HEAD")
    with pytest.raises(UsageError, match="partial clone") as refusal:
        bundle.require_sendable(clone, base)
    _, cure, _ = str(refusal.value).split("`")
    assert project.run("sh", "-c", cure, cwd=clone.root).code == 0
    bundle.require_sendable(clone, base)


@pytest.mark.slow
def test_a_worker_with_another_version_is_refused(cluster):
    same, other = ({"packages": {"untilgreen": version}} for version in (__version__, "0.0.1"))
    assert access.objection({"scheduler": same, "workers": {"a": same}}) == ""
    assert "Worker b has untilgreen 0.0.1" in access.objection({"scheduler": same, "workers": {"a": same, "b": other}})
    with Client(cluster.address) as client:  # one that joins later refuses for itself
        lines = access.Queues(client, "late")
        lines.permit.put("start")
        client.submit(task.run, "0.0.1", "late", b"").result(60)
        assert f"has untilgreen {__version__}, and this run has 0.0.1" in lines.news.take()[0]["refusal"]


@pytest.mark.parametrize(
    ("address", "reason"),
    [
        ("tcp://192.0.2.1:8786", "without TLS"),
        ("192.0.2.1:8786", "without TLS"),
        ("[2001:db8::1]:8786", "without TLS"),
        ("localhost.example:8786", "without TLS"),
        ("tcp://127.0.0.1@192.0.2.1:8786", "takes tcp://"),
        ("ws://127.0.0.1:8786", "takes tcp://"),
        ("127.0.0.1", "takes tcp://"),
    ],
)
def test_an_unsafe_address_is_refused_before_any_connection(monkeypatch, address, reason):
    for owner, name in ((socket, "socket"), (socket, "getaddrinfo"), (os, "fork")):
        monkeypatch.setattr(owner, name, lambda *args, **more: pytest.fail("It tried to connect."))
    with pytest.raises(UsageError, match=reason):
        access.require(address)


def test_without_the_extra_the_message_names_it(monkeypatch):
    monkeypatch.setattr(access, "find_spec", lambda name: None)
    with pytest.raises(UsageError, match=r"install .*\[cluster\]"):
        access.require("127.0.0.1:8786")
