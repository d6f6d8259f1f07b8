"""Do one ticket of `loop tasks`, and land it. The flow's branch only ever moves from one green commit to the next."""

import fcntl
import os

from untilgreen.core import Blocked, Settings, State, Stop, text
from untilgreen.core.done.exemptions import for_findings
from untilgreen.core.done.outcome import DONE
from untilgreen.core.flow import schedule
from untilgreen.core.flow.events import FlowPublished
from untilgreen.flows import conflicts, final_check, ticking
from untilgreen.flows.attempt import Attempt
from untilgreen.system import Repository
from untilgreen.system.git import merges
from untilgreen.system.git.commands import git_try


def ticket(attempt: Attempt) -> Stop:
    settings = _keeping_the_others_green(attempt)
    state = _work(attempt, settings)
    ending = state.ending
    if refusal := ticking.vet_the_agents_edit(attempt, state):
        return refusal
    if ending.outcome == "blocked" and ending.decided_by == "agent" and state.is_writing_tests:
        return ending._replace(reason=f"{ending.reason.rstrip('.')}. {_without_tests(attempt)}")
    if ending.outcome not in DONE:
        return ending
    # One ticket lands at a time. The lock lasts until this process ends, by when the ticket is recorded as green.
    lock = os.open(attempt.flows_files.folder / "landing.lock", os.O_CREAT | os.O_RDWR, 0o600)
    fcntl.flock(lock, fcntl.LOCK_EX)
    if not ticking.has_landed(attempt) and (refusal := _land(attempt, state, settings)):
        return refusal
    attempt.link.record(FlowPublished(attempt.flows_branch))
    _remove_its_branches(attempt)
    return ending


def _keeping_the_others_green(attempt: Attempt) -> Settings:
    until = dict.fromkeys((*attempt.settings.until, *attempt.link.green_criteria()))
    return attempt.settings.updated({"until": tuple(until)})


def _work(attempt: Attempt, settings: Settings) -> State:
    last_green = attempt.repository.find(attempt.flows_branch)
    start = last_green or attempt.spec.base
    has_a_tester = settings.proof and settings.hidden_tests is not False
    if last_green and has_a_tester and not (settings.criteria or settings.test_first):
        # An earlier ticket may have done this one's work too. The tester decides whether it has.
        settings = settings.updated({"may_change_nothing": True})
    if attempt.spec.before.to_merge:
        return conflicts.resolve(attempt, attempt.spec.before.to_merge, start, settings)
    return attempt.loop(start, (), settings)


def _without_tests(attempt: Attempt) -> str:
    if place := attempt.spec.backlog:
        again = f"loop tasks {place.path} --no-test-first"
        return f"To do it without new tests, merge what is done, then run `{again}`."
    return "If no test can show it, give the ticket `test-first = false`, and run `loop tasks` again."


def _land(attempt: Attempt, state: State, settings: Settings) -> Stop | None:
    """Put a ticket that is done on the flow's branch, or say why not."""
    repository = attempt.repository
    own = attempt.own_branch
    shared = attempt.flows_branch
    last_green = repository.find(shared)
    together = _keeping_the_others_green(attempt)
    base = last_green or attempt.spec.base
    with attempt.worktree(attempt.spec.base, suffix="-landing") as tree:
        try:
            tree.merge([shared, own] if last_green else [own])
        except Blocked:
            files = text.listed(merges.conflicted_files(tree.root))
            return _in_conflict(attempt, Stop("blocked", f"It conflicts with work that landed first, in {files}."))
        is_merged_with_others = tree.start != repository.commit(own)
        if is_merged_with_others or together != settings or attempt.is_resumed:
            # Its loop has not seen all of this: other tickets have landed, or the user has mended a conflict.
            adds_nothing = git_try(tree.root, "diff-tree", "--quiet", base, tree.start) is not None
            together = together.updated({"check": "before" if adds_nothing else "after"})
            what = f"{own} merged into {shared}"
            exemptions = state.exemptions.plus(for_findings(attempt.spec.before.accepted))
            source = Repository(tree.root)
            stop = final_check.of_a_commit(attempt, source, base, tree.start, together, what, exemptions).stop
            if stop.outcome in schedule.RED and is_merged_with_others:
                return _in_conflict(attempt, stop)
            if stop.outcome not in DONE:
                return stop
        commit = ticking.commit(attempt, tree, base, state) if attempt.spec.backlog else tree.start
        tree.publish(commit, shared)
    return None


def _in_conflict(attempt: Attempt, stop: Stop) -> Stop:
    """Have the scheduler give the ticket back to an agent. A ratchet would take a resolution back, as no gain."""
    if attempt.settings.measure:
        cure = f"Merge {attempt.flows_branch} into {attempt.own_branch}, then resume."
        return stop._replace(reason=f"{stop.reason} {cure}")
    attempt.found.conflicting = attempt.repository.commit(attempt.own_branch)
    return stop


def _remove_its_branches(attempt: Attempt) -> None:
    earlier = attempt.spec.before.to_merge
    attempt.repository.remove_branch(attempt.own_branch, earlier.commit if earlier else "")
    attempt.found.branch = attempt.flows_branch
