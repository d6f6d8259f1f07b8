"""Find the project's environment where it lies outside the workspace: installing a package writes there."""

import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from untilgreen.system.sandbox.policy import real

# Variables by which the user has told a tool where the project's packages or build output go
_VARIABLES = ("VIRTUAL_ENV", "CONDA_PREFIX", "UV_PROJECT_ENVIRONMENT", "CARGO_TARGET_DIR", "GEM_HOME", "BUNDLE_PATH")
_DISTRIBUTIONS_PREFIXES = (Path("/"), Path("/usr"))
BEHIND_SHIMS = ("versions/*", "installs/python/*")  # pyenv; asdf and mise


def of_the_project(env: Mapping[str, str], folders: Iterable[Path], check_programs: Iterable[Path]) -> list[Path]:
    """`folders` may hold a link to an environment, and the programs that the check names may lie in an environment."""
    found = [Path(env[name]) for name in _VARIABLES if os.path.isabs(env.get(name, ""))]
    for folder in folders:
        found += _linked_from(folder)
    found += [program.parent.parent for program in check_programs if _is_virtual(program.parent.parent)]
    search_path = env.get("PATH", os.defpath)
    if python := shutil.which("python", path=search_path) or shutil.which("python3", path=search_path):
        found += _where_pip_installs(Path(python))
    return [real(path) for path in found]


def _is_virtual(prefix: Path) -> bool:
    return os.path.isfile(prefix / "pyvenv.cfg") or os.path.isdir(prefix / "conda-meta")


def _linked_from(folder: Path) -> Iterator[Path]:
    """A link counts only if it leads to an environment, since an agent can make it lead anywhere."""
    for name in (".venv", "venv"):
        if _is_virtual(folder / name):
            yield folder / name
    if real(folder / "node_modules").name == "node_modules":
        yield folder / "node_modules"


def _where_pip_installs(python: Path) -> list[Path]:
    if _is_virtual(python.parent.parent):
        return [python.parent.parent]
    folders = []
    for prefix in _prefixes_of(python):
        if packages := list(prefix.glob("lib/python3*/*-packages")):
            folders += [*packages, prefix / "bin"]
    return folders


def _prefixes_of(python: Path) -> list[Path]:
    if python.parent.name == "shims":
        return [prefix for pattern in BEHIND_SHIMS for prefix in python.parent.parent.glob(pattern)]
    prefix = real(python).parent.parent
    return [Path("/usr/local") if prefix in _DISTRIBUTIONS_PREFIXES else prefix]
