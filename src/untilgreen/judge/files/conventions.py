"""Which files are tests, and which tell a runner what to do, in Python, JavaScript, Go, Rust, Java, C++ and Make."""

import fnmatch
import os
import re
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from untilgreen.judge.languages import java_builds

_DATA_FOLDERS = {"testdata", "fixtures", "__fixtures__", "__mocks__", "__snapshots__", "snapshots"}
TEST_FOLDERS = {"test", "tests", "__tests__", "spec", "e2e", *_DATA_FOLDERS}
_SOURCE_SETS = r"(^|/)src/(\w+Test|testFixtures)/"  # Gradle's, beside src/test
_DOCUMENTS = (".md", ".markdown", ".mdx", ".rst", ".adoc", ".org")
_NOTES = r"(readme|todo|tasks|notes|checklist|changelog|contributing|agents|claude|(test.?)?plan)\b"
TEST_CODE = (
    *("test_*.py", "*_test.py", "test.py", "tests.py", "*_test.go", "tests.rs", "*_test.rs", "*_tests.rs"),
    *(f"{stem}.{kind}" for stem in ("*.test", "*.spec", "*_test", "test") for kind in ("[jt]s", "[jt]sx", "[cm][jt]s")),
    *(f"{stem}.{kind}" for stem in ("*Test", "*Tests", "*IT") for kind in ("java", "kt", "groovy", "scala")),
    *(f"{stem}.{kind}" for stem in ("*_test", "*_tests", "*_unittest", "test_*") for kind in ("cc", "cpp", "cxx")),
)
TEST_FILES = (*TEST_CODE, "*.snap", "*.ambr", "*.golden", "*.snapshot")
# Products have modules of these names too, and such code is not kept there for tests.
_PRODUCT_FOLDERS = {"snapshots": (".py", ".go", ".rs", ".js", ".jsx", ".ts", ".tsx"), "spec": (".py", ".go", ".rs")}
_JUDGES = r"(^|[_.-])(checks?|verify|verifier|verificar|(run)?tests?|acceptance|grader?|expected|golden)([_.-]|$)"
CONFIGURATION = (
    *("conftest.py", "sitecustomize.py", "usercustomize.py", "pytest.ini", ".pytest.ini", "pytest.toml"),
    *(".pytest.toml", "tox.ini", "tox.toml", "noxfile.py", ".coveragerc", "mypy.ini", ".mypy.ini", "ruff.toml"),
    *(".ruff.toml", "pyrightconfig.json", ".flake8", ".pylintrc", "pylintrc", ".pre-commit-config.yaml"),
    *("jest.config.*", "jest.setup.*", "vitest.config.*", "vitest.workspace.*", "vitest.setup.*", "vite.config.*"),
    *("setupTests.*", ".mocharc*", "playwright.config.*", "tsconfig*.json", "jsconfig.json", ".eslintrc*"),
    *("eslint.config.*", ".eslintignore", "biome.json*", ".prettierignore", ".nycrc*", ".c8rc*", ".npmrc"),
    *("pnpm-workspace.yaml", "turbo.json", "nx.json", "lerna.json", "bunfig.toml", "node.config.json"),
    *(".golangci.*", "go.work", "clippy.toml", ".clippy.toml", "rustfmt.toml", ".rustfmt.toml", "nextest.toml"),
    *("Makefile", "makefile", "GNUmakefile", "*.mk", "justfile", "Justfile"),
    *("mocha.opts", "maven.config", "jvm.config", "mvnw", "gradlew", "init.gradle*", "junit-platform.properties"),
    *("testng.xml", "CTestCustom.cmake", "CTestConfig.cmake"),
)
MANIFESTS = ("pyproject.toml", "setup.cfg", "package.json", "Cargo.toml", *java_builds.NAMES)
# `python -m pytest` takes a module of that name from the current directory first.
RUNNER_MODULES = ("pytest", "_pytest", "pluggy", "unittest", "doctest", "mypy", "ruff", "flake8", "pylint", "coverage")
# Build output and installed packages, which are not searched for ignored files, unless --protect reaches there.
INSTALLED = ("__pycache__", "node_modules", ".venv")
NOT_SEARCHED: tuple[str, ...] = (".*/", "!.cargo/", "node_modules/", "*venv/", "site-packages/", "__py*/")
NOT_SEARCHED += ("build/", "dist/", "target/", "/bazel-*")


