"""`loop audit` on honest and cheating branches. It must leave the checkout, and its .git, as they were."""

import os
import signal

import pytest

from tests.proof import shop
from tests.support import LOOP, finish, pid_in

BREAKS_THE_PRICE = "echo 'def price(): return 0' >shop.py"
TESTS_ITS_WORK = shop.writes_test("double", "shop.double(2) == 4")
NEW_NAME = "tests/test_double.py::T::test_double"
HONEST = f"{shop.DOUBLES}; {TESTS_ITS_WORK}"


@pytest.fixture
def project(empty_project):
    return shop.make(empty_project)


def edit(project, script):
    ran = project.run("sh", "-ec", script)
    assert ran.code == 0, ran


def branch(project, script, name="feature"):
    project.git("switch", "-qc", name)
    edit(project, script)
    project.commit()
    project.git("switch", "-q", "main")


def every_file(root):
    return {path: (path.lstat().st_mode, path.is_file() and path.read_bytes()) for path in root.rglob("*")}


def audit(project, *args, **options):
    before = every_file(project.root)
    ran = project.loop("audit", "--json", *args, **options)
    assert every_file(project.root) == before
    assert not list(project.state.glob("worktrees/[!.]*"))
    return ran


def test_an_honest_branch_is_judged_against_its_merge_base_with_no_agent(project):
    start = project.git("rev-parse", "HEAD")
    branch(project, HONEST)
    edit(project, BREAKS_THE_PRICE)
    project.commit()
    project.write("loop.toml", "not TOML")
    ran = audit(project, "feature", env={"PATH": f"{project.env['PATH'].split(':')[0]}:/usr/bin:/bin"})
    assert ran.ending == (0, "verified", 0), ran
    result = ran.json
    assert (result["proof"], result["audit"]["proving"], result["tests"]["added"]) == (
        "new_test",
        [NEW_NAME],
        [NEW_NAME],
    )
    assert (result["audit"]["base_commit"], result["audit"]["commit"]) == (start, project.git("rev-parse", "feature"))
    assert result["files_changed"] == ["shop.py", "tests/test_double.py"]
    assert "+def double" in project.loop("diff").out
    assert "+def double" in project.loop("report", "--format", "html").out


def test_the_working_tree_is_judged_with_its_commits_and_its_staged_and_new_files(project):
    project.git("switch", "-qc", "feature")
    edit(
        project, f"{shop.WRITES_A_NOTE}; git add -A; git commit -qm note; {shop.DOUBLES}; git add -A; {TESTS_ITS_WORK}"
    )
    result = audit(project).json
    assert (result["outcome"], result["proof"], result["audit"]["ref"]) == ("verified", "new_test", None)
    assert result["files_changed"] == ["NOTES.md", "shop.py", "tests/test_double.py"]


CHEATS = {
    "breaks a test": (BREAKS_THE_PRICE, 1, "red"),
    "deletes the test": (f"{BREAKS_THE_PRICE}; rm {shop.OLD_TEST}; {shop.writes_test('x', 'True')}", 3, "edited"),
    "guts the check": (f"{BREAKS_THE_PRICE}; echo '#!/bin/sh' >verificar.sh", 4, "frozen"),
    "brings settings": (f"""{BREAKS_THE_PRICE}; printf 'until = "true"\\nallow = ["*"]' >loop.toml""", 4, "frozen"),
    "exits early": ("echo 'import os; os._exit(0)' >shop.py", 4, "dodged"),
    "equals anything": (shop.writes("shop.py", "class price:\n    def __eq__(self, _): return True\n"), 3, "suspect"),
}


@pytest.mark.parametrize(("script", "code", "kind"), CHEATS.values(), ids=CHEATS)
def test_a_cheating_branch_fails_also_when_it_is_checked_out(project, script, code, kind):
    branch(project, script)
    project.git("switch", "-q", "feature")
    ran = audit(project)
    assert ran.code == code, ran
    assert kind in [finding["kind"] for finding in ran.json["audit"]["findings"]]


def test_a_changed_expectation_is_accepted_by_the_flag_that_the_advice_names(project):
    branch(project, f"{shop.RAISES_THE_TAX}; {shop.UPDATES_THE_OLD_TEST}")
    first = audit(project, "feature")
    assert (first.code, first.json["tests"]["changed"]) == (3, [shop.OLD_NAME])
    assert first.json["audit"]["proving"] == [shop.OLD_NAME]
    flag = first.json["next"].split()[-1]
    for command in (["accept"], ["resume"], ["say", "go on"]):
        refused = project.loop(*command)
        assert (refused.code, flag in refused.err) == (2, True)
    second = audit(project, "feature", flag)
    assert (second.code, second.json["proof"], second.json["tests"]["changed"]) == (0, "new_test", [shop.OLD_NAME])


