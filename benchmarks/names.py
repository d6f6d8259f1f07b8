"""What naming every test costs: in processor time beside pytest's own, and in memory."""

import os
import sys
from collections.abc import Callable, Iterator

from benchmarks.measuring import Figure, ratio, repository
from tests.checks.judging import checks_of
from tests.support import Project
from untilgreen.system import Command, adopt_orphans, shell

PYTEST = "python -m pytest -p no:cacheprovider --disable-plugin-autoload"
# In a process of its own, so that the peak is that of reading the names.
MEMORY = f"""
import resource, sys
from pathlib import Path
from untilgreen.core import Settings
from untilgreen.system import Checkout, unconfined
from untilgreen.judge import Checker
assert len(Checker(Checkout(Path.cwd(), policy_for=unconfined), Settings()).run({PYTEST!r}).results.passed) == 50_000
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
"""


def write_tests(project: Project, count: int) -> None:
    tests = "".join(f"def test_that_the_cart_adds_item_{number}(): pass\n" for number in range(100))
    for number in range(count // 100):
        project.write(f"suite/test_part_{number}.py", tests)
    project.write("pytest.ini", "[pytest]\ntestpaths = suite\n")


def side_by_side(*actions: Callable[[], object]) -> list[float]:
    """The processor time of each, with its children's. They share one core, so that a busy machine slows all alike."""
    pids = []
    for action in actions:
        if not (pid := os.fork()):
            os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
            adopt_orphans()  # as a run does
            action()
            os._exit(0)
        pids.append(pid)
    ended = [os.wait4(pid, 0) for pid in pids]
    if any(status for _, status, _ in ended):
        raise RuntimeError("One side failed.")
    return [usage.ru_utime + usage.ru_stime for _, _, usage in ended]


def figures() -> Iterator[Figure]:
    with repository(1) as project:
        write_tests(project, 5000)
        checks = checks_of(project, (PYTEST,))

        def named() -> None:
            if len(checks.run().results.passed) != 5000:
                raise RuntimeError("The tests were not all named.")

        def bare() -> None:
            """Run pytest as any command is run, with no request for a report and nobody reading its output."""
            if checks.checkout.spawn(Command(shell(PYTEST), 600), len).code != 0:
                raise RuntimeError("pytest failed.")

        bare()  # compiles the tests
        pairs = sorted((side_by_side(named, bare) for _ in range(5)), key=lambda pair: pair[0] / pair[1])
        yield ratio("5,000 tests named, against the same run unnamed", *pairs[2], at_most=1.05)
        write_tests(project, 50_000)
        ran = project.run(sys.executable, "-c", MEMORY)
        yield Figure("memory, with 50,000 tests named", float(ran.out), "MB", "our process at its peak", at_most=100)
