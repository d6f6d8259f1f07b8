"""The real node:test, Jest, Vitest, Mocha and Bun. recorded/ has the output of Playwright 1.66."""

import pytest

from tests.runners.reading import RECORDED, check, known, names, read
from untilgreen.core import Tally

SUITE = """
describe("cart", () => {
  it("adds", () => { if (/loop-/.test(process.env.NODE_OPTIONS)) throw new Error("the request shows") })
  it("twin", () => { throw new Error("no") })
  it("twin", () => {})
  it.skip("later", () => {})
})
describe("messy", () => {
  AFTER(() => { throw new Error("no") })
  it("works", () => {})
})
"""
NODE = 'const { describe, it, after } = require("node:test")\n'
# The command, what a test file begins with, the hook that runs last, and the name of its failure.
RUNNERS = {
    "node:test": ("node --test", NODE, "after", "::messy"),
    "jest": ("jest --cacheDirectory ../../cache", "", "afterAll", ""),
    "vitest": ("vitest run --globals --no-cache", "", "afterAll", "::messy"),
    "mocha": ("mocha '*.test.js'", "", "after", '::messy > "after all" hook'),
}
AT = "web/a.test.js::"


def run(project, runner, line="{}", source=SUITE, files=None, **settings):
    command, start, after, _ = RUNNERS[runner]
    files = {"web/package.json": "{}", "web/a.test.js": start + source.replace("AFTER", after), **(files or {})}
    return check(project, f"cd web && {line.format(command)}", files, **settings)


@pytest.mark.parametrize("runner", RUNNERS)
def test_a_silent_runner_reports_every_test(spaced, runner):
    found = run(spaced, runner, "{} >/dev/null 2>&1")
    assert names(found) == {
        "passed": {f"{AT}cart > adds", f"{AT}cart > twin", f"{AT}messy > works"},
        "failed": {f"{AT}cart > twin #2"},
        "skipped": {f"{AT}cart > later"},
        "errors": {f"web/a.test.js{RUNNERS[runner][3]}"},
    }
    assert (found.tally, known(found)) == (Tally((runner,), 4, 1, 2), ({runner}, True, True))


@pytest.mark.parametrize("runner", RUNNERS)
def test_where_the_request_is_lost_the_output_names_the_failures(spaced, runner):
    found = run(spaced, runner, "env -u NODE_OPTIONS {}", SUITE.partition('describe("messy')[0])
    [failed] = found.results.failures
    assert failed.endswith("cart > twin")
    assert (found.tally, known(found)) == (Tally((runner,), 3, 1, 1), (set(), True, False))


@pytest.mark.parametrize("runner", ["node:test", "jest", "mocha"])  # in Vitest, process.exit throws
def test_an_early_exit_is_incomplete(spaced, runner):
    found = run(spaced, runner, source=f"{SUITE}\nprocess.exit(0)")
    assert found.green
    assert found.results.unfinished == {runner}
    assert found.tally.runners == (runner,)
    assert not (found.tally.ran or found.tally.complete)


@pytest.mark.parametrize("runner", RUNNERS)
def test_a_file_that_cannot_load_is_an_error(spaced, runner):
    found = run(spaced, runner, source="throw new Error('no')")
    assert "web/a.test.js" in found.results.errors
    assert not (found.green or found.tally.ran or found.tally.complete)


@pytest.mark.parametrize("runner", ["jest", "vitest", "mocha"])
def test_a_bail_is_incomplete(spaced, runner):
    options = {"jest": "--bail -i", "vitest": "--bail=1", "mocha": "--bail"}[runner]
    found = run(spaced, runner, f"{{}} {options}", files={"web/b.test.js": "it('more', () => {})"})
    assert found.results.failed
    assert not found.tally.complete


def test_node_keeps_the_users_reporter_and_nested_runs_do_not_count(spaced):
    nests = """
it("nests", async (t) => {
  const { NODE_TEST_CONTEXT, ...env } = process.env
  require("child_process").execFileSync("node", ["--test", "inner.js"], { env })
  await t.test("part", () => {})
})
it.todo("some day")
after(() => { throw new Error("no") })
"""
    found = run(spaced, "node:test", "{} --test-reporter=dot", nests, {"web/inner.js": f"{NODE}it('x', () => {{}})"})
    assert names(found) == {
        "passed": {f"{AT}nests", f"{AT}nests > part"},
        "skipped": {f"{AT}some day"},
        "errors": {"web/a.test.js"},
    }
    assert "TAP" not in found.feedback