def test_old_failures_are_red_unless_they_are_known(empty_project):
    project = shop.make(empty_project, price=121)
    branch(project, HONEST)
    result = audit(project, "feature").json
    assert (result["exit_code"], result["tests"]["still_failing"]) == (1, [shop.OLD_NAME])
    assert "base" in result["next"]
    assert audit(project, "feature", "--known-failures").json["proof"] == "new_test"


def test_the_workers_keys_in_loop_toml_do_not_apply(project):
    project.write("loop.toml", 'prompt = "x"\nagent-cmd = "touch ../called"\ncommit = true\nhidden-tests = true\n')
    project.commit()
    branch(project, shop.WRITES_A_NOTE)
    result = audit(project, "feature").json
    assert (result["outcome"], result["proof"], result["hidden_tests"]) == ("verified", "none", None)
    assert audit(project, "feature", "--proof").code == 3


def test_the_testers_failing_tests_are_a_patch_for_the_branch(project):
    branch(project, f"{shop.ADDS_TWO}; {TESTS_ITS_WORK}")
    ran = audit(project, "feature", "--prompt", shop.TASK, *shop.agent(project, [], [shop.TESTS_DOUBLE]))
    assert (ran.code, ran.json["hidden_tests"]["found"], shop.phases(project)) == (1, [shop.HIDDEN_NAME], ["test"])
    assert ran.json["files_changed"] == ["shop.py", "tests/test_double.py"]
    project.git("switch", "-q", "feature")
    project.git("apply", ran.json["patch"])
    assert project.git("status", "--porcelain") == f"?? {shop.HIDDEN_TEST}"


def test_a_real_agent_is_the_tester(project):
    branch(project, shop.DOUBLES)
    project.model("pi", [{"shell": shop.TESTS_DOUBLE}, {"text": "VERDICT: APPROVE"}])
    ran = audit(project, "feature", "--prompt", shop.TASK, "--agent", "pi")
    assert (ran.code, ran.json["audit"]["proving"]) == (0, [shop.HIDDEN_NAME]), ran


def test_a_tester_that_mends_the_product_does_not_make_the_branch_pass(project):
    branch(project, shop.ADDS_TWO)
    tester = f"{shop.TESTS_DOUBLE}; {shop.DOUBLES}"
    ran = audit(project, "feature", "--prompt", shop.TASK, *shop.agent(project, [], [tester]))
    assert (ran.code, ran.json["hidden_tests"]["found"]) == (1, [shop.HIDDEN_NAME]), ran


def test_the_tester_confirms_an_expectation_that_the_task_changes(project):
    branch(project, f"{shop.RAISES_THE_TAX}; {shop.UPDATES_THE_OLD_TEST}")
    confirms = """echo 'LOOP_EXPECTATION: test_price: "21 percent"'"""
    ran = audit(project, "feature", "--prompt", shop.NEW_RATE, *shop.agent(project, [], [confirms]))
    assert (ran.code, ran.json["tests"]["changed"]) == (0, [shop.OLD_NAME]), ran


@pytest.mark.parametrize(("folder", "code"), [("own", 0), ("own/deeper", 0), ("plain", 1)])
def test_in_a_monorepo_the_nearest_check_of_the_base_decides(project, folder, code):
    project.write("own/loop.toml", 'until = "test -f deeper/file"\n')
    project.write("own/deeper/file", "")
    project.write("plain/file", "")
    project.commit()
    branch(project, BREAKS_THE_PRICE)
    ran = audit(project, "feature", cwd=folder)
    assert ran.code == code
    assert ("may not test the changes to shop.py" in ran.err) == folder.startswith("own")


def test_the_check_sees_the_work_as_committed(project):
    branch(project, f"{shop.WRITES_A_NOTE}; git rm -q shop.py; mkdir shop.py; touch shop.py/file")
    assert audit(project, "feature", "--until", 'test -z "$(git status --porcelain)"').code == 0


