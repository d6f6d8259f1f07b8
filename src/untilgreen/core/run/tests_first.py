"""How the tests of --test-first stand."""

from msgspec import Struct

from untilgreen.core.options.settings import Texts
from untilgreen.core.records import Entries


class TestsFirst(Struct):
    remark: str = ""  # with which the person has sent the latest draft back to its writer
    changed_tests: Texts = ()  # the old tests whose expectation the writer has changed
    changed_test_files: Texts = ()
    sealed: Entries = {}  # hidden tests that 0.1.0 wrote before the work, until they join it

    @property
    def unseen(self) -> set[str]:
        return set(self.sealed)
