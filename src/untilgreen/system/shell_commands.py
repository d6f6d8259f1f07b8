"""Find the programs and files that a shell command uses, without running the command."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from untilgreen.system import shell_syntax
from untilgreen.system.shell_syntax import Command, Pipeline

SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "source", ".")
_WRAPPERS = ("env", "exec", "time", "command", "nice", "nohup", "timeout", "stdbuf")
_WRAPPER_ARGUMENT = re.compile(r"-.*|[\d.]+[smh]?|\w+=.*")  # an option, a duration or a variable
_RUN_THIS_TEXT = re.compile(r"-\w*c")
_ONLY_CHECK_SYNTAX = re.compile(r"-[a-z]*n[a-z]*")
_SHELL_SHEBANG = re.compile(rb"#!.*\b(ba|da|z|k)?sh\b")
_LONGEST_PATH = 255


NamedPath = tuple[Path, bool]  # a path, which need not exist, and whether it is run as a program or a shell script


def simple_commands(line: str) -> list[list[str]]:
    """List the words of each command in the line, without leading assignments and redirections."""
    return [command.words for command in shell_syntax.parse(line).commands() if command.words]


def unwrapped(words: Sequence[str]) -> Sequence[str]:
    """Drop leading wrappers such as `env A=1` and `timeout 5`, so that the real program comes first."""
    for index, word in enumerate(words):
        if word not in _WRAPPERS and not _WRAPPER_ARGUMENT.fullmatch(word):
            return words[index:]
    return words[-1:]


def inline_script(command: Command) -> str | None:
    """Return the shell text that the command passes to `eval` or `sh -c`, as in `docker run image sh -c TEXT`."""
    words = unwrapped(command.words)
    if words and words[0] == "eval":
        return " ".join(words[1:])
    follows_a_shell = False
    for word, following in pairwise(words):
        if follows_a_shell and _RUN_THIS_TEXT.fullmatch(word):
            return following
        if not word.startswith("-"):
            follows_a_shell = os.path.basename(word) in SHELLS
    return None


def find_program(name: str, cwd: Path) -> Path | None:
    if "/" in name:  # found even if it is not executable, so that the caller can say so
        return cwd / name if os.path.isfile(cwd / name) else None
    for folder in os.get_exec_path():
        path = cwd / folder / name
        if shutil.which(path):
            return path
    return None


def first_line(path: Path) -> bytes:
    with suppress(OSError), open(path, "rb") as file:
        return file.readline(512)
    return b""


def is_shell_script(path: Path) -> bool:
    return path.suffix in (".sh", ".bash") or bool(_SHELL_SHEBANG.match(first_line(path)))


def named_paths(line: str, cwd: Path) -> list[NamedPath]:
    """List each path that the line's words may name."""
    finder = _PathFinder(cwd)
    finder.visit(shell_syntax.parse(line).pipelines)
    return finder.found


class _PathFinder:
    """Visits commands in order, and follows `cd`."""

    def __init__(self, cwd: Path) -> None:
        self.found: list[NamedPath] = []
        self._cwd = cwd

    def visit(self, pipelines: list[Pipeline]) -> None:
        for pipeline in pipelines:
            for command in pipeline.stages:
                self._visit_command(command)

    def _visit_in_a_subshell(self, pipelines: list[Pipeline]) -> None:
        cwd = self._cwd
        self.visit(pipelines)
        self._cwd = cwd

    def _visit_command(self, command: Command) -> None:
        for substitution in command.substitutions:
            # In `test "$(./greet.sh)" = hello` the script is the product, and must not be frozen with the check.
            is_only_compared = substitution.is_quoted and not substitution.variable
            if not is_only_compared:
                self._visit_in_a_subshell(substitution.pipelines)

        if command.keyword in ("for", "select", "case"):
            self._add_arguments([command.keyword, *command.words])
        elif command.words and not command.keyword:
            self._add_program_and_arguments(command.words)

        if command.keyword == "(":
            self._visit_in_a_subshell(command.body)
        else:
            self.visit(command.body)

    def _add_program_and_arguments(self, written: list[str]) -> None:
        words = [self._expanded(word) for word in unwrapped(written)]
        name = os.path.expanduser(words[0])
        if name == "cd" and len(words) > 1:
            self._cwd /= os.path.expanduser(words[1])
            self.found.append((self._cwd, False))
            return
        program = self._cwd / name if "/" in name else find_program(name, self._cwd)
        if program:
            self.found.append((program, True))
        self._add_arguments(words)

    def _add_arguments(self, words: list[str]) -> None:
        self.found += _argument_paths(words, self._cwd)

    def _expanded(self, word: str) -> str:
        for spelling in ("${PWD}", "$PWD"):
            word = word.replace(spelling, str(self._cwd))
        return os.path.expandvars(word)


def _argument_paths(words: list[str], cwd: Path) -> Iterator[NamedPath]:
    program = words[0]
    runs_any_file = os.path.basename(program) in SHELLS
    is_a_launcher = program == "xargs" or "run" in words[:3] or "exec" in words[:3]  # as in `uv run check.sh`
    runs_shell_scripts = runs_any_file or is_a_launcher
    for previous, word in pairwise(words):
        if runs_any_file and _RUN_THIS_TEXT.fullmatch(previous):
            yield from named_paths(word, cwd)
            runs_any_file = False
        elif runs_any_file and _ONLY_CHECK_SYNTAX.fullmatch(word):
            runs_any_file = runs_shell_scripts = False
        elif path := _as_path(word, cwd):
            is_run = os.path.isfile(path) and (runs_any_file or (runs_shell_scripts and is_shell_script(path)))
            yield path, is_run
            if is_run:  # the remaining words are the script's arguments
                runs_any_file = runs_shell_scripts = False


def _as_path(word: str, cwd: Path) -> Path | None:
    value = word.rpartition("=")[2]  # as in --config=PATH
    value = value.partition("::")[0]  # as in PATH::test
    if not value or value.startswith("-") or len(word) >= _LONGEST_PATH:
        return None
    return cwd / os.path.expanduser(value)
