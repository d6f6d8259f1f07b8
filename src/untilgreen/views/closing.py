"""The closing lines of a run or a flow: how it ended, what proves it, what it cost, and what to do next.

They are read in a few seconds, so they hold only what the user must know now. details.py has the rest.
"""

import shlex
from collections.abc import Iterable, Iterator

from untilgreen.core import Result, State, Usage, run_result, text
from untilgreen.core.done.findings import Kind
from untilgreen.core.done.outcome import VERIFIED
from untilgreen.core.ratchet.rules import gain_in_words
from untilgreen.core.records import Tests
from untilgreen.core.run.result import verdict_to_show
from untilgreen.views import details
from untilgreen.views.details import list_of_tests

UNCLEAN_SUITE = (
    "If they are not the task, pass --known-failures, or --fix TEST for those that are; for flaky tests, --retries N."
)
_GAVE_UP = ("capped", "stuck", "blocked")
_DECIDERS = {"check": "the check", "judge": "a model", "agent": "the agent", "user": "you", None: "untilgreen"}
_MOST_PROVING_TESTS = 5


def summary(result: Result, findings: Iterable[str], advice: str, in_full: bool = True) -> list[str]:
    """Write the closing lines of a run or a flow: the outcome, what was found, the totals, and what to do next."""
    headline = f"{result['outcome'] or result['status']}: {result['reason']}"
    if in_full and result["outcome"]:
        headline += f" Decided by {_DECIDERS[result['decided_by']]}."
    lines = [headline, *findings]
    if in_full and result["files_changed"]:
        lines.append(f"Changed: {text.listed(result['files_changed'], details.MOST_NAMES)}")
    lines += [_spent(result), advice]
    return [text.plain(line) for line in lines if line]


def _spent(result: Result) -> str:
    usage = Usage(**result["usage"])
    totals = [text.plural(result["rounds"], "round"), text.duration(result["seconds"]), text.spending(usage)]
    line = f"Spent: {', '.join(filter(None, totals))}"
    if usage.estimated:
        line += " (~ is an estimate)"
    if usage.partial:
        line += " (+ is a lower bound)"
    return line


def closing_lines(state: State, live: bool = False, in_full: bool = False) -> list[str]:
    result = run_result(state, live)
    lines = [
        *_on_changed_expectations(state),
        *_on_the_proof(state),
        *_on_what_fails(state),
        *_the_agents_reason(state),
        *_on_the_way_back(state),
        *_on_the_edits(state),
        *_on_lost_files(state),
    ]
    if in_full:
        lines += details.of_a_run(state, result)
    elif state.settings.audit:  # to say what the work does to the tests is the purpose of an audit
        lines += details.on_the_tests(state)
    if "patch" in result:
        lines.append(
            f"To add the tester's tests to the work, run this at its root: git apply {shlex.quote(result['patch'])}"
        )
    if "wrap_up" in result:
        lines.append(f"The agent's own account: {result['wrap_up']}")
    lines.append(result.get("commit_note", ""))
    advice = "" if result.get("commit") else result["next"]
    return summary(result, lines, advice, in_full)


def warnings(state: State) -> list[str]:
    """Pick the closing lines that the user must see even where the others are folded away."""
    lines = [*_on_changed_expectations(state), *_on_the_edits(state), *_on_lost_files(state)]
    return [text.plain(line) for line in lines]


def what_is_to_be_reviewed(state: State) -> list[str]:
    """Say why the run needs review, for a person who is about to be asked."""
    return [state.ending.reason, *_on_changed_expectations(state), *_the_agents_reason(state)]


def _on_changed_expectations(state: State) -> Iterator[str]:
    if state.changed_tests:
        yield f"Changed expectations: {text.listed(state.changed_tests, details.MOST_NAMES)}"
    verdict = verdict_to_show(state)
    # The work does not depend on these edits, but a test that was made weaker would miss a later fault.
    rewritten = [path for path in verdict.rewritten if path not in verdict.changed_test_files]
    if rewritten:
        yield f"Old tests were rewritten, so see that they are no weaker: {text.listed(rewritten, details.MOST_NAMES)}"


