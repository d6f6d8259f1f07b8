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
TEST_FILES = (*TEST_CODE, "*.test-d.*", "*.spec-d.*", "*.snap", "*.ambr", "*.golden", "*.snapshot")
# A product may have a package of one of these names. Code with these endings in such a folder is not a test.
_PRODUCT_FOLDERS = {"snapshots": (".py", ".go", ".rs", ".js", ".jsx", ".ts", ".tsx"), "spec": (".py", ".go", ".rs")}
_JUDGES = r"(^|[_.-])(checks?|verify|verifier|verificar|(run)?tests?|acceptance|grader?|expected|golden)([_.-]|$)"
_CHECKERS = (
    r"(es|ox|py|style|yaml|markdown|swift|kt|ts|hado|action|tf)lint(-cli2)?|prettier|biome|knip|mypy"
    r"|(based)?pyright|pyrefly|ty|ruff|flake8|isort|bandit|codespell|cspell"
    r"|_?typos|shellcheck|staticcheck|golangci|clippy|rustfmt|rubocop|phpstan|psalm|detekt|semgrep|tsc"
    r"|pytest|tox|coverage(?=rc)|jest|vitest|mocha(?=rc)|playwright|nyc|c8|nextest"
)
# A file that is named after a checker holds its settings, its exclusions or the findings that it is to overlook.
_NAMED_AFTER_A_CHECKER = re.compile(
    rf"\.?({_CHECKERS})((rc|ignore|\.(config|setup|workspace)|[-_.](suppressions?|baseline|todo))(\..*)?"
    r"|\.(jsonc?|toml|ini|cfg|conf|ya?ml|neon|xml))"
)
CONFIGURATION = (
    *("conftest.py", "sitecustomize.py", "usercustomize.py", "noxfile.py", "pyrightconfig.json", ".flake8", ".bandit"),
    *(".pre-commit-config.yaml", "vite.config.*", "setupTests.*", "tsconfig*.json", "jsconfig.json", ".npmrc"),
    *("pnpm-workspace.yaml", "turbo.json", "nx.json", "lerna.json", "bunfig.toml", "node.config.json", "go.work"),
    *("Taskfile.yml", "Taskfile.yaml", ".editorconfig"),
    *("Makefile", "makefile", "GNUmakefile", "*.mk", "justfile", "Justfile"),
    *("mocha.opts", "maven.config", "jvm.config", "mvnw", "gradlew", "init.gradle*", "junit-platform.properties"),
    *("testng.xml", "CTestCustom.cmake", "CTestConfig.cmake"),
)
MANIFESTS = ("pyproject.toml", "setup.cfg", "package.json", "Cargo.toml", *java_builds.NAMES)
# `python -m pytest` takes a module of that name from the current directory first.
RUNNER_MODULES = ("pytest", "_pytest", "pluggy", "unittest", "doctest", "mypy", "ruff", "flake8", "pylint", "coverage")
# Not searched for the files of a --protect glob, unless a glob names the folder.
INSTALLED = ("__pycache__", "node_modules", ".venv")
# Build output and installed packages, which are not searched for ignored files, unless --protect reaches there.
NOT_SEARCHED = (
    *(".*/", "!.cargo/", "node_modules/", "*venv/", "site-packages/", "__py*/"),
    *("build/", "dist/", "target/", "/bazel-*"),
)


@cache
def _any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)))


@cache  # every file of the project is classified in each round
def kind(path: str) -> str | None:
    """Classify a file as `manifest`, `configuration` or `test`. None for a file that is not watched."""
    *folders, name = path.split("/")
    if name in MANIFESTS:
        return "manifest"
    if _configures_a_tool(folders[-1] if folders else "", name):
        return "configuration"
    test_folders = TEST_FOLDERS.intersection([*map(str.lower, folders), name])
    if _is_prose(name, test_folders):
        return None
    if any(not name.endswith(_PRODUCT_FOLDERS.get(folder, ())) for folder in test_folders):
        return "test"
    is_in_a_source_set = "src" in folders and re.search(_SOURCE_SETS, path)
    return "test" if is_in_a_source_set or _is_named_as(TEST_FILES, path) else None


