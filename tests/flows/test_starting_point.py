"""A worktree starts from what the user sees, and commits as the user."""

from tests.flows.building import checkout


def test_an_uncommitted_test_counts_and_the_advised_merge_works(project):
    project.write("verificar.sh", "#!/bin/sh\nfor test in tests/*.sh; do sh $test || exit 1; done\n")
    project.write("tests/old.sh", "true\n")
    project.commit()
    project.write("tests/new.sh", "test -f done\n")
    project.write(".env", "MODE=test\n")
    before = checkout(project)
    ran = project.loop("--worktree", *project.scripted("touch done"))
    assert ran.ending == (0, "verified", 1)
    assert checkout(project) == before
    assert ran.err.index("git stash") < ran.err.index("round 1")

    merged = project.run("sh", "-c", ran.json["next"].partition(": ")[2])
    assert merged.code == 0, merged
    assert project.run("./verificar.sh").code == 0
    assert (project.read("tests/new.sh"), project.read(".env")) == ("test -f done\n", "MODE=test\n")


def test_an_identity_that_depends_on_the_folder_holds(project):
    identity = project.write("../work.gitconfig", "[user]\nemail = work@example.invalid\n").resolve()
    project.git("config", "--global", f"includeIf.gitdir:{project.root}/.path", str(identity))
    ran = project.loop("--worktree", *project.scripted("touch a; git add a; git commit -qm mine; touch done"))
    authors = project.git("log", "--format=%ae", f"main..{ran.json['branch']}").split()
    assert authors == ["work@example.invalid"] * 2
