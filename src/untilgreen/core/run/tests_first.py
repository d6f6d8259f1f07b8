"""How the tests of --test-first and --hidden-tests stand."""

from msgspec import Struct

from untilgreen.core.records import Entries


class TestsFirst(Struct):
    remark: str = ""  # with which the person has sent the latest draft back to its writer
    hidden: Entries = {}  # the hidden tests, until they join the work
    awaits_hiding: bool = False
    hidden_passed: bool | None = None  # None until they have run
    were_shown: bool = False  # they failed, and the run has stopped to show them to the person

    @property
    def have_failed(self) -> bool:
        """Whether hidden tests have failed, and have not joined the work yet."""
        return bool(self.hidden) and self.hidden_passed is False

    @property
    def awaits_revealing(self) -> bool:
        return bool(self.hidden) and bool(self.hidden_passed or self.were_shown)

    @property
    def unseen(self) -> set[str]:
        """The hidden tests that no diff, report or restored tree may show, because they have not run."""
        return set(self.hidden) if self.hidden_passed is None else set()
