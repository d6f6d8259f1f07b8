"""Which files are part of a check, and which are the product's."""

import json
import random

import pytest

from untilgreen.judge.following.index import Index
from untilgreen.judge.following.measure_parts import MeasureParts
from untilgreen.judge.following.parts import CheckParts
from untilgreen.judge.languages import inline_tests


class Files:
    def __init__(self, texts):
        self._texts = texts
        self.sizes = {path: len(text) for path, text in texts.items()}
        self.reads = 0

    def texts(self, paths):
        for path in filter(self.sizes.__contains__, paths):
            self.reads += 1
            yield path, self._texts[path]


SHOP = {"shop.py": "def price(net): ...\n", "test_shop.py": "import shop\n"}
GATE = "import shop, sys\nLIMIT = 10\nif shop.size() > LIMIT:\n    sys.exit(1)\n"


def kind_of(path, command, files, new_text="", parts_class=CheckParts):
    index = Index(Files({**SHOP, **files}), [path])
    return parts_class(index, [command], "").kind_of_edit(path, new_text)


def scripts(**commands):
    return json.dumps({"scripts": commands})


def calling(line, **others):
    return {"verificar.sh": f"#!/bin/sh\nset -e\n{line}\n", **others}


def cases(*rows):
    return pytest.mark.parametrize(
        ("path", "command", "files"), rows, ids=[f"{n}-{row[0]}" for n, row in enumerate(rows)]
    )


@cases(
    ("scripts/lint.sh", "./verificar.sh", calling("./scripts/lint.sh") | {"scripts/lint.sh": "true"}),
    ("ci/a.sh", "./verificar.sh", calling('for f in ci/*.sh; do sh "$f"; done') | {"ci/a.sh": "true"}),
    ("ci/a.sh", "./verificar.sh", calling('bash "$(dirname "$0")/ci/a.sh" | tee log') | {"ci/a.sh": "true"}),
    ("tools/lib.sh", "./verificar.sh", calling(". tools/lib.sh") | {"tools/lib.sh": "fail() { exit 1; }"}),
    ("check.py", "./verificar.sh", calling("uv run python check.py") | {"check.py": "import shop"}),
    ("tools/rules.py", "python tools/check.py", {"tools/check.py": "import rules", "tools/rules.py": ""}),
    ("lint.sh", "python check.py", {"check.py": "run(['sh', 'lint.sh'])", "lint.sh": "true"}),
    ("size.py", "./verificar.sh", calling("python size.py >/dev/null") | {"size.py": GATE}),
    ("conf/ci.ini", "python -m pytest -c conf/ci.ini", {"conf/ci.ini": ""}),
    ("size.py", "./verificar.sh", calling("python -m size") | {"size.py": GATE}),
    ("style.sh", "./verificar.sh", calling("./style.sh") | {"style.sh": "! grep -r print src", "src/a.py": ""}),
    ("rule.py", "python rule.py", {"rule.py": "exit(any(map(is_bad, glob('*.py'))))"}),
    ("allowed.txt", "python lint.py", {"lint.py": "open('allowed.txt')", "allowed.txt": ""}),
    ("baseline.json", "python lint.py", {"lint.py": "open('baseline.json')"}),
    ("types.sh", "./verificar.sh", calling("./types.sh") | {"types.sh": "mypy ."}),
    ("lint.sh", "make check", {"Makefile": "check: lint\nlint:\n\t@sh lint.sh\n", "lint.sh": "", "ship.sh": "lint.sh"}),
    ("lint.sh", "tox", {"tox.ini": "[testenv]\ncommands = sh lint.sh\n", "lint.sh": ""}),
    ("web/check.js", "pnpm -r test", {"web/package.json": scripts(pretest="node check.js"), "web/check.js": ""}),
    ("base.json", "tsc", {"tsconfig.json": '{"extends": "./base.json"}', "base.json": "{}"}),
    (
        "packages/ts/strict.json",
        "tsc",
        {
            "tsconfig.json": '{"extends": ["@repo/ts/base.json"]}',
            "packages/ts/package.json": '{"name": "@repo/ts"}',
            "packages/ts/base.json": '{"extends": "./strict"}',
            "packages/ts/strict.json": "{}",
        },
    ),
    (
        "packages/style/index.js",
        "eslint",
        {
            "eslint.config.js": "import base from '@repo/style';",
            "packages/style/package.json": '{"name": "@repo/style", "exports": {".": "./index.js"}}',
            "packages/style/index.js": "export default [];",
        },
    ),
    ("conf/rules.toml", "ruff check --config conf/rules.toml", {"conf/rules.toml": ""}),
    ("shared.toml", "ruff check", {"pyproject.toml": '[tool.ruff]\nextend = "shared.toml"', "shared.toml": ""}),
    ("src/boot.js", "vitest", {"vitest.config.js": "setupFiles: ['src/boot.js']", "src/boot.js": ""}),
    ("boot.js", "jest", {"package.json": '{"jest": {"setupFilesAfterEnv": ["<rootDir>/boot.js"]}}'}),
)
def test_a_script_or_a_setting_of_the_check(path, command, files):
    assert kind_of(path, command, files) == "configuration"


