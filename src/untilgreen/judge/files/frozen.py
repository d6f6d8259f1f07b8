"""Find the files that decide the verdict, which are frozen."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from untilgreen.config import project
from untilgreen.judge.check import shell_analysis
from untilgreen.judge.files import conventions
from untilgreen.system import named_paths, places

_MEASURES = r"(^|[/_.-])(bench(marks?|es)?|measure|metrics?|perf|eval(uate)?|score|profile|timing|timeit)([/_.-]|$)"
PROGRAMS = (".py", ".sh", ".js", ".mjs", ".cjs", ".ts", ".rb", ".go", ".rs")


def name_of(path: Path, root: Path) -> str:
    """Name a file from the root if it lies inside, else by its absolute path."""
    path = Path(os.path.normpath(path))
    if not path.is_relative_to(root):
        path = Path(os.path.realpath(path.parent)) / path.name
    return str(path.relative_to(root) if path.is_relative_to(root) else path)


def _is_binary(path: Path) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        return b"\0" in file.read(512)
    return False


def _is_installed(path: Path, root: Path) -> bool:
    on_path = str(path.parent) in os.get_exec_path() or str(path) == places.launcher()
    return on_path and os.path.isabs(name_of(path, root))


def _scripts(command: str, root: Path, cwd: Path) -> list[Path]:
    found = []
    for index, (path, is_run) in enumerate(named_paths(command, cwd)):
        if not is_run or _is_installed(path, root):
            continue
        inside = not os.path.isabs(name_of(path, root))
        # A binary further on is likely to be what the check has just built.
        if not _is_binary(path) or (index == 0 and inside and not path.is_symlink()):
            found.append(path)
    return found


def _acceptance_tests(command: str, root: Path, cwd: Path) -> list[Path]:
    """List the test files that a criterion names, by path or as a Python module."""
    named = [path for path, _ in named_paths(command, cwd)]
    named += [path.parent / f"{path.name.replace('.', '/')}.py" for path in named if "." in path.name[1:]]
    return [path for path in named if conventions.judges(name_of(path, root)) and not _is_installed(path, root)]


def _with_links(path: Path, root: Path) -> list[Path]:
    steps = [step for step in (path, *path.parents) if root in step.parents or step == path]
    links = [Path(os.path.realpath(step.parent)) / step.name for step in steps if step.is_symlink()]
    return [*links, Path(os.path.realpath(path))]


def deciding_files(checks: Iterable[str], root: Path, cwd: Path, found: project.Project) -> list[str]:
    """List the checks' scripts, every place for a loop.toml, and the files that the tickets' criteria name."""
    named = [path for command in checks for path in _scripts(command, root, cwd)]
    for command in _criteria(found):
        named += _scripts(command, root, found.folder) + _acceptance_tests(command, root, found.folder)
    paths = project.places(root, cwd)
    paths += [step for path in (*paths, *named) if os.path.isfile(path) for step in _with_links(path, root)]
    return list(dict.fromkeys(name_of(path, root) for path in paths))


def measuring_files(command: str, root: Path, cwd: Path) -> list[str]:
    """List a measuring command's scripts, and the benchmarks that it, they or their recipes name."""
    text = "\n".join(shell_analysis.texts_of(command, cwd))
    names = set(re.findall(r"[\w./-]{1,200}", text)) - set(re.findall(r"(?:>|\btee )\s*([^\s;&|]+)", text))
    for module in re.findall(r"-m +([\w.]{1,200})", text):
        names |= {module.replace(".", "/") + ending for ending in (".py", "/__main__.py")}
    named = [*(cwd / name for name in names), *(path for path, _ in named_paths(command, cwd))]
    programs = [path for path in named if path.suffix in PROGRAMS and not os.path.isabs(name_of(path, root))]
    benchmarks = sorted(path for path in programs if re.search(_MEASURES, name_of(path, root), re.I))
    files = [path for path in (*_scripts(command, root, cwd), *benchmarks) if os.path.isfile(path)]
    return [name_of(step, root) for path in files for step in _with_links(path, root)]


def possibly_deciding(checks: Iterable[str], root: Path, found: project.Project) -> list[str]:
    """List what may have decided at an earlier commit, even if it has been deleted or made a binary since."""
    named = [path for command in _criteria(found) for path in _acceptance_tests(command, root, found.folder)]
    for command in (*checks, *_criteria(found)):
        named += [path for path, is_run in named_paths(command, found.folder) if is_run]
    return [name_of(path, root) for path in named]


def _criteria(found: project.Project) -> list[str]:
    return [command for ticket in found.tickets.values() for command in ticket.criteria.values()]
