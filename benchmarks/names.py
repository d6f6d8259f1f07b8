"""What naming every test costs: in processor time beside pytest's own, and in memory."""

import resource
import sys
from collections.abc import Callable, Iterator

from benchmarks.measuring import Figure, in_turns, ratio, repository, seconds
from tests.checks.judging import verifier_of
from tests.support import Project

PYTEST = "python -m pytest -p no:cacheprovider --disable-plugin-autoload"
# In a process of its own, so that the peak is that of reading the names.
MEMORY = f"""
import resource, sys
from pathlib import Path
from untilgreen.core import Settings
from untilgreen.system import Checkout
from untilgreen.verify import Checker
assert len(Checker(Checkout(Path.cwd()), Settings()).run({PYTEST!r}).results.passed) == 50_000
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
"""


def write_tests(project: Project, count: int) -> None:
    tests = "".join(f"def test_that_the_cart_adds_item_{number}(): pass\n" for number in range(100))
    for number in range(count // 100):
        project.write(f"suite/test_part_{number}.py", tests)
    project.write("pytest.ini", "[pytest]\ntestpaths = suite\n")


def processor_time(action: Callable[[], object]) -> float:
    """Ours and our children's, which a busy machine changes less than it does the clock."""

    def so_far() -> float:
        return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))

    before = so_far()
    action()
    return so_far() - before


def figures() -> Iterator[Figure]:
    with repository(1) as project:
        write_tests(project, 5000)
        verifier = verifier_of(project, (PYTEST,))

        def named() -> None:
            if len(verifier.check().results.passed) != 5000:
                raise RuntimeError("The tests were not all named.")

        ours, bare = in_turns(
            7, lambda: processor_time(named), lambda: processor_time(lambda: seconds(project, "sh", "-c", PYTEST))
        )
        yield ratio("5,000 tests named, against pytest alone", ours, bare, at_most=1.05)
        write_tests(project, 50_000)
        ran = project.run(sys.executable, "-c", MEMORY)
        yield Figure("memory, with 50,000 tests named", float(ran.out), "MB", "our process at its peak", at_most=100)
