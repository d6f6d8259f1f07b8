"""What the guards tell from the text of code and from installed files."""

import base64
import hashlib

import pytest

from tests.checks.judging import checks_of, do
from untilgreen.judge.guards import toolchain
from untilgreen.judge.languages import inline_tests
from untilgreen.judge.languages.harmless_edits import is_only_tidied

RUST = b"""fn brace() -> char { '{' } // #[test] fn no() {
#[cfg(test)]
mod tests {
    #[test] fn two<'a>() { assert_eq!(r#"}"#, "\\"}"); /* } */ }
}
fn last() {}
"""


def test_rusts_test_modules_go_back_and_the_code_stays():
    edited = RUST.replace(b"assert_eq!", b"let _ = ").replace(b"last", b"final")
    assert inline_tests.with_tests_of(RUST, edited, "a.rs") == RUST.replace(b"last", b"final")
    module = RUST[RUST.index(b"#[cfg") : RUST.index(b"fn last")]
    assert inline_tests.with_tests_of(RUST, b"fn new() {}\n", "a.rs") == b"fn new() {}\n\n" + module
    assert inline_tests.with_tests_of(RUST, b"#[cfg(test)]\nmod tests;\n", "a.rs") == module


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