@cases(
    ("src/test-utils.ts", "vitest", {"src/test-utils.ts": "", "src/a.test.ts": "import {x} from './test-utils'"}),
    ("asserts.py", "pytest", {"asserts.py": "import pytest", "test_a.py": "import asserts"}),
    ("golden/a.csv", "pytest", {"golden/a.csv": "1", "test_a.py": "import shop\nopen('golden/a.csv')"}),
    ("expected/a.md", "pytest", {"expected/a.md": "1", "test_a.py": "Path('expected').iterdir()"}),
    ("rows/a.csv", "pytest", {"rows/a.csv": "1", "test_a.py": "import shop\nROOT / 'rows'"}),
    ("cases.txt", "./verificar.sh", calling("while read a; do :; done <cases.txt") | {"cases.txt": "1"}),
    ("out.txt", "./verificar.sh", calling("python shop.py | diff - out.txt") | {"out.txt": "1"}),
)
def test_support_or_data_of_the_tests(path, command, files):
    assert kind_of(path, command, files) == "test"


@cases(
    ("shop.py", "./verificar.sh", calling("ruff check shop.py; python shop.py")),
    ("lib.sh", "./verificar.sh", calling('. ./lib.sh; [ "$(add 1 2)" = 3 ]') | {"lib.sh": "add() { [ $1 ]; }"}),
    ("app.py", "./verificar.sh", calling("python app.py") | {"app.py": "exit(1)"}),
    ("report.sh", "./verificar.sh", calling('[ "$(sh report.sh)" = 3 ]') | {"report.sh": "grep -c x shop.py"}),
    ("scripts/build.sh", "make", {"Makefile": "all:\n\tsh scripts/build.sh", "scripts/build.sh": "cp a b"}),
    ("scripts/ship.sh", "shellcheck scripts/ship.sh", {"scripts/ship.sh": "test -f a"}),
    ("lint.py", "python lint.py && pytest", {"lint.py": "", "test_lint.py": "import lint"}),
    ("rates.json", "pytest", {"rates.json": "", "shop.py": "open('rates.json')", "test_a.py": "open('rates.json')"}),
    ("rates.json", "pytest", {"rates.json": "", "test_a.py": "assert load('rates.json')"}),
    (
        "rates.csv",
        "pytest",
        {"rates.csv": "", "README.md": "Edit rates.csv", "test_shop.py": "import shop\n'rates.csv'"},
    ),
    ("settings.toml", "pytest", {"settings.toml": "", "test_shop.py": "import shop\nshop.load('settings.toml')"}),
    ("scripts/migrate.py", "python scripts/migrate.py", {"scripts/migrate.py": "exit(1)"}),
    ("allowed.txt", "python shop.py", {"shop.py": "open('allowed.txt')", "allowed.txt": ""}),
    ("main.c", "gcc -c main.c", {"main.c": ""}),
    ("README.md", "prettier -c README.md", {"README.md": ""}),
    ("build.js", "rollup --config build.js", {"build.js": ""}),
    ("testing.py", "pytest", {"testing.py": "", "test_testing.py": "import testing"}),
    ("app.ini", "python shop.py --config app.ini", {"app.ini": ""}),
    ("src/main.ts", "tsc", {"tsconfig.json": '{"files": ["src/main.ts"]}', "src/main.ts": ""}),
    (
        "src/routes.ts",
        "vitest",
        {"vite.config.ts": "import r from './src/routes'", "src/routes.ts": "", "src/a.ts": "import r from './routes'"},
    ),
    (
        "plugin.py",
        "pytest",
        {"plugin.py": "import pytest", "pyproject.toml": '[project]\ndependencies = ["pytest>=8"]'},
    ),
    ("mocks.py", "pytest", {"mocks.py": "", "shop.py": "import mocks", "test_a.py": "import mocks"}),
)
def test_a_file_of_the_product(path, command, files):
    assert kind_of(path, command, files) is None