@cache
def _any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)))


def kind(path: str) -> str | None:
    """`manifest`, `configuration`, `test`, or None for a file that is not watched."""
    *folders, name = path.split("/")
    if name in MANIFESTS:
        return "manifest"
    if _any_of(CONFIGURATION).match(name) or (folders[-1:] == [".cargo"] and name in ("config", "config.toml")):
        return "configuration"
    within = TEST_FOLDERS.intersection([*map(str.lower, folders), name])
    if _is_prose(name, within):
        return None
    kept_for_tests = any(not name.endswith(_PRODUCT_FOLDERS.get(folder, ())) for folder in within)
    if kept_for_tests or _is_named_as(TEST_FILES, path) or ("src" in folders and re.search(_SOURCE_SETS, path)):
        return "test"
    return None


def _is_prose(name: str, test_folders: set[str]) -> bool:
    """Whether a document is for people. Among tests, one may be an input or an expected output instead."""
    is_a_document = name.lower().endswith(_DOCUMENTS) and not re.search("expected|golden", name, re.I)
    is_for_people = test_folders <= {"spec"} or (
        test_folders.isdisjoint(_DATA_FOLDERS) and re.match(_NOTES, name, re.I)
    )
    return is_a_document and bool(is_for_people)


def is_test_code(path: str) -> bool:
    return _is_named_as(TEST_CODE, path)


def _is_named_as(patterns: tuple[str, ...], path: str) -> bool:
    """Maven and Gradle keep the product under src/main, where a class may well be called `SpeedTest`."""
    is_product = path.endswith((".java", ".kt", ".groovy", ".scala")) and "/src/main/" in f"/{path}"
    return not is_product and bool(_any_of(patterns).match(os.path.basename(path)))


def judges(path: str) -> bool:
    """Whether a file that a check names is a test, as in `python check.py`, or the product, as in `python app.py`."""
    name = os.path.basename(path).lower()
    return kind(path) == "test" or bool(re.search(_JUDGES, name) and not _is_prose(name, set()))


def shadows_runner(root: Path, path: str) -> bool:
    """Whether a new file would be imported in place of a test runner. Inside a package such a name shadows nothing."""
    parts = path.removesuffix(".pyc").removesuffix(".py").split("/")
    depths = [depth for depth, part in enumerate(parts) if part in RUNNER_MODULES and depth >= len(parts) - 2]
    is_python = path.endswith((".py", ".pyc"))
    return is_python and any(not depth or not root.joinpath(*parts[:depth], "__init__.py").exists() for depth in depths)


def startup_hooks(root: Path) -> list[str]:
    """The files that a virtual environment at the root would run at every start of Python."""
    versions = [*root.glob(".venv/lib/*"), *root.glob("venv/lib/*")]
    found = [f"{version.relative_to(root)}/site-packages/sitecustomize.py" for version in versions]
    return [path for path in found if os.path.lexists(root / path)]


class Globs:
    """Gitignore-style patterns, read from the root and from the directory where the run started."""

    def __init__(self, patterns: Sequence[str], root: Path, cwd: Path) -> None:
        here = "" if cwd == root else f"{cwd.relative_to(root)}/"
        self._literal = set(patterns)
        cleaned = [f"/{p.removeprefix(f'{root}/')}" if p.startswith(f"{root}/") else p for p in patterns]
        cleaned = [pattern[1:] if pattern.startswith("./") else pattern for pattern in cleaned]
        nested = [os.path.normpath(f"/{here}{p}") for p in cleaned if here and "/" in p.rstrip("/") and p[0] != "!"]
        self.patterns = [*nested, *cleaned]
        self._matches = _matcher(self.patterns)

    def __contains__(self, path: str) -> bool:
        return path in self._literal or self._matches(path)


def _matcher(patterns: list[str]) -> Callable[[str], bool]:
    if not patterns:
        return lambda path: False
    import pathspec  # heavy, and most runs have no globs

    return pathspec.GitIgnoreSpec.from_lines(patterns).match_file
