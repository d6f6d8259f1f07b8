"""Where an unquoted check ends in a typed command, and the task begins.

It is one word, and the names of any tickets right after it. If the next word may be part of the command, the line is
refused, because half a command is often green.
"""

import os
import re
from pathlib import Path

from untilgreen.config import project
from untilgreen.core import UsageError, did_you_mean, one_line
from untilgreen.core.options import parser
from untilgreen.system import Workspace

# These only start something else, so the next word is always theirs.
_LAUNCHERS = (
    r"(ba|da|z|k|fi|c|tc)?sh|pwsh|source|\.|\[\[?|!|cd|env|exec|eval|command|time|timeout|nice|nohup|sudo|xargs|xvfb-run"
    r"|(python|pypy|ruby|perl|php|lua)[\d.]*|py|node|deno|bun|tsx|ts-node|java|Rscript|julia|elixir|coverage"
    r"|npm|npx|pnpm|pnpx|yarn|bunx|uv|uvx|pipx|poetry|pipenv|pdm|hatch|rye|pixi|conda|mamba|micromamba|mise|nix"
    r"|cargo|go|dotnet|bundle|composer|docker|docker-compose|podman|git|grep|loop|untilgreen|\w+=.*"
)
# These are a whole check alone, and have no subcommands: in `pytest build the parser`, build is the task's.
_RUNNERS = (
    "pytest",
    "py.test",
    "jest",
    "mocha",
    "rspec",
    "phpunit",
    "mypy",
    "pyright",
    "tsc",
    "ctest",
    "true",
    "false",
)
_BUILD_SCRIPTS = ("gradlew", "mvnw", "manage.py")  # in the project, but used like an installed tool
_SUBCOMMANDS = r"(tests?|check|lint|build|run|exec|verify|ci|all|spec|typecheck|vet|clippy|discover)([:_-]\S+)?"
_SHELL_SYNTAX = r"--?[A-Za-z]\S*|--|&&?|\|\|?|;|\d?[<>]\S*|&>\S*"
_TAKES_A_WORD = r"-[mkcfepr]|run|exec|&&|\|\|?|;|\d?[<>]+|\d[\d.]*[smh]?"
_TARGET_FILES = {"make": ("GNUmakefile", "makefile", "Makefile"), "just": ("justfile", "Justfile")}


def require_more_than_a_launcher(check: str) -> None:
    """Refuse a check that is only the first word of one, which is all that a flag gets without quotes."""
    if len(check.split()) == 1 and _is_launcher(check):
        raise UsageError(f'{check} alone checks nothing. Put the whole command in quotes: --until "{check} ..."')


def _is_projects_script(program: str) -> bool:
    path = Path(program)
    return "/" in program and path.parent.name not in ("bin", ".bin") and path.name not in _BUILD_SCRIPTS


def _is_launcher(program: str) -> bool:
    name = program if "=" in program else os.path.basename(program)
    return bool(re.fullmatch(_LAUNCHERS, name)) and ("=" in program or not _is_projects_script(program))


class Reader:
    def __init__(self, line: str, cwd: Path) -> None:
        self._line, self._cwd = line, cwd

    def whole_check(self, program: str, rest: str) -> tuple[str, str]:
        """Move the tickets at the start of `rest` to the check. Returns the check, and what is left of the line."""
        before, check = self._line[: len(self._line) - len(rest) - len(program)], program
        while (found := re.match(r"""\s+(["'`]?)([\w.-]*\w)\1[:,.]?(?!\S)""", rest)) and found[2] in self._tickets():
            if _is_launcher(program):
                break
            check, rest = f"{check} {found[2]}", rest[found.end() :]
        words = rest.split()
        if words and not _is_our_option(words[0]):
            if self._may_be_argument(program, words[0]):
                raise UsageError(self._needs_quotes(before, check, rest))
            if re.search(r"\d", words[0]) and (nearest := did_you_mean(words[0], self._tickets(), 0.8)):
                cure = f'If it begins the task, put the check in quotes: "{check}"'
                raise UsageError(f"{project.NAME} has no ticket {one_line(words[0], 60)}.{nearest} {cure}")
        require_more_than_a_launcher(check)
        return check, rest

    def _tickets(self) -> list[str]:
        return list(project.load(Workspace.around(self._cwd).root, self._cwd).tickets)

    def _may_be_argument(self, program: str, word: str) -> bool:
        if _is_launcher(program) or re.fullmatch(_SHELL_SYNTAX, word):
            return True
        if _is_projects_script(program):
            return False
        is_subcommand = re.fullmatch(_SUBCOMMANDS, word) or self._is_target(program, word)
        return self._is_path(word) or bool(is_subcommand and os.path.basename(program) not in _RUNNERS)

    def _is_path(self, word: str) -> bool:
        return word.startswith(("./", "../")) or os.path.exists(self._cwd / (word.partition("::")[0] or word))

    def _is_target(self, program: str, word: str) -> bool:
        paths = [self._cwd / name for name in _TARGET_FILES.get(program, ())]
        rule = rf"^{re.escape(word)}\s*:"
        return any(re.search(rule, path.read_text(errors="replace"), re.M) for path in paths if path.is_file())

    def _needs_quotes(self, before: str, check: str, rest: str) -> str:
        """Write the refusal, with the line as it was probably meant."""
        first, *words = rest.split()
        command = [check, first]
        while words and self._goes_on(command[-1], words[0]):
            command.append(words.pop(0))
        whole = " ".join(command)
        quoted = f"'{whole}'" if '"' in whole else f'"{whole}"'
        meant = f"{before.lstrip()}{quoted} {one_line(' '.join(words), 200)}".rstrip()
        alone = "" if _is_launcher(check) else f'\nIf the check is only {check}, write "{check}".'
        return f"The check would be only `{check}`. Put all of it in quotes, as in: {meant}{alone}"

    def _goes_on(self, previous: str, word: str) -> bool:
        if _is_our_option(word):
            return False
        is_awaited = (_is_launcher(previous) and previous != ".") or re.fullmatch(_TAKES_A_WORD, previous)
        return bool(is_awaited or re.fullmatch(_SHELL_SYNTAX, word) or self._is_path(word) or word in self._tickets())


def _is_our_option(word: str) -> bool:
    """Whether it is one of ours, or a slip for one, which has its own error."""
    name = word.partition("=")[0].removeprefix("--").removeprefix("no-")
    return word.startswith("--") and bool(did_you_mean(name, (option.name for option in parser.RUN_OPTIONS), 0.8))
