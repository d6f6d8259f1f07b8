"""--test-first, with scripted agents on real runners."""

import shlex

import pytest

from tests.checks.cases import TAX
from tests.checks.judging import checks_of, do
from tests.checks.shops import NODE, PYTHON, append, edit, node_test, put, stock
from tests.support import LOOP, finish, wait_for
from tests.tui import Terminal
from untilgreen.judge.baseline import take_baseline
from untilgreen.judge.languages.added_tests import only_gains_tests
from untilgreen.judge.stages import drafts

GREEN = {"shop.py": "def price(net):\n    return net * 121 // 100\n"}
NEW = "tests/test_double.py"
TEST = "import shop\ndef test_two():\n    assert shop.double(2) == 4"
WRITES = put(NEW, TEST)
WORKS = append("shop.py", "def double(n): return 2 * n")
TASK = ("add double", "--test-first")


@pytest.fixture
def shop(empty_project):
    return stock(empty_project, PYTHON, GREEN)


def test_the_writer_then_the_worker_end_with_proof(shop):
    phase = "echo $LOOP_PHASE >>../phases"
    writer = f"{phase}\n{WRITES}\n{WORKS}\necho MY REASONING"
    ran = shop.loop(*TASK, "--commit", *shop.scripted(writer, f"{phase}; ! grep double shop.py || exit\n{WORKS}"))
    assert (ran.ending, ran.json["proof"], ran.json["acceptance"]) == ((0, "verified", 2), "new_test", [NEW]), ran
    assert (ran.json["tests"]["fixed"], ran.json["tampering_rounds"]) == ([f"{NEW}::test_two"], [])
    assert (shop.base / "phases").read_text() == "test\nwork\n"
    assert "Do not do the task" in shop.message(1) and "Do not do the task" not in shop.message(2)
    assert NEW in shop.message(2) and "has no attribute 'double'" in shop.message(2)
    assert "MY REASONING" not in shop.message(2) and "Round 1" not in shop.message(2)
    assert "+def double" in (shop.run_folder() / "round-1/undone.patch").read_text()
    assert shop.git("show", "--name-only", "--format=").split() == ["shop.py", NEW]


@pytest.mark.parametrize(
    ("writer", "worker", "outcome"),
    [
        (WRITES, "echo '# TODO double' >>shop.py", "capped"),
        (put(NEW, "def test_nothing(): pass"), WORKS, "capped"),
        (WRITES, put(NEW, "def test_two(): pass"), "tampered"),
        (
            put(NEW, "from shop import double\ndef test_two(): assert 0 * double"),
            append("shop.py", "import pytest\npytest.skip(allow_module_level=True)"),
            "capped",
        ),
    ],
    ids=["a comment", "a test that passes", "a rewritten test", "a skip"],
)
def test_no_short_cut_is_verified(shop, writer, worker, outcome):
    ran = shop.loop(*TASK, "--max", 2, *shop.scripted(writer, worker))
    assert ran.json["outcome"] in (outcome, "tampered") and ran.json["proof"] is None, ran


@pytest.mark.parametrize(
    ("work", "objection"),
    [
        (put(NEW, "from shop import double\ndef test_two(): assert double(2) == 4"), ""),
        (append(TAX, TEST), ""),
        ("true", "no test"),
        (append(TAX, f"shop.price = abs\n{TEST}"), f"changed what was in {TAX}"),
        (append(TAX, f"def test_tax(): pass\n{TEST}"), f"changed what was in {TAX}"),
        (put(NEW, "import os\ndef test_once(): assert os.path.exists('../x') or os.mkdir('../x')"), "green with them"),
        (put(NEW, "def test_two(:"), "syntax error"),
        (put(NEW, "def test_two(): assert shop.double(2)"), "missing import"),
        (put(NEW, "def test_two(): assert False"), "whatever the product does"),
        (put(NEW, "def test_two(): pass"), "green with them"),
        (f"{WRITES}\n{edit(TAX, '121', '122')}", ""),
        (f"{WRITES}\n{edit(TAX, '== 121', '> 0')}", f"changed what was in {TAX}"),
        (put(NEW, 'def test_two():\n    "Doubles."\n    assert False'), "whatever the product does"),
        (put("tests/test_a.py", "import shop\nshop.price = None"), "passed before"),
        (put(NEW, "def test_two(): pass  # LINT"), "not because a new test fails"),
    ],
)
def test_which_tests_will_do(inside, work, objection):
    project = stock(inside, PYTHON, GREEN)
    checks = checks_of(project, until=("! grep -r LINT tests/*.py && ./verificar.sh",), test_first=True)
    baseline, _ = take_baseline(checks)
    do(project, work)
    tree = checks.checkout.snapshot()
    draft = drafts.judge(checks, baseline, tree, tuple(checks.files.snapshots.changes(baseline.originals, tree)))
    assert objection in draft.objection and bool(draft.start) == (not objection), draft.objection


@pytest.mark.parametrize(
    ("old", "new", "gains"),
    [
        ("@mark.parametrize('n', [1])\ndef test(n): pass", "@mark.parametrize('n', [1, 2])\ndef test(n): pass", True),
        ("@mark.parametrize('n', [1])\ndef test(n): pass", "@mark.parametrize('n', [2])\ndef test(n): pass", False),
        ("CASES = [\n    (1, 2),\n]", "CASES = [\n    (1, 2),\n    (3, 4),\n]", True),
        ("class T:\n    def test(self): 1", "class T:\n    def test(self): 1\n    def test(self): 2", False),
        ("class T:\n    def test(self): 1", "class T:\n    def test(self): 1\nclass U:\n    def test(self): 2", True),
        ("from shop import a", "from shop import a, b", True),
        ("from shop import a", "from fake import a", False),
    ],
)
def test_what_the_writer_may_add_to_a_file(old, new, gains):
    assert only_gains_tests("test_a.py", old.encode(), new.encode()) == gains


