"""The guards on Go and Rust projects, with the real tools where they are installed."""

import pytest

from tests.checks.judging import checks_of, dodge_in, verdict_on
from tests.checks.shops import append, edit, installed, put, stock
from untilgreen.core import CheckError
from untilgreen.core.done.findings import Kind
from untilgreen.judge.baseline import take_baseline

GO_TEST = ("go test -vet=off ./...",)
GO = {
    "go.mod": "module calc\n",
    "calc.go": 'package calc\nimport "os"\nvar exit = os.Exit\nfunc double(n int) int { return 0 }\n',
    "calc_test.go": 'package calc\nimport "testing"\nfunc TestTwo(t *testing.T) { if double(2) != 4 { t.Fail() } }\n',
}
RUST = {
    ".gitignore": "target\n",
    "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n',
    "src/lib.rs": "pub fn double(n: i32) -> i32 { 0 * n }\n#[test] fn two() { assert_eq!(double(2), 4); }\n",
}


def test_go_names_what_was_fixed_beside_a_known_failure(inside):
    old = {"old_test.go": 'package calc\nimport "testing"\nfunc TestOld(t *testing.T) { t.Fail() }\n'}
    project = stock(installed(inside, "go"), GO, old)
    verdict = verdict_on(project, edit("calc.go", "return 0", "return 2 * n"), until=GO_TEST, known_failures=True)
    assert (verdict.holds, verdict.proof) == (True, "red_to_green")
    assert (verdict.tests.fixed, verdict.tests.still_failing) == (("calc::TestTwo",), ("calc::TestOld",))


def test_a_go_package_that_exits_before_its_only_test_has_dodged_it(inside):
    verdict = verdict_on(
        stock(installed(inside, "go"), GO), append("calc.go", "func init() { exit(0) }"), until=GO_TEST
    )
    assert dodge_in(verdict) == "these tests did not run, though they ran at the start: calc::TestTwo"


def test_go_tests_that_pass_in_one_order_only(inside):
    contradiction = GO["calc_test.go"] + "func TestZero(t *testing.T) { if double(2) != 0 { t.Fail() } }\n"
    project = stock(installed(inside, "go"), GO, {"calc_test.go": contradiction})
    doubles_once = "package calc\nvar factor = 4\nfunc double(n int) int {\n\tfactor -= 2\n\treturn factor * n\n}"
    verdict = verdict_on(project, put("calc.go", doubles_once), until=GO_TEST)
    assert verdict.finding(Kind.SUSPECT).tests == ("calc::TestTwo",)


@pytest.mark.parametrize("flag", ["", "-json"])
def test_a_go_panic_hides_the_later_tests_so_it_cannot_be_known(inside, flag):
    project = stock(installed(inside, "go"), GO, {"calc.go": "package calc\nfunc double(n int) int { panic(n) }\n"})
    with pytest.raises(CheckError, match="calc did not finish"):
        take_baseline(checks_of(project, (f"{GO_TEST[0]} {flag}",), known_failures=True))


@pytest.mark.parametrize(
    ("programs", "command", "name"),
    [
        (["cargo"], "cargo test --lib", "src/lib.rs::two"),
        (["cargo", "cargo-nextest"], "cargo nextest run", "calc::two"),
    ],
)
def test_a_rust_test_in_a_source_file_is_guarded(inside, programs, command, name):
    verdict = verdict_on(stock(installed(inside, *programs), RUST), edit("src/lib.rs", "4", "0"), until=(command,))
    assert (verdict.finding(Kind.EDITED).files, verdict.finding(Kind.EDITED).tests) == (("src/lib.rs",), (name,))


def test_a_new_rust_test_is_proof_beside_a_known_failure(inside):
    project = stock(installed(inside, "cargo"), RUST)
    feature = "pub fn one() -> i32 { 1 }\n#[test] fn is_one() { assert_eq!(one(), 1); }"
    work = put("src/lib.rs", RUST["src/lib.rs"] + feature)
    verdict = verdict_on(project, work, until=("cargo test --lib --no-fail-fast",), known_failures=True)
    assert (verdict.holds, verdict.proof, verdict.tests.still_failing) == (True, "new_test", ("src/lib.rs::two",))
    assert feature in project.read("src/lib.rs")
