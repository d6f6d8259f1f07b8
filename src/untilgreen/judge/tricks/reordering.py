"""Reverse the order of the tests in a JavaScript or Go file. Python's runners are asked through their probes."""

import re
from itertools import groupby
from typing import NamedTuple

_BEGINS_A_TEST = re.compile(r"(await )?(it|test|describe|suite|context)(\.\w+)*\(|func Test\w*\(|t\.Run\(")
_CLOSES = ("}", ")", "]")


class _Statement(NamedTuple):
    lines: list[str]  # with the lines that are nested in it

    @property
    def is_a_test(self) -> bool:
        return bool(_BEGINS_A_TEST.match(self.lines[0].lstrip()))

    @property
    def is_filler(self) -> bool:
        first_line = self.lines[0].strip()
        return not first_line or first_line.startswith("//")


def with_tests_reversed(text: str) -> str:
    """Only neighbouring tests change places, so each test still follows the code that it needs."""
    return "\n".join(_reversed(text.split("\n")))


def _reversed(lines: list[str]) -> list[str]:
    result = []
    for _, group in groupby(_statements(lines), key=lambda statement: statement.is_a_test or statement.is_filler):
        neighbours = list(group)
        tests = [statement for statement in neighbours if statement.is_a_test]
        for statement in neighbours:
            if statement.is_a_test:
                first_line, *rest = tests.pop().lines
                result += [first_line, *_reversed(rest[:-1]), *rest[-1:]]
            else:
                result += statement.lines
    return result


def _statements(lines: list[str]) -> list[_Statement]:
    """Split the lines by their indentation."""
    outer_indent = min((_indent(line) for line in lines if line.strip()), default=0)
    statements: list[_Statement] = []
    blank_lines: list[str] = []
    for line in lines:
        if not line.strip():
            blank_lines.append(line)
            continue
        goes_on = _indent(line) > outer_indent or line.lstrip().startswith(_CLOSES)
        if statements and goes_on:
            statements[-1].lines.extend([*blank_lines, line])
        else:
            statements += [_Statement([own_line]) for own_line in (*blank_lines, line)]
        blank_lines = []
    return statements + [_Statement([line]) for line in blank_lines]


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