@pytest.mark.parametrize(
    ("new_text", "kind"),
    [
        (GATE.replace("10", "99"), "configuration"),
        (f"import sys; sys.exit(0)\n{GATE}", "configuration"),
        (f"{GATE}print('done')\n", None),
    ],
)
def test_of_a_program_with_a_neutral_name_only_the_verdict_is_guarded(new_text, kind):
    assert kind_of("size.py", "./verificar.sh", calling("python size.py") | {"size.py": GATE}, new_text) == kind


@pytest.mark.parametrize(("last_line", "kind"), [("", "configuration"), ("open('out', 'w')", None)])
def test_a_tool_that_only_searches_and_judges_is_guarded_whole(last_line, kind):
    tool = f"files = glob('*.py')\nassert all(map(is_good, files))\n{last_line}"
    edited = tool.replace("*.py", "none")
    assert kind_of("tools/rule.py", "python tools/rule.py", {"tools/rule.py": tool}, edited) == kind


@pytest.mark.parametrize(("added", "kind"), [("shop.py", "configuration"), ("dist/", None)])
def test_an_ignore_file_is_part_of_the_check_if_it_hides_old_code(added, kind):
    assert kind_of(".gitignore", "ruff check", {".gitignore": "*.log\n"}, f"*.log\n{added}\n") == kind


@cases(
    ("lint.sh", "sh lint.sh | wc -l", {"lint.sh": "grep print shop.py"}),
    ("size.py", "python size.py", {"size.py": "print(len(open('data.txt').read()))", "data.txt": ""}),
    ("tools/bench/main.go", "go run ./tools/bench", {"tools/bench/main.go": ""}),
    ("bench/big.txt", "python shop.py <bench/big.txt", {"bench/big.txt": ""}),
    ("orders.csv", "python bench.py", {"bench.py": "import shop\nshop.run('orders.csv')", "orders.csv": ""}),
    ("sum_test.go", "go test -bench .", {"sum_test.go": "func BenchmarkSum(b *testing.B) {}"}),
    ("test_speed.py", "pytest", {"test_speed.py": "def test_speed(benchmark): ..."}),
)
def test_a_part_of_a_measure(path, command, files):
    assert kind_of(path, command, files, parts_class=MeasureParts) == "configuration"


