"""Proof that the tests ran: add up the runners' closing lines, and compare them with the baseline's."""

import re
from collections.abc import Iterable
from pathlib import Path

from untilgreen.core.records import Tally

QUOTED = "  | "  # `loop verify` quotes output behind this, and states the counts itself
_PREFIX = r"^(?:[\w@./:\[\] -]{1,80}?[:\]] )?"  # monorepo tools put the package's name first
_PYTEST_WORDS = "x?passed|x?failed|skipped|deselected|errors?|warnings?"
# A word to look for cheaply, and the closing line; group 1 holds the counts.
_CLOSING_LINES = {
    "pytest": (" in ", rf"=* ?(\d+ (?:{_PYTEST_WORDS})(?:, \d+ [a-z ]+)*|no tests ran) in [\d.]+s\b"),
    "unittest": ("Ran ", r"(Ran \d+ tests?) in [\d.]+s$|(?:OK|FAILED|NO TESTS RAN)( \([a-z =\d,]+\))$"),
    "jest": ("Tests:", r"Tests: +((?:\d+ \w+, )*\d+ total)"),
    "vitest": ("Tests  ", r" +Tests  ((?:\d+ [a-z ]+(?:\| )?){1,6}\(\d+\)|no tests)"),
    "node:test": (" pass | fail | skipped | todo ", r"(?:#|\u2139) ((?:pass|fail|skipped|todo) \d+)$"),
    "cargo": ("test result: ", r"test result: \w+\. (\d+ passed; \d+ failed; \d+ ignored)"),
    "loop verify": ("[tests: ", r"\S.*\[tests: (\d+ passed, \d+ failed, \d+ skipped)(?:, incomplete)?\]$"),
}
_INCOMPLETE = (
    *("error during collection", "errors during collection", "!! stopping after", "SUBFAIL", "_FailedTest"),
    *("Test suite failed to run", "Failed Suites", "could not compile", ", incomplete]", "outcomes.Exit"),
)
# node:test counts a file that reported no test, because it crashed or exited early, as one test.
_WHOLE_FILE = r"(?:(not )?ok \d+ - \S+\.[cm]?[jt]s$|(?:\u2714|(\u2716)) \S+\.[cm]?[jt]s \([\d.]+ms\)$)"
# How a product's code can leave a test, as lines of a diff. `#[ignore]` counts only above a line that was there.
_WAYS_OUT = r"SkipTest|pytest(?:\.| import .*)(?:importorskip|skip|xfail|exit)\b|#\[ignore(?=.*\n )"
_NODE_WAY_OUT = r"|process\.exit\(0?\)"
_PASSED, _FAILED = ("passed", "pass", "xpassed"), ("failed", "fail")
_SKIPPED = ("skipped", "ignored", "todo", "xfailed", "expected")


class TallyReader:
    """Takes blocks of whole lines, already free of colour codes."""

    def __init__(self) -> None:
        self._sum = Tally()
        self._lines = 0
        self._complete = True
        self._captured = False
        self._empty_files = self._broken_files = 0

    def read(self, block: str) -> None:
        self._complete = self._complete and not any(sign in block for sign in _INCOMPLETE)
        self._captured = self._captured or "- Captured std" in block
        if any(sign in block for sign in ("ok ", "\u2714", "\u2716")):
            failed = [any(marks) for marks in re.findall(_PREFIX + _WHOLE_FILE, block, re.M)]
            self._empty_files += failed.count(False)
            self._broken_files += failed.count(True)
        for runner, (words, pattern) in _CLOSING_LINES.items():
            if any(word in block for word in words.split("|")):
                for found in re.finditer(f"{_PREFIX}(?:{pattern})", block, re.M):
                    self._sum = total([self._sum, _counted(runner, found[found.lastindex or 0])])
                    self._lines += 1

    def tally(self) -> Tally:
        # A failing test's captured output may hold the closing line of a runner that the test started.
        doubtful = self._captured and self._lines > 1
        runners, ran, skipped, failed, _ = self._sum
        if "node:test" in runners:
            empty, broken = self._empty_files, self._broken_files
            ran, skipped = ran - empty - broken, skipped + empty
        return Tally(list(runners), max(0, ran), skipped, failed, self._complete and not doubtful)


def _counted(runner: str, counts: str) -> Tally:
    if runner == "unittest":
        if counts.startswith("Ran"):
            return Tally([runner], ran=int(counts.split()[1]))
        said = {name.strip(): int(number) for name, number in re.findall(r"([a-z ]+)=(\d+)", counts)}
        skipped = said.get("skipped", 0)  # "Ran" includes them
        return Tally([], -skipped, skipped, said.get("failures", 0) + said.get("errors", 0))
    if runner == "node:test":
        counts = " ".join(reversed(counts.split()))
    pairs = re.findall(r"(\d+) ([a-z]+)", counts)
    passed, failed, skipped, errors = (
        sum(int(number) for number, word in pairs if word in words)
        for words in (_PASSED, _FAILED, _SKIPPED, ("error", "errors"))
    )
    return Tally([runner], passed + failed, skipped, failed + errors)


def total(tallies: Iterable[Tally]) -> Tally:
    parts = list(tallies)
    return Tally(
        sorted({runner for part in parts for runner in part.runners}),
        sum(part.ran for part in parts),
        sum(part.skipped for part in parts),
        sum(part.failed for part in parts),
        all(part.complete for part in parts),
    )


def stated(tally: Tally) -> str:
    """The closing line of one criterion of `loop verify`."""
    counts = f"{max(0, tally.ran - tally.failed)} passed, {tally.failed} failed, {tally.skipped} skipped"
    return f"[tests: {counts}{'' if tally.complete else ', incomplete'}]" if tally.runners else ""


def from_junit(path: Path) -> Tally | None:
    from xml.etree import ElementTree

    ran = skipped = failed = 0
    complete = True
    try:
        for _, element in ElementTree.iterparse(path):
            if element.tag == "testcase":
                marks = {child.tag for child in element}
                skipped += "skipped" in marks
                ran += not marks & {"skipped", "error"}
                failed += bool(marks & {"failure", "error"})
                complete = complete and "error" not in marks
                element.clear()
    except (OSError, ElementTree.ParseError, ValueError, LookupError):
        return None
    return Tally(["junit"], ran, skipped, failed, complete)


def dodge(reference: Tally, now: Tally, red_at_start: bool) -> str:
    """Why a green with this tally does not show that the reference's tests passed, or nothing."""
    if "junit" in now.runners and "junit" not in reference.runners:  # the baseline failed before writing its report
        reference = Tally(failed=reference.failed, complete=False)
    if missing := [runner for runner in reference.runners if runner not in now.runners]:
        return f"the closing line of {missing[0]} is missing"
    if reference.complete and now.ran < reference.ran:
        skipped = f", and {now.skipped} are skipped" if now.skipped > reference.skipped else ""
        return f"{now.ran} tests ran where {reference.ran} ran before{skipped}"
    if reference.failed and not now.ran and not (now.skipped and "node:test" in now.runners):  # plain scripts
        return "no test ran"
    if red_at_start and 0 < reference.failed <= now.failed:
        return f"the runner still reports {now.failed} failed"
    return ""


def way_out(diff: str, now: Tally) -> str:
    """The first thing added by this diff of the product that can skip a test, or nothing."""
    found = re.search(rf"^\+(?!\+).*?({_WAYS_OUT}{_NODE_WAY_OUT * ('node:test' in now.runners)})", diff, re.M)
    return found[1][:60] if found else ""
