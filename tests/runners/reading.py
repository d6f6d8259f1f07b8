"""Read a runner's recorded output, or run a real check, in this process."""

from pathlib import Path

from tests.checks.judging import checks_of
from untilgreen.judge.runners import Place, Reader

RECORDED = Path(__file__).with_name("recorded")


def read(output, root=Path("/shop")):
    reader = Reader(Place(root, root))
    reader.read(output)
    return reader.reading()


def check(project, command, files=None, **settings):
    for name, content in (files or {}).items():
        project.write(name, content)
    return checks_of(project, (command,), **settings).run()


def names(found):
    """The names of each outcome that has any."""
    outcomes = ("passed", "failed", "skipped", "errors", "unfinished")
    groups = {outcome: getattr(found.results, outcome) for outcome in outcomes}
    return {outcome: set(group) for outcome, group in groups.items() if group}


def known(found):
    """How much is known: the runners that reported, and whether the failures, and all tests, have names."""
    return set(found.results.reported), found.results.names_failures, found.results.names_all
