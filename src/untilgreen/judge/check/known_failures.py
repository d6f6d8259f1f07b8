"""Suites that are not clean: failures that were there at the start, and tests that fail by chance."""

from untilgreen.core import CheckError, Settings, UsageError, listed, one_line
from untilgreen.judge.check.baseline_results import Start, file_of
from untilgreen.judge.check.checker import Evidence, Ran
from untilgreen.judge.check.results import Names, Results


def start_of(evidence: Evidence, settings: Settings) -> Start:
    red = [at for at, ran in enumerate(evidence.commands) if not ran.passed]
    unnamed = [at for at in red if not _hides_nothing(evidence.commands[at], evidence, settings)]
    complete = bool(evidence.tally.runners) and evidence.tally.complete
    return Start(evidence.results, complete, tuple(red), tuple(unnamed))


def _results(ran: Ran, evidence: Evidence, settings: Settings) -> Results:
    """Tell one command's results. Nothing says which command wrote a --junit report, unless only one is red."""
    return evidence.results if settings.junit and len(evidence.red) == 1 else ran.results


def _failures(ran: Ran, evidence: Evidence, settings: Settings) -> Names:
    """Name all that a red command failed on, or nothing."""
    results = _results(ran, evidence, settings)
    was_cut = ran.exit.code is None or ran.exit.code < 0 or results.unfinished
    return results.failures if results.names_failures and not was_cut else frozenset()


def _hides_nothing(ran: Ran, evidence: Evidence, settings: Settings) -> bool:
    """Whether a red command names its failures, and they did not keep its other tests from running."""
    results = _results(ran, evidence, settings)
    tally = evidence.tally if results is evidence.results else ran.tally
    stopped_at_the_task = results.errors == _to_fix(results.errors, settings)
    went_on = tally.complete or (results.errors and (tally.ran or stopped_at_the_task))
    return bool(_failures(ran, evidence, settings) and went_on)


def _to_fix(names: Names, settings: Settings) -> Names:
    return frozenset(name for name in names if any(part in name for part in settings.fix))


def require_named_failures(start: Start, settings: Settings) -> None:
    """Refuse --known-failures and --fix where they could not be held to."""
    if not settings.excuses_old_failures:
        return
    if start.unnamed is None:
        raise UsageError("This run's start recorded no names of tests. Start a new run with --known-failures.")
    for command in (settings.checks[at] for at in start.unnamed if settings.checks[at] not in settings.criteria):
        cause = f"`{one_line(command)}` is red, and not all of its failures can be named, so none can be known."
        if broken_off := listed(sorted(start.results.unfinished)):
            raise CheckError(f"{cause} {broken_off} did not finish: mend or skip the test that ends it.")
        cure = "Give other steps, such as a linter, an --until of their own, and make those green. Have the runner "
        cure += "go on after a failure (no -x; --continue-on-collection-errors, --no-fail-fast), or pass --junit PATH."
        raise CheckError(f"{cause} {cure}")
    for part in settings.fix:
        if not any(part in name for name in start.results.failures):
            failing = listed(sorted(start.results.failures), 10) or "none"
            raise UsageError(f"--fix {one_line(part, 60)} matches no failing test. These fail: {failing}.")


def known_failures(start: Start, settings: Settings) -> Names:
    failures = start.results.failures if settings.excuses_old_failures else frozenset()
    return failures - _to_fix(failures, settings) - start.accepted


def excused(evidence: Evidence, start: Start, settings: Settings) -> Evidence:
    """Count as passed each command that was red at the start, and fails on known failures alone."""
    known, commands = known_failures(start, settings), list(evidence.commands)
    for at in (at for at in start.red if known and at < len(commands)):
        ran = commands[at]
        is_known = _hides_nothing(ran, evidence, settings) and _failures(ran, evidence, settings) <= known
        if is_known and ran.command not in settings.criteria:
            commands[at] = ran._replace(passed=True)
    return evidence._replace(commands=tuple(commands))


def forbidden_failures(evidence: Evidence, start: Start, settings: Settings) -> Names:
    """List the failures that count even where the check exits 0. Its script may tolerate old ones on purpose."""
    failures = evidence.results.failures
    if settings.excuses_old_failures:
        return failures - known_failures(start, settings)
    new_files = set(map(file_of, start.accepted)) - {""}
    written_first = {name for name in failures - start.results.failures if file_of(name) in new_files}
    return (failures & (start.results.passed | start.accepted)) | written_first


def may_be_chance(evidence: Evidence, start: Start, settings: Settings) -> bool:
    """Whether a check is red only on tests that passed at the start."""
    known = known_failures(start, settings)
    failures = [_failures(ran, evidence, settings) - known for ran in evidence.red]
    return bool(failures) and all(names and all(map(start.passed, names)) for names in failures)
