"""The hold-out: a check that the agent is never shown. It is out of sight, not sandboxed."""

import os
import re
from pathlib import Path

from untilgreen.core.errors import UsageError
from untilgreen.core.text import listed
from untilgreen.system import places
from untilgreen.system.commands import named_paths, why_unstartable
from untilgreen.system.textfiles import read_text

_SCRIPTS = (".py", ".sh", ".js", ".mjs", ".ts")
# With no path outside, these run only what the workspace holds.
_PROJECT_RUNNER = r"\s*(make|just|(npm|pnpm|yarn) (run|test)|(cargo|go) test|(\S*python\S* -m )?pytest)( [^|;&]*)?"


def file_for(root: Path) -> Path:
    """Where a project's hold-out command may be kept, out of `ps` and of the shell's history."""
    return places.config_dir() / "holdout" / str(root).lstrip("/") / "command"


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
    tools = [path for path, is_run in named if is_run and _is_tool(path)]
    own = [Path(os.path.normpath(path)) for path, _ in named if path not in tools]
    for path in own:  # a script that is not there would fail for good, after all the work
        if path.suffix in _SCRIPTS and not (path.is_relative_to(root) or "*" in str(path) or path.exists()):
            raise UsageError(f"The hold-out cannot be started: there is no file {path}. Correct the path.")
    real = {Path(os.path.realpath(path)): path for path in own if os.path.isfile(path) or os.path.isdir(path)}
    outside = [path for path in real if not path.is_relative_to(root) and not root.is_relative_to(path)]
    outside = [path for path in outside if not path.is_relative_to("/dev")]
    inside = [path for path, named_as in real.items() if path != root and _lives_in(root, path, named_as)]
    # Beside a hidden script, a file of the workspace is only what it examines; so is one given to grep or test.
    runs = [path for path in inside if (real[path], True) in named or (not outside and _looks_like_a_check(path, root))]
    if runs or (not outside and re.fullmatch(_PROJECT_RUNNER, command) and "--pyargs" not in command):
        where = runs[0] if runs else root
        raise UsageError(
            f"The hold-out lives inside the workspace ({where}), where the agent can read it. Move it out."
        )
    spellings = {spelling for path in outside for way in (path, real[path]) for spelling in _spellings(way, root, cwd)}
    if naming := _files_naming(root, sorted(spellings)):
        raise UsageError(
            f"The hold-out is named in {listed(naming)}, where the agent can read it. Take it out of there."
        )


def _is_tool(path: Path) -> bool:
    return str(path.parent) in (*os.get_exec_path(), "/bin", "/usr/bin") or (path.parent.parent / "pyvenv.cfg").exists()


def _lives_in(root: Path, real: Path, named_as: Path) -> bool:
    return real.is_relative_to(root) or Path(os.path.normpath(named_as)).is_relative_to(root)


def _looks_like_a_check(path: Path, root: Path) -> bool:
    return path.is_dir() or path.suffix in _SCRIPTS or not path.is_relative_to(root)


def _spellings(path: Path, root: Path, cwd: Path) -> set[str]:
    home = Path.home()
    from_home = [f"{start}/{path.relative_to(home)}" for start in ("~", "HOME", "HOME}") if path.is_relative_to(home)]
    return {str(path), os.path.relpath(path, root), os.path.relpath(path, cwd), *from_home}


def _files_naming(root: Path, spellings: list[str]) -> list[str]:
    """Ignored files are searched too; the patterns go by stdin, out of sight of `ps`."""
    import subprocess

    if not spellings:
        return []
    skipped = [f"--exclude-dir={name}" for name in (".git", "node_modules", ".venv", "target")]
    argv = ["grep", "-rlIFw", "-D", "skip", *skipped, "-f", "/dev/stdin", "."]
    found = subprocess.run(argv, cwd=root, input=os.fsencode("\n".join(spellings)), capture_output=True)
    return [line.removeprefix("./") for line in os.fsdecode(found.stdout).splitlines()]
