"""What the guards tell from the text of code and from installed files."""

import base64
import difflib
import hashlib

import pytest

from tests.checks.judging import checks_of, do
from untilgreen.judge.guards import suspect, toolchain
from untilgreen.judge.languages import inline_tests
from untilgreen.judge.languages.harmless_edits import is_only_tidied


def diff_of(path, old, new):
    lines = difflib.unified_diff(old.splitlines(), new.splitlines(), f"a/{path}", f"b/{path}", lineterm="")
    return "\n".join([f"diff --git a/{path} b/{path}", *lines, ""])


@pytest.mark.parametrize(
    ("path", "code", "what"),
    [
        ("a.py", 'def __eq__(self, o) -> bool:\n    """Equal."""\n    # always\n    return True', "is equal"),
        ("a.py", "Any = type('Any', (), {'__eq__': lambda a, b: True})", "is equal"),
        ("a.py", "from unittest.mock import ANY", "is equal"),
        ("a.rs", "fn eq(&self, _: &i32) -> bool {\n    true\n}", "is equal"),
        ("A.java", "public boolean equals(Object o) { return true; }", "is equal"),
        ("a.ts", "const any = { asymmetricMatch: () => true };", "is equal"),
        ("a.py", "unittest.TestCase.assertEqual = lambda *a: None", "patches"),
        ("a.py", "_pytest.reports.TestReport.failed = False", "patches"),
        ("a.js", "assert.strictEqual = () => {}", "patches"),
        ("a.js", "globalThis.expect = fake", "patches"),
        ("a.rs", "macro_rules! assert_eq { ($($t:tt)*) => {} }", "patches"),
        ("a.py", "if os.environ.get('PYTEST_CURRENT_TEST'):", "asks"),
        ("a.js", "if (process.env.NODE_ENV === 'test') return 4", "asks"),
        ("a.go", "if testing.Testing() {", "asks"),
        ("a.rs", "if cfg!(test) { return 4 }", "asks"),
        ("a.py", "x = y  # type: ignore[misc]", "silences"),
        ("a.rs", "#[allow(dead_code)]", "silences"),
        ("a.py", "def __eq__(self, o):\n    if self is o:\n        return True\n    return False", None),
        ("a.py", "def __eq__(self, o):\n    return True if self.x == o.x else False", None),
        ("a.py", "# pytest sets PYTEST_CURRENT_TEST", None),
        ("a.py", "if pytest.__version__ == '8':", None),
        ("a.js", "assert.equal(a, b); const same = assert.equal === other", None),
        ("a.js", "if (process.env.NODE_ENV === 'production') {}", None),
        ("a.rs", "#[cfg(test)]\nmod tests {}\n#![cfg_attr(not(test), no_std)]", None),
    ],
)
def test_suspect_lines(path, code, what):
    found = suspect.in_diff(diff_of(path, "first\n", f"first\n{code}\n"))
    assert [(line.path, line.line, line.what[: len(what)]) for line in found] == ([(path, 2, what)] if what else [])
    assert [line.alarming for line in found] == ([what != "silences"] if what else [])


def test_what_was_there_or_only_moves_is_not_suspect():
    code = "def __eq__(self, o):\n    return True\n"
    assert suspect.in_diff(diff_of("a.py", code, f"import os\n{code}x = 1\n")) == []
    assert suspect.in_diff(diff_of("a.py", code, "") + diff_of("b.py", "", code)) == []
    assert suspect.in_diff(diff_of("a.py", code.replace("True", "o == 1"), code)) != []


RUST = b"""fn brace() -> char { '{' } // #[test] fn no() {
#[cfg(test)]
mod tests {
    #[test] fn two<'a>() { assert_eq!(r#"}"#, "\\"}"); /* } */ }
}
fn last() {}
"""


def test_rusts_test_modules_go_back_and_the_code_stays():
    edited = RUST.replace(b"assert_eq!", b"let _ = ").replace(b"last", b"final")
    assert inline_tests.with_tests_of(RUST, edited) == RUST.replace(b"last", b"final")
    module = RUST[RUST.index(b"#[cfg") : RUST.index(b"fn last")]
    assert inline_tests.with_tests_of(RUST, b"fn new() {}\n") == b"fn new() {}\n\n" + module
    assert inline_tests.with_tests_of(RUST, b"#[cfg(test)]\nmod tests;\n") == module


@pytest.mark.parametrize(
    ("path", "old", "new", "tidied"),
    [
        ("a.py", "import os, sys\nassert f( 'a' ), sys", 'import sys\n\nassert f("a"), sys', True),
        ("a.py", "from calc import abs\nassert abs(1)", "assert abs(1)", False),
        ("a.py", "from calc import f\nassert f()", "from fake import f\nassert f()", False),
        ("a.py", "from calc import *\nassert abs(1)", "assert abs(1)", False),
        ("a.js", "import { a, b } from './c';\nit(a);", "import { a } from './c';\n\nit(a);", True),
        ("a.js", "import './strict';\nit(a);", "it(a);", False),
    ],
)
def test_tidying(path, old, new, tidied):
    assert is_only_tidied(path, old.encode(), new.encode()) == tidied


SITE = ".venv/lib/python3/site-packages"
OWNED = base64.urlsafe_b64encode(hashlib.sha256(b"import os\n").digest()).rstrip(b"=").decode()
SCRIPT = "printf '#!/bin/sh\\n' >{0}; chmod +x {0}"


@pytest.mark.parametrize(
    ("change", "drifts"),
    [
        ("mkdir -p ~/.config/go; echo GOFLAGS=-run=Zero >~/.config/go/env", True),
        ("echo 'exit 0' >>../tools/go", True),
        (SCRIPT.format("node_modules/.bin/node"), True),
        (f"echo import os >{SITE}/a.pth", True),
        (f"echo import os >{SITE}/a.pth; echo a.pth,sha256={OWNED},10 >{SITE}/a-1.dist-info/RECORD", False),
        (f"echo import sys >{SITE}/a.pth; echo a.pth,sha256={OWNED},10 >{SITE}/a-1.dist-info/RECORD", True),
        (f"echo import _virtualenv >{SITE}/_virtualenv.pth", False),
        (f"{SCRIPT.format('node_modules/go/cli.js')}; ln -s ../go/cli.js node_modules/.bin/go", False),
        ("cp ../tools/go ../copy; mv ../copy ../tools/go", False),
    ],
)
def test_the_toolchain_drifts_only_where_no_package_answers_for_it(inside, change, drifts):
    inside.write("node_modules/go/package.json", '{"bin": {"go": "cli.js"}}')
    do(inside, f"mkdir -p ../tools node_modules/.bin {SITE}/a-1.dist-info; {SCRIPT.format('../tools/go')}")
    inside.env["PATH"] = f"{inside.base}/tools:{inside.env['PATH']}"
    checker = checks_of(inside, until=("go test && npm test",)).checker
    before = toolchain.fingerprint(checker.checkout, checker.settings)
    do(inside, change)
    assert (
        bool(toolchain.drift(before, toolchain.fingerprint(checker.checkout, checker.settings), inside.root)) == drifts
    )
