"""Choose the items that must be done together, because the check could not be green between them.

That is so for a test that is listed before its code, and for the steps of one task, such as "run the tests".
"""

import re
from itertools import groupby, pairwise
from typing import NamedTuple

from untilgreen.core import listed, one_line
from untilgreen.flows.backlog.items import Item

_LONGEST_SUBJECT = 72  # of a commit
_TASK = re.compile(r"\W*task \d", re.I)
_STEP = re.compile(r"\W*step \d", re.I)
_FAILING_TEST = re.compile(r"\b(write|add|create)\b.{0,20}\bfailing\b.{0,20}\btest", re.I)
_HEADING_OF_TESTS = re.compile(r"\btests? (for|first)\b", re.I)
_SPEC_KITS_TEST = re.compile(r"\W*T\d+\w?\W+(\w+\] \W*)*((write|add|create) )?(\w+ )?tests?\b", re.I)
_CODE = re.compile(r"\bimplement", re.I)


class Group(NamedTuple):
    """The items of one ticket. The last item gives the ticket its name and its place in the order."""

    title: str
    items: dict[str, Item]  # by key

    @property
    def last(self) -> Item:
        return list(self.items.values())[-1]

    @property
    def background(self) -> str:
        """The text around the items: once for each section that they come from."""
        by_section = {item.headings: item.background for item in reversed(self.items.values())}
        return "\n\n".join(filter(None, reversed(by_section.values())))


def groups(open_items: dict[str, Item]) -> list[Group]:
    sections = [dict(pairs) for _, pairs in groupby(open_items.items(), lambda pair: pair[1].headings)]
    found: list[Group] = []
    waiting_tests: dict[str, Item] = {}
    for section, following in pairwise([*sections, {}]):
        heading = _heading(section)
        if _HEADING_OF_TESTS.search(heading) and _is_the_code_for(section, following):
            waiting_tests = section
            continue
        in_the_section = [Group(heading, section)] if _are_steps(section) else _tests_with_their_code(section)
        if waiting_tests:  # they pass only once all of the section's code is there
            in_the_section[-1] = _with_tests(in_the_section[-1], waiting_tests)
            waiting_tests = {}
        found += in_the_section
    return found


def _headings(section: dict[str, Item]) -> tuple[str, ...]:
    return next((item.headings for item in section.values()), ())


def _heading(section: dict[str, Item]) -> str:
    headings = _headings(section)
    return headings[-1] if headings else ""


def _is_the_code_for(tests: dict[str, Item], section: dict[str, Item]) -> bool:
    is_a_sibling = _headings(tests)[:-1] == _headings(section)[:-1]
    heading = _heading(section)
    return is_a_sibling and bool(_CODE.search(heading)) and not _HEADING_OF_TESTS.search(heading)


def _are_steps(section: dict[str, Item]) -> bool:
    """Whether the section is one task: its heading says so, or it has numbered steps with a failing test."""
    heading = _heading(section)
    titles = [item.title for item in section.values()]
    are_numbered = all(map(_STEP.match, titles)) and any(map(_FAILING_TEST.search, titles))
    return len(titles) > 1 and bool(_TASK.match(heading) or (heading and are_numbered))


def _tests_with_their_code(section: dict[str, Item]) -> list[Group]:
    found = []
    tests: dict[str, Item] = {}
    for key, item in section.items():
        if _FAILING_TEST.search(item.title) or _SPEC_KITS_TEST.match(item.title):
            tests[key] = item
            continue
        group = Group(item.title, {key: item})
        must_fail = any(_FAILING_TEST.search(test.title) for test in tests.values())
        if tests and (must_fail or _CODE.search(item.title)):
            found.append(_with_tests(group, tests))
        else:
            found += [*_each_alone(tests), group]
        tests = {}
    return found + _each_alone(tests)


def _each_alone(items: dict[str, Item]) -> list[Group]:
    return [Group(item.title, {key: item}) for key, item in items.items()]


def _with_tests(code: Group, tests: dict[str, Item]) -> Group:
    ids = [test.id for test in tests.values() if test.id]
    ending = f" (with {listed(ids, 2) or 'its tests'})"
    title = one_line(code.title, max(_LONGEST_SUBJECT - len(ending), 20))
    return Group(title + ending, tests | code.items)