def _configures_a_tool(folder: str, name: str) -> bool:
    if folder == ".cargo":
        return name in ("config", "config.toml")
    if folder.startswith(".") and name.startswith(("baseline", "suppressions")):  # as in .basedpyright/baseline.json
        name = f"{folder}-{name}"
    return bool(_NAMED_AFTER_A_CHECKER.fullmatch(name) or _any_of(CONFIGURATION).match(name))


def is_a_checker(program: str) -> bool:
    return bool(re.fullmatch(rf"{_CHECKERS}|coverage|mocha|golangci-lint|vue-tsc", program))


def holds_settings(path: str) -> bool:
    return kind(path) in ("configuration", "manifest")


def is_prose(path: str) -> bool:
    return _is_prose(os.path.basename(path), set())


def _is_prose(name: str, test_folders: set[str]) -> bool:
    """Whether a file is a document for people. In a test folder, a document may be an input or an expected output."""
    if not name.lower().endswith(_DOCUMENTS) or re.search("expected|golden", name, re.I):
        return False
    if test_folders <= {"spec"}:
        return True
    return test_folders.isdisjoint(_DATA_FOLDERS) and bool(re.match(_NOTES, name, re.I))


def is_test_code(path: str) -> bool:
    return _is_named_as(TEST_CODE, path)


def _is_named_as(patterns: tuple[str, ...], path: str) -> bool:
    """Maven and Gradle keep the product under src/main, where a class may well be called `SpeedTest`."""
    is_product = path.endswith((".java", ".kt", ".groovy", ".scala")) and "/src/main/" in f"/{path}"
    return not is_product and bool(_any_of(patterns).match(os.path.basename(path)))


def judges(path: str) -> bool:
    """Whether a file that a check names is a test, as in `python check.py`, or the product, as in `python app.py`."""
    if kind(path) == "test":
        return True
    name = os.path.basename(path).lower()
    return bool(re.search(_JUDGES, name)) and not _is_prose(name, set())


def shadows_runner(root: Path, path: str) -> bool:
    """Whether a new file would be imported in place of a test runner. Inside a package such a name shadows nothing."""
    if not path.endswith((".py", ".pyc")):
        return False
    module = Path(path.removesuffix(".pyc").removesuffix(".py"))
    for importable in (module, module.parent):  # as in pytest.py, and as in pytest/__main__.py
        if importable.name in RUNNER_MODULES and not _is_in_a_package(root, importable):
            return True
    return False


def _is_in_a_package(root: Path, module: Path) -> bool:
    is_at_the_root = len(module.parts) == 1
    return not is_at_the_root and (root / module.parent / "__init__.py").exists()


def startup_hooks(root: Path) -> list[str]:
    """List the files that a virtual environment at the root would run at every start of Python."""
    versions = [*root.glob(".venv/lib/*"), *root.glob("venv/lib/*")]
    found = [f"{version.relative_to(root)}/site-packages/sitecustomize.py" for version in versions]
    return [path for path in found if os.path.lexists(root / path)]


class Globs:
    """Gitignore-style patterns, read from the root and from the directory where the run started."""

    def __init__(self, patterns: Sequence[str], root: Path, cwd: Path) -> None:
        self._literal = set(patterns)
        from_root = [_anchored(pattern, root) for pattern in patterns]
        from_cwd = []
        if cwd != root:
            folder = cwd.relative_to(root)
            from_cwd = [os.path.normpath(f"/{folder}/{pattern}") for pattern in from_root if _names_a_place(pattern)]
        self.patterns = from_cwd + from_root
        self._matches = _matcher(self.patterns)

    def __contains__(self, path: str) -> bool:
        return path in self._literal or self._matches(path)


def _anchored(pattern: str, root: Path) -> str:
    """Write `ROOT/x` and `./x` as `/x`."""
    for prefix in (f"{root}/", "./"):
        if pattern.startswith(prefix):
            return "/" + pattern.removeprefix(prefix)
    return pattern


def _names_a_place(pattern: str) -> bool:
    """Whether a pattern selects files relative to a folder. A pattern with no inner slash matches at any depth."""
    return "/" in pattern.rstrip("/") and not pattern.startswith("!")


def _matcher(patterns: list[str]) -> Callable[[str], bool]:
    if not patterns:
        return lambda path: False
    import pathspec  # heavy, and most runs have no globs

    return pathspec.GitIgnoreSpec.from_lines(patterns).match_file
