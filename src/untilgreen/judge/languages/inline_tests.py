"""Find the tests that live in the product's own files, and put one version's tests into another version.

These are Rust's `#[cfg(test)]` modules and `#[test]` functions, Vitest's `import.meta.vitest` blocks, tests in a Python
module, and the examples in Python's docstrings and Rust's doc comments.
"""

import ast
import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

from untilgreen.judge.languages import python_syntax
from untilgreen.judge.languages.endings import PYTHON, RUST, SCRIPT

_TEST_ITEM = rb"#\[(?:cfg\((?:all\()?test\b[^\]]*|(?:\w+::)?test\b[^\]]*)\]"
_ITEM_NAME = rb"(?:\s|#\[[^\]]*\]|//[^\n]*\n)*(?:pub(?:\([^)]*\))? +)?(?:async +)?(?:mod|fn) +(?P<name>\w+)"
_COMMENTS = rb"//[^\n]*|/\*.*?(?:\*/|\Z)"
_RUST_STRINGS = rb"""\bb?r(?P<hashes>#*)".*?"(?P=hashes)|(?<!\\)"(?:\\.|[^"\\])*"|'(?:\\.[^']*|[^'\\])'"""
_SCRIPT_STRINGS = rb"""(?<!\\)"(?:\\.|[^"\\\n])*"|(?<!\\)'(?:\\.|[^'\\\n])*'|`(?:\\.|[^`\\])*`"""
_VITEST_BLOCK = rb"if\s*\(\s*import\.meta\.(?P<name>vitest)\s*\)"
_RUST_TOKENS = rb"%b|%b|%b%b|(?P<sign>[{};])" % (_COMMENTS, _RUST_STRINGS, _TEST_ITEM, _ITEM_NAME)
_SCRIPT_TOKENS = rb"%b|%b|%b|(?P<sign>[{};])" % (_COMMENTS, _SCRIPT_STRINGS, _VITEST_BLOCK)
_RUST_DOC_COMMENT = rb"(?m)((?:^[ \t]*//[/!].*\n)+)(?:\s*#\[.*\n)*([^\n(<{=]*)"
_DOCTEST_EXAMPLE = rb"(?m)^[ \t]*>>> .*(?:\n(?![ \t]*(?:>>>|$)).*)*"


class _Item(NamedTuple):
    place: slice
    examples: frozenset[bytes] | None = None  # of a docstring or a doc comment; None for code


_Items = dict[tuple[bytes, int], _Item]  # by name, and how many of that name came before


def may_have(path: str) -> bool:
    """Whether this kind of file is the usual place for unit tests."""
    return path.endswith(RUST)


def has_test_code(path: str, text: str) -> bool:
    """Whether a file of the product holds tests of its own, other than examples in its documentation."""
    if path.endswith(PYTHON):
        imports_a_framework = re.search(r"(?m)^(import|from) (unittest|pytest)\b", text)
        return bool(imports_a_framework and re.search(r"(?m)^[ \t]*def test", text))
    return may_have(path) or (path.endswith(SCRIPT) and "import.meta.vitest" in text)


def has_doctests(text: str) -> bool:
    return ">>> " in text


def with_tests_of(other: bytes, source: bytes, path: str) -> bytes:
    """Copy the other version's tests into the source. Each replaces the item of its name, or is appended.

    Documentation is replaced only where it has lost one of the other version's examples.
    """
    ours = _items(path, source)
    theirs = _items(path, other)
    merged = bytearray(source)
    for key, item in reversed(ours.items()):
        if key in theirs and not _keeps_the_examples(item, theirs[key]):
            merged[item.place] = other[theirs[key].place]
    for key, item in theirs.items():
        if key not in ours and item.examples is None:
            merged += b"\n" + other[item.place] + b"\n"
    return bytes(merged)


