"""What a project's manifests ask for, and the commands that install it."""

import json
import os
import re
import shlex
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any

import tomli

# These commands install what is missing, and rewrite no lock file.
_NODE_INSTALLERS = {
    "pnpm-lock.yaml": "pnpm install --frozen-lockfile",
    "yarn.lock": "yarn install --frozen-lockfile",
    "bun.lock": "bun install --frozen-lockfile",
    "bun.lockb": "bun install --frozen-lockfile",
    "package-lock.json": "npm install --no-save",
}
_WITHOUT_A_LOCK = "npm install --no-package-lock"
_PYTHON_INSTALLERS = {"uv.lock": "uv sync --frozen --inexact", "poetry.lock": "poetry install"}
_REQUIREMENTS_FILES = ("*requirements*.txt", "requirements/*.txt")
_DECLARATIONS = ("package.json", "pyproject.toml", *_REQUIREMENTS_FILES, *_NODE_INSTALLERS, *_PYTHON_INSTALLERS)
_NODE_SECTIONS = ("dependencies", "devDependencies")
_REQUIREMENT = re.compile(r"([A-Za-z0-9][\w.-]*)\s*(?:$|[\[<>=!~;@(])")


def normalized(name: str) -> str:
    return re.sub(r"[-_.]+", "_", name).lower()


def of_node(folder: Path) -> dict[str, object]:
    """Map each package that package.json asks for to its version."""
    declared: dict[str, object] = {}
    with suppress(OSError, ValueError, TypeError, AttributeError):  # mending the file may be the task
        manifest = json.loads((folder / "package.json").read_bytes())
        for section in _NODE_SECTIONS:
            declared.update(manifest.get(section, {}))
    return declared


def of_python(folder: Path) -> dict[str, str]:
    """Map the normalized name of each package that the folder's manifests ask for to its requirement."""
    declared = {}
    for requirement in (*_in_requirements_files(folder), *_in_pyproject(folder)):
        if found := _REQUIREMENT.match(requirement):
            declared[normalized(found[1])] = requirement
    return declared


def _in_requirements_files(folder: Path) -> Iterator[str]:
    for file in sorted(file for pattern in _REQUIREMENTS_FILES for file in folder.glob(pattern)):
        with suppress(OSError):
            for line in file.read_text("utf-8-sig", "replace").splitlines():
                requirement = re.sub(r"\s(#|--|\\).*", "", line)
                yield requirement.strip()


def _pyproject(folder: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        return tomli.loads((folder / "pyproject.toml").read_text("utf-8"))
    return {}


def _in_pyproject(folder: Path) -> list[str]:
    settings = _pyproject(folder)
    requirements = []
    with suppress(TypeError, AttributeError):
        project = settings.get("project", {})
        requirements += project.get("dependencies", [])
        for groups in (project.get("optional-dependencies", {}), settings.get("dependency-groups", {})):
            for group in groups.values():
                requirements += group
    return [requirement for requirement in requirements if isinstance(requirement, str)]


def node_installer(folder: Path) -> str:
    return _installer(folder, _NODE_INSTALLERS) or _WITHOUT_A_LOCK


def _installer(folder: Path, installers: dict[str, str]) -> str | None:
    return next((command for lock, command in installers.items() if (folder / lock).exists()), None)


def python_installer(folder: Path, environment: str | None, missing: str | None) -> str:
    """Write the command that installs the project and a `missing` requirement. No `environment` means PATH's Python.

    The answer is empty if the project declares nothing to install.
    """
    if environment and (command := _installer(folder, _PYTHON_INSTALLERS)):
        return command
    wanted = _everything(folder, missing)
    return _pip_install(folder, environment, wanted) if wanted else ""


def new_python_environment(folder: Path, environment: str) -> str:
    if (folder / "uv.lock").exists() and environment == ".venv":
        return _PYTHON_INSTALLERS["uv.lock"]
    create = f"python3 -m venv {shlex.quote(environment)}"
    wanted = _everything(folder, None)
    return f"{create} && {_pip_install(folder, environment, wanted)}" if wanted else create


def _everything(folder: Path, missing: str | None) -> list[str]:
    """List pip's arguments for the project and what its check may need."""
    wanted = []
    for file in sorted(folder.glob("*requirements*.txt")):
        wanted += ["-r", file.name]
    if "project" in _pyproject(folder) or (folder / "setup.py").exists():
        wanted += ["-e", "."]
    for_the_check = [of_python(folder).get("pytest"), missing]
    return [*wanted, *dict.fromkeys(filter(None, for_the_check))]


def _pip_install(folder: Path, environment: str | None, requirements: Iterable[str]) -> str:
    python = f"{environment}/bin/python" if environment else "python3"
    pip = [python, "-m", "pip", "install"]
    if environment and _lacks_pip(folder / environment):
        pip = ["uv", "pip", "install", "--python", python]
    return shlex.join([*pip, *requirements])


def _lacks_pip(environment: Path) -> bool:
    """uv makes environments without pip."""
    return environment.exists() and not any(environment.glob("bin/pip*"))


def catching_up(folder: Path, original: Path, environment: str | None) -> list[str]:
    """List the commands that install what a worktree's folder asks for beyond the user's `original` folder.

    `environment` is the worktree's own Python environment. If it has none, no Python package is installed.
    """
    commands = []
    has_new_node_packages = not of_node(folder).items() <= of_node(original).items()
    is_a_member = not _installer(folder, _NODE_INSTALLERS) and _has_a_lock_above(folder)  # its root's lock file decides
    if (has_new_node_packages and not is_a_member) or _lock_differs(folder, original, _NODE_INSTALLERS):
        commands.append(node_installer(folder))
    if not environment:
        return commands
    known = set(of_python(original).values())
    added = [requirement for requirement in of_python(folder).values() if requirement not in known]
    installer = _installer(folder, _PYTHON_INSTALLERS)
    if installer and _lock_differs(folder, original, _PYTHON_INSTALLERS):
        commands.append(installer)
    elif added:
        commands.append(_pip_install(folder, environment, added))
    return commands


def is_declaration(path: str) -> bool:
    """Whether `catching_up` reads this file."""
    return any(PurePath(path).match(pattern) for pattern in _DECLARATIONS)


def copy_declarations(folder: Path, target: Path) -> None:
    """Fill `target` so that it can stand for the folder as it is now, as the `original` of `catching_up`."""
    shutil.rmtree(target, ignore_errors=True)
    (target / "requirements").mkdir(parents=True)
    for pattern in _DECLARATIONS:
        for file in folder.glob(pattern):
            (target / file.relative_to(folder)).write_bytes(_content(file))


def _has_a_lock_above(folder: Path) -> bool:
    return any(_installer(parent, _NODE_INSTALLERS) for parent in folder.parents)


def _lock_differs(folder: Path, original: Path, locks: Iterable[str]) -> bool:
    present = [lock for lock in locks if os.path.exists(folder / lock)]
    return any(_content(folder / lock) != _content(original / lock) for lock in present)


def _content(file: Path) -> bytes:
    with suppress(OSError):
        return file.read_bytes()
    return b""
