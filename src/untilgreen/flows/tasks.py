"""Do the parts of `loop tasks`. The flow's branch only ever moves from one green commit to the next."""

import fcntl
import os

from untilgreen.core import CheckError, Settings, State, Stop, text
from untilgreen.core.done import findings
from untilgreen.core.done.exemptions import for_findings
from untilgreen.core.done.findings import Finding, Kind
from untilgreen.core.done.outcome import DONE, VERIFIED
from untilgreen.core.events import Note
from untilgreen.core.flow.events import FlowPublished, KeptGreen, PartEnded
from untilgreen.engine.ending.committing import commit_message
from untilgreen.flows import backlog, final_check
from untilgreen.flows.attempt import Attempt
from untilgreen.flows.planning import BACKLOG_COPY
from untilgreen.judge import Checks, Evidence
from untilgreen.judge.check import known_failures, missing_packages
from untilgreen.system import Repository, Worktree
from untilgreen.system.git.commands import git_text, git_try


def survey(attempt: Attempt) -> Stop:
    """Find what is green already, of the tickets and of the project's own check, so that no ticket may break it."""
    tickets = attempt.spec.tickets
    projects = attempt.settings.updated({"until": attempt.node.settings.get("until", ()), "junit": None})
    # An item's own loop finds it green, so that its tick gets a commit. A ratchet begins from a green.
    rubric = {name: own for name, own in tickets.items() if own.criteria and not (own.measure or attempt.spec.backlog)}
    found = _run_each_once(attempt, [*rubric.values(), projects])
    if attempt.link.budget().out_of_time():
        return Stop("capped", "The time ran out.")
    red = [command for command in projects.until if not _can_be_kept(found[command], projects)]
    _refuse_old_failures(next(iter(tickets.values())), [found[command] for command in red])
    attempt.link.record(KeptGreen(tuple(command for command in projects.until if command not in red)))
    for command in red:
        if all(own.criteria for own in tickets.values()):
            attempt.link.record(Note(f"The check of loop.toml, `{command}`, is red at the start, so it plays no part."))
    green = []
    for name, own in rubric.items():
        criteria = Evidence(tuple(found[command].commands[0] for command in own.until))
        outcome = final_check.of_plain_commands(criteria).outcome
        if outcome == VERIFIED:
            attempt.link.record(PartEnded(name, "passed", outcome, "It was green at the start.", proof="none"))
            green.append(name)
    if len(rubric) < len(tickets):
        return Stop("completed", f"{text.plural(len(tickets) - len(green), 'ticket')} to do.")
    return Stop("completed", f"{len(tickets) - len(green)} of {text.plural(len(tickets), 'ticket')} red.")


def _run_each_once(attempt: Attempt, checks: list[Settings]) -> dict[str, Evidence]:
    found: dict[str, Evidence] = {}
    with attempt.worktree(attempt.spec.base) as tree:
        checkout = attempt.set_up(tree)
        cached = Checks(attempt.checker(checkout, attempt.settings), cache=attempt.check_cache)
        cache_key = cached.cache_key()
        for settings in checks:
            for command in (command for command in settings.until if command not in found):
                ran = attempt.checker(checkout, settings).run(command)
                found[command] = Evidence((ran,), ran.tally, results=ran.results)
                missing_packages.require_environment(tree, checkout.cwd, settings, found[command].red_output)
        every_command = tuple(evidence.commands[0] for evidence in found.values())
        cached.remember(cache_key, Evidence(every_command))
    return found


def _can_be_kept(evidence: Evidence, settings: Settings) -> bool:
    """Whether a command is green, or red only on failures that are to be excused."""
    return evidence.green or (settings.excuses_old_failures and not known_failures.start_of(evidence, settings).unnamed)


def _refuse_old_failures(first: Settings, red: list[Evidence]) -> None:
    """Stop before a night in which each ticket would have to mend the whole suite."""
    failing = sorted(name for evidence in red for name in evidence.results.failures)
    if failing and (first.test_first or first.proof) and not (first.criteria or first.excuses_old_failures):
        cure = "Mend them and start again, or let them go on failing: loop resume --known-failures"
        raise CheckError(f"The project's check is red before any work, on {text.listed(failing)}. {cure}")


def _keeping_the_others_green(attempt: Attempt) -> Settings:
    until = dict.fromkeys((*attempt.settings.until, *attempt.link.green_criteria()))
    return attempt.settings.updated({"until": tuple(until)})