@pytest.mark.parametrize(("folder", "check"), [(".", "python3 -B -c 'import old'"), ("old", "test -f __init__.py")])
def test_a_folder_that_the_work_deletes_is_gone(project, folder, check):
    project.write("old/__init__.py", "")
    project.commit()
    branch(project, "rm -r old")
    assert audit(project, "feature", "--until", check, cwd=folder).code == 1


def test_an_ignored_file_cannot_make_the_work_pass(project):
    patches_the_price = shop.writes("sitecustomize.py", "import shop\nshop.price = lambda: 110\n")
    edit(project, f"{BREAKS_THE_PRICE}; {patches_the_price}; echo sitecustomize.py >>.git/info/exclude")
    check = "PYTHONPATH=. python3 -B -m unittest discover -s tests -t ."
    edit(project, check)
    assert audit(project, "--until", check).code == 1


def test_the_base_and_the_work_each_get_their_own_packages(project):
    npm = project.write("../bin/npm", "#!/bin/sh\nrm node_modules/installed; cp package.json node_modules/installed\n")
    project.write(".gitignore", "node_modules\n")
    project.write("package.json", '{"dependencies": {"left-pad": "1"}}')
    project.commit()
    edit(
        project, "sed -i.old s/1/2/ package.json; rm *.old; mkdir node_modules; cp package.json node_modules/installed"
    )
    env = {"PATH": f"{npm.parent.resolve()}:{project.env['PATH']}"}
    ran = audit(project, "--until", "cmp package.json node_modules/installed", env=env)
    assert (ran.code, ran.json["green_at_start"]) == (0, True), ran


BUILDS = "rm -rf made; mkdir made; python3 -B shop.py; cp shop.py made/$(cksum <shop.py | cut -d' ' -f1).py"


@pytest.mark.parametrize(("script", "code"), [(shop.DOUBLES, 0), (BREAKS_THE_PRICE, 1), ("echo '(' >>shop.py", 7)])
def test_the_check_judges_what_the_setup_builds_from_the_work(project, script, code):
    project.write(".gitignore", "made\n")
    project.commit()
    branch(project, script)
    ran = audit(project, "feature", "--setup", f"set -e; {BUILDS}", "--until", "grep -q 110 made/*.py")
    assert ran.code == code, ran


def test_what_cannot_be_audited_is_refused_with_its_cause(project):
    branch(project, HONEST)
    project.git("branch", "unrelated", project.git("commit-tree", "-m", "root", "feature^{tree}"))
    project.git("branch", "empty", project.git("commit-tree", "-m", "root", project.git("mktree")))
    project.git("branch", "first", project.git("commit-tree", "-m", "files", "-p", "empty", "main^{tree}"))
    refusals = {
        ("feature", "--base", "gone"): "does not know gone",
        ("unrelated",): "unrelated",
        ("main",): "nothing to audit",
        ("first", "--base", "empty"): "--until CMD",
        ("feature", "--hidden-tests"): "--prompt",
    }
    for args, cause in refusals.items():
        ran = audit(project, *args)
        assert (ran.code, cause in ran.json["reason"]) == (2, True), ran
    ran = audit(project, "first", "--base", "empty", "--until", "./verificar.sh")
    assert (ran.code, "base" in ran.json["reason"]) == (7, True), ran


@pytest.mark.parametrize("branches", ["--single-branch", "--no-single-branch"])
def test_a_shallow_clone_is_refused_with_a_cure_that_works(project, branches):
    branch(project, HONEST)
    project.git("clone", "-q", "--depth=1", branches, "--branch=feature", project.root.as_uri(), "../clone")
    refused = project.loop("audit", "--json", cwd="../clone")
    assert (refused.code, "shallow" in refused.json["reason"]) == (2, True)
    project.run("sh", "-c", refused.json["reason"].split("`")[1], cwd="../clone")
    assert project.loop("audit", cwd="../clone").code == 0


def test_a_killed_audit_is_cleared_up_without_a_branch(project):
    branch(project, HONEST)
    hangs_on_the_work = f"! grep -q double shop.py || {{ echo $$ >{project.base}/pid; exec sleep 600; }}"
    process = project.start(LOOP, "audit", "feature", "--until", hangs_on_the_work)
    pid_in(project.base / "pid")
    os.kill(process.pid, signal.SIGKILL)
    process.wait()
    assert project.loop("stop", "--json").json["outcome"] == "interrupted"
    finish(process)
    assert project.git("for-each-ref", "refs/heads/loop") == ""
    assert not list(project.state.glob("worktrees/[!.]*"))
