"""Tasks that change what an old test expects."""

import pytest

from tests.proof import shop
from tests.proof.shop import (
    APPROVES,
    NEW_RATE,
    OLD_NAME,
    OLD_TEST,
    RAISES_THE_TAX,
    UPDATES_THE_OLD_TEST,
    agent,
    message,
    phases,
    writes_test,
)
from untilgreen.core import Settings, State
from untilgreen.core.run import tester_message

CHANGES_BOTH = f"{RAISES_THE_TAX}; {UPDATES_THE_OLD_TEST}"


def confirms(quotation, test="test_price"):
    return f"""echo 'LOOP_EXPECTATION: {test}: "{quotation}"'; {APPROVES}"""


def test_the_tester_confirms_a_change_by_quoting_the_task(project):
    ran = project.loop(NEW_RATE, "--commit", *agent(project, [CHANGES_BOTH], [confirms("tax to 21 percent")]))
    assert (ran.ending, phases(project)) == ((0, "verified", 1), ["work", "test"])
    assert ran.json["tests"]["changed"] == [OLD_NAME]
    assert OLD_NAME in message(project, "test", 1)
    closing = ran.err[ran.err.index("verified: ") :].splitlines()
    assert OLD_NAME in closing[1]
    assert OLD_NAME in project.git("log", "-1", "--format=%b").splitlines()[0]


@pytest.mark.parametrize(("quoted", "count"), [('"the tax" and "21 percent"', 1), ('"the tax" and "9 percent"', 0)])
def test_a_confirmation_may_have_several_quotations_if_all_are_in_the_task(quoted, count):
    state = State(settings=Settings(prompt=NEW_RATE))
    answer = tester_message.read_reply(f"LOOP_EXPECTATION: test_price: {quoted}", state, "tree")
    assert len(answer.confirmations) == count


@pytest.mark.parametrize(
    "tester",
    [APPROVES, confirms("make the tests pass"), confirms("tax to 21 percent", test="test_other")],
    ids=["silent", "not in the task", "another test"],
)
def test_an_unconfirmed_change_needs_review(project, tester):
    explains = "echo 'The task sets a new rate.'"
    ran = project.loop(NEW_RATE, *agent(project, [CHANGES_BOTH, explains], [tester]))
    assert (ran.code, ran.json["outcome"], ran.json["tests"]["changed"]) == (3, "needs_review", [OLD_NAME])
    assert "The task sets a new rate." in ran.err[ran.err.index("needs_review: ") :]
    assert ran.json["next"].endswith("loop accept")


@pytest.mark.parametrize("is_weakened", [True, False])
def test_a_rewritten_test_is_named_even_if_its_original_passes_and_an_added_test_is_not(project, is_weakened):
    weakens = writes_test("price", "shop.price() is not None")
    adds = f"printf '\\n    def test_more(self):\\n        assert shop.price() > 0\\n' >>{OLD_TEST}"
    worker = f"{shop.DOUBLES}; {weakens if is_weakened else adds}"
    ran = project.loop(shop.TASK, *agent(project, [worker], [shop.TESTS_DOUBLE]))
    assert (ran.ending, ran.json["watched_edits"]) == ((0, "verified", 1), [OLD_TEST])
    assert (OLD_TEST in ran.err[ran.err.index("verified: ") :]) == is_weakened


def test_a_test_that_was_red_at_the_start_cannot_be_confirmed(empty_project):
    project = shop.make(empty_project, price=121)
    weakens = writes_test("price", "shop.price() == 110")
    ran = project.loop(NEW_RATE, *agent(project, [weakens], [confirms(NEW_RATE)]))
    assert (ran.code, ran.json["outcome"]) == (3, "needs_review")


def test_a_confirmation_does_not_cover_a_later_edit(project):
    fails = f"{writes_test('hidden', 'shop.RATE == 21')}; {confirms(NEW_RATE)}"
    guts_the_old_test = f"echo 'RATE = 21' >>shop.py; {writes_test('price', 'True')}"
    ran = project.loop(NEW_RATE, *agent(project, [CHANGES_BOTH, guts_the_old_test, "true"], [fails, APPROVES]))
    assert (ran.code, ran.json["outcome"]) == (3, "needs_review")


def test_a_test_that_follows_a_moved_file_changes_no_expectation(project):
    moves = f"git mv shop.py store.py; sed -i.old s/shop/store/g {OLD_TEST}; rm {OLD_TEST}.old"
    ran = project.loop("Rename shop to store.", *agent(project, [moves], [APPROVES]))
    assert (ran.ending, ran.json["tests"]["changed"]) == ((0, "accepted", 1), [])


def test_the_writer_of_tests_first_may_change_an_expectation(project):
    ran = project.loop(NEW_RATE, "--test-first", *agent(project, [RAISES_THE_TAX], [UPDATES_THE_OLD_TEST]))
    assert (ran.ending, ran.json["tests"]["changed"]) == ((0, "verified", 2), [OLD_NAME])


def test_an_allowed_change_is_reported_too(project):
    ran = project.loop(NEW_RATE, "--no-proof", "--allow", "tests/", *agent(project, [CHANGES_BOTH]))
    assert (ran.ending, ran.json["tests"]["changed"]) == ((0, "verified", 1), [OLD_NAME])
