"""The closing lines of a run or a flow: how it ended, what it shows, and what to do next."""

from collections.abc import Iterator

from untilgreen.core import Result, State, Usage, run_result, text
from untilgreen.core.done.findings import Kind
from untilgreen.core.done.outcome import VERIFIED
from untilgreen.core.ratchet.rules import gain_in_words
from untilgreen.core.records import Tests
from untilgreen.core.run.result import verdict_to_show

UNCLEAN_SUITE = (
    "If they are not the task, pass --known-failures, or --fix TEST for those that are; for flaky tests, --retries N."
)
_GAVE_UP = ("capped", "stuck", "blocked")
_DECIDERS = {"check": "the check", "judge": "a model", "agent": "the agent", None: "untilgreen"}
_KNOWN = {
    "report": "tests are known by name, from the runner's own report",
    "names": "tests are known by name",
    "failures": "failing tests are known by name, the others by count",
    "counts": "tests are known by count only",
    None: "no known test summary, so judged by exit status alone",
}
_PROOFS = {
    "red_to_green": "Proof: what was red at the start is green now.",
    "new_test": "Proof: a new test fails on the original code, and passes now.",
    "metric": "",
    "none": "For proof, have the tests written first: --test-first",
}


def summary(result: Result, details: list[str], advice: str) -> list[str]:
    """Write the closing lines of a run or a flow: the outcome, the totals, its own details, and what to do next."""
    usage, changed = Usage(**result["usage"]), text.listed(result["files_changed"], 10)
    totals = [text.plural(result["rounds"], "round"), text.duration(result["seconds"]), text.spending(usage)]
    legend = (" (~ is an estimate)" if usage.estimated else "") + (" (+ is a lower bound)" if usage.partial else "")
    decided = f" Decided by {_DECIDERS[result['decided_by']]}." if result["outcome"] else ""
    headline = f"{result['outcome'] or result['status']}: {result['reason']}{decided}"
    lines = [headline, f"Spent: {', '.join(filter(None, totals))}{legend}", changed and f"Changed: {changed}"]
    return [text.plain(line) for line in (*lines, *details, advice) if line]


def closing_lines(state: State, live: bool = False) -> list[str]:
    result = run_result(state, live)
    details = [*_on_the_last_check(state), *_on_the_tests(state), *_on_the_way_back(state), *_on_the_edits(state)]
    details += _on_lost_files(state)
    if result["files_changed"]:
        details.insert(0, f"To have the tree from before the run back: loop restore {state.run} --to DIR")
    if result["outcome"] == VERIFIED:
        known = _KNOWN[result["tests_known"] or ("counts" if "tests_ran" in result["guards"] else None)]
        details.append(_PROOFS[state.proof] if state.work else "")
        details.append(f"Guards in force: {', '.join(result['guards']).replace('_', ' ')}; {known}")
    if len(result["agents"]) > 1:
        shifts = (
            f"{shift['agent']}:{shift['model'] or ''}".rstrip(":") + f" ({shift['rounds']})"
            for shift in result["agents"]
        )
        details.append(f"Rounds by agent: {text.listed(list(shifts))}")
    if "wrap_up" in result:
        details.append(f"The agent's own account: {result['wrap_up']}")
    return summary(result, [*details, result.get("commit_note", "")], "" if result.get("commit") else result["next"])


def _on_the_last_check(state: State) -> Iterator[str]:
    first = state.first_verdict
    if not first:
        return
    last = verdict_to_show(state)
    needs_the_edits = last.finding(Kind.EDITED, Kind.DOUBTED)
    if first.tally.failed and last.tally.runners and not last.green:
        yield f"Failing tests: {first.tally.failed} at the start, {last.tally.failed} now"
    if (last.failure and not needs_the_edits) or last.objection:
        yield f"Still failing: {last.failure or text.one_line(last.objection, 600)}"
    if last.edited:
        holds = "" if needs_the_edits else " (green with the originals too)"
        yield f"Edited tests or runner settings{holds}: {text.listed(last.edited, 20)}"


