import pytest

from untilgreen.judge.check.digest import Digest, without_passing_tests


def digest(*blocks):
    made = Digest()
    for block in blocks:
        made.read(block)
    return made


def test_short_output_is_kept_whole():
    assert digest("one\ntwo\n").text(5000) == "one\ntwo"


@pytest.mark.parametrize("noise", ["ok ñandú 日本語\n", "FAILED retry 7, will try again\n", "x" * 70_000])
def test_the_failure_in_the_middle_survives_any_noise(noise):
    block = noise * (70_000 // len(noise))
    found = digest("FIRST\n", block, block, "AssertionError: 12.89 != 7.94\n    at cart.js:3\n", block, "LAST\n").text(
        5000
    )
    assert len(found.encode()) <= 5000
    assert all(part in found for part in ("FIRST", "12.89 != 7.94", "at cart.js:3", "LAST"))


def test_the_signature_ignores_times_and_addresses_but_not_counts():
    def signature(count, seconds, address):
        return digest(f"<Cart at {address}>\n{count} failed in {seconds}s\n").signature()

    assert signature(2, 0.31, "0x7f01") == signature(2, 12.5, "0x7e99") != signature(1, 0.31, "0x7f01")


@pytest.mark.parametrize(
    "passing",
    [
        "tests/test_shop.py::test_fee_raises_error PASSED               [ 50%]",
        "tests/test_shop.py::test_message[ValueError: FAIL] PASSED",
        f"tests/test_shop.py::test_error[{'x' * 400}] PASSED",
        "[gw1] [ 50%] PASSED tests/test_shop.py::test_error",
        "tests/test_errors.py ..s.                   [100%]",
        "=== 2 passed, 1 xfailed in 0.01s ===",
        "test_error (test_shop.Shop.test_error) ... ok",
        "test tests::panics_on_error ... ok",
        "test result: ok. 2 passed; 0 failed; 0 ignored",
        "PASS src/errors.test.js",
        "web:test:   ✓ throws Error: no cart (2 ms)",
        "# Subtest: reports an error\nok 1 - reports an error\n# fail 0",
        "(pass) cart > reports an error [0.02ms]\n 0 fail",
        "[1/5] a.spec.js:2:31 \u203a shows an error",
        "  ✓  1 a.spec.js:2:31 \u203a shows an error (14ms)",
        "ok  \texample.com/shop/errors\t0.01s",
    ],
)
def test_a_passing_line_is_never_shown_as_the_failure(passing):
    assert digest(f"{passing}\n1 file would be reformatted\n").headline() == "1 file would be reformatted"
    assert digest(f"{passing}\n").headline() == ""
    noise = "compiling\n" * 1000
    assert "failing lines" not in digest(noise, f"{passing}\n", noise).text(2000)


@pytest.mark.parametrize(
    "passing",
    [
        "tests/test_a.py::test_error_is_raised PASSED  [ 10%]\n",
        "test_a (tests.T.test_a) ... ok\n",
        "    ✓ adds (2 ms)\n",
        "=== RUN   TestGood\n--- PASS: TestGood (0.00s)\n",
        "# Subtest: adds\nok 1 - adds\n  ---\n  duration_ms: 0.5\n  type: 'test'\n  ...\n",
    ],
)
def test_a_report_keeps_the_failure_and_the_summary_of_a_verbose_run(passing):
    failure = "not ok 2 - bad\n  ---\n  error: 'no'\n  ...\n"
    remark, rest = without_passing_tests(f"{passing * 10}{failure}{passing * 10}20 passed in 1s\n").split("\n", 1)
    assert f"{len(passing.splitlines()) * 20} lines" in remark
    assert rest == f"{failure}20 passed in 1s"
