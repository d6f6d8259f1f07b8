"""Read JUnit reports from a file, a folder or a glob. Only the reports that the check rewrote count."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from untilgreen.judge.runners.results_builder import Outcome, Place, Reading, ResultsBuilder

Stamps = dict[str, tuple[int, ...]]
_NO_TESTS = ("initializationError", "executionError", "classMethod")  # Gradle's names for the failure of a whole class
_SUBTEST = re.compile(r"(test\w*) [(\[].*", re.DOTALL)  # as unittest prints it: `test_double (n=1)`


class _Case(NamedTuple):
    outcome: Outcome
    file: str
    classname: str
    name: str

    @property
    def title(self) -> str:
        parts = [part for part in (self.classname, self.name) if part]
        if not parts and not self.file:
            return "(no name)"
        return "::".join(parts)


def stamps(pattern: str, cwd: Path) -> Stamps:
    """List the reports, each with the file attributes that change when the report is written."""
    found: Stamps = {}
    for path in _report_files(pattern, cwd):
        with suppress(OSError):
            info = path.stat()
            found[str(path)] = (info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns)
    return found


def _report_files(pattern: str, cwd: Path) -> Iterator[Path]:
    is_literal = os.path.exists(cwd / pattern)
    matches = [pattern] if is_literal else glob.glob(pattern, root_dir=cwd, recursive=True)
    for match in matches:
        path = cwd / match
        if path.is_dir():
            yield from path.rglob("*.[xX][mM][lL]")
        else:
            yield path


def read(pattern: str, before: Stamps, place: Place) -> Reading | None:
    """Read the reports that were written since `before`. None if no such report can be read."""
    builder = ResultsBuilder("junit", place)
    now = stamps(pattern, place.cwd)
    rewritten = [path for path in sorted(now) if now[path] != before.get(path)]
    for path in rewritten:
        try:
            cases = _cases(path)
        except (OSError, SyntaxError, ValueError, LookupError):  # the XML parser raises a SyntaxError
            builder.add_unfinished(place.path(path))
            continue
        if cases is None:
            continue
        builder.runs += 1
        for case in cases:
            builder.add(case.outcome, case.file, case.title)
            if case.outcome == "errors":
                builder.complete = False
    return builder.reading(reported=True) if builder.runs else None


def _cases(path: str) -> list[_Case] | None:
    """Read one file, a test at a time. None if it is other XML, such as a coverage report."""
    from junitparser import junitparser

    as_test: Any = junitparser.TestCase.fromelem
    cases: list[_Case] = []
    suite: list[_Case] = []
    tag = ""
    for _, element in junitparser.etree.iterparse(path):  # type: ignore[attr-defined]
        tag = element.tag
        if tag == "testcase":
            suite.append(_case(as_test(element), element.attrib))
        elif tag == "testsuite":
            if _lists_attempts(element.attrib, suite):
                suite = _last_attempts(suite)
            suite = _with_subtests_folded(suite)
            cases += _with_errors_outside_tests(suite, element.get("name", ""))
            suite = []
        if tag in ("testcase", "testsuite"):
            element.clear()
    cases += suite  # tests outside any suite
    is_junit = cases or tag in ("testsuite", "testsuites")  # the last tag is the root's
    return cases if is_junit else None


def _case(case: Any, attributes: dict[str, str]) -> _Case:
    file = attributes.get("file", "")
    return _Case(_outcome(case, attributes), file, case.classname or "", case.name or "")


def _outcome(case: Any, attributes: dict[str, str]) -> Outcome:
    """Maven lists earlier attempts inside the test, as `flakyFailure` or `rerunFailure`. The attempts do not count."""
    is_disabled = attributes.get("status") in ("notrun", "disabled") or attributes.get("result") == "skipped"
    if case.is_skipped or is_disabled:
        return "skipped"
    if not (case.is_failure or case.is_error):
        return "passed"
    is_unloadable = any(result.message == "collection failure" for result in case.result)
    is_a_whole_class = case.classname and not case.name
    return "errors" if is_unloadable or is_a_whole_class or case.name in _NO_TESTS else "failed"


def _lists_attempts(attributes: dict[str, str], suite: list[_Case]) -> bool:
    """Whether a name that comes twice is one test run twice, as with pytest --reruns, and not two tests."""
    stated = attributes.get("tests", "")
    lists_more_than_stated = stated.isdecimal() and int(stated) < len(suite)
    return attributes.get("name") == "pytest" or lists_more_than_stated


def _last_attempts(suite: list[_Case]) -> list[_Case]:
    latest = {(case.file, case.classname, case.name): case for case in suite}
    return list(latest.values())


def _with_subtests_folded(suite: list[_Case]) -> list[_Case]:
    """unittest-xml-reporting lists a subtest only when it fails, and then leaves the subtest's test out."""
    others = []
    folded: dict[str, _Case] = {}
    for case in suite:
        subtest = _SUBTEST.fullmatch(case.name)
        if not subtest or not re.fullmatch(r"[\w.]+", case.classname):
            others.append(case)
            continue
        test = case._replace(name=subtest[1])
        if test.title not in folded or test.outcome == "failed":
            folded[test.title] = test
    return [*others, *folded.values()]


def _with_errors_outside_tests(suite: list[_Case], suite_name: str) -> Iterator[_Case]:
    """Vitest lists a `describe` whose hook failed as one more test. Maven does so for a class, which is its suite."""
    groups = {group for case in suite for group in _enclosing_groups(case.name)}
    for case in suite:
        is_the_class = bool(suite_name) and case.name == case.classname == suite_name
        if case.outcome == "failed" and (case.name in groups or is_the_class):
            yield case._replace(outcome="errors")
        else:
            yield case


def _enclosing_groups(name: str) -> Iterator[str]:
    """For `a > b > c`, yield `a` and `a > b`."""
    for separator in re.finditer("(?= > )", name):
        yield name[: separator.start()]
