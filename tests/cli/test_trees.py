"""`loop diff` and `loop restore --in-place`."""

import pexpect

from tests.flows.building import hanging, start
from tests.support import LOOP, pid_in


def test_the_patch_applies_byte_for_byte_and_is_harmless_on_a_terminal(project):
    project.write("mine", "uncommitted")
    ran = project.loop(*project.scripted(r"printf '\0\1' > blob; printf '\033[2J\377\r\n' > odd", "touch done"))
    assert ran.code == 0
    made = {name: (project.root / name).read_bytes() for name in ("blob", "odd", "done")}
    assert project.run("sh", "-c", f"rm blob odd done; {LOOP} diff | git apply --whitespace=nowarn").code == 0
    assert {name: (project.root / name).read_bytes() for name in made} == made
    assert "3 files changed" in project.loop("diff", "--stat").out
    assert "odd" not in project.loop("diff", "--round", "2").out
    shown = pexpect.run(f"{LOOP} diff", cwd=project.root, env=project.env)
    assert rb"+\x1b[2J\xff\r" in shown
    assert b"\x1b" not in shown


def test_a_ratchets_diff_is_its_best_tree(project):
    project.write("size", "9\n")
    agent = project.scripted("echo 5 > size", "echo 7 > size")
    assert project.loop("--until", "true", "--minimize", "cat size", "--max", "2", *agent).code == 0
    assert project.loop("diff").out.endswith("-9\n+5\n")


def test_in_place_waits_for_the_run_can_be_taken_back_and_stays_the_agents_work(project):
    agent = project.scripted("echo 1 > work", hanging(project, "echo 2 > work; touch extra", "touch done"))
    running = start(project, *agent[:2])
    pid_in(project.base / "pid")
    restore = ("restore", "--round", "1", "--in-place")
    assert "is working in" in project.loop(*restore).err
    running.kill()
    running.wait()
    git = (project.root / ".git/index").read_bytes(), project.git("rev-parse", "HEAD")
    back = project.loop(*restore).out.partition("To take that back: ")[2]
    assert project.read("work") == "1\n"
    assert not (project.root / "extra").exists()
    assert project.run("sh", "-c", back).code == 0
    assert (project.read("work"), project.read("extra")) == ("2\n", "")
    assert git == ((project.root / ".git/index").read_bytes(), project.git("rev-parse", "HEAD"))
    project.loop(*restore)
    (project.base / "go").touch()
    resumed = project.loop("resume", "--json")
    assert (resumed.code, resumed.json["files_changed"]) == (0, ["done", "work"])
    assert not any("work" in (record.get("edited") or ()) for record in project.records())


def test_in_place_of_a_worktrees_run_spares_the_users_other_files(project):
    project.write("mine", "uncommitted")
    project.loop("--worktree", "--max", "2", *project.scripted("echo 1 > work", "echo 2 > work"))
    assert project.loop("restore", "--round", "1", "--in-place").code == 0
    assert (project.read("work"), project.read("mine")) == ("1\n", "uncommitted")
