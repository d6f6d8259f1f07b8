import signal

import pytest

from tests.flows.building import checkout, files_on, hanging, make_dirty, outside, start, worktrees
from tests.support import Project, alive, finish, pid_in


def test_the_work_is_left_on_a_branch_without_what_setup_and_the_check_wrote(project):
    before = make_dirty(project)
    setup = 'cp "$LOOP_CHECKOUT/untracked" deps'
    ran = project.loop(
        "--worktree", "--setup", setup, "--until", "touch log; test -f done", *project.scripted("cp deps done")
    )
    assert ran.ending == (0, "verified", 1)
    assert files_on(project, ran.json["branch"]) == {"verificar.sh", "done", "staged", "untracked"}
    assert ran.json["branch"] in ran.err and "your uncommitted changes to staged, untracked" in ran.err
    assert project.loop("status", "--json").json["branch"] == ran.json["branch"]
    assert checkout(project) == before and not worktrees(project)


def test_the_agents_commits_are_kept_and_its_moves_of_refs_stay_in_the_worktree(project):
    project.git("tag", "v1")
    before = checkout(project)
    moves = "touch a; git add a; git commit -qm mine; git branch -f main; git tag -d v1; touch done"
    ran = project.loop("--worktree", *project.scripted(moves), env={"GIT_DIR": str(project.root / ".git")})
    assert project.git("log", "--format=%s", ran.json["branch"]).split("\n") == ["Make the check pass.", "mine", "work"]
    assert checkout(project) == before


def test_a_failed_setup_is_not_the_agents(project):
    ran = project.loop("--worktree", "--setup", "echo no network; exit 3", *project.scripted("touch done"))
    assert ran.ending == (2, "usage_error", 0) and "--setup failed (exit 3)" in ran.err and "no network" in ran.err
    assert not project.calls() and not worktrees(project)


def test_a_capped_run_goes_on_from_its_branch(project):
    first = project.loop("--worktree", "--max", "1", *project.scripted("touch half", "mv half done"))
    assert first.code == 1 and "half" in files_on(project, first.json["branch"]) and not worktrees(project)
    project.git("switch", "-q", first.json["branch"])
    assert "checked out" in project.loop("resume", "--max", "2").err
    project.git("switch", "-q", "main")
    ran = project.loop("resume", "--max", "2", "--json")
    assert ran.ending == (0, "verified", 2) and files_on(project, ran.json["branch"]) == {"verificar.sh", "done"}
    assert project.loop("resume").code == 2 and not worktrees(project)


@pytest.mark.parametrize("how", ["term", "stop", "kill", "kill, stop"])
def test_no_way_of_stopping_loses_work_or_leaves_anything(project, how):
    process = start(project, "--worktree", "--agent-cmd", hanging(project, "touch half", "mv half done"))
    agent = pid_in(project.base / "pid")
    assert project.loop("resume").code == 2
    if how != "stop":
        process.send_signal(signal.SIGTERM if how == "term" else signal.SIGKILL)
        process.wait()
    if "stop" in how:
        assert project.loop("stop").code == 0
    if how != "kill":
        finish(process)
        assert "half" in files_on(project, project.loop("status", "--json").json["branch"])
        assert not alive(agent) and not worktrees(project)
    (project.base / "go").touch()
    assert project.loop("resume", "--json").ending == (0, "verified", 1)
    assert not alive(agent) and not worktrees(project)


def test_a_start_killed_in_its_setup_is_cleared_up_by_the_next(project):
    process = start(project, "--worktree", "--setup", hanging(project), "--agent-cmd", "true")
    setup = pid_in(project.base / "pid")
    process.kill()
    process.wait()
    assert project.loop("--worktree", *project.scripted("touch done")).code == 0
    assert not alive(setup) and not worktrees(project)


def test_work_that_cannot_be_committed_is_not_thrown_away(project):
    ran = project.loop("--worktree", *project.scripted("rm -rf .git; touch done"))
    (kept,) = project.state.glob("worktrees/*/project/done")
    assert ran.code == 3 and f"It stays in {kept.parent.parent}" in ran.err
    assert project.loop("status", "--json").json["next"] == f"The work is on no branch. Take it from {kept.parent}"


def test_a_relative_holdout_means_the_same_in_the_worktree(project):
    (project.base / "hidden.sh").write_text("test -f done && test -f extra\n")
    ran = project.loop("--worktree", "--holdout", "sh ../hidden.sh", *project.scripted("touch done extra"))
    assert ran.code == 0 and ran.json["holdout"] is True


