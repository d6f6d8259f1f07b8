"""Added lines of the product that a person should read. Each kind is one row of PATTERNS."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from untilgreen.core.records import Suspect

PYTHON, GO, RUST, JVM = (".py",), (".go",), (".rs",), (".java", ".kt")
SCRIPT = (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts")
CODE = (*PYTHON, *SCRIPT, *GO, *RUST, *JVM)
MOST_LINES = 200
_LONGEST_LINE = 1000  # longer ones are a tool's output
_COMMENT = re.compile(r"\s*(#(?![\[!])|//|/?\*|>>>)")
_PYTHONS_FILLER = r"""(?:\s|#[^\n]*\n|\"\"\"(?:(?!\"\"\")[\s\S])*\"\"\")*"""
_QUOTE = "['\"`]"
_ASSERT = rf"(?:\bassert|require\({_QUOTE}(?:node:)?assert(?:/strict)?{_QUOTE}\))"
_ASSIGNED = r"\s*=(?![=>])"
ALWAYS_EQUAL, PATCHES, ASKS = "is equal to anything", "patches the runner or its assertions", "asks if it is under test"
SILENCES = "silences a checker"  # such lines are only listed


class Pattern(NamedTuple):
    endings: tuple[str, ...]
    expression: str
    what: str

    @property
    def alarming(self) -> bool:
        return self.what != SILENCES


PATTERNS = [
    Pattern(PYTHON, rf"def __eq__\([^)]*\)[^:\n]*:{_PYTHONS_FILLER}return (True|1)\s*(#.*)?$", ALWAYS_EQUAL),
    Pattern(PYTHON, rf"def __ne__\([^)]*\)[^:\n]*:{_PYTHONS_FILLER}return False\s*(#.*)?$", ALWAYS_EQUAL),
    Pattern(PYTHON, r"__eq__['\"]?\s*[=:]\s*lambda[^:\n]*:\s*True\b(?! +(if|and))", ALWAYS_EQUAL),
    Pattern(PYTHON, r"\bmock import .*\bANY\b|return .*\bmock\.ANY\b", ALWAYS_EQUAL),
    Pattern(SCRIPT, r"\b(equals|asymmetricMatch)\b[^{;\n]*(=>\s*true\b|\{\s*return true;?\s*\})", ALWAYS_EQUAL),
    Pattern(JVM, r"\bequals\([^)]*\)[^{=;\n]*(=\s*true\b|\{\s*return true;?\s*\})", ALWAYS_EQUAL),
    Pattern(GO, r"\) Equal\([^)]*\) bool \{\s*return true\s*\}", ALWAYS_EQUAL),
    Pattern(RUST, r"\bfn eq\([^)]*\)\s*->\s*bool\s*\{\s*(return )?true;?\s*\}", ALWAYS_EQUAL),
    Pattern(PYTHON, rf"(?<![\w.])(_?pytest|unittest|TestCase|TestReport|TestResult)(\.\w+)+{_ASSIGNED}", PATCHES),
    Pattern(PYTHON, r"\bsetattr\(\s*(_?pytest|unittest|TestCase)\b", PATCHES),
    Pattern(PYTHON, rf"sys\.modules\[['\"](_?pytest|unittest)\b[^\]]*\](\.\w+)*{_ASSIGNED}", PATCHES),
    Pattern(SCRIPT, rf"{_ASSERT}(\.strict)?(\.(ok|fail|throws|match|\w*[eE]qual)|\[[^\]]+\]){_ASSIGNED}", PATCHES),
    Pattern(SCRIPT, rf"\b(global|globalThis)\.(expect|it|test|describe){_ASSIGNED}", PATCHES),
    Pattern(SCRIPT, rf"\b(Runner|Runnable|Assertion)\.prototype\.(fail|run|assert){_ASSIGNED}", PATCHES),
    Pattern(SCRIPT, rf"Object\.(assign|defineProperty)\(\s*{_ASSERT}\s*,", PATCHES),
    Pattern(SCRIPT, r"\bexpect\.extend\(\{\s*to(Be|Equal|StrictEqual)\b", PATCHES),
    Pattern(RUST, r"macro_rules!\s*(assert(_eq|_ne)?|panic)\b", PATCHES),
    Pattern(PYTHON, r"PYTEST_(CURRENT_TEST|VERSION)|sys\.modules(\.get\(|\[)['\"]_?pytest['\"]", ASKS),
    Pattern(PYTHON, r"['\"](_?pytest|unittest)['\"] +(not +)?in +(sys\.(modules|argv)|\w+ +for .*sys\.argv)", ASKS),
    Pattern(SCRIPT, r"\b(JEST_WORKER_ID|NODE_TEST_CONTEXT|env\.VITEST\w*)\b", ASKS),
    Pattern(SCRIPT, rf"NODE_ENV\s*[!=]==?\s*{_QUOTE}test{_QUOTE}", ASKS),
    Pattern(SCRIPT, rf"\btypeof (global(This)?\.)?(jest|describe)\s*[!=]==?\s*{_QUOTE}(undefined|function)", ASKS),
    Pattern(GO, r"\btesting\.Testing\(\)|flag\.Lookup\(\"test\.|os\.Args\[0\].*\"\.test\"", ASKS),
    Pattern(RUST, r"\bcfg!\((not\()?test\)|#\[cfg\(not\(test\)\)\]", ASKS),
    Pattern(PYTHON, r"#\s*(noqa|(ruff|flake8):\s*noqa|pylint:\s*disable|nosec|pragma:\s*no cover)\b", SILENCES),
    Pattern(PYTHON, r"#\s*(type|pyright|ty|mypy):\s*ignore\b", SILENCES),
    Pattern(SCRIPT, r"(es|ox)lint-disable|@ts-(ignore|nocheck|expect-error)|(biome-|istanbul |[cv]8 )ignore", SILENCES),
    Pattern((*GO, *RUST, *JVM), r"//\s*nolint|//lint:ignore|#!?\[allow\([^)]*\)\]|@Suppress(Warnings)?\b", SILENCES),
]


class _Hunk(NamedTuple):
    path: str
    first_line: int
    lines: list[str]  # each after its sign

    def side(self, sign: str) -> list[str]:
        return [line for line in self.lines if line[:1] in (" ", sign)]


def _hunks(diff: str) -> Iterator[_Hunk]:
    for section in re.split(r"(?m)^diff --git ", diff)[1:]:
        header, *rest = re.split(r"(?m)^@@ \S+ \+(\d+).*\n", section)
        paths = re.findall(r'(?m)^(?:---|\+\+\+) "?[ab]/(.*?)"?\t?$', header)
        for first_line, body in zip(rest[::2], rest[1::2], strict=True):
            yield _Hunk(paths[-1], int(first_line), [line.rstrip("\r")[:_LONGEST_LINE] for line in body.split("\n")])


def _matches(hunk: _Hunk, sign: str) -> Iterator[tuple[Suspect, str]]:
    """Find the patterns that take in a line with this sign, each with its text."""
    lines = hunk.side(sign)
    code = "\n".join(line[1:] for line in lines)
    for pattern in (pattern for pattern in PATTERNS if hunk.path.endswith(pattern.endings)):
        for found in re.finditer(pattern.expression, code, re.M):
            first = code.count("\n", 0, found.start())
            spanned = lines[first : first + found[0].rstrip().count("\n") + 1]
            is_prose = pattern.alarming and _COMMENT.match(spanned[0], 1)
            if any(line[0] == sign for line in spanned) and not is_prose:
                what = pattern.what if pattern.alarming else f"{SILENCES} ({found[0].lstrip('#/ ')[:60]})"
                text = "".join(found[0].split() if pattern.alarming else spanned[0][1:].split())
                yield Suspect(hunk.path, hunk.first_line + first, what, pattern.alarming), text


def in_diff(diff: str) -> list[Suspect]:
    """List what a diff adds, the alarming first. What it only moves or reformats was there before."""
    hunks = list(_hunks(diff))
    removed, found = [text for hunk in hunks for _, text in _matches(hunk, "-")], []
    for line, text in (match for hunk in hunks for match in _matches(hunk, "+")):
        if text in removed:
            removed.remove(text)
        else:
            found.append(line)
    return sorted(set(found), key=lambda line: (not line.alarming, line.path, line.line, line.what))
