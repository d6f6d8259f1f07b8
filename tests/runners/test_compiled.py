"""Go and Rust. recorded/ has the output of Go 1.26, cargo 1.95 and nextest 0.9; installed tools are run too."""

import tracemalloc
from pathlib import Path

import pytest

from tests.checks.shops import installed
from tests.runners.reading import RECORDED, check, known, names, read
from untilgreen.core import Tally
from untilgreen.judge.check.digest import Digest
from untilgreen.judge.runners import Place, Reader, go, results_builder

CART, TAX = "example.com/shop/cart::", "example.com/shop/tax::"
GO_FAILURES = {"failed": {f"{CART}TestRows", f"{CART}TestRows/two_items"}, "errors": {"example.com/shop/broken"}}


def recorded(name):
    return (RECORDED / f"{name}.txt").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["go-verbose", "go-json"])
def test_go_names_every_test(name):
    found = read(recorded(name))
    passed = {f"{CART}TestGood", f"{CART}TestRows/one_item", f"{TAX}TestGood"}
    assert names(found) == {"passed": passed, "skipped": {f"{CART}TestLater"}, **GO_FAILURES}
    assert (found.tally, known(found)) == (Tally(("go test",), 5, 1, 3, False), (set(), True, True))


def test_plain_go_names_only_failures():
    found = read(recorded("go-plain"))
    assert (names(found), known(found)) == (GO_FAILURES, (set(), True, False))


def test_a_go_package_that_exits_early_shows_no_test():
    found = read("ok  \tcalc\t0.002s\n")
    assert (names(found), found.tally.complete, found.results.names_all) == ({}, False, False)


def test_the_digest_keeps_gos_message_and_drops_its_progress():
    logs, digest = "=== RUN   TestA\n    a_test.go:1: fine\n--- PASS: TestA (0.00s)\n" * 900, Digest()
    digest.read(logs + recorded("go-verbose") + logs)
    assert "got 1, want 2" in digest.text(4000)
    assert "=== RUN" not in digest.text(4000)


def test_gos_saved_flags_stay_in_force(spaced):
    spaced.write("bin/go", "#!/bin/sh\n")
    env = {"PATH": str(spaced.root / "bin"), "GOENV": str(spaced.write("env", "GOFLAGS=-tags=a -race\n"))}
    assert go.Go(Place(spaced.root, spaced.root)).options(env) == {"GOFLAGS": "-test.v -tags=a -race"}


def test_cargo_names_every_test():
    found = read(recorded("cargo"))
    unit, doctest = "src/lib.rs::tests::", "cart/src/lib.rs::one (doctest)"
    passed = {f"{unit}good", f"{unit}flaky", f"{unit}panics", doctest}
    outside = {"tests/it.rs::works", "tests/it.rs::works #2"}
    failed, skipped = {f"{unit}bad", f"{doctest} #2"}, {f"{unit}later"}
    assert names(found) == {"passed": passed | outside, "failed": failed, "skipped": skipped}
    assert found.results.inline == passed | failed | skipped
    assert (found.tally, known(found)) == (Tally(("cargo",), 8, 1, 2), (set(), True, True))


@pytest.mark.parametrize("name", ["go-verbose", "cargo"])
def test_a_second_try_has_the_same_tests(name):
    assert names(read(recorded(name) * 2)) == names(read(recorded(name)))


def test_a_go_test_that_passes_at_the_second_try_is_flaky():
    reader = Reader(Place(Path("/shop"), Path("/shop")))
    reader.read("=== RUN   TestA\n--- FAIL: TestA (0.00s)\nFAIL\tshop\t0.1s\n")
    reader.read("=== RUN   TestA\n--- PASS: TestA (0.00s)\nok  \tshop\t0.1s\n")
    tally, results = reader.reading(exited_0=True)
    assert (tally.failed, results.retried) == (0, {"shop::TestA"})


def test_quiet_cargo_names_only_failures():
    found = read(recorded("cargo-quiet"))
    assert (names(found), known(found)) == ({"failed": {"tests::bad"}}, (set(), True, False))


@pytest.mark.parametrize("name", ["cargo-fail-fast", "nextest-fail-fast"])
def test_stopping_at_the_first_failure_is_incomplete(name):
    tally = read(recorded(name)).tally
    assert (tally.failed, tally.complete) == (1, False)


def test_a_rust_test_that_exits_is_an_error():
    found = read(recorded("cargo").partition("test tests::bad")[0])
    assert (found.results.unfinished, found.tally.complete) == ({"src/lib.rs"}, False)


def test_nextest_counts_the_last_attempt_once():
    found = read(recorded("nextest"))
    unit = {f"cart::tests::{name}" for name in ("good", "flaky", "panics")}
    assert names(found) == {
        "passed": {*unit, "cart::it::works", "tax::it::works"},
        "failed": {"cart::tests::bad"},
        "skipped": {"cart::tests::later"},
    }
    assert found.results.inline == {*unit, "cart::tests::bad", "cart::tests::later"}
    assert (found.tally, known(found)) == (Tally(("nextest",), 6, 1, 1), (set(), True, True))


@pytest.mark.parametrize("name", ["cargo", "nextest", "go-verbose", "go-json"])
def test_it_does_not_matter_where_the_output_is_cut(name):
    reader = Reader(Place(Path("/shop"), Path("/shop")))
    for line in recorded(name).splitlines(keepends=True):
        reader.read(line)
    assert reader.reading() == read(recorded(name))


def test_endless_names_are_only_counted(monkeypatch):
    monkeypatch.setattr(results_builder, "MOST_NAMES", 100)
    reader = Reader(Place(Path("/shop"), Path("/shop")))
    reader.read("running 5000 tests\n")
    tracemalloc.start()
    for block in range(50):
        reader.read("".join(f"test case_{block}_{n}_{'x' * 200} ... ok\n" for n in range(100)))
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    reader.read("test result: ok. 5000 passed; 0 failed; 0 ignored;\n")
    found = reader.reading()
    assert (found.tally.ran, len(found.results.passed), found.results.names_all) == (5000, 100, False)
    assert held < 300_000


def test_the_real_cargo_tells_two_packages_apart(spaced):
    installed(spaced, "cargo")
    files = {"Cargo.toml": '[workspace]\nmembers = ["a", "b"]\n'}
    for name in "ab":
        files[f"{name}/Cargo.toml"] = f'[package]\nname = "{name}"\nversion = "0.1.0"\n'
        files[f"{name}/tests/it.rs"] = "#[test] fn works() {}"
    assert names(check(spaced, "cargo test", files)) == {"passed": {"a/tests/it.rs::works", "b/tests/it.rs::works"}}


def test_the_real_go_is_asked_for_names(spaced):
    installed(spaced, "go")
    files = {"go.mod": "module calc\n", "a_test.go": 'package calc\nimport "testing"\nfunc TestA(t *testing.T) {}\n'}
    assert names(check(spaced, "go vet && go test ./...", files)) == {"passed": {"calc::TestA"}}
