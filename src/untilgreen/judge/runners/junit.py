"""JUnit reports: a file, a folder or a glob, of which only what the check rewrote is read."""

import glob
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from untilgreen.judge.runners.results_builder import Outcome, Place, Reading, Sheet

Stamps = dict[str, tuple[int, ...]]
_NO_TESTS = ("initializationError", "executionError", "classMethod")  # Gradle's names for a class's own failure


class _Case(NamedTuple):
    outcome: Outcome
    file: str
    owner: str
    name: str


def stamps(pattern: str, cwd: Path) -> Stamps:
    """List the reports, each with what changes when it is written."""
    found: Stamps = {}
    matches = [pattern] if os.path.exists(cwd / pattern) else glob.glob(pattern, root_dir=cwd, recursive=True)
    for match in (cwd / match for match in matches):
        for path in match.rglob("*.[xX][mM][lL]") if match.is_dir() else [match]:
            with suppress(OSError):
                info = path.stat()
                found[str(path)] = (info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns)
    return found


def read(pattern: str, before: Stamps, place: Place) -> Reading | None:
    """Read the reports that were written since `before`. None if there is none that can be read."""
    sheet = Sheet("junit", place)
    for path in sorted(path for path, stamp in stamps(pattern, place.cwd).items() if stamp != before.get(path)):
        try:
            cases = _cases(path)
        except (OSError, SyntaxError, ValueError, LookupError):  # a parser's error is a SyntaxError
            sheet.broke_off(place.path(path))
            continue
        sheet.runs += cases is not None
        for outcome, file, owner, name in cases or ():
            sheet.add(outcome, file, "::".join(filter(None, (owner, name))) or ("" if file else "(no name)"))
            sheet.complete = sheet.complete and outcome != "errors"
    return sheet.reading(reported=True) if sheet.runs else None


def _cases(path: str) -> list[_Case] | None:
    """Read one file, a test at a time. None if it is other XML, such as a report of coverage."""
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
            cases += _without_hooks(_last_attempts(suite) if _lists_attempts(element.attrib, suite) else suite)
            suite = []
        if tag in ("testcase", "testsuite"):
            element.clear()
    return [*cases, *suite] if cases or suite or tag in ("testsuite", "testsuites") else None


def _case(case: Any, attributes: dict[str, str]) -> _Case:
    """Maven lists earlier attempts inside the test, as `flakyFailure` or `rerunFailure`. Those are no results."""
    owner, name = case.classname or "", case.name or ""
    outcome: Outcome = "passed"
    if case.is_skipped or attributes.get("status") in ("notrun", "disabled") or attributes.get("result") == "skipped":
        outcome = "skipped"
    elif case.is_failure or case.is_error:
        is_unloadable = any(result.message == "collection failure" for result in case.result)
        is_no_test = is_unloadable or name in _NO_TESTS or (owner and name in ("", owner))
        outcome = "errors" if is_no_test else "failed"
    return _Case(outcome, attributes.get("file", ""), owner, name)


def _lists_attempts(attributes: dict[str, str], suite: list[_Case]) -> bool:
    """Whether a name that comes twice is one test run twice, as with pytest --reruns, and not two tests."""
    stated = attributes.get("tests", "")
    return attributes.get("name") == "pytest" or (stated.isdecimal() and int(stated) < len(suite))


def _last_attempts(suite: list[_Case]) -> list[_Case]:
    return list({case[1:]: case for case in suite}.values())


def _without_hooks(suite: list[_Case]) -> Iterator[_Case]:
    """Vitest lists a `describe` whose hook failed as one more test."""
    groups = {case.name[:at] for case in suite for at in _separators(case.name)}
    for case in suite:
        yield case._replace(outcome="errors") if case.outcome == "failed" and case.name in groups else case


def _separators(name: str) -> Iterator[int]:
    at = -1
    while (at := name.find(" > ", at + 1)) >= 0:
        yield at
