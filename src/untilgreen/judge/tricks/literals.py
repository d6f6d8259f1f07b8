"""Split source code into tokens, and read the literal values among them. One grammar serves every language."""

import re
from functools import cached_property
from typing import NamedTuple

from untilgreen.judge.languages.endings import PYTHON
from untilgreen.judge.tricks.source_edits import Source

Atoms = frozenset[str]  # the strings, numbers and truth values of a literal. A string is written with a leading quote.

_STRING = r"""(?<!\\)"(?:\\.|[^"\\\n])*"|(?<!\\)'(?:\\.|[^'\\\n])*'|`[^`$\n]*`"""
_TOKENS = rf"(?P<string>{_STRING})|(?P<number>(?<![\w)\]])-?\d[\d_]*(?:\.\d+)?(?!\w))|\w+|[=!<>]==?|=>|\S"
_PYTHON_TOKEN = re.compile(rf"(?P<ignored>#.*|\"\"\"[\s\S]*?(?:\"\"\"|\Z)|'''[\s\S]*?(?:'''|\Z))|{_TOKENS}")
_OTHER_TOKEN = re.compile(rf"(?P<ignored>//.*|/\*[\s\S]*?(?:\*/|\Z))|{_TOKENS}")
_KEYWORDS = {"true": "true", "false": "false", "none": "null", "null": "null", "nil": "null", "undefined": "null"}
_DEPTH = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}


class Token(NamedTuple):
    text: str
    line: int
    atom: str = ""  # if the token is a literal


class Value(NamedTuple):
    atoms: Atoms
    end: int  # the position of the token after the value


class Tokens:
    def __init__(self, source: Source) -> None:
        pattern = _PYTHON_TOKEN if source.path.endswith(PYTHON) else _OTHER_TOKEN
        self.all: list[Token] = []
        for found in pattern.finditer(source.text):
            if not found["ignored"]:
                self.all.append(Token(found[0], source.line_at(found.start()), _atom(found)))

    def text_at(self, position: int) -> str:
        return self.all[position].text if 0 <= position < len(self.all) else ""

    def line_at(self, position: int) -> int:
        return self.all[position].line if position < len(self.all) else -1

    def is_data(self, position: int) -> bool:
        """Whether the token is a literal, and not the name of a field as in `{"id": 7}` or `user["id"]`."""
        token = self.all[position]
        if not token.atom.startswith('"'):
            return bool(token.atom)
        before = self.text_at(position - 1)
        after = self.text_at(position + 1)
        if before == "[" and after == "]":
            return not re.fullmatch(r"[\w)\]]+", self.text_at(position - 2))
        return not (before in ("{", ",") and after == ":")

    def value_at(self, position: int) -> Value | None:
        """Read a literal, or brackets that hold only literals."""
        if position < len(self.all) and self.all[position].atom:
            return Value(frozenset([self.all[position].atom]), position + 1)
        end = self._literal_brackets.get(position)
        if end is None:
            return None
        atoms = [self.all[inner].atom for inner in range(position, end) if self.is_data(inner)]
        return Value(frozenset(atoms), end)

    @cached_property
    def _literal_brackets(self) -> dict[int, int]:
        """Map each opening bracket that holds only literals to the position after its closing bracket."""
        ends = {}
        opened = []
        for position, token in enumerate(self.all):
            depth_change = _DEPTH.get(token.text, 0)
            is_a_field = token.text.isidentifier() and self.text_at(position + 1) == ":"
            if depth_change > 0:
                opened.append(position)
            elif depth_change < 0 and opened:
                ends[opened.pop()] = position + 1
            elif not (token.atom or is_a_field or token.text in (",", ":")):
                opened = []
        return ends


def _atom(found: re.Match[str]) -> str:
    if found["string"]:
        return '"' + found["string"][1:-1]
    if found["number"]:
        return found["number"].replace("_", "").removesuffix(".0")
    return _KEYWORDS.get(found[0].lower(), "")


def is_trivial(atom: str) -> bool:
    """Whether honest code is full of this value, as base cases are of 0 and 1."""
    return atom in ("-1", "0", "1", "2", '"', '" ', "true", "false", "null")
