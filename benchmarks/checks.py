"""How often the user's tests run. These are counts, so they do not depend on the machine."""

from collections.abc import Iterator

from benchmarks.measuring import Figure, repository
from tests.proof import shop
from tests.proof.shop import DOUBLES, OLD_TEST, TASK, TESTS_DOUBLE, agent, writes_test

ADDS_A_TEST = writes_test("double", "shop.double(2) == 4")


def runs_of_an_old_test(worker: list[str], tester: list[str], *options: str) -> tuple[int, int]:
    """Count the runs of a test that nobody touches, and the runs of the check."""
    with repository(files=1) as project:
        shop.make(project)
        counter = project.base / "old-runs"
        project.write(OLD_TEST, shop.source_of_test("price", f"open('{counter}', 'a').write('.')"))
        project.commit()
        ran = project.loop(TASK, *options, *agent(project, worker, tester))
        if ran.json["outcome"] != "verified":
            raise RuntimeError(f"The task was not verified: {ran}")
        return len(counter.read_text()), shop.checks(project)


def figures() -> Iterator[Figure]:
    workers = {"adds no test": DOUBLES, "adds a test": f"{DOUBLES}; {ADDS_A_TEST}"}
    for name, worker in workers.items():
        old_runs, checks = runs_of_an_old_test([worker], [TESTS_DOUBLE])
        figure = f"an untouched test in a one-round task, whose worker {name}"
        yield Figure(figure, old_runs, "runs", f"the check starts {checks} times", at_most=4)
    _, checks = runs_of_an_old_test([DOUBLES], [ADDS_A_TEST], "--best-of", "3", "--test-first")
    yield Figure("the check under --best-of 3 --test-first", checks, "runs", "one round for each try", at_most=10)
