"""Following the check must take time in proportion to the size of the project."""

import time
from collections.abc import Iterator

from benchmarks.measuring import Figure, ratio, repository
from tests.checks.judging import checks_of
from untilgreen.core import Baseline
from untilgreen.judge import watched_edits


def seconds_to_follow(modules: int) -> float:
    """Each module has a test and a data file. All the data is edited, so the whole project has to be searched."""
    with repository(1) as project:
        for number in range(modules):
            project.write(f"src/module_{number}.py", f"import module_{number // 2}\n" + "value = 'text'\n" * 40)
            project.write(f"tests/test_{number}.py", f"import module_{number}\nopen('rows/{number}.csv')\n")
            project.write(f"rows/{number}.csv", "1\n")
        files = checks_of(project).files
        files.snapshots.prepare()
        baseline = Baseline(originals=files.snapshots.take())
        for number in range(modules):
            project.write(f"rows/{number}.csv", "edited\n")
        tree = files.snapshots.take()

        started = time.process_time()
        edits = watched_edits(files, baseline, [tree])
        seconds = time.process_time() - started
    if len(edits.changed) != modules:
        raise RuntimeError(f"Only {len(edits.changed)} of {modules} data files were found to be part of the check.")
    return seconds


def figures() -> Iterator[Figure]:
    small = seconds_to_follow(1000)
    large = seconds_to_follow(4000)
    yield ratio("following the check in 12,000 files, against 3,000", large, small, at_most=6)
