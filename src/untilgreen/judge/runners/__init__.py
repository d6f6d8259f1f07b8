"""Find out which tests did what: from the runners' own reports where they can be asked, else from their output.

Each runner is one module, and one line of RUNNERS.
"""

from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from untilgreen.core import Tally
from untilgreen.judge.check.results import Results
from untilgreen.judge.runners import (
    cargo,
    go,
    jest,
    loop_verify,
    mocha,
    nextest,
    node_test,
    probe_reports,
    pytest,
    turbo,
    unittest,
    vitest,
)
from untilgreen.judge.runners.output_parser import Runner
from untilgreen.judge.runners.results_builder import Place, Reading, total

# What a runner quotes of its tests' output is hidden from those below it.
RUNNERS: list[type[Runner]] = [
    pytest.Pytest,
    nextest.Nextest,
    unittest.Unittest,
    jest.Jest,
    vitest.Vitest,
    node_test.NodeTest,
    mocha.Mocha,
    go.Go,
    cargo.Cargo,
    loop_verify.LoopVerify,
    turbo.Turbo,
]


class Reader:
    """Follows one command. `folder` is where its runners leave their reports."""

    def __init__(self, place: Place, folder: Path | None = None) -> None:
        self._place, self._folder = place, folder
        self._runners = [runner(place) for runner in RUNNERS]

    def environment(self, env: Mapping[str, str], check_text: str) -> dict[str, str]:
        """Add the request for reports to the command's environment."""
        own = probe_reports.without_request(env)
        options = {name: value for runner in RUNNERS for name, value in runner.options(own).items()}
        return probe_reports.with_request(own, self._folder, options, check_text) if self._folder else own

    def read(self, block: str) -> None:
        """Take whole lines of the output, already free of colour codes."""
        for runner in self._runners:
            runner.read(block)
            block = runner.unquoted(block)

    def reading(self, exited_0: bool = False) -> Reading:
        reports = sorted(self._folder.glob("report.*")) if self._folder else []
        readings = (self._of(runner, reports, exited_0) for runner in self._runners)
        return total(found for found in readings if found != Reading())

    def _of(self, runner: Runner, reports: list[Path], exited_0: bool) -> Reading:
        own = [path for path in reports if path.name.startswith(probe_reports.report_prefix(runner.name))]
        printed = runner.reading()
        if not own:
            return printed
        runs = [runner.from_report(path) or probe_reports.read_report(runner.name, path, self._place) for path in own]
        reported = total(runs)
        has_unreported_runs = runner.sheet.runs > len(own) and not runner.has_quoted
        if has_unreported_runs and reported.tally.complete and not (self._folder and (self._folder / "loud").exists()):
            reported = total([reported, _beyond(reported, printed)])
        return _with_retries(reported, runs) if exited_0 and len(runs) > 1 else reported


def _with_retries(whole: Reading, runs: list[Reading]) -> Reading:
    """Count a test as passed if a green command ran it again and it passed, as in `pytest || pytest --lf`."""
    tally, results = whole
    retried = results.failed.intersection(name for run in runs for name in run.results.passed)
    attempts = sum(len(run.results.failed & retried) for run in runs)
    results = replace(results, passed=results.passed | retried, failed=results.failed - retried, retried=retried)
    return Reading(replace(tally, ran=tally.ran - attempts, failed=tally.failed - attempts), results)


def _beyond(reported: Reading, printed: Reading) -> Reading:
    """Count the runs that the request did not reach. Nothing is named by them, since any code can print a name."""
    seen, said = reported.tally, printed.tally
    ran, skipped, failed = (max(0, getattr(said, key) - getattr(seen, key)) for key in ("ran", "skipped", "failed"))
    results = Results(names_failures=not failed, names_all=not (ran or skipped or failed))
    return Reading(replace(said, ran=ran, skipped=skipped, failed=failed), results)
