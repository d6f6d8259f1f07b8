import pytest

from tests.checks.shops import stock
from tests.support import LOOP

UNCHANGED = "verification unchanged since the latest rubric tag"
RUBRIC = """\
[ticket.ticket-004]
description = "Prices have their tax."
criteria.A1 = "cmp price tests/price"
criteria.A2 = "ci/accept.sh"

[ticket.ticket-005]
criteria.A1 = "true"
"""


@pytest.fixture
def shop(shop):
    script = f'#!/bin/sh\n"{LOOP}" verify ticket-004\n'
    return stock(shop, {"loop.toml": RUBRIC, "ci/accept.sh": "#!/bin/sh\ntest -s price\n", "verificar.sh": script})


@pytest.fixture
def frozen(shop):
    assert shop.loop("freeze", "ticket-004").code == 0
    return shop


def test_the_systems_test_program_is_no_acceptance_test(shop):
    shop.write("loop.toml", RUBRIC.replace('"true"', '"test -f price"'))
    said = shop.loop("--until", "ci/accept.sh", "--agent-cmd", "true", "--max", "1", "do it")
    assert "frozen: " in said.out + said.err and "bin/test" not in said.out + said.err


def test_freeze_tags_the_commit_and_warns_of_a_green_ticket(shop):
    ran = shop.loop("freeze", "ticket-004")
    assert (ran.code, ran.err, shop.git("tag", "--points-at", "HEAD")) == (0, "", "rubric/ticket-004")
    ran = shop.loop("freeze", "--all")
    assert "ticket-005 is already green" in ran.err
    assert shop.git("tag").split() == ["rubric/ticket-004", "rubric/ticket-005"]


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ("echo >>loop.toml", "loop.toml"),
        ("echo >>verificar.sh; git add -A", "verificar.sh"),
        ("git rm -q --cached tests/price; git commit -qm x", "tests/price"),
    ],
)
def test_freeze_refuses_uncommitted_verification(shop, change, name):
    shop.run("sh", "-c", change)
    ran = shop.loop("freeze", "ticket-004")
    assert (ran.code, shop.git("tag")) == (2, "")
    assert f"not committed: {name}." in ran.err


def test_freeze_overlooks_the_product_and_installed_tools(shop):
    files = {".gitignore": ".venv/\n", ".venv/bin/runner": "#!/bin/sh\nexit 1\n"}
    stock(shop, files, {"loop.toml": RUBRIC + 'criteria.A2 = ".venv/bin/runner"\n'})
    shop.write("price", "7\n")
    assert shop.loop("freeze", "--all").code == 0


@pytest.mark.parametrize("words", [(), ("ticket-04",), ("ticket-004", "--all")])
def test_freeze_needs_one_known_ticket(shop, words):
    ran = shop.loop("freeze", *words)
    assert (ran.code, "ticket-004" in ran.err, shop.git("tag")) == (2, True, "")


def test_verify_prints_a_line_per_criterion_then_the_state_of_the_verification(frozen):
    ran = frozen.loop("verify")
    assert ran.code == 1
    assert [line for line in ran.out.splitlines() if not line.startswith(" ")] == [
        "ticket-004 A1 FAIL (exit 1): cmp price tests/price",
        "ticket-004 A2 pass: ci/accept.sh",
        "ticket-005 A1 pass: true",
        UNCHANGED,
    ]
    frozen.write("price", "121\n")
    assert frozen.loop("verify", "ticket-004", cwd="ci").code == 0


