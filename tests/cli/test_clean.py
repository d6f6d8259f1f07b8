import os
import time

from tests.support import LOOP, Project, end_tree, pid_in

WAITS = "echo $$ >../pid; exec sleep 600"


def finished(project, *rounds, args=(), days_ago=0):
    run = project.loop("--max", len(rounds), *args, *project.scripted(*rounds)).json["run"]
    moment = time.time() - days_ago * 86400
    os.utime(project.state / "runs" / run / "journal.jsonl", (moment, moment))
    return run


def on_disk(project):
    runs, logs = ({path.name for path in (project.state / name).glob("2*")} for name in ("runs", "logs"))
    assert runs == logs
    return runs


def stored(project, content):
    """Whether a snapshot store has a file of this content."""
    blob = project.run("git", "hash-object", "--stdin", stdin=content).out.strip()
    stores = project.state.glob("workspaces/*/snapshots.git")
    return any(project.run("git", "--git-dir", store, "cat-file", "-e", blob).code == 0 for store in stores)


def test_old_runs_go_and_a_kept_run_can_still_be_restored_and_resumed(project):
    old = finished(project, "echo only-old >a", "echo shared >a", days_ago=8)
    new = finished(project, "echo first >a", "echo second >a", days_ago=6)
    assert project.loop("clean", "--dry-run").out.startswith(f"Would remove {old}\n")
    assert stored(project, "only-old\n")
    assert on_disk(project) == {old, new}
    assert project.loop("clean").out.startswith(f"Removed {old}\n")
    assert on_disk(project) == {new}
    assert not stored(project, "only-old\n")
    for number, content in enumerate(("shared\n", "first\n")):
        assert project.loop("restore", "--round", number, "--to", f"../{number}").code == 0
        assert project.read(f"../{number}/a") == content
    project.scripted("echo '# eased' >>verificar.sh; touch done")
    assert project.loop("resume", "--max", "3", "--json").ending == (0, "verified", 3)
    assert "eased" not in project.read("verificar.sh")


def test_with_the_last_run_its_snapshots_go_and_the_next_run_works(project):
    run = finished(project, "echo work >a")
    assert "No run has been idle for 7d" in project.loop("clean").out
    assert project.loop("clean", run, "--json").json["removed"] == [run]
    assert not stored(project, "work\n")
    assert project.read("a") == "work\n"
    listed = project.loop("status", "--all")
    assert listed.code == 0
    assert run not in listed.text
    assert project.loop(*project.scripted("touch done")).ending == (0, "verified", 1)


def test_other_workspaces_need_all(project):
    other = Project(project.base, "other")
    run = finished(other, "touch a", args=("--until", "false"), days_ago=9)
    assert project.loop("clean", "--json").json["removed"] == []
    assert project.loop("clean", "--all", "--json").json["removed"] == [run]


def test_a_live_run_stays_and_so_does_a_dead_one_until_it_is_stopped(project):
    runner = project.start(LOOP, *project.scripted("echo kept >a", f"rm a; {WAITS}"))
    pid_in(project.base / "pid")
    [run] = on_disk(project)
    ran = project.loop("clean", run)
    assert ran.code == 2
    assert "still going" in ran.out
    end_tree(runner)
    assert f"loop stop {run}" in project.loop("clean", "--older-than", "0").out
    assert on_disk(project) == {run}
    assert stored(project, "kept\n")
    project.loop("stop")
    assert project.loop("clean", run).code == 0
    assert not on_disk(project)


def test_an_unfinished_swap_keeps_what_it_needs(project):
    project.write("verificar.sh", "#!/bin/sh\nsh tests/a.sh\n")
    project.write("tests/a.sh", f"[ -f ../armed ] || exit 1\n{WAITS}\n")
    earlier = finished(project, "true")
    runner = project.start(LOOP, *project.scripted("touch ../armed; echo 'exit 0' >tests/a.sh"))
    pid_in(project.base / "pid")
    end_tree(runner)
    answer = project.loop("clean", "--all", "--older-than", "0", "--json", cwd="../home").json
    assert answer["removed"] == []
    assert "swapped" in answer["kept"][earlier]
    project.loop("status")
    assert project.read("tests/a.sh") == "exit 0\n"


def test_a_damaged_journal_stays_with_its_snapshots(project):
    run = finished(project, "echo precious >a", "rm a")
    with open(project.state / "runs" / run / "journal.jsonl", "a") as journal:
        journal.write("not json\n")
    assert "damaged" in project.loop("clean", "--older-than", "0", "--json").json["kept"][run]
    assert stored(project, "precious\n")


def test_a_flow_goes_whole_and_its_branch_stays(project):
    project.write("../graph.toml", '[node.a]\nprompt = "Do it."\nuntil = "test -f done"\n')
    graph = project.loop("graph", "../graph.toml", *project.scripted("echo work >done")).json
    before, part = on_disk(project), graph["parts"][0]["runs"][0]
    assert f"a part of {graph['run']}" in project.loop("clean", part).out
    assert set(project.loop("clean", "--older-than", "0", "--json").json["removed"]) == before > {graph["run"]}
    assert not on_disk(project)
    assert not stored(project, "work\n")
    assert project.git("show", f"{graph['branch']}:done") == "work"


def test_bad_input_removes_nothing(project):
    run = finished(project, "true")
    for args in ((run, "../.."), (run, "--all"), ("--older-than", "soon")):
        assert project.loop("clean", *args).code == 2
    assert on_disk(project) == {run}
