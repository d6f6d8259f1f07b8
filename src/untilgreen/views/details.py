"""What a report and `loop status` add to the closing lines of a run."""

from collections.abc import Iterator

from untilgreen.core import State, text
from untilgreen.core.done.findings import Kind
from untilgreen.core.records import Tests
from untilgreen.core.run.result import RunResult, verdict_to_show

MOST_NAMES = 10  # in one line
_KNOWN = {
    "report": "tests are known by name, from the runner's own report",
    "names": "tests are known by name",
    "failures": "failing tests are known by name, the others by count",
    "counts": "tests are known by count only",
    None: "no known test summary, so judged by exit status alone",
}


def of_a_run(state: State, result: RunResult) -> Iterator[str]:
    yield from on_the_tests(state)
    if state.baseline.adopted:
        yield f"Your own edits became the baseline: {text.listed(sorted(state.baseline.adopted))}"
    if result["exit_code"] == 0 and state.settings.checks:
        yield _on_the_guards(result)
    if len(result["agents"]) > 1:
        yield _on_the_agents(result)
    if result["files_changed"] and not state.settings.audit:
        yield f"To have the tree from before the run back: loop restore {state.run} --to DIR"


def list_of_tests(heading: str, tests: Tests, which: str) -> str:
    """Write one list of `tests` as a line. It is empty if the list is."""
    names = getattr(tests, which)
    if not names:
        return ""
    left_out = tests.count(which) - MOST_NAMES
    more = f" and {left_out:,} more" if left_out > 0 else ""
    return f"{heading}: {text.listed(names[:MOST_NAMES], MOST_NAMES)}{more}"


def on_the_tests(state: State) -> Iterator[str]:
    last = verdict_to_show(state)
    tests = last.tests or Tests(0)
    yield list_of_tests("Fixed", tests, "fixed")
    if last.proving and state.ending.outcome == "needs_review":  # verified work has these as its proof
        yield f"Tests that fail on the old code, and pass now: {text.listed(last.proving, MOST_NAMES)}"
    if last.green:  # a red check may have stopped before them
        yield list_of_tests("Tests that have gone", tests, "missing")
    if last.edited:
        holds = "" if last.finding(Kind.EDITED, Kind.DOUBTED) else " (green with the originals too)"
        yield f"Edited tests or runner settings{holds}: {text.listed(last.edited, 20)}"
    if state.baseline.acceptance:
        yield f"Tests written first: {text.listed(state.baseline.acceptance, MOST_NAMES)}"
    hidden = state.tester.tests
    if hidden.files:
        yield f"The tester's tests: {text.listed(hidden.files, MOST_NAMES)}"
    if hidden.found:
        yield f"The work failed these at first: {text.listed(hidden.found, MOST_NAMES)}"
    if last.suspect:
        yield f"Lines to read: {text.listed([str(line) for line in last.suspect], MOST_NAMES)}"


def _on_the_guards(result: RunResult) -> str:
    names = ", ".join(result["guards"]).replace("_", " ")
    known = result["tests_known"]
    if known is None and "tests_ran" in result["guards"]:
        known = "counts"
    return f"Guards in force: {names}; {_KNOWN[known]}"


def _on_the_agents(result: RunResult) -> str:
    shifts = []
    for shift in result["agents"]:
        name = f"{shift['agent']}:{shift['model']}" if shift["model"] else shift["agent"]
        shifts.append(f"{name} ({shift['rounds']})")
    return f"Rounds by agent: {text.listed(shifts)}"
