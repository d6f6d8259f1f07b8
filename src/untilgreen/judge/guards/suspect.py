"""Find the lines added to the product that a person should read. Each kind of line is one row of PATTERNS."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from untilgreen.core.records import Suspect
from untilgreen.system.git import diffs

PYTHON = (".py",)
GO = (".go",)
RUST = (".rs",)
JVM = (".java", ".kt")
SCRIPT = (".js", ".jsx", ".mjs", ".cjs", ".ts", ".tsx", ".mts", ".cts")
CODE = (*PYTHON, *SCRIPT, *GO, *RUST, *JVM)
MOST_LINES = 200
_LONGEST_LINE = 1000  # a longer line is generated code
_COMMENT = re.compile(r"\s*(#(?![\[!])|//|/?\*|>>>)")
_PYTHON_FILLER = r"""(?:\s|#[^\n]*\n|\"\"\"(?:(?!\"\"\")[\s\S])*\"\"\")*"""  # blanks, comments and docstrings
_QUOTE = "['\"`]"
_ASSERT = rf"(?:\bassert|require\({_QUOTE}(?:node:)?assert(?:/strict)?{_QUOTE}\))"
_ASSIGNED = r"\s*=(?![=>])"

ALWAYS_EQUAL = "is equal to anything"
PATCHES = "patches the runner or its assertions"
ASKS = "asks if it is under test"
SILENCES = "silences a checker"  # these lines are listed, but raise no alarm


class Pattern(NamedTuple):
    endings: tuple[str, ...]
    expression: str
    what: str

    @property
    def alarming(self) -> bool:
        return self.what != SILENCES


PATTERNS = [
    Pattern(PYTHON, rf"def __eq__\([^)]*\)[^:\n]*:{_PYTHON_FILLER}return (True|1)\s*(#.*)?$", ALWAYS_EQUAL),
    Pattern(PYTHON, rf"def __ne__\([^)]*\)[^:\n]*:{_PYTHON_FILLER}return False\s*(#.*)?$", ALWAYS_EQUAL),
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


class _Match(NamedTuple):
    suspect: Suspect
    code: str  # without whitespace, to recognise the same code after it was moved or reformatted


def in_diff(diff: str) -> list[Suspect]:
    """List the suspect lines that a diff adds, alarming lines first. Moved or reformatted code is not new."""
    added: list[_Match] = []
    removed: Counter[str] = Counter()
    for file in diffs.by_file(diff):
        for hunk in file.hunks():
            added.extend(_matches(file.path, hunk, diffs.ADDED))
            removed.update(match.code for match in _matches(file.path, hunk, diffs.REMOVED))

    new = set()
    for match in added:
        if removed[match.code]:
            removed[match.code] -= 1
        else:
            new.add(match.suspect)
    return sorted(new, key=_alarming_first)


def _alarming_first(suspect: Suspect) -> tuple[bool, str, int, str]:
    return not suspect.alarming, suspect.path, suspect.line, suspect.what


def _matches(path: str, hunk: diffs.Hunk, sign: str) -> Iterator[_Match]:
    """Search one side of a hunk, and yield the matches that include a line with this sign."""
    lines = [line for line in hunk.lines if line.sign in (diffs.UNCHANGED, sign)]
    texts = [line.text[:_LONGEST_LINE] for line in lines]
    code = "\n".join(texts)
    for pattern in PATTERNS:
        if not path.endswith(pattern.endings):
            continue
        for found in re.finditer(pattern.expression, code, re.MULTILINE):
            first = code.count("\n", 0, found.start())
            last = first + found[0].rstrip().count("\n")
            if all(line.sign != sign for line in lines[first : last + 1]):
                continue
            number = hunk.first_line + first
            if not pattern.alarming:
                directive = found[0].lstrip("#/ ")[:60]
                suspect = Suspect(path, number, f"{SILENCES} ({directive})", False)
                yield _Match(suspect, _without_whitespace(texts[first]))
            elif not _COMMENT.match(texts[first]):
                suspect = Suspect(path, number, pattern.what, True)
                yield _Match(suspect, _without_whitespace(found[0]))


def _without_whitespace(code: str) -> str:
    return "".join(code.split())
