"""Where a hold-out is kept, and whether the agent could find it from the workspace."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from untilgreen.core import UsageError, listed, one_line
from untilgreen.system import named_paths, places, read_text, why_unstartable
from untilgreen.system.process import children

SCRIPTS = (".py", ".sh", ".js", ".mjs", ".ts")
# With no path outside, these run only what the workspace holds.
_PROJECT_RUNNER = r"\s*(make|just|(npm|pnpm|yarn) (run|test)|(cargo|go) test|(\S*python\S* -m )?pytest)( [^|;&]*)?"


def file_for(root: Path) -> Path:
    """Where a project's hold-out command may be kept, out of `ps` and of the shell's history."""
    return places.user_folder("XDG_CONFIG_HOME", "~/.config") / "holdout" / str(root).lstrip("/") / "command"


def configured(root: Path) -> str | None:
    if not os.path.isfile(file_for(root)):
        return None
    if not (command := read_text(file_for(root)).strip()):
        raise UsageError(f"{file_for(root)} is empty. Put the hold-out's command in it, or delete it.")
    return command


def vet(command: str, root: Path, cwd: Path) -> None:
    """Refuse a hold-out that cannot start, or that the agent could find from inside the workspace."""
    if problem := why_unstartable(command, cwd):
        raise UsageError(f"The hold-out cannot be started: {problem}")
    named = named_paths(command, cwd)
    own = _own_paths(named, root)
    as_named = {Path(os.path.realpath(path)): path for path in own if os.path.isfile(path) or os.path.isdir(path)}
    outside = {real: path for real, path in as_named.items() if _is_outside(real, root)}
    runs_the_project = not outside and re.fullmatch(_PROJECT_RUNNER, command) and "--pyargs" not in command
    if path := next(_checks_inside(named, as_named, root), root if runs_the_project else None):
        raise UsageError(f"The hold-out lives inside the workspace ({path}), where the agent can read it. Move it out.")
    if files := _files_naming(root, _spellings([*outside, *outside.values()], root, cwd)):
        cure = "Take it out of there."
        raise UsageError(f"The hold-out is named in {listed(files)}, where the agent can read it. {cure}")


def _own_paths(named: list[tuple[Path, bool]], root: Path) -> list[Path]:
    """The named paths less installed tools. A missing script is refused: it would fail for good, after all the work."""
    tools = [path for path, is_run in named if is_run and _is_tool(path)]
    own = [Path(os.path.normpath(path)) for path, _ in named if path not in tools]
    for path in own:
        if path.suffix in SCRIPTS and not (path.is_relative_to(root) or "*" in str(path) or path.exists()):
            raise UsageError(f"The hold-out cannot be started: there is no file {path}. Correct the path.")
    return own


def _checks_inside(named: list[tuple[Path, bool]], as_named: dict[Path, Path], root: Path) -> Iterator[Path]:
    """The real paths of the checks that the hold-out takes from the workspace."""
    has_outside = any(_is_outside(real, root) for real in as_named)
    for real, path in as_named.items():
        is_inside = real != root and (real.is_relative_to(root) or path.is_relative_to(root))
        # Beside a hidden script, a file of the workspace is only what it examines; so is one given to grep or test.
        is_check = (path, True) in named or (not has_outside and _looks_like_a_check(real, root))
        if is_inside and is_check:
            yield real


def _is_tool(path: Path) -> bool:
    return str(path.parent) in (*os.get_exec_path(), "/bin", "/usr/bin") or (path.parent.parent / "pyvenv.cfg").exists()


def _is_outside(path: Path, root: Path) -> bool:
    return not (path.is_relative_to(root) or root.is_relative_to(path) or path.is_relative_to("/dev"))


def _looks_like_a_check(path: Path, root: Path) -> bool:
    return path.is_dir() or path.suffix in SCRIPTS or not path.is_relative_to(root)


def _spellings(paths: list[Path], root: Path, cwd: Path) -> list[str]:
    spellings = set()
    for path in paths:
        spellings |= {str(path), os.path.relpath(path, root), os.path.relpath(path, cwd)}
        if path.is_relative_to(Path.home()):
            spellings |= {f"{start}/{path.relative_to(Path.home())}" for start in ("~", "HOME", "HOME}")}
    return sorted(spellings)


def _files_naming(root: Path, spellings: list[str]) -> list[str]:
    """The files, ignored ones too, that hold any of the spellings. The patterns go by stdin, out of sight of `ps`."""
    if not spellings:
        return []
    skipped = [f"--exclude-dir={name}" for name in (".git", "node_modules", ".venv", "target")]
    argv = ["grep", "-rlsIFw", "-D", "skip", *skipped, "-f", "/dev/stdin", "."]
    with children.tool(argv, root) as search:
        found, errors = search.communicate(os.fsencode("\n".join(spellings)))
    # A silent exit 2 is for files that we cannot read, and so neither can the agent.
    if search.returncode not in (0, 1) and (errors or search.returncode != 2):
        said = one_line(errors.decode(errors="replace"), 200) or f"exit {search.returncode}"
        cure = "Mend that, or put a grep that works first on PATH."
        raise UsageError(f"The workspace could not be searched for the hold-out's name ({said}). {cure}")
    return [line.removeprefix("./") for line in os.fsdecode(found).splitlines()]
