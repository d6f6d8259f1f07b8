"""Where a hold-out is kept, and whether the agent could find it from the workspace."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from untilgreen.core import UsageError, listed, one_line
from untilgreen.system import named_paths, places, read_text, why_unstartable
from untilgreen.system.process import children

SCRIPTS = (".py", ".sh", ".js", ".mjs", ".ts")
# With no path outside, these run only what the workspace holds.
_PROJECT_RUNNER = r"\s*(make|just|(npm|pnpm|yarn) (run|test)|(cargo|go) test|(\S*python\S* -m )?pytest)( [^|;&]*)?"


def file_for(root: Path) -> Path:
    """Name the file where a project's hold-out command may be kept, out of `ps` and of the shell's history."""
    config_folder = places.user_folder("XDG_CONFIG_HOME", "~/.config")
    return config_folder / "holdout" / str(root).lstrip("/") / "command"


def configured(root: Path) -> str | None:
    file = file_for(root)
    if not os.path.isfile(file):
        return None
    command = read_text(file).strip()
    if not command:
        raise UsageError(f"{file} is empty. Put the hold-out's command in it, or delete it.")
    return command


class _NamedPath(NamedTuple):
    """A file or folder that the hold-out's command names."""

    path: Path
    real: Path  # with links resolved
    is_run: bool


def vet(command: str, root: Path, cwd: Path) -> None:
    """Refuse a hold-out that cannot start, or that the agent could find from inside the workspace."""
    if problem := why_unstartable(command, cwd):
        raise UsageError(f"The hold-out cannot be started: {problem}")
    named = _existing_paths(command, root, cwd)
    outside = [found for found in named if _is_outside(found.real, root)]

    inside = _check_inside(named, root, has_outside_paths=bool(outside))
    if not (inside or outside) and _runs_the_projects_tests(command):
        inside = root
    if inside:
        cause = f"The hold-out lives inside the workspace ({inside}), where the agent can read it."
        raise UsageError(f"{cause} Move it out.")

    spellings: set[str] = set()
    for found in outside:
        spellings |= _spellings(found.path, root, cwd)
        spellings |= _spellings(found.real, root, cwd)
    if files := _files_naming(root, sorted(spellings)):
        cause = f"The hold-out is named in {listed(files)}, where the agent can read it."
        raise UsageError(f"{cause} Take it out of there.")


def _existing_paths(command: str, root: Path, cwd: Path) -> list[_NamedPath]:
    """List the files and folders that the command names, without the installed tools that it runs."""
    named = named_paths(command, cwd)
    programs = {path for path, is_run in named if is_run}
    found = []
    for as_written, _ in named:
        is_run = as_written in programs
        if is_run and _is_tool(as_written):
            continue
        path = Path(os.path.normpath(as_written))
        _refuse_a_missing_script(path, root)
        if os.path.isfile(path) or os.path.isdir(path):
            found.append(_NamedPath(path, Path(os.path.realpath(path)), is_run))
    return found


def _refuse_a_missing_script(path: Path, root: Path) -> None:
    """A missing script would make the hold-out fail for good, after all the work."""
    may_appear = path.is_relative_to(root) or "*" in str(path)
    if path.suffix in SCRIPTS and not may_appear and not path.exists():
        raise UsageError(f"The hold-out cannot be started: there is no file {path}. Correct the path.")


def _check_inside(named: list[_NamedPath], root: Path, has_outside_paths: bool) -> Path | None:
    """Find a check that the hold-out takes from the workspace, and return its real path."""
    for found in named:
        is_inside = found.real.is_relative_to(root) or found.path.is_relative_to(root)
        if not is_inside or found.real == root:
            continue
        if found.is_run:
            return found.real
        # Beside a hidden script, a file of the workspace is only what the script examines.
        if not has_outside_paths and _looks_like_a_check(found.real, root):
            return found.real
    return None


def _runs_the_projects_tests(command: str) -> bool:
    return bool(re.fullmatch(_PROJECT_RUNNER, command)) and "--pyargs" not in command


def _is_tool(path: Path) -> bool:
    is_on_the_path = str(path.parent) in (*os.get_exec_path(), "/bin", "/usr/bin")
    is_in_a_virtual_environment = (path.parent.parent / "pyvenv.cfg").exists()
    return is_on_the_path or is_in_a_virtual_environment


def _is_outside(path: Path, root: Path) -> bool:
    return not (path.is_relative_to(root) or root.is_relative_to(path) or path.is_relative_to("/dev"))


def _looks_like_a_check(path: Path, root: Path) -> bool:
    """A data file that is given to grep or test does not."""
    return path.is_dir() or path.suffix in SCRIPTS or not path.is_relative_to(root)


def _spellings(path: Path, root: Path, cwd: Path) -> set[str]:
    """List the ways in which a file of the workspace could name this path."""
    spellings = {str(path), os.path.relpath(path, root), os.path.relpath(path, cwd)}
    if path.is_relative_to(Path.home()):
        from_home = path.relative_to(Path.home())
        for home in ("~", "HOME", "HOME}"):
            spellings.add(f"{home}/{from_home}")
    return spellings


def _files_naming(root: Path, spellings: list[str]) -> list[str]:
    """List the files, ignored files included, that hold any of the spellings."""
    if not spellings:
        return []
    skipped = [f"--exclude-dir={name}" for name in (".git", "node_modules", ".venv", "target")]
    argv = ["grep", "-rlsIFw", "-D", "skip", *skipped, "-f", "/dev/stdin", "."]  # `ps` does not show stdin
    patterns = os.fsencode("\n".join(spellings))
    with children.tool(argv, root) as search:
        output, errors = search.communicate(patterns)
    # A silent exit 2 is for files that we cannot read. The agent cannot read them either.
    has_only_skipped_files = search.returncode == 2 and not errors
    if search.returncode not in (0, 1) and not has_only_skipped_files:
        said = one_line(errors.decode(errors="replace"), 200) or f"exit {search.returncode}"
        cure = "Mend that, or put a grep that works first on PATH."
        raise UsageError(f"The workspace could not be searched for the hold-out's name ({said}). {cure}")
    return [line.removeprefix("./") for line in os.fsdecode(output).splitlines()]
