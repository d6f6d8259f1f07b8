"""Collect test results: from a runner's own report where a probe can provide one, and otherwise from its output.

Each runner is one module, and one line of RUNNERS.
"""

from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from untilgreen.core import Tally
from untilgreen.judge.check.results import Results
from untilgreen.judge.runners import (
    bun,
    cargo,
    go,
    jest,
    loop_verify,
    mocha,
    nextest,
    node_test,
    nx,
    playwright,
    probe_reports,
    pytest,
    turbo,
    unittest,
    vitest,
)
from untilgreen.judge.runners.output_parser import OutputParser
from untilgreen.judge.runners.results_builder import Place, Reading, total

# Order matters: test output that one runner quotes is not shown to the parsers below it.
RUNNERS: list[type[OutputParser]] = [
    pytest.Pytest,
    nextest.Nextest,
    unittest.Unittest,
    jest.Jest,
    vitest.Vitest,
    node_test.NodeTest,
    mocha.Mocha,
    playwright.Playwright,
    bun.Bun,
    go.Go,
    cargo.Cargo,
    loop_verify.LoopVerify,
    turbo.Turbo,
    nx.Nx,
]


class Reader:
    """Collects the test results of one command. `folder` is where the command's runners write their reports."""

    def __init__(self, place: Place, folder: Path | None = None) -> None:
        self._place = place
        self._folder = folder
        self._parsers = [parser_class(place) for parser_class in RUNNERS]

    def environment(self, env: Mapping[str, str], check_text: str) -> dict[str, str]:
        """Add the request for reports to the command's environment."""
        original = probe_reports.without_request(env)
        if self._folder is None:
            return original
        options: dict[str, str] = {}
        for parser in self._parsers:
            options.update(parser.options(original))
        return probe_reports.with_request(original, self._folder, options, check_text)

    def read(self, block: str) -> None:
        """Parse whole lines of the output, already free of colour codes."""
        for parser in self._parsers:
            parser.read(block)
            block = parser.without_quoted_output(block)

    def reading(self, exited_0: bool = False) -> Reading:
        reports = sorted(self._folder.glob("report.*")) if self._folder else []
        readings = [self._reading_of(parser, reports, exited_0) for parser in self._parsers]
        return total(reading for reading in readings if reading != Reading())

    def _reading_of(self, parser: OutputParser, all_reports: list[Path], exited_0: bool) -> Reading:
        prefix = probe_reports.report_prefix(parser.name)
        reports = [path for path in all_reports if path.name.startswith(prefix)]
        if not reports and self._was_started_by_a_test(parser):
            return Reading()
        printed = parser.attempts()
        runs = [self._read_report(parser, path) for path in reports] or printed
        reading = total(runs)
        if reports and reading.tally.complete and self._printed_more_runs(parser, len(reports)):
            reading = total([reading, _unreported(reading.tally, total(printed).tally)])
        if exited_0 and len(runs) > 1:
            return _with_retries(reading, runs)
        return reading

    def _read_report(self, parser: OutputParser, path: Path) -> Reading:
        return parser.from_report(path) or probe_reports.read_report(parser.name, path, self._place)

    @property
    def _tests_print_freely(self) -> bool:
        return self._folder is not None and probe_reports.has_uncaptured_output(self._folder)

    def _was_started_by_a_test(self, parser: OutputParser) -> bool:
        """Whether a test started this runner, which wrote no report.

        Another Python runner has reported, so the request reaches Python. Only a test would not have passed it on.
        """
        return self._tests_print_freely and isinstance(parser, pytest.Pytest | unittest.Unittest)

    def _printed_more_runs(self, parser: OutputParser, reported_runs: int) -> bool:
        """Whether the output shows runs that wrote no report, and that a test cannot have printed."""
        if parser.has_quoted or self._tests_print_freely:
            return False
        return parser.builder.runs > reported_runs


def _with_retries(whole: Reading, runs: list[Reading]) -> Reading:
    """Count a failed test as passed if it passed in another run of a green command, as in `pytest || pytest --lf`."""
    tally, results = whole
    retried = results.failed.intersection(name for run in runs for name in run.results.passed)
    failed_attempts = sum(len(run.results.failed & retried) for run in runs)
    tally = replace(tally, ran=tally.ran - failed_attempts, failed=tally.failed - failed_attempts)
    results = replace(results, passed=results.passed | retried, failed=results.failed - retried, retried=retried)
    return Reading(tally, results)


def _unreported(reported: Tally, printed: Tally) -> Reading:
    """Count the tests of runs that wrote no report. Their names are not used, since any code can print a name."""
    ran = max(0, printed.ran - reported.ran)
    skipped = max(0, printed.skipped - reported.skipped)
    failed = max(0, printed.failed - reported.failed)
    results = Results(names_failures=not failed, names_all=not (ran or skipped or failed))
    return Reading(replace(printed, ran=ran, skipped=skipped, failed=failed), results)
