"""JUnit reports. Those under recorded/ were written by the tools that they are named after."""

import pytest

from tests.runners.reading import RECORDED, check, known, names
from untilgreen.core import Tally


def suite(*cases):
    return f"<testsuite>{''.join(cases)}</testsuite>"


def case(name, mark=""):
    return f'<testcase classname="Cart" name="{name}">{mark}</testcase>'


@pytest.mark.parametrize("pattern", ["out", "out/", "**/TEST-*.xml", "o*"])
def test_only_what_the_check_rewrote_is_read(spaced, pattern):
    files = {"out/TEST-old.xml": suite(case("old")), "new": suite(case("new")), "other": "<coverage/>"}
    found = check(spaced, "mkdir out/a; cp new out/a/TEST-new.xml; cp other out/TEST-c.xml", files, junit=pattern)
    assert (names(found), found.tally) == ({"passed": {"Cart::new"}}, Tally(("junit",), 1))
    assert known(found) == ({"junit"}, True, True)
    assert check(spaced, "true", junit=pattern).stale_junit


def test_tests_of_one_name_do_not_hide_each_other(spaced):
    report = "\ufeff" + suite(case("a", "<failure/>"), case("a"))
    found = check(spaced, "cp new out.xml", {"new": report}, junit="out.xml")
    assert names(found) == {"passed": {"Cart::a"}, "failed": {"Cart::a #2"}}


@pytest.mark.parametrize(("suite_name", "outcome"), [("cart", "failed"), ("high", "errors")], ids=["ctest", "maven"])
def test_a_name_that_equals_its_class_is_a_test_unless_the_class_is_the_suite(spaced, suite_name, outcome):
    report = f'<testsuite name="{suite_name}"><testcase classname="high" name="high"><failure/></testcase></testsuite>'
    assert names(check(spaced, "cp new out.xml", {"new": report}, junit="out.xml")) == {outcome: {"high::high"}}


def test_failed_subtests_are_their_test(spaced):
    report = suite(case("test_double (n=1)", "<failure/>"), case("test_double [big] (n=2)", "<failure/>"))
    found = check(spaced, "cp new out.xml", {"new": report}, junit="out.xml")
    assert names(found) == {"failed": {"Cart::test_double"}}


def test_a_broken_report_among_others_is_an_error(spaced):
    files = {"new/a.xml": suite(case("a")), "new/b.xml": "<testsuite><testc"}
    found = check(spaced, "cp -r new out", files, junit="out")
    assert names(found) == {"passed": {"Cart::a"}, "unfinished": {"out/b.xml"}}
    assert not found.tally.complete


@pytest.mark.parametrize(
    ("report", "expected"),
    [
        (
            "maven",
            {
                "passed": {"shop.CartTest::good", "shop.CartTest::flaky"},
                "failed": {"shop.CartTest::bad", "shop.CartTest::crashes"},
                "skipped": {"shop.CartTest::later"},
                "errors": {"shop.SetupTest"},
            },
        ),
        (
            "gradle",
            {
                "passed": {"shop.CartTest::good()"},
                "failed": {"shop.CartTest::bad()", "shop.CartTest::crashes()", "shop.CartTest::flaky()"},
                "skipped": {"shop.CartTest::later()"},
                "errors": {"shop.SetupTest::initializationError"},
            },
        ),
        (
            "googletest.xml",
            {
                "passed": {"t.cc::Cart::Good"},
                "failed": {"t.cc::Cart::Bad"},
                "skipped": {"t.cc::Cart::DISABLED_Off", "t.cc::Cart::Later"},
            },
        ),
    ],
)
def test_real_reports(spaced, report, expected):
    assert names(check(spaced, f"cp -r '{RECORDED / report}' out", junit="out")) == expected
