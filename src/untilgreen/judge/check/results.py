"""The outcome of each test in one run of a check."""

from collections.abc import Iterable

from msgspec import Struct

Names = frozenset[str]


class Results(Struct, frozen=True):
    """A name is the same in every checkout and every run, and starts with `PATH::` if the runner names the file."""

    passed: Names = frozenset()
    failed: Names = frozenset()
    skipped: Names = frozenset()
    errors: Names = frozenset()  # failures outside any test: a file or a package that could not load, a hook
    inline: Names = frozenset()  # the tests that live in the product's files, as doctests do
    reported: frozenset[str] = frozenset()  # the runners whose own report was read, and not just their output
    names_failures: bool = True  # every failure that the runners counted is named here
    names_all: bool = True  # every counted test is named here, whatever its outcome
    cached: Names = frozenset()  # test tasks that a monorepo tool took from its cache, such as `web:test`
    unfinished: Names = frozenset()  # runners, programs and reports that broke off, so that tests are unaccounted for
    mute: Names = frozenset()  # Go packages whose output names no passing test
    retried: Names = frozenset()  # tests that failed, and passed when the check's own script ran them again

    @property
    def failures(self) -> Names:
        return self.failed | self.errors

    @property
    def tests(self) -> Names:
        return self.passed | self.failed | self.skipped


def together(parts: Iterable[Results]) -> Results:
    """Add up the results of several runners or commands. A test that failed in any part has failed."""
    found = list(parts)

    def union(field: str) -> Names:
        return frozenset().union(*(getattr(part, field) for part in found))

    failed = union("failed")
    passed = union("passed") - failed
    skipped = union("skipped") - passed - failed
    names_failures = all(part.names_failures for part in found)
    names_all = all(part.names_all for part in found)
    return Results(
        passed=passed,
        failed=failed,
        skipped=skipped,
        errors=union("errors"),
        inline=union("inline"),
        reported=union("reported"),
        names_failures=names_failures,
        names_all=names_all,
        cached=union("cached"),
        unfinished=union("unfinished"),
        mute=union("mute"),
        retried=union("retried"),
    )
