"""The first check of `loop tasks`."""

from collections.abc import Iterable

from untilgreen.core import CheckError, Settings, Stop, text
from untilgreen.core.done.outcome import VERIFIED
from untilgreen.core.events import Note
from untilgreen.core.flow.events import KeptGreen, PartEnded
from untilgreen.flows import final_check
from untilgreen.flows.attempt import Attempt
from untilgreen.judge import Checks, Evidence
from untilgreen.judge.check import known_failures, missing_packages


def survey(attempt: Attempt) -> Stop:
    """Find what is green already, of the tickets and of the project's own check, so that no ticket may break it."""
    tickets = attempt.spec.tickets
    projects = attempt.settings.updated({"until": attempt.node.settings.get("until", ()), "junit": None})
    # Two kinds of ticket run even if they are green now: a backlog's item, whose tick needs a commit, and a ratchet.
    rubric = {name: own for name, own in tickets.items() if own.criteria and not (own.measure or attempt.spec.backlog)}
    found = _run_each_once(attempt, [*rubric.values(), projects])
    if attempt.link.budget().out_of_time():
        return Stop("capped", "The time ran out.")
    _keep_what_passes(attempt, {command: found[command] for command in projects.until}, projects)
    green = []
    for name, own in rubric.items():
        criteria = Evidence(tuple(found[command].commands[0] for command in own.until))
        outcome = final_check.of_plain_commands(criteria).outcome
        if outcome == VERIFIED:
            attempt.link.record(PartEnded(name, "passed", outcome, "It was green at the start.", proof="none"))
            green.append(name)
    left = len(tickets) - len(green)
    if len(rubric) < len(tickets):
        return Stop("completed", f"{text.plural(left, 'ticket')} to do.")
    return Stop("completed", f"{left} of {text.plural(len(tickets), 'ticket')} red.")


def _run_each_once(attempt: Attempt, checks: list[Settings]) -> dict[str, Evidence]:
    found: dict[str, Evidence] = {}
    with attempt.worktree(attempt.spec.base) as tree:
        checkout = attempt.set_up(tree)
        cached = Checks(attempt.checker(checkout, attempt.settings), cache=attempt.check_cache)
        cache_key = cached.cache_key()
        for settings in checks:
            for command in settings.until:
                if command in found:
                    continue
                ran = attempt.checker(checkout, settings).run(command)
                found[command] = Evidence((ran,), ran.tally, results=ran.results)
                missing_packages.require_environment(tree, checkout.cwd, settings, found[command].red_output)
        every_command = tuple(evidence.commands[0] for evidence in found.values())
        cached.remember(cache_key, Evidence(every_command))
    return found


def _keep_what_passes(attempt: Attempt, found: dict[str, Evidence], settings: Settings) -> None:
    """Record the commands of the project's check that every ticket must pass, apart from their old failures."""
    tickets = attempt.spec.tickets.values()
    red = {command: evidence for command, evidence in found.items() if not evidence.green}
    unnamed = [command for command, evidence in red.items() if known_failures.start_of(evidence, settings).unnamed]
    _refuse_old_failures(tickets, red.values())
    kept = tuple(command for command in found if command not in unnamed)
    attempt.link.record(KeptGreen(kept, has_old_failures=len(unnamed) < len(red)))
    if all(own.criteria for own in tickets):
        for command, evidence in red.items():
            attempt.link.record(Note(_on_a_red_command(command, evidence, command in kept)))


def _on_a_red_command(command: str, evidence: Evidence, is_kept: bool) -> str:
    cause = f"The check of loop.toml, `{command}`, is red at the start"
    if is_kept:
        return f"{cause}. Only these tests may go on failing: {text.listed(sorted(evidence.results.failures))}"
    return f"{cause}, so it plays no part. It could be kept if it ran every test and named each failure."


def _refuse_old_failures(tickets: Iterable[Settings], red: Iterable[Evidence]) -> None:
    """Stop before a night in which each ticket would have to mend the whole suite."""
    failing = sorted(name for evidence in red for name in evidence.results.failures)
    with_no_excuse = [own for own in tickets if not (own.criteria or own.excuses_old_failures)]
    if failing and any(own.test_first or own.proof for own in with_no_excuse):
        cure = "Mend them and start again, or let them go on failing: loop resume --known-failures"
        raise CheckError(f"The project's check is red before any work, on {text.listed(failing)}. {cure}")
