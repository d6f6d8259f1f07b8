"""Find the files that decide the verdict, which are frozen."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from untilgreen.config import project
from untilgreen.judge.check import check_sources, shell_analysis
from untilgreen.judge.files import conventions
from untilgreen.judge.following import roles
from untilgreen.system import named_paths, places

PROGRAMS = (".py", ".sh", ".js", ".mjs", ".cjs", ".ts", ".rb", ".go", ".rs")
_LONGEST_NAME = 200


def name_of(path: Path, root: Path) -> str:
    """Name a file relative to the root if it lies inside, and otherwise by its absolute path."""
    path = Path(os.path.normpath(path))
    if not path.is_relative_to(root):
        path = _with_real_parent(path)
    return str(path.relative_to(root) if path.is_relative_to(root) else path)


def deciding_files(checks: Iterable[str], root: Path, cwd: Path, found: project.Project) -> list[str]:
    """List the checks' scripts, every place for a loop.toml, and the files that the tickets' criteria name."""
    named = []
    for command in checks:
        named += _scripts(command, root, cwd)
    for command in _criteria(found):
        named += _scripts(command, root, found.folder)
        named += _acceptance_tests(command, root, found.folder)
    settings_files = project.places(root, cwd)
    paths = settings_files + _existing_with_links(settings_files + named, root)
    return list(dict.fromkeys(name_of(path, root) for path in paths))


def measuring_files(command: str, root: Path, cwd: Path) -> list[str]:
    """List a measuring command's scripts, and the benchmarks named by the command, its scripts or its recipes."""
    named = [cwd / name for name in _names_read(command, cwd)]
    named += [path for path, _ in named_paths(command, cwd)]
    benchmarks = sorted(path for path in named if _is_a_benchmark(path, root))
    files = _scripts(command, root, cwd) + benchmarks
    return [name_of(path, root) for path in _existing_with_links(files, root)]


def possibly_deciding(checks: Iterable[str], root: Path, found: project.Project) -> list[str]:
    """List the files that may have decided at an earlier commit, even if they were deleted or made binary since."""
    named = []
    for command in _criteria(found):
        named += _acceptance_tests(command, root, found.folder)
    for command in (*checks, *_criteria(found)):
        named += [path for path, is_run in named_paths(command, found.folder) if is_run]
    return [name_of(path, root) for path in named]


def _criteria(found: project.Project) -> list[str]:
    return [command for ticket in found.tickets.values() for command in ticket.criteria.values()]


def _scripts(command: str, root: Path, cwd: Path) -> list[Path]:
    """List the programs that the command runs, except installed tools and binaries that it may have built."""
    scripts = []
    for index, (path, is_run) in enumerate(named_paths(command, cwd)):
        if not is_run or _is_installed(path, root):
            continue
        # A binary later in the command is probably what the check has just built.
        is_the_check_itself = index == 0 and _is_inside(path, root) and not path.is_symlink()
        if is_the_check_itself or not _is_binary(path):
            scripts.append(path)
    return scripts


def _acceptance_tests(command: str, root: Path, cwd: Path) -> list[Path]:
    """List the test files that a criterion names, by path or as a Python module."""
    named = [path for path, _ in named_paths(command, cwd)]
    modules = [path for path in named if "." in path.name[1:]]
    for module in modules:
        file = module.name.replace(".", "/") + ".py"
        named.append(module.parent / file)
    tests = [path for path in named if conventions.judges(name_of(path, root))]
    return [path for path in tests if not _is_installed(path, root)]


def _names_read(command: str, cwd: Path) -> set[str]:
    """Find the possible file names in the command's sources, except the files that the sources write."""
    sources = check_sources.sources_of(command, cwd)
    names = check_sources.names_in(sources)
    for source in sources:
        for script in source.scripts:
            for step in script.commands():
                names.difference_update(shell_analysis.files_written(step))
        for module in re.findall(r"-m +([\w.]+)", source.text):
            stem = module.replace(".", "/")
            names.update((f"{stem}.py", f"{stem}/__main__.py"))
    return {name for name in names if len(name) <= _LONGEST_NAME}


def _is_a_benchmark(path: Path, root: Path) -> bool:
    if path.suffix not in PROGRAMS or not _is_inside(path, root):
        return False
    return bool(roles.BENCHMARK.search(name_of(path, root)))


def _existing_with_links(paths: Iterable[Path], root: Path) -> list[Path]:
    """For each file that exists, list the symbolic links that lead to the file, and then its real path."""
    found = []
    for path in filter(os.path.isfile, paths):
        folders_inside = [folder for folder in path.parents if root in folder.parents]
        found += [_with_real_parent(step) for step in (path, *folders_inside) if step.is_symlink()]
        found.append(Path(os.path.realpath(path)))
    return found


def _with_real_parent(path: Path) -> Path:
    return Path(os.path.realpath(path.parent)) / path.name


def _is_inside(path: Path, root: Path) -> bool:
    return not os.path.isabs(name_of(path, root))


def _is_installed(path: Path, root: Path) -> bool:
    is_on_path = str(path.parent) in os.get_exec_path() or str(path) == places.launcher()
    return is_on_path and not _is_inside(path, root)


def _is_binary(path: Path) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        return b"\0" in file.read(512)
    return False
