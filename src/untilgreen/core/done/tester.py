"""What the tester has contributed to a run: its tests, and its answer.

The tester is a fresh context that is called after the first green. engine/methods/tester.py calls it, and
judge/stages/hidden_tests.py judges the work with what is recorded here.
"""

from typing import ClassVar, Literal

from msgspec import Struct

from untilgreen.core.options.settings import Texts
from untilgreen.core.records import Entries


class Claim(Struct, frozen=True):
    """What an agent says about one test."""

    free_text: ClassVar[Texts] = ("test", "text")
    test: str  # any part of the test's name
    text: str  # why the test is wrong, or the words of the task that change what it expects


class Answer(Struct, frozen=True, omit_defaults=True):
    free_text: ClassVar[Texts] = ("reasons", "wrong_tests", "confirmations", "failure")
    tree: str  # the work that the tester was shown
    opinion: Literal["approve", "reject"] | None = None
    reasons: str = ""
    wrong_tests: tuple[Claim, ...] = ()  # existing tests that contradict the task
    confirmations: tuple[Claim, ...] = ()  # changed expectations; each quotation was found in the task
    test_versions: Entries = {}  # the edited old tests as the tester left them; the confirmations hold for these only
    failure: str = ""  # why there is no answer, if the calls failed


class HiddenTests(Struct, frozen=True, omit_defaults=True):
    """The tester's tests, once they have proved sound. They are frozen from then on."""

    files: Texts = ()
    names: Texts = ()  # as far as the runner names them
    found: Texts = ()  # the tests that failed on the work when they first ran
    were_red: bool = False  # they turned the check red, whether or not the failures have names
    tests_before: int = 0  # how many tests ran without them
    versions_before: Entries = {}  # of their files, so that they can be taken back


class Tester(Struct):
    answer: Answer | None = None
    is_outdated: bool = False  # the work or the task has changed since the answer
    tests: HiddenTests = HiddenTests()
    is_replaced_by_the_user: bool = False  # the user has accepted the work in the tester's place
