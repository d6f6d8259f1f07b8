"""Find the commands that check a project, from its files. Nothing of the project is run."""

import json
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from untilgreen.core import UsageError
from untilgreen.system import read_text

_PACKAGE_MANAGERS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun run", "bun.lockb": "bun run"}
_PYTHON_LAUNCHERS = {"uv.lock": "uv", "poetry.lock": "poetry"}
_OWN_PYTHONS = {".venv/bin/python": ".venv/bin/python", "venv/bin/python": "venv/bin/python"}
# The usual names of scripts and targets. Of each group, the first that a project has is used.
_STATIC_CHECKS = (
    ("typecheck", "type-check", "check-types", "check:types", "test:types", "lint:types", "tsc", "mypy"),
    ("lint:check", "lint"),
)
_REWRITES_FILES = re.compile(r"--(fix|write|apply|watch)(?![\w-])")
_MAVEN = "--batch-mode --fail-at-end test"
_GRADLE = "--no-daemon --no-build-cache --continue cleanTest test"  # else tests that are up to date write no report
_JAVA_REPORTS = {_MAVEN: "**/target/surefire-reports", _GRADLE: "**/build/test-results"}
_PYTHON_SETTINGS = ("pyproject.toml", "setup.cfg", "tox.ini", "requirements*.txt")
_PYTHON_TOOL_SETTINGS = ("pyproject.toml", "setup.cfg", "tox.ini", "mypy.ini", ".mypy.ini")
# For each tool: its arguments, the section that holds its settings, and its own settings files.
_PYTHON_TOOLS = {
    "ruff": ("check .", r"\[tool\.ruff\b", ("ruff.toml", ".ruff.toml")),
    "flake8": ("", r"\[flake8\]", (".flake8",)),
    "mypy": (".", r"\[(tool\.)?mypy\]", ()),
    "pyright": ("", r"\[tool\.pyright\]", ("pyrightconfig.json",)),
}
_PYTHON_TESTS = ("test_*.py", "*_test.py", "*/test_*.py", "*/tests/test_*.py")
_PYTHON_TESTS_DEEPER = ("test*/**/test_*.py", "test*/**/*_test.py")


def test_commands(folder: Path) -> list[str]:
    """Return a Makefile's `test` target, which covers the whole project, or else a command for each language."""
    targets = _make_targets(folder)
    if "test" in targets:
        return ["make test"]
    found = [find(folder) for find in (_node, _rust, _go, _java, _python)]
    commands = [command for command in found if command]
    if not commands and "check" in targets:
        return ["make check"]
    return commands


def static_commands(folder: Path) -> list[str]:
    """Return the project's own type checks and linters: those of its Makefile, or else those of each language."""
    if targets := _static_checks_among(_make_targets(folder)):
        return [f"make {target}" for target in targets]
    scripts = _static_checks_among(_package_scripts(folder))
    manager = _package_manager(folder).removesuffix(" run")
    node_commands = [f"{manager} run {script}" for script in scripts]
    return [*node_commands, *_python_tools(folder)]


def _static_checks_among(recipes: dict[str, str]) -> list[str]:
    """Choose by name. A recipe that rewrites files or never ends is no check."""
    chosen = []
    for group in _STATIC_CHECKS:
        usable = [name for name in group if name in recipes and not _REWRITES_FILES.search(recipes[name])]
        chosen += usable[:1]
    return chosen


def _make_targets(folder: Path) -> dict[str, str]:
    """Map each target to its recipe."""
    makefile = _read_all(folder, "GNUmakefile", "makefile", "Makefile")
    rules = re.findall(r"(?m)^([\w -]+)::?(?![:=])(.*(?:\n\t.*)*)", makefile)
    return {target: recipe for targets, recipe in rules for target in targets.split()}


def _python_tools(folder: Path) -> Iterator[str]:
    """Yield a command for each tool that has settings in the project, and is installed."""
    settings = _read_all(folder, *_PYTHON_TOOL_SETTINGS)
    own_python = _own_python(folder)
    for tool, (arguments, section, files) in _PYTHON_TOOLS.items():
        if not (re.search(rf"(?m)^{section}", settings) or _has(folder, *files)):
            continue
        if tool == "mypy" and re.search(r"(?m)^(files|packages|modules) *=", settings):
            arguments = ""  # an argument would replace that choice
        if own_python and _is_in_the_environment(tool, folder):
            yield f"{own_python} -m {tool} {arguments}".strip()
        elif shutil.which(tool):
            yield f"{tool} {arguments}".strip()


def _is_in_the_environment(tool: str, folder: Path) -> bool:
    is_locked = f'name = "{tool}"' in _read_all(folder, *_PYTHON_LAUNCHERS)
    return is_locked or _has(folder, f".venv/bin/{tool}", f"venv/bin/{tool}")


def _own_python(folder: Path) -> str | None:
    """Find the command for the Python of the project's environment."""
    launcher = _by_file(folder, _PYTHON_LAUNCHERS)
    if launcher and shutil.which(launcher):
        return f"{launcher} run python"
    return _by_file(folder, _OWN_PYTHONS)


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


def _package_scripts(folder: Path) -> dict[str, str]:
    manifest = folder / "package.json"
    if not manifest.is_file():
        return {}
    try:
        scripts = json.loads(read_text(manifest)).get("scripts", {})
        return {name: str(script or "") for name, script in scripts.items()}
    except (ValueError, AttributeError) as error:
        raise UsageError(f'Cannot read {manifest} ({error}). Mend it, or run: loop init --until "CMD"') from None


def _package_manager(folder: Path) -> str:
    return _by_file(folder, _PACKAGE_MANAGERS) or "npm"


def _node(folder: Path) -> str:
    script = _package_scripts(folder).get("test", "")
    if not script or "no test specified" in script:  # what `npm init` leaves there
        return ""
    return f"CI=true {_package_manager(folder)} test"  # without CI, some runners watch for ever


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
    own_python = _own_python(folder)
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