def test_vitest_keeps_its_configured_reporter_whose_failing_hook_is_no_test(spaced):
    config = {"web/vitest.config.mjs": 'export default { test: { reporters: ["junit"], outputFile: "out.xml" } }'}
    found = run(spaced, "vitest", files=config, junit="web/out.xml")
    assert (found.results.errors, found.tally.ran) == ({"a.test.js::messy"}, 4)
    assert known(found.commands[0]) == ({"vitest"}, True, True)


def test_the_probes_are_not_in_nodes_coverage(spaced):
    found = run(spaced, "node:test", "{} --experimental-test-coverage", "it('a', () => {})")
    output = found.commands[0].digest.text(5000)
    assert found.results.reported
    assert "all files" in output
    assert ".cjs" not in output


def test_node_is_not_asked_where_it_could_not_read_the_probe(spaced):
    assert check(spaced, "node --permission -e 1").green


@pytest.mark.parametrize(
    ("output", "cached", "complete"),
    [
        ("b:test: cache hit, suppressing logs 1f\nCached:    1 cached, 2 total\n", {"b:test"}, False),
        ("b:test: cache hit, replaying logs 1f\nCached:    1 cached, 2 total\n", {"b:test"}, True),
        ("Cached:    2 cached, 2 total\n", {"unnamed tasks"}, False),
        ("b:build: cache hit, suppressing logs 1f\nCached:    1 cached, 2 total\n", set(), True),
    ],
)
def test_turbo_says_which_tests_it_did_not_run(output, cached, complete):
    tally, results = read(output)
    assert (results.cached, results.names_all, tally) == (cached, not cached, Tally(complete=complete))


BUN = 'import { describe, it, afterAll } from "bun:test"\n' + SUITE.replace("AFTER", "afterAll")


@pytest.mark.parametrize("variable", ["", "CLAUDECODE", "FORCE_COLOR", "GITHUB_ACTIONS"])
def test_bun_names_every_test(spaced, variable):
    spaced.env[variable or "UNUSED"] = "true" if variable == "GITHUB_ACTIONS" else "1"
    many = "for (let n = 0; n < 30; n++) it(`row ${n}`, () => {})\n"  # Bun then repeats the failures
    files = {"web/a.test.js": BUN + many, "b.test.ts": "import 'nowhere'"}
    found = check(spaced, "env -u NODE_OPTIONS bun test", files)
    rows = {f"{AT}row {n}" for n in range(30)}
    assert names(found) == {
        "passed": {f"{AT}cart > adds", f"{AT}cart > twin", f"{AT}messy > works", *rows},
        "failed": {f"{AT}cart > twin #2"},
        "skipped": {f"{AT}cart > later"},
        "errors": {f"{AT}messy > (unnamed)", "b.test.ts"},
    }
    assert (found.tally, known(found)) == (Tally(("bun test",), 34, 1, 3, False), (set(), True, True))


def test_an_early_exit_from_bun_is_unfinished(spaced):
    found = check(spaced, "bun test", {"a.test.js": f"{BUN}\nprocess.exit(0)"})
    assert names(found) == {"unfinished": {"bun test"}}


def test_a_closing_line_that_a_test_prints_hides_no_failure_from_bun(spaced):
    printed = 'console.error("Ran 1 test across 1 file. [1ms]")'
    assert check(spaced, "bun test", {"a.test.js": f"{BUN}\n{printed}"}).tally.failed


def test_playwright_by_its_output():
    found = read((RECORDED / "playwright.txt").read_text(encoding="utf-8"))
    assert names(found) == {"failed": {"a.spec.js::cart > bad"}}
    assert (found.tally, known(found)) == (Tally(("playwright",), 4, 1, 1), (set(), True, False))


def test_nx_is_asked_to_run_its_tasks_aloud(spaced):
    spaced.env["NX_DEFAULT_OUTPUT_STYLE"] = "stream"
    found = check(spaced, "env | grep ^NX_ | sort", {"nx.json": "{}"})
    assert found.commands[0].digest.text(100) == "NX_DEFAULT_OUTPUT_STYLE=stream\nNX_SKIP_NX_CACHE=true"


def test_a_suite_of_node_whose_title_holds_ok_is_not_taken_for_tap():
    lines = [
        "\u25b6 outer",
        "  \u25b6 tokens",
        "    \u2716 t (1.0ms)",
        "  \u2716 tokens (1.0ms)",
        "\u2716 outer (1.0ms)",
    ]
    found = read("\n".join([*lines, "\u2139 pass 0", "\u2139 fail 1", ""]))
    assert names(found) == {"failed": {"outer > tokens > t"}}
