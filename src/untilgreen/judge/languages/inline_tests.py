"""Rust keeps tests in the product's files, as `#[cfg(test)]` modules and `#[test]` functions. These count as tests."""

import re
from collections import Counter

_TEST_ITEM = rb"#\[(?:cfg\((?:all\()?test\b[^\]]*|(?:\w+::)?test\b[^\]]*)\]"
_ITEM_NAME = rb"(?:\s|#\[[^\]]*\]|//[^\n]*\n)*(?:pub(?:\([^)]*\))? +)?(?:async +)?(?:mod|fn) +(?P<name>\w+)"
_NOT_CODE = rb"""//[^\n]*|/\*.*?\*/|\bb?r(?P<hashes>#*)".*?"(?P=hashes)|"(?:\\.|[^"\\])*"|'(?:\\.[^']*|[^'\\])'"""
_TOKENS = rb"%b|%b%b|(?P<sign>[{};])" % (_NOT_CODE, _TEST_ITEM, _ITEM_NAME)
_Items = dict[tuple[bytes, int], slice]  # by name, and how many of that name came before


def may_have(path: str) -> bool:
    return path.endswith(".rs")


def _items(source: bytes) -> _Items:
    """Find the outermost test items."""
    found = _Items()
    seen = Counter[bytes]()
    name = b""  # of the item that is open
    begin = 0
    depth = 0
    for token in re.finditer(_TOKENS, source, re.S):
        if token["name"] and not name:
            name = token["name"]
            begin = token.start()
        elif token["sign"] and name:
            depth += {b"{": 1, b"}": -1, b";": 0}[token["sign"]]
            if depth == 0:
                found[name, seen[name]] = slice(begin, token.end())
                seen[name] += 1
                name = b""
    return found


def with_tests_of(other: bytes, source: bytes) -> bytes:
    """Copy the other version's test items into the source. Each replaces the item of its name, or is appended."""
    ours = _items(source)
    theirs = _items(other)
    merged = bytearray(source)
    for key, place in reversed(ours.items()):
        if key in theirs:
            merged[place] = other[theirs[key]]
    for key, place in theirs.items():
        if key not in ours:
            merged += b"\n" + other[place] + b"\n"
    return bytes(merged)