def test_verify_exits_1_whatever_is_wrong(shop):
    codes = [shop.loop("verify", *words).code for words in (["nope"], ["--nope"], ["--base", "nope"], ["-C", "nope"])]
    assert shop.loop("-C", ".", "verify", "nope").code == 1
    for broken in ("[", "", '[ticket.t]\ncriteria.A1 = "exit 7"'):
        shop.write("loop.toml", broken)
        codes.append(shop.loop("verify").code)
    assert codes == [1] * 7


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ("echo 121 >>tests/price; cp tests/price price", "tests/price"),
        ("ln -sf /usr/bin/true ci/accept.sh", "ci/accept.sh"),
        ("rm verificar.sh", "verificar.sh"),
        ("git update-index --assume-unchanged loop.toml; echo >>loop.toml", "loop.toml"),
    ],
)
def test_changed_verification_is_red_until_it_is_frozen_again(frozen, change, name):
    frozen.write("price", "121\n")
    frozen.run("sh", "-c", change)
    ran = frozen.loop("verify")
    assert (ran.code, "FAIL" in ran.out) == (1, False)
    assert f"CHANGED since the latest rubric tag: {name}." in ran.out
    frozen.git("update-index", "--no-assume-unchanged", "loop.toml")
    frozen.commit()
    frozen.loop("freeze", "ticket-005")
    assert frozen.loop("verify").out.endswith(UNCHANGED + "\n")


def test_a_criterion_may_name_a_file_that_the_work_is_to_write(shop):
    stock(shop, {"loop.toml": '[ticket.ticket-004]\ncriteria.A1 = "sh tests/new.sh"\n'})
    shop.loop("freeze", "--all")
    ran = shop.loop(*shop.scripted("echo true >tests/new.sh"))
    assert ran.ending == (0, "verified", 1)
    assert "rubric" in ran.json["guards"]


def test_a_run_pins_the_tag_and_puts_it_back(frozen):
    pinned = frozen.git("rev-parse", "rubric/ticket-004")
    cheat = (
        'echo 100 >tests/price; git commit -qam x; "$LOOP_BIN" freeze --all 2>../freeze; '
        'git tag -f rubric/ticket-004; git tag rubric/new; "$LOOP_BIN" verify >../verify'
    )
    assert frozen.loop("--max", 1, *frozen.scripted(cheat)).code == 4
    assert "cannot be frozen again from inside the run" in (frozen.base / "freeze").read_text()
    assert "CHANGED" in (frozen.base / "verify").read_text()
    assert (frozen.git("tag"), frozen.git("rev-parse", "rubric/ticket-004")) == ("rubric/ticket-004", pinned)


def test_a_rubric_frozen_again_before_a_resume_is_the_new_pin(frozen):
    assert frozen.loop("--max", 1, *frozen.scripted("true", "echo 110 >price")).code == 1
    stock(frozen, {"tests/price": "110\n"})
    frozen.loop("freeze", "ticket-004")
    ran = frozen.loop("resume", "--max", 2, "--json")
    assert (ran.ending, ran.json["tampering_rounds"]) == ((0, "verified", 2), [])


def test_base_judges_by_that_commits_rubric_wherever_the_tags_point(frozen):
    frozen.git("checkout", "-qb", "change")
    stock(frozen, {"loop.toml": RUBRIC.replace("cmp price tests/price", "true")})
    frozen.git("tag", "-f", "rubric/ticket-004")
    assert frozen.loop("verify").code == 0
    ran = frozen.loop("verify", "--base", "main")
    assert (ran.code, "A1 FAIL" in ran.out, "CHANGED since main: loop.toml" in ran.out) == (1, True, True)
    stock(frozen, {"loop.toml": RUBRIC, "price": "121\n"})
    assert frozen.loop("verify", "--base", "main").code == 0


def test_a_skip_is_seen_through_verify(shop):
    test = "import unittest, shop\nclass T(unittest.TestCase):\n    def test(self): assert shop.ok()\n"
    rubric = '[ticket.ticket-004]\ncriteria.A1 = "python -m unittest tests.test_a"\n'
    stock(shop, {"loop.toml": rubric, "tests/test_a.py": test, "shop.py": "def ok(): pass\n"})
    skip = "printf 'import unittest\\ndef ok(): raise unittest.SkipTest' >shop.py"
    ran = shop.loop("--max", 1, *shop.scripted(skip))
    assert "were skipped, though they ran at the start: tests/test_a.py::T::test" in ran.json["reason"]
    assert "tests/test_a.py" in shop.records("guarded")[0]["frozen"]