def test_what_cannot_work_in_a_worktree_is_refused_with_the_cure(empty_project, tmp_path):
    flags = ["--worktree", "--agent-cmd", "true", "--until"]
    assert "has none. Commit" in empty_project.loop(*flags, "false").err
    empty_project.commit()
    empty_project.write("new.sh", "#!/bin/sh\nexit 1\n")
    assert "Give a relative path" in empty_project.loop(*flags, empty_project.root / "new.sh").err
    assert "git init" in Project(tmp_path, "plain", git=False).loop(*flags, "false").err


def test_it_works_in_a_package_of_a_shallow_clone_with_an_odd_name_and_no_identity(project):
    project.write("pkg/old", "x")
    project.commit()
    clone = Project(project.base, 'cl ó"n', git=False)
    project.git("clone", "-q", "--depth=1", f"file://{project.root}", str(clone.root))
    (clone.home / ".gitconfig").write_text("[user]\nuseConfigOnly = true\n")
    work = f"pwd > {outside(project, 'pwd')}; rm old; mkdir old; touch 'old/é *' done"
    ran = clone.loop("--worktree", "--until", "test -f done", *clone.scripted(work), cwd="pkg")
    assert ran.code == 0 and (project.base / "pwd").read_text().endswith("/pkg\n")
    listed = clone.git("ls-tree", "-rz", "--name-only", ran.json["branch"]).split("\0")
    assert listed == ["pkg/done", "pkg/old/é *", "verificar.sh", ""]


def test_a_green_that_needs_ignored_files_is_red_until_the_branch_would_have_them(project):
    project.write(".gitignore", "lib/\n*.log\ndeps\n")
    project.commit()
    flags = ["--worktree", "--setup", "touch deps", "--until", "test -f deps -a -f lib/util"]
    work = "mkdir lib; echo work > lib/util; echo notes > my.log"
    ran = project.loop(*flags, *project.scripted(work, "sed -i /lib/d .gitignore"))
    assert ran.ending == (0, "verified", 2) and "the branch will lack: lib/util" in project.message(2)
    assert files_on(project, ran.json["branch"]) == {"verificar.sh", ".gitignore", "lib/util"}
    (kept,) = (project.run_folder() / "ignored").iterdir()
    assert kept.read_text() == "notes\n" and str(kept.parent) in ran.err and not worktrees(project)


def test_resume_puts_back_the_files_that_are_still_ignored_and_whose_place_is_free(project):
    project.write(".gitignore", "*.log\nshared\nnotes\n")
    project.commit()
    (shared := project.base / "shared").mkdir()
    setup = f"[ ! -f {outside(project, 'calls')} ] || {{ echo setup > taken.log; ln -s {shared} shared; }}"
    work = "mkdir deep shared; for name in deep/my.log ':*.log' taken.log shared/x notes; do echo mine > $name; done"
    agent = project.scripted(f"set -f; {work}", "cat deep/my.log ':*.log' taken.log notes > done")
    branch = project.loop("--worktree", "--setup", setup, "--max", "1", *agent).json["branch"]
    project.git("switch", "-q", branch)
    project.write(".gitignore", "*.log\nshared\n")
    project.commit()
    project.git("switch", "-q", "main")
    assert project.loop("resume", "--max", "2").code == 0
    assert project.git("show", f"{branch}:done") == "mine\nmine\nsetup"
    kept = [path.read_text() for path in (project.run_folder() / "ignored").rglob("*") if path.is_file()]
    assert kept == ["mine\n"] * 5 and not any(shared.iterdir())


def test_work_that_no_round_shows_reaches_a_branch_too(project):
    project.write(".gitignore", "forced\n")
    project.write("lock", "")
    project.commit()
    side = "git switch -qc side; touch idea; git add idea; git commit -qm idea; git switch -q -"
    work = f"{side}; truncate -s 101M large; touch forced; git add -f forced; echo dep > done"
    ran = project.loop("--worktree", "--until", "cp done lock", *project.scripted(work))
    assert files_on(project, ran.json["branch"]) == {"verificar.sh", ".gitignore", "lock", "large", "forced", "done"}
    assert project.git("show", f"{ran.json['branch']}:lock") == "dep"
    aside = project.git("branch", "--list", "*.aside-*")
    assert "idea" in files_on(project, aside) and aside in ran.err


def test_each_of_the_agents_stashes_reaches_a_branch(project):
    work = "for name in first second; do touch $name; git add $name; git stash -q; done; touch done"
    assert project.loop("--worktree", *project.scripted(work)).code == 0
    branches = project.git("branch", "--list", "*.aside-*").split()
    assert sorted(min(files_on(project, branch)) for branch in branches) == ["first", "second"]


def test_a_setup_that_hangs_is_ended(project):
    ran = project.loop("--worktree", "--setup", "sleep 999", "--round-timeout", "0.3s", *project.scripted("true"))
    assert ran.code == 2 and "setting up the worktree" in ran.err and "timed out" in ran.err
    assert not worktrees(project)
