"""Explain why a shell command cannot start, before it is run."""

import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from untilgreen.system import shell_syntax
from untilgreen.system.process import children
from untilgreen.system.shell_commands import SHELLS, find_program, first_line
from untilgreen.system.shell_syntax import Command, Pipeline

_BUILTINS = (
    r"[.:]|\[\[?|declare|let|local|popd|pushd|readonly|shopt|typeset"
    r"|alias|break|cd|command|continue|echo|eval|exec|exit|export|false|kill|printf|pwd|read"
    r"|return|set|shift|source|test|time|trap|true|type|ulimit|umask|unset|wait"
)
_BYTE_ORDER_MARKS = (b"\xef\xbb\xbf#!", b"\xff\xfe", b"\xfe\xff")


def why_unstartable(line: str, cwd: Path) -> str | None:
    """Say why the line's first program cannot start, and the cure. None if it can, or if only the shell can tell."""
    script = shell_syntax.parse(line)
    if not script.is_exact:
        return _syntax_error(line)
    words = _first_program(script.pipelines)
    if len(words) > 1 and words[0] == "exec":
        words = words[1:]
    if not words:
        return None
    name, *args = words
    is_computed = re.search(r"[$`*?]", name)
    if is_computed or re.fullmatch(_BUILTINS, name):
        return None
    return _program_problem(name, args, cwd)


def _first_program(pipelines: list[Pipeline]) -> list[str]:
    """Return the words of the first command. Empty if what comes before them may change what they mean."""
    for pipeline in shell_syntax.walk(pipelines):
        command = pipeline.stages[0]
        if pipeline.negated or command.keyword not in ("", "(") or any(_unpredictable_assignments(command)):
            return []
        if command.words:
            return command.words
    return []


def _unpredictable_assignments(command: Command) -> Iterator[str]:
    """Name the variables that decide where programs are found, or that take a command's output."""
    yield from (name for name, _ in command.assignments if name == "PATH")
    yield from (substitution.variable for substitution in command.substitutions if substitution.variable)


def _program_problem(name: str, args: list[str], cwd: Path) -> str | None:
    path = find_program(os.path.expanduser(name), cwd)
    if path is None and "/" in name:
        return f"there is no file {name} in {cwd}. Correct the path, or start in its folder with -C DIR."
    if path is None:
        hint = f" For the file in this folder, write ./{name}." if os.path.isfile(cwd / name) else ""
        return f"{name} is not on PATH. Install it, or give its full path.{hint}"
    if not os.access(path, os.X_OK):
        return f"{name} is not executable. Run: chmod +x {shlex.quote(name)}"
    if path.name in SHELLS and args and _is_a_literal_path(args[0]):
        script = args[0]
        return None if os.path.exists(cwd / script) else f"there is no file {script} in {cwd}. Correct the path."
    return _first_line_problem(name, first_line(path), cwd)


def _is_a_literal_path(argument: str) -> bool:
    return not re.search(r"^[-+]|[$`*?~]", argument)


def _syntax_error(line: str) -> str | None:
    with children.tool(children.shell(line, "-n"), Path("/")) as shell:
        _, errors = shell.communicate()
    if not shell.returncode:
        return None
    complaint = errors.decode(errors="replace").strip()
    return f"the shell cannot read it ({complaint}). Check its quotes."


def _first_line_problem(name: str, line: bytes, cwd: Path) -> str | None:
    if line.startswith(_BYTE_ORDER_MARKS):
        return f"{name} starts with a byte order mark (BOM). Save it as UTF-8 without one."
    if not line.startswith(b"#!"):
        return None
    if line.endswith(b"\r\n"):
        return f"{name} has Windows (CRLF) line ends. Convert it to LF: perl -pi -e 's/\\r$//' {shlex.quote(name)}"
    for program in _interpreters(line):
        if not find_program(program, cwd):
            return f"{name} needs {program}, which is not installed. Install it, or mend the first line."
    return None


def _interpreters(shebang: bytes) -> list[str]:
    """List the programs that a `#!` line needs: two for `/usr/bin/env node`, otherwise one."""
    words = os.fsdecode(shebang.removeprefix(b"#!")).split()
    if len(words) != 2:
        return words[:1]
    program, argument = words
    return words if program.endswith("/env") and not argument.startswith("-") else [program]