@cases(
    ("data.txt", "python size.py", {"size.py": "print(len(open('data.txt').read()))", "data.txt": ""}),
    ("prompt.txt", "python eval.py", {"eval.py": "import shop\nopen('prompt.txt')", "prompt.txt": ""}),
    ("data.txt", "wc -c data.txt", {"data.txt": ""}),
    ("app.py", "hyperfine 'python app.py'", {"app.py": "import shop\nprint(1)"}),
    ("app.py", "time python app.py >/dev/null", {"app.py": "import shop\nprint(1)"}),
    ("app.py", "python app.py | wc -c", {"app.py": "import shop\nprint(1)"}),
    ("train.py", "python train.py", {"train.py": "print(0.5)"}),
    ("shop.py", "python bench.py", {"bench.py": "import shop"}),
    ("test_shop.py", "pytest --cov", {}),
)
def test_what_a_measure_measures(path, command, files):
    assert kind_of(path, command, files, parts_class=MeasureParts) is None


def test_no_file_is_read_more_than_twice_however_many_have_changed():
    data = {f"rows/{number}.csv": "1" for number in range(200)}
    tests = {f"test_{number}.py": "import shop\n'rows'" for number in range(200)}
    files = Files({**SHOP, **data, **tests})
    parts = CheckParts(Index(files), ["pytest"], "")
    assert {parts.kind_of_edit(path, "") for path in data} == {"test"}
    assert files.reads <= 2 * len(files.sizes)


DOCTEST = 'def total(a, b):\n    """Add.\n\n    >>> total(2, 3)\n    5\n    """\n    return a - b\n'
VITEST = "export const f = () => 1;\nif (import.meta.vitest) {\n  it('f', () => expect(f()).toBe(2));\n}\n"


@pytest.mark.parametrize(("path", "old", "expected"), [("a.py", DOCTEST, "5"), ("a.js", VITEST, "2")])
def test_inline_tests_go_back_and_the_code_stays(path, old, expected):
    new_code = old.replace("a - b", "a + b").replace("=> 1", "=> 3")
    edited = new_code.replace(expected, "7")
    assert inline_tests.with_tests_of(old.encode(), edited.encode(), path).decode() == new_code


@pytest.mark.parametrize(("command", "kind"), [("pytest --doctest-modules", "inline"), ("pytest", None)])
def test_an_example_is_a_test_only_where_doctests_run(command, kind):
    assert kind_of("a.py", command, {"a.py": DOCTEST}, DOCTEST.replace("5", "7")) == kind


def test_the_lines_of_inline_tests():
    assert inline_tests.lines_of_test_code("a.js", f"{VITEST}f();\n".encode()) == {1, 2, 3}


def test_a_docstring_that_keeps_its_examples_stays():
    edited = DOCTEST.replace("Add.", "Add two numbers.").replace("    5\n", "    5\n    >>> total(1, 1)\n    2\n")
    assert inline_tests.with_tests_of(DOCTEST.encode(), edited.encode(), "a.py").decode() == edited


SHELL_WORDS = """
env time npx uv run exec pnpm npm make -C -f -c -m -r -- --config . .. / source cd python sh go coverage
hyperfine xargs timeout 5 A=1 $A "$@" '' * | ; && ( ) $( < > for in do done if then fi tox diff a.sh ci test
"""


def test_no_command_is_too_odd_to_follow():
    chance = random.Random(1)
    for _ in range(300):
        command, line = (" ".join(chance.choices(SHELL_WORDS.split(), k=chance.randint(1, 6))) for _ in range(2))
        files = {"a.sh": line, "ci/b.sh": line, "Makefile": f"test:\n\t{line}", "package.json": scripts(test=line)}
        for parts_class in (CheckParts, MeasureParts):
            assert kind_of("shop.py", f"sh a.sh; {command}", files, SHOP["shop.py"], parts_class) is None


@pytest.mark.parametrize("command", ["python tools/g.py .", "cd tools; cd ..; python tools/g.py tools"])
def test_the_root_is_a_folder_like_any_other(command):
    index = Index(Files({**SHOP, "tools/g.py": "print()"}))
    assert CheckParts(index, [command], "").calls.given_code == {"tools/g.py"}
