"""Find the commands that run a project's tests, from its files. Nothing of the project is run."""

import json
import re
import shutil
from pathlib import Path

from untilgreen.core import UsageError
from untilgreen.system import read_text

_PACKAGE_MANAGERS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun run", "bun.lockb": "bun run"}
_PYTHONS = {
    "uv.lock": "uv run python",
    "poetry.lock": "poetry run python",
    ".venv/bin/python": ".venv/bin/python",
    "venv/bin/python": "venv/bin/python",
}
_MAVEN = "--batch-mode --fail-at-end test"
_GRADLE = "--no-daemon --no-build-cache --continue cleanTest test"  # else tests that are up to date write no report
_JAVA_REPORTS = {_MAVEN: "**/target/surefire-reports", _GRADLE: "**/build/test-results"}
_PYTHON_SETTINGS = ("pyproject.toml", "setup.cfg", "tox.ini", "requirements*.txt")
_PYTHON_TESTS = ("test_*.py", "*_test.py", "*/test_*.py", "*/tests/test_*.py")
_PYTHON_TESTS_DEEPER = ("test*/**/test_*.py", "test*/**/*_test.py")


def test_commands(folder: Path) -> list[str]:
    """Return a Makefile's `test` target, which covers the whole project, or else a command for each language."""
    makefile = _read_all(folder, "GNUmakefile", "makefile", "Makefile")
    targets = " ".join(re.findall(r"(?m)^([\w -]+)::?(?![:=])", makefile)).split()
    if "test" in targets:
        return ["make test"]
    found = [find(folder) for find in (_node, _rust, _go, _java, _python)]
    commands = [command for command in found if command]
    if not commands and "check" in targets:
        return ["make check"]
    return commands


def junit_reports(commands: list[str]) -> str | None:
    """Return the glob of a Java build's reports, unless there are other commands: --junit covers the whole check."""
    if len(commands) == 1:
        for options, reports in _JAVA_REPORTS.items():
            if commands[0].endswith(options):
                return reports
    return None


def _read_all(folder: Path, *patterns: str) -> str:
    """Join the text of all the files that match."""
    texts = []
    for pattern in patterns:
        for path in folder.glob(pattern):
            if path.is_file():
                texts.append(path.read_text(encoding="utf-8-sig", errors="replace"))
    return "\n".join(texts)


def _by_file(folder: Path, choices: dict[str, str]) -> str | None:
    """Return the choice for the first file name that exists."""
    for name, choice in choices.items():
        if (folder / name).exists():
            return choice
    return None


def _has(folder: Path, *patterns: str) -> bool:
    return any(any(folder.glob(pattern)) for pattern in patterns)


def _rust(folder: Path) -> str:
    return "cargo test --workspace" if (folder / "Cargo.toml").is_file() else ""


def _go(folder: Path) -> str:
    return "go test ./..." if (folder / "go.mod").is_file() else ""


def _node(folder: Path) -> str:
    manifest = folder / "package.json"
    if not manifest.is_file():
        return ""
    try:
        scripts = json.loads(read_text(manifest)).get("scripts", {})
        script = scripts.get("test", "")
    except (ValueError, AttributeError) as error:
        raise UsageError(f'Cannot read {manifest} ({error}). Mend it, or run: loop init --until "CMD"') from None
    if not script or "no test specified" in str(script):  # what `npm init` leaves there
        return ""
    manager = _by_file(folder, _PACKAGE_MANAGERS) or "npm"
    return f"CI=true {manager} test"  # without CI, some runners watch for ever


def _java(folder: Path) -> str:
    if (folder / "pom.xml").is_file():
        maven = "./mvnw" if (folder / "mvnw").exists() else "mvn"
        return f"{maven} {_MAVEN}"
    if _has(folder, "build.gradle*", "settings.gradle*"):
        gradle = "./gradlew" if (folder / "gradlew").exists() else "gradle"
        return f"{gradle} {_GRADLE}"
    return ""


def _python(folder: Path) -> str:
    settings = _read_all(folder, *_PYTHON_SETTINGS)
    tests = _read_all(folder, *_PYTHON_TESTS, *_PYTHON_TESTS_DEEPER)
    uses_pytest = "pytest" in settings + tests or _has(folder, "pytest.*", "conftest.py")
    own_python = _by_file(folder, _PYTHONS)
    if not own_python and (tox := _tox(folder, settings)):  # tox installs what the tests need
        return tox
    if not (uses_pytest or tests):
        return ""
    return _python_runner(folder, own_python, only_unittest=not uses_pytest and "unittest" in tests)


def _tox(folder: Path, settings: str) -> str:
    uses_tox = re.search(r"(?m)^\[(testenv|tool\.tox)\b", settings) or (folder / "tox.toml").is_file()
    if not (uses_tox and shutil.which("tox")):
        return ""
    # The plugin that reports the tests' names reaches pytest through PYTHONPATH.
    return "tox -e py -x testenv.pass_env+=PYTHONPATH" if "[testenv" in settings else "tox -e py"


def _python_runner(folder: Path, own_python: str | None, only_unittest: bool) -> str:
    python = own_python or "python3"
    pytest = shutil.which("pytest")
    if only_unittest and not pytest:
        tests = folder / "tests"
        if tests.is_dir() and not (tests / "__init__.py").exists():
            return f"{python} -m unittest discover -s tests"
        return f"{python} -m unittest discover"
    if not own_python and pytest and not Path(pytest).with_name("python3").exists():
        return "pytest"  # installed apart from any Python on PATH, as by pipx
    return f"{python} -m pytest"