def lines_of_test_code(path: str, source: bytes) -> set[int]:
    """Number the lines that belong to the tests inside a source file, from 0."""
    line_starts = [0, *(line_break.end() for line_break in re.finditer(b"\n", source))]
    lines: set[int] = set()
    for item in _items(path, source).values():
        if item.examples is None:
            first = bisect_right(line_starts, item.place.start) - 1
            lines.update(range(first, bisect_left(line_starts, item.place.stop)))
    return lines


def loses_an_example(old: str, new: str) -> bool:
    """Whether a document or a module no longer has one of its doctest examples."""
    before = _doctest_examples(old.encode(errors="replace"))
    after = _doctest_examples(new.encode(errors="replace"))
    return not before <= after


def _keeps_the_examples(ours: _Item, theirs: _Item) -> bool:
    if ours.examples is None or theirs.examples is None:
        return False
    return theirs.examples <= ours.examples


def _items(path: str, source: bytes) -> _Items:
    """Find the outermost tests, in the order of the text."""
    found: Iterable[tuple[bytes, _Item]]
    if path.endswith(PYTHON):
        found = _python_items(source)
    elif path.endswith(SCRIPT):
        found = _blocks(_SCRIPT_TOKENS, source)
    else:
        found = [*_blocks(_RUST_TOKENS, source), *_rust_doc_comments(source)]

    items = _Items()
    seen = Counter[bytes]()
    end = 0
    for name, item in sorted(found, key=lambda named: named[1].place.start):
        if item.place.start >= end:
            items[name, seen[name]] = item
            seen[name] += 1
            end = item.place.stop
    return items


def _blocks(tokens: bytes, source: bytes) -> Iterator[tuple[bytes, _Item]]:
    """Find the blocks that begin with a named token and end with their closing brace."""
    name = b""  # of the block that is open
    begin = 0
    depth = 0
    for token in re.finditer(tokens, source, re.S):
        if token["name"] and not name:
            name = token["name"]
            begin = token.start()
        elif token["sign"] and name:
            depth += {b"{": 1, b"}": -1, b";": 0}[token["sign"]]
            if depth == 0:
                yield name, _Item(slice(begin, token.end()))
                name = b""


def _rust_doc_comments(source: bytes) -> Iterator[tuple[bytes, _Item]]:
    for comment in re.finditer(_RUST_DOC_COMMENT, source):
        fenced = comment[1].split(b"```")[1::2]
        examples = frozenset(map(_without_layout, fenced))
        yield comment[2].strip(), _Item(slice(*comment.span(1)), examples)


def _python_items(source: bytes) -> Iterator[tuple[bytes, _Item]]:
    module = python_syntax.parse(source)
    if module is None:
        return
    line_starts = [0, *accumulate(map(len, source.splitlines(keepends=True)))]

    def place_of(node: ast.stmt) -> slice:
        first_line = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
        last_line = node.end_lineno or node.lineno
        start = line_starts[first_line - 1] + node.col_offset
        return slice(start, line_starts[last_line - 1] + (node.end_col_offset or 0))

    for statement in module.body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef) and _is_a_python_test(statement):
            yield statement.name.encode(), _Item(place_of(statement))
    for node in ast.walk(module):
        if not isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            continue
        if ast.get_docstring(node) is not None:
            place = place_of(node.body[0])
            name = f"{getattr(node, 'name', '')} at column {node.body[0].col_offset}"
            yield name.encode(), _Item(place, _doctest_examples(source[place].rstrip(b"\"'")))


def _is_a_python_test(definition: ast.FunctionDef | ast.ClassDef) -> bool:
    if isinstance(definition, ast.FunctionDef):
        return definition.name.startswith("test_")
    return any(isinstance(item, ast.FunctionDef) and item.name.startswith("test") for item in definition.body)


def _doctest_examples(text: bytes) -> frozenset[bytes]:
    return frozenset(map(_without_layout, re.findall(_DOCTEST_EXAMPLE, text)))


def _without_layout(text: bytes) -> bytes:
    return b" ".join(text.split())