def _on_the_tests(state: State) -> Iterator[str]:
    last = verdict_to_show(state)
    tests = last.tests or Tests(0)
    headings = {"fixed": "Fixed", "broken": "Broken", "still_failing": "Failing since the start", "flaky": "Flaky"}
    if state.baseline.acceptance:  # the new tests are among these
        headings["still_failing"] = "Not passing yet"
    if last.green:  # a red check may have stopped before them
        headings["missing"] = "Tests that have gone"
    for which, heading in headings.items():
        if names := getattr(tests, which):
            more = f" and {tests.count(which) - 10:,} more" if tests.count(which) > 10 else ""
            yield f"{heading}: {text.listed(names[:10], 10)}{more}"
    if state.baseline.acceptance:
        yield f"Tests written first: {text.listed(state.baseline.acceptance, 10)}"
    if last.suspect:
        yield f"Lines to read: {text.listed([str(line) for line in last.suspect], 10)}"
    is_red_as_before = not last.green and tests.still_failing and not tests.broken
    has_options = not (state.settings.excuses_old_failures or state.settings.test_first)
    if is_red_as_before and has_options and state.stop and state.stop.outcome in _GAVE_UP:
        yield f"Only old failures are left. {UNCLEAN_SUITE}"


def _on_the_way_back(state: State) -> Iterator[str]:
    """Name an earlier round that was better than the tree as it is left."""
    last, ratchet, restore = state.verdict, state.ratchet, f"loop restore {state.run} --in-place --round"
    if not (state.stop and last) or state.settings.worktree:
        return
    if ratchet.start:
        if ratchet.kept and state.ending.outcome != VERIFIED:
            kept = [str(number) for number in ratchet.kept]
            yield f"{gain_in_words(ratchet, state.settings)}, in rounds {text.listed(kept, 20)}."
        if state.work and state.work.changed and (not ratchet.latest or ratchet.latest.time < state.work.time):
            yield f"Round {state.round} is not judged yet. For the best tree: {restore} {max(ratchet.kept, default=0)}"
    elif state.fewest_failures and not last.green:
        fewest, number = state.fewest_failures
        is_worse = fewest < last.tally.failed or not last.tally.complete
        if number != last.round and is_worse:
            failing = text.plural(fewest, "failing test")
            yield f"Round {number} was better, with {failing}. To go back: {restore} {number}"


def _on_lost_files(state: State) -> Iterator[str]:
    """Name the user's ignored files that were deleted or overwritten, with the command that has their copies."""
    by_round: dict[int, set[str]] = {}
    unsaved = set()
    for loss in state.safekeeping.losses:
        if loss.version:
            by_round.setdefault(loss.round, set()).add(loss.path)
        else:
            unsaved.add(loss.path)
    heading = "Ignored files of yours that were deleted or overwritten"
    for number, paths in sorted(by_round.items()):
        command = f"loop restore {state.run} --to DIR --round {number}"
        yield f"{heading}: {text.listed(sorted(paths), 10)}. To have them back: {command}"
    if unsaved:
        yield f"{heading}, and were too large for a copy: {text.listed(sorted(unsaved), 10)}"


def _on_the_edits(state: State) -> Iterator[str]:
    if state.baseline.adopted:
        yield f"Your own edits became the baseline: {text.listed(sorted(state.baseline.adopted))}"
    if state.baseline.doubted:
        yield f"Changed by you or by an agent, and left so; read them: {text.listed(sorted(state.baseline.doubted))}"
    if state.undone:
        undone, left = state.undone, text.listed(state.undone.left)
        if files := [path for path in undone.files if path not in undone.left]:
            yield f"Undone in round {undone.round}: {text.listed(files)}; see {undone.patch}"
        yield left and f"Changed in round {undone.round}, and could not be put back: {left}"