def ticket(attempt: Attempt) -> Stop:
    settings = _keeping_the_others_green(attempt)
    state = attempt.loop(attempt.repository.find(attempt.flows_branch) or attempt.spec.base, (), settings)
    ending = state.ending
    place = attempt.spec.backlog
    if place:
        _take_back_the_agents_ticks(attempt, place.path)
    if ending.outcome == "blocked" and ending.decided_by == "agent" and state.is_writing_tests:
        return ending._replace(reason=f"{ending.reason.rstrip('.')}. {_without_tests(attempt)}")
    if ending.outcome not in DONE:
        return ending
    if place and state.files_changed == (place.path,) and state.proof != "metric":
        nothing_done = findings.reason([Finding(Kind.NO_CHANGE)])
        return Stop("stuck", f"{nothing_done} Its edit to {place.path} does not count.", "check")
    # One ticket lands at a time. The lock lasts until this process ends, by when the ticket is recorded as green.
    lock = os.open(attempt.flows_files.folder / "landing.lock", os.O_CREAT | os.O_RDWR, 0o600)
    fcntl.flock(lock, fcntl.LOCK_EX)
    if not _is_ticked(attempt) and (refusal := _land(attempt, state, settings)):
        return refusal
    attempt.link.record(FlowPublished(attempt.flows_branch))
    return ending


def _without_tests(attempt: Attempt) -> str:
    if place := attempt.spec.backlog:
        again = f"loop tasks {place.path} --no-test-first"
        return f"To do it without new tests, merge what is done, then run `{again}`."
    return "If no test can show it, give the ticket `test-first = false`, and run `loop tasks` again."


def _land(attempt: Attempt, state: State, settings: Settings) -> Stop | None:
    """Put a verified ticket on the flow's branch, or say why not."""
    repository = attempt.repository
    own = attempt.own_branch
    shared = attempt.flows_branch
    last_green = repository.find(shared)
    together = _keeping_the_others_green(attempt)
    base = last_green or attempt.spec.base
    with attempt.worktree(attempt.spec.base, [shared, own] if last_green else [own], suffix="-landing") as tree:
        if tree.start != repository.commit(own) or together != settings or attempt.is_resumed:
            # Its loop has not seen all of this: other tickets have landed, or the user has mended a conflict.
            adds_nothing = git_try(tree.root, "diff-tree", "--quiet", base, tree.start) is not None
            together = together.updated({"check": "before" if adds_nothing else "after"})
            what = f"{own} merged into {shared}"
            exemptions = state.exemptions.plus(for_findings(attempt.spec.before.accepted))
            source = Repository(tree.root)
            judged = final_check.of_a_commit(attempt, source, base, tree.start, together, what, exemptions)
            if judged.stop.outcome not in DONE:
                return judged.stop
        tree.publish(_with_the_tick(attempt, tree, base, state) if attempt.spec.backlog else tree.start, shared)
    return None


# The backlog's file


def _landed_backlog(attempt: Attempt, path: str) -> tuple[bytes, backlog.Item | None]:
    """Read the backlog as the flow's branch has it, and find this item there."""
    landed = attempt.repository.read(attempt.flows_branch, path)
    data = (attempt.flows_files.folder / BACKLOG_COPY).read_bytes() if landed is None else landed
    return data, backlog.read(data, path).get(attempt.node.box)


def _is_ticked(attempt: Attempt) -> bool:
    """Whether the item has landed already, just before a kill."""
    if not (attempt.spec.backlog and attempt.is_resumed):
        return False
    _, item = _landed_backlog(attempt, attempt.spec.backlog.path)
    landing = f"--grep=Run: {attempt.spec.before.attempt}$"
    has_landed = git_try(attempt.repository.root, "rev-list", landing, f"{attempt.spec.base}..{attempt.flows_branch}")
    return bool(has_landed) and not (item and item.ticks)


def _with_the_tick(attempt: Attempt, tree: Worktree, parent: str, state: State) -> str:
    """Make the item's one commit: all of its work, and its tick."""
    assert attempt.spec.backlog
    path = attempt.spec.backlog.path
    data, item = _landed_backlog(attempt, path)
    if not item:
        attempt.link.record(Note(f"[{attempt.node.name}] warning: {path} no longer has this item, so none is ticked"))
    content = backlog.ticked(data, path, item) if item else data
    return tree.commit_with(path, content, parent, commit_message(state, state.ending.outcome, attempt.node.text))


def _take_back_the_agents_ticks(attempt: Attempt, path: str) -> None:
    repository, own = attempt.repository, attempt.own_branch
    fork = git_text(repository.root, "merge-base", own, repository.find(attempt.flows_branch) or attempt.spec.base)
    if (original := repository.read(fork, path)) != repository.read(own, path):
        with attempt.worktree(repository.commit(own), suffix="-backlog") as tree:
            tree.publish(tree.commit_with(path, original, tree.start, f"Take back the agent's edit to {path}\n"), own)
        attempt.link.record(Note(f"[{attempt.node.name}] The agent's edit to {path} is left out: the loop ticks."))
