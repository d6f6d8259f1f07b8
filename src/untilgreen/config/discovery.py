"""Find the commands that run a project's tests, from its files. Nothing of the project is run."""

import json
import re
import shutil
from pathlib import Path

from untilgreen.core import UsageError
from untilgreen.system import read_text

_PACKAGE_MANAGERS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun run", "bun.lockb": "bun run"}
_PYTHONS = {"uv.lock": "uv run python", "poetry.lock": "poetry run python"}
_PYTHONS |= {f"{name}/bin/python": f"{name}/bin/python" for name in (".venv", "venv")}
_MAVEN = "--batch-mode --fail-at-end test"
_GRADLE = "--no-daemon --no-build-cache --continue cleanTest test"  # else tests that are up to date write no report
_JAVA_REPORTS = {_MAVEN: "**/target/surefire-reports", _GRADLE: "**/build/test-results"}
_PYTHON_SETTINGS = ("pyproject.toml", "setup.cfg", "tox.ini", "requirements*.txt")
_PYTHON_TESTS = ("test_*.py", "*_test.py", "*/test_*.py", "*/tests/test_*.py")
_PYTHON_TESTS_DEEPER = ("test*/**/test_*.py", "test*/**/*_test.py")


def test_commands(folder: Path) -> list[str]:
    """The test commands: a Makefile's `test` target, which stands for the whole project, or one for each language."""
    makefile = _joined(folder, "GNUmakefile", "makefile", "Makefile")
    targets = " ".join(re.findall(r"(?m)^([\w -]+)::?(?![:=])", makefile)).split()
    if "test" in targets:
        return ["make test"]
    found = [
        _node(folder),
        "cargo test --workspace" if (folder / "Cargo.toml").is_file() else "",
        "go test ./..." if (folder / "go.mod").is_file() else "",
        _java(folder),
        _python(folder),
    ]
    return list(filter(None, found)) or (["make check"] if "check" in targets else [])


def junit_reports(commands: list[str]) -> str | None:
    """Say where a Java build leaves its reports. They would stand for the whole check, so not beside other commands."""
    places = (reports for options, reports in _JAVA_REPORTS.items() if commands[0].endswith(options))
    return next(places, None) if len(commands) == 1 else None


def _joined(folder: Path, *patterns: str) -> str:
    paths = (path for pattern in patterns for path in folder.glob(pattern) if path.is_file())
    return "\n".join(path.read_text(encoding="utf-8-sig", errors="replace") for path in paths)


def _by_file(folder: Path, choices: dict[str, str]) -> str | None:
    return next((choice for name, choice in choices.items() if (folder / name).exists()), None)


def _node(folder: Path) -> str:
    manifest = folder / "package.json"
    try:
        script = json.loads(read_text(manifest)).get("scripts", {}).get("test", "") if manifest.is_file() else ""
    except (ValueError, AttributeError) as error:
        raise UsageError(f'Cannot read {manifest} ({error}). Mend it, or run: loop init --until "CMD"') from None
    if not script or "no test specified" in str(script):  # what `npm init` leaves there
        return ""
    return f"CI=true {_by_file(folder, _PACKAGE_MANAGERS) or 'npm'} test"  # without CI, some runners watch for ever


def _java(folder: Path) -> str:
    if (folder / "pom.xml").is_file():
        return f"{_by_file(folder, {'mvnw': './mvnw'}) or 'mvn'} {_MAVEN}"
    if any(folder.glob("build.gradle*")) or any(folder.glob("settings.gradle*")):
        return f"{_by_file(folder, {'gradlew': './gradlew'}) or 'gradle'} {_GRADLE}"
    return ""


def _python(folder: Path) -> str:
    settings, tests = _joined(folder, *_PYTHON_SETTINGS), _joined(folder, *_PYTHON_TESTS, *_PYTHON_TESTS_DEEPER)
    uses_pytest = "pytest" in settings + tests or any(folder.glob("pytest.*")) or any(folder.glob("conftest.py"))
    own_python = _by_file(folder, _PYTHONS)
    if not own_python and (tox := _tox(folder, settings)):  # it installs what the tests need
        return tox
    if not (uses_pytest or tests):
        return ""
    return _python_runner(folder, own_python, only_unittest=not uses_pytest and "unittest" in tests)


def _tox(folder: Path, settings: str) -> str:
    uses_tox = re.search(r"(?m)^\[(testenv|tool\.tox)\b", settings) or (folder / "tox.toml").is_file()
    if not (uses_tox and shutil.which("tox")):
        return ""
    # By PYTHONPATH, pytest is asked for its tests' names.
    return "tox -e py -x testenv.pass_env+=PYTHONPATH" if "[testenv" in settings else "tox -e py"


def _python_runner(folder: Path, own_python: str | None, only_unittest: bool) -> str:
    python, program = own_python or "python3", shutil.which("pytest")
    if only_unittest and not program:
        outside_a_package = (folder / "tests").is_dir() and not (folder / "tests" / "__init__.py").exists()
        return f"{python} -m unittest discover{' -s tests' if outside_a_package else ''}"
    if not own_python and program and not Path(program).with_name("python3").exists():
        return "pytest"  # installed apart from any Python on PATH, as by pipx
    return f"{python} -m pytest"
