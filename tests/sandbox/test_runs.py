"""Whole runs and flows, confined."""

import os
import signal

import psutil
import pytest

from tests.flows import building
from tests.support import LOOP, alive, finish, wait_for

pytestmark = pytest.mark.usefixtures("bubblewrap")

# Green only where the home folder cannot be written, the hold-out cannot be read, and git works.
CONFINED = '! touch ~/escaped 2>/dev/null && ! grep -qs marker "$HIDDEN"/*.sh && git log -1 >/dev/null'


@pytest.fixture
def holdout(project):
    project.env["HIDDEN"] = str(project.base / "hidden")
    return project.write("../hidden/check.sh", "#!/bin/sh\n# marker\ntest -f done && touch left && ! touch ~/escaped\n")


def confined(project, agent, *args):
    return project.loop("--sandbox", "--json", "--agent-cmd", agent, *args)


def processes_of(runner):
    return [child.pid for child in psutil.Process(runner.pid).children(recursive=True)]


def test_a_prompt_file_a_terminal_and_the_holdout(project, holdout):
    agent = f"grep -q FAIL {{prompt_file}} && test -t 0 && : </dev/tty && {CONFINED} && touch done"
    ran = confined(project, agent, "--pty", "--holdout", holdout)
    assert ran.ending == (0, "verified", 1), ran
    assert "out of" not in ran.err, ran
    assert "Ended" not in ran.err, ran
    assert not (project.root / "left").exists()


def test_a_refused_write_names_its_cure_and_a_resume_takes_it(project):
    (project.home / "data").mkdir()
    ran = confined(project, "touch verificar.sh; touch ~/data/new && touch done", "--max", "2", "--stuck", "0")
    cure = f"--writable {project.home}/data"
    assert ran.ending == (1, "capped", 2), ran
    assert cure in ran.json["reason"], ran
    assert sum(cure in note["text"] for note in project.records("note")) == 1
    assert project.loop("resume", "--max", "3", "--writable", "../home/data", "--json").ending == (0, "verified", 3)


def test_what_a_round_leaves_running_is_asked_to_end_or_is_kept(project):
    job = "sh -c 'trap \"touch ended; exit\" TERM; touch began; while test ! -e stop; do sleep 0.05; done; touch kept'"
    agent = f"{job} & until test -e began; do sleep 0.02; done; touch done"
    assert confined(project, agent).code == 0
    assert (project.root / "ended").exists()
    leftovers = project.records("worked")[0]["leftovers"]
    assert leftovers
    assert not any("bwrap" in process for process in leftovers)
    for name in ("began", "done"):
        (project.root / name).unlink()
    assert confined(project, agent, "--keep-processes").code == 0
    project.write("stop", "")
    wait_for((project.root / "kept").exists)


def test_after_a_kill_a_resume_ends_the_orphan_and_is_still_confined(project, holdout):
    agent = f"if test -e began; then {CONFINED} && touch done; else touch began; sleep 600; fi"
    runner = project.start(LOOP, "--sandbox", "--agent-cmd", agent, "--holdout", holdout)
    wait_for((project.root / "began").exists)
    orphans = processes_of(runner)
    runner.send_signal(signal.SIGKILL)
    finish(runner)
    ran = project.loop("resume", "--holdout", holdout, "--json")
    assert ran.ending[:2] == (0, "verified"), ran
    assert orphans, ran
    assert not any(map(alive, orphans)), ran


def test_a_worktree_and_its_setup(project, holdout):
    agent = f"{CONFINED} && ! touch {project.root}/new && touch done && git add done && git commit -qm mine"
    ran = confined(project, agent, "--worktree", "--setup", CONFINED, "--holdout", holdout)
    assert ran.ending == (0, "verified", 1), ran
    assert project.git("log", "-1", "--format=%s", ran.json["branch"]) == "mine"


def test_a_linked_worktree_can_commit_but_not_plant_a_hook(project):
    project.git("worktree", "add", "-q", "../linked")
    plant = f"touch {project.root}/.git/hooks/new || touch .git || touch {project.root}/.git/worktrees/linked/commondir"
    agent = f"{plant} || {{ git commit -qm mine --allow-empty && touch done; }}"
    assert confined(project, agent, "-C", "../linked", "--max", "1").ending == (0, "verified", 1)


def test_tickets_whose_check_is_loop_verify(project, holdout):
    ticket = f"[ticket.one]\nprompt = 'Work.'\ncriteria.A1 = 'test -f done'\ncriteria.A2 = '{CONFINED}'\n"
    project.write("loop.toml", f"sandbox = true\nagent-cmd = '{CONFINED} && touch done'\n{ticket}")
    project.commit()
    ran = project.loop("tasks", "--json", "--until", '"$LOOP_BIN" verify', "--holdout", holdout)
    assert (ran.code, ran.json["outcome"]) == (0, "verified"), ran
    assert not (project.home / "escaped").exists(), ran


def test_every_part_of_a_comparison_and_of_its_graph(project, holdout):
    nodes = {
        "look": {"run": f"{CONFINED} && echo seen"},
        "work": {"needs": ["look"], "prompt": "Work.", "agent-cmd": f'{CONFINED} && cp "$LOOP_OUTPUTS/look" done'},
    }
    building.write(project, "graph.toml", node=nodes)
    arms = {"loop": {"prompt": "Work.", "agent-cmd": f"{CONFINED} && touch done"}, "graph": {"graph": "graph.toml"}}
    file = building.write(project, arm=arms, trials=1, max=1, setup=CONFINED, until=f"{CONFINED} && test -f done")
    ran = project.loop("compare", file, "--sandbox", "--holdout", holdout, "--json")
    assert set(building.statuses(ran).values()) == {"passed"}, ran
    assert not (project.home / "escaped").exists(), ran


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give the workspace away")
def test_root_works_in_another_users_workspace(project):
    project.git("config", "--global", "safe.directory", "*")
    for path in (project.root, *project.root.rglob("*")):
        os.chown(path, 65534, 65534)
    assert confined(project, "! touch verificar.sh && touch done", "--max", "1").ending == (0, "verified", 1)


def test_the_users_git_hooks_are_confined_under_commit(project):
    project.write(".git/hooks/pre-commit", "#!/bin/sh\ntouch .git/hook-ran; ! touch ~/escaped\n")
    ran = confined(project, "touch done", "--commit")
    assert ran.json["commit"], ran
    assert (project.root / ".git" / "hook-ran").exists(), ran


def test_doctor_tries_the_check_confined(project):
    found = project.loop("doctor", "--sandbox", "--agent-cmd", "true", "--until", "! touch ~/escaped", "--json").json
    texts = [finding["text"] for finding in found["findings"]]
    assert {"it works here, and is on", "the same answer twice: green"} <= set(texts)