def _on_the_proof(state: State) -> Iterator[str]:
    if state.ending.outcome != VERIFIED or state.proof not in ("new_test", "red_to_green"):
        return
    verdict = verdict_to_show(state)
    fixed = verdict.tests.fixed if verdict.tests else None
    names = text.listed(verdict.proving or fixed or state.baseline.acceptance, _MOST_PROVING_TESTS)
    if state.proof == "new_test":
        yield f"Proof (fails on the old code, passes now): {names or 'a new test'}"
    else:
        yield f"Proof (red at the start, green now): {names or 'the check'}"


def _on_what_fails(state: State) -> Iterator[str]:
    first = state.first_verdict
    if not first:
        return
    last = verdict_to_show(state)
    if first.tally.failed and last.tally.runners and not last.green:
        yield f"Failing tests: {first.tally.failed} at the start, {last.tally.failed} now"
    fails_only_in_a_guards_trial = last.finding(Kind.EDITED, Kind.DOUBTED, Kind.SUSPECT)
    if last.failure and not fails_only_in_a_guards_trial:
        yield f"Still failing: {last.failure}"
    elif last.objection:
        yield f"Still failing: {text.one_line(last.objection, 600)}"

    tests = last.tests or Tests(0)
    yield list_of_tests("Not passing yet" if state.tester.tests.files else "Broken", tests, "broken")
    # The tests that were written first count as failing since the start.
    yield list_of_tests(
        "Not passing yet" if state.baseline.acceptance else "Failing since the start", tests, "still_failing"
    )
    yield list_of_tests("Flaky", tests, "flaky")
    is_red_as_before = not last.green and tests.still_failing and not tests.broken
    could_excuse_them = not (state.settings.excuses_old_failures or state.settings.test_first)
    if is_red_as_before and could_excuse_them and state.ending.outcome in _GAVE_UP:
        yield f"Only old failures are left. {UNCLEAN_SUITE}"


def _the_agents_reason(state: State) -> Iterator[str]:
    """The agent was told that a person will read why it kept what needs review."""
    work = state.work
    if state.ending.outcome != "needs_review" or work is None:
        return
    said = work.blocked or work.last_words
    if said and said not in state.ending.reason:
        yield f'The agent said: "{said}"'


def _on_the_way_back(state: State) -> Iterator[str]:
    """Name an earlier round that was better than the tree as it is left."""
    last = state.verdict
    if not (state.stop and last) or state.settings.worktree:
        return
    if state.ratchet.start:
        yield from _on_the_best_tree(state)
    elif state.fewest_failures and not last.green:
        fewest, number = state.fewest_failures
        is_worse = fewest < last.tally.failed or not last.tally.complete
        if number != last.round and is_worse:
            failing = text.plural(fewest, "failing test")
            yield f"Round {number} was better, with {failing}. To go back: {_restore_command(state, number)}"


def _on_the_best_tree(state: State) -> Iterator[str]:
    ratchet = state.ratchet
    if ratchet.kept and state.ending.outcome != VERIFIED:
        kept = [str(number) for number in ratchet.kept]
        yield f"{gain_in_words(ratchet, state.settings)}, in rounds {text.listed(kept, 20)}."
    work = state.work
    if not (work and work.changed):
        return
    if ratchet.latest is None or ratchet.latest.time < work.time:
        best_round = max(ratchet.kept, default=0)
        yield f"Round {state.round} is not judged yet. For the best tree: {_restore_command(state, best_round)}"


def _restore_command(state: State, round_number: int) -> str:
    return f"loop restore {state.run} --in-place --round {round_number}"


def _on_lost_files(state: State) -> Iterator[str]:
    """Name the user's files that were deleted or overwritten, with the command that has their copies."""
    if uncommitted := state.safekeeping.lost_work:
        command = f"loop restore {state.run} --to DIR"
        names = text.listed(uncommitted, 10)
        yield f"The agent replaced lines that you had not committed, in {names}. To have them back: {command}"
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
    if state.baseline.doubted:
        yield f"Changed by you or by an agent, and left so; read them: {text.listed(sorted(state.baseline.doubted))}"
    undone = state.undone
    if undone is None or state.settings.audit:  # an audit's reason names those files
        return
    put_back = [path for path in undone.files if path not in undone.left]
    if put_back:
        yield f"Undone in round {undone.round}: {text.listed(put_back)}; see {undone.patch}"
    if undone.left:
        yield f"Changed in round {undone.round}, and could not be put back: {text.listed(undone.left)}"
