"""Suites that are not clean: failures that were there at the start, and tests that fail by chance."""

from untilgreen.core import CheckError, Settings, Tally, UsageError, listed, one_line
from untilgreen.judge.check.baseline_results import Start, file_of
from untilgreen.judge.check.checker import Evidence, Ran
from untilgreen.judge.check.results import Names, Results

_HOW_TO_NAME_FAILURES = (
    "Give other steps, such as a linter, an --until of their own, and make those green. Have the runner go on after a "
    "failure (no -x; --continue-on-collection-errors, --no-fail-fast), or pass --junit PATH."
)


def start_of(evidence: Evidence, settings: Settings) -> Start:
    red = []
    unnamed = []
    for position, ran in enumerate(evidence.commands):
        if ran.passed:
            continue
        red.append(position)
        if not _names_every_failure(ran, evidence, settings):
            unnamed.append(position)
    complete = bool(evidence.tally.runners) and evidence.tally.complete
    return Start(evidence.results, complete, tuple(red), tuple(unnamed))


def _tests_of(ran: Ran, evidence: Evidence, settings: Settings) -> tuple[Tally, Results]:
    """Give the tests of one red command. A --junit report is taken as that command's if no other command is red."""
    if settings.junit and len(evidence.red) == 1:
        return evidence.tally, evidence.results
    return ran.tally, ran.results


def _failures_of(ran: Ran, evidence: Evidence, settings: Settings) -> Names:
    """Name everything that a red command failed on. The answer is empty if some failures have no name."""
    _, results = _tests_of(ran, evidence, settings)
    was_killed = ran.exit.code is None or ran.exit.code < 0
    if was_killed or results.unfinished or not results.names_failures:
        return frozenset()
    return results.failures


def _names_every_failure(ran: Ran, evidence: Evidence, settings: Settings) -> bool:
    """Whether a red command names its failures, and the failures did not keep its other tests from running."""
    if not _failures_of(ran, evidence, settings):
        return False
    tally, results = _tests_of(ran, evidence, settings)
    if tally.complete:
        return True
    if not results.errors:
        return False
    # A file could not load. Either the runner went on, or the task is to make that file load.
    return bool(tally.ran) or results.errors == _named_by_fix(results.errors, settings)


def _named_by_fix(names: Names, settings: Settings) -> Names:
    return frozenset(name for name in names if any(part in name for part in settings.fix))


def require_named_failures(start: Start, settings: Settings) -> None:
    """Refuse --known-failures and --fix if the start does not show which failures are old."""
    if not settings.excuses_old_failures:
        return
    if start.unnamed is None:
        raise UsageError("This run's start recorded no names of tests. Start a new run with --known-failures.")
    for position in start.unnamed:
        command = settings.checks[position]
        if command not in settings.criteria:
            raise CheckError(_why_no_failure_is_known(command, start))
    for part in settings.fix:
        if not any(part in name for name in start.results.failures):
            failing = listed(sorted(start.results.failures), 10) or "none"
            raise UsageError(f"--fix {one_line(part, 60)} matches no failing test. These fail: {failing}.")


def _why_no_failure_is_known(command: str, start: Start) -> str:
    cause = f"`{one_line(command)}` is red, and not all of its failures can be named, so none can be known."
    unfinished = listed(sorted(start.results.unfinished))
    if unfinished:
        return f"{cause} {unfinished} did not finish: mend or skip the test that ends it."
    return f"{cause} {_HOW_TO_NAME_FAILURES}"


def known_failures(start: Start, settings: Settings) -> Names:
    """List the tests that may go on failing."""
    if not settings.excuses_old_failures:
        return frozenset()
    failures = start.results.failures
    return failures - _named_by_fix(failures, settings) - start.accepted


def excused(evidence: Evidence, start: Start, settings: Settings) -> Evidence:
    """Count a command as passed if it was red at the start, and fails only on known failures."""
    known = known_failures(start, settings)
    if settings.criteria:  # a ticket's work may let the tests of a later ticket load, and those fail still
        known |= _in_unloaded_files(evidence.results.failed, known & start.results.errors) - start.accepted
    commands = []
    for position, ran in enumerate(evidence.commands):
        may_be_excused = position in start.red and not ran.passed and ran.command not in settings.criteria
        commands.append(_apart_from(known, ran, evidence, settings) if may_be_excused else ran)
    return evidence._replace(commands=tuple(commands))


def _apart_from(known: Names, ran: Ran, evidence: Evidence, settings: Settings) -> Ran:
    """Judge a red command without its known failures."""
    failures = _failures_of(ran, evidence, settings)
    if failures <= known and _names_every_failure(ran, evidence, settings):
        return ran._replace(passed=True, is_excused=True)
    if failures & known:
        return ran._replace(unexcused=tuple(sorted(failures - known)))
    return ran


def _in_unloaded_files(tests: Names, unloaded: Names) -> Names:
    """Pick the tests of these files. unittest names a file that could not load as a module."""
    found = set()
    for name in tests:
        file = file_of(name)
        module = "." + file.removesuffix(".py").replace("/", ".")
        if file and any(file == error or module.endswith(f".{error}") for error in unloaded):
            found.add(name)
    return frozenset(found)


def may_be_chance(evidence: Evidence, start: Start, settings: Settings) -> bool:
    """Whether a check is red only because of tests that passed at the start."""
    known = known_failures(start, settings)
    for ran in evidence.red:
        failures = _failures_of(ran, evidence, settings) - known
        if not failures or not all(map(start.passed, failures)):
            return False
    return bool(evidence.red)