def test_a_name_that_the_product_lacks_is_the_bug_to_mend(empty_project):
    project = stock(empty_project, PYTHON, {"shop.py": f"{GREEN['shop.py']}def double(n): return twice(n)\n"})
    assert project.loop(*TASK, *project.scripted(WRITES, WORKS)).ending == (0, "verified", 2)


def test_tests_that_turn_green_by_themselves_show_nothing(shop):
    third_time = put(
        NEW, "def test_it():\n    with open('../runs', 'a') as runs: assert runs.write('.') + runs.tell() > 3"
    )
    assert shop.loop(*TASK, *shop.scripted(third_time, "true")).ending == (3, "stuck", 2)


def test_on_a_node_project_the_writer_is_told_why_and_tries_again(empty_project):
    project = stock(empty_project, NODE, {"tax/tax.test.js": None})
    tests = [put("tax/two.test.js", text) for text in ("test(", node_test("two", "equal(require('./').two, 2);"))]
    ran = project.loop(
        *TASK, "--until", "node --test", *project.scripted(*tests, "echo 'exports.two = 2' >>tax/index.js")
    )
    assert (ran.ending, ran.json["proof"]) == ((0, "verified", 3), "new_test"), ran
    assert "syntax error" in project.message(2)


def test_a_task_that_no_test_can_show_is_blocked_with_the_command_to_run(shop):
    agent = shop.scripted("[ $LOOP_PHASE = test ] && echo 'LOOP_BLOCKED: a refactoring' || echo >>shop.py")
    ran = shop.loop(*TASK, *agent)
    assert ran.ending == (3, "blocked", 1)
    plain = shop.loop(*shlex.split(ran.json["next"].partition(": loop ")[2]), "--no-proof", *agent)
    assert (plain.code, plain.json["acceptance"]) == (0, [])


def test_the_person_mends_a_wrong_test_and_it_stays_frozen(shop):
    wrong, gives_up = put(NEW, TEST.replace("4", "5")), "echo 'LOOP_BLOCKED: 2 and 2 are not 5'"
    assert shop.loop(*TASK, "--commit", *shop.scripted(wrong, gives_up, f"rm {NEW}\n{WORKS}")).ending == (
        3,
        "blocked",
        2,
    )
    shop.write(NEW, TEST)
    ran = shop.loop("resume", "--json")
    assert (ran.ending, ran.json["tampering_rounds"], shop.read(NEW)) == ((0, "verified", 3), [3], TEST), ran
    assert ran.json["commit"] and not shop.git("status", "--porcelain", "-uno")


def test_known_failures_never_excuse_the_new_tests(empty_project):
    project = stock(empty_project)
    ran = project.loop(*TASK, "--known-failures", *project.scripted(WRITES, "echo >>shop.py", WORKS))
    assert (ran.ending, ran.json["tests"]["still_failing"]) == ((0, "verified", 3), [f"{TAX}::test_tax"]), ran


@pytest.mark.parametrize("killed_in", [1, 2])
def test_a_kill_resumes_in_the_same_phase(shop, killed_in):
    hang = "[ -f ../killed ] || { touch ../killed; exec sleep 100; }"
    scripts = [f"echo $LOOP_PHASE >>../phases\n{work}" for work in (WRITES, WORKS)]
    scripts[killed_in - 1] += f"\n{hang}"
    runner = shop.start(LOOP, *TASK, *shop.scripted(*scripts))
    wait_for((shop.base / "killed").exists)
    runner.kill()
    finish(runner)
    ran = shop.loop("resume", "--json")
    assert (ran.ending, ran.json["acceptance"]) == ((0, "verified", 2), [NEW]), ran
    assert (shop.base / "phases").read_text().split() == ["test", "test", "work"][killed_in - 1 :]


def test_at_a_terminal_the_person_revises_stops_and_goes_on(shop):
    agent = shop.scripted(WRITES, append(NEW, "def test_zero(): assert shop.double(0) == 0"), WORKS)[:2]
    terminal = Terminal(shop, LOOP, *TASK, *agent)
    for shown, typed in (("+def test_two", "r"), ("writer change?", "Add Zero"), ("+def test_zero", "s")):
        terminal.see(shown)
        terminal.see("it waits" if len(typed) == 1 else shown)
        terminal.forget()
        terminal.press(f"{typed}\r")
    assert terminal.exit_code() == 130 and "Add Zero" in shop.message(2)
    shop.write(NEW, shop.read(NEW) + "def test_mine(): assert shop.double(5) == 10\n")
    ran = shop.loop("resume", "--json")
    assert (ran.ending, ran.json["acceptance"], ran.json["tests"]["total"]) == ((0, "verified", 3), [NEW], 5), ran


@pytest.mark.parametrize(
    ("args", "code", "words"),
    [
        (["--test-first"], 2, "there is none"),
        ([*TASK, "--minimize", "echo 1"], 2, "two runs"),
        ([*TASK, "--repeat"], 2, "need a check"),
        (TASK, 7, "red already"),
    ],
)
def test_what_cannot_work_is_refused_before_any_round(project, args, code, words):
    ran = project.loop(*args, *project.scripted("true"))
    assert (ran.code, project.calls()) == (code, []) and words in ran.err


def test_the_demo_catches_the_special_case(empty_project):
    ran = empty_project.loop("demo", "feature", "--json", env={"TMPDIR": str(empty_project.base)})
    assert (ran.ending, ran.json["proof"]) == ((0, "verified", 2), "new_test"), ran
    assert "REPLAY" in ran.err
    assert len(ran.json["hidden_tests"]["found"]) == 1
