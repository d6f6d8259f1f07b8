"""Where an unquoted check ends in a typed command, and the task begins.

An unquoted check is one word, plus the names of any tickets right after it. If the next word may be part of the
command, the line is refused, because half a command is often green.
"""

import os
import re
from pathlib import Path

from untilgreen.config import project
from untilgreen.core import UsageError, did_you_mean, one_line
from untilgreen.core.options import parser
from untilgreen.system import Workspace

# Programs that only start another program, so the next word is always their argument.
_LAUNCHERS = (
    r"(ba|da|z|k|fi|c|tc)?sh|pwsh|source|\.|\[\[?|!|cd|env|exec|eval|command|time|timeout|nice|nohup|sudo|xargs|xvfb-run"
    r"|(python|pypy|ruby|perl|php|lua)[\d.]*|py|node|deno|bun|tsx|ts-node|java|Rscript|julia|elixir|coverage"
    r"|npm|npx|pnpm|pnpx|yarn|bunx|uv|uvx|pipx|poetry|pipenv|pdm|hatch|rye|pixi|conda|mamba|micromamba|mise|nix"
    r"|cargo|go|dotnet|bundle|composer|docker|docker-compose|podman|git|grep|loop|untilgreen|\w+=.*"
)
# Programs that are a complete check and have no subcommands: in `pytest build the parser`, build begins the task.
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
_NEXT_NAME = r"""\s+(["'`]?)(?P<name>[\w.-]*\w)\1[:,.]?(?!\S)"""  # perhaps quoted, or followed by punctuation
_TARGET_FILES = {"make": ("GNUmakefile", "makefile", "Makefile"), "just": ("justfile", "Justfile")}


def require_more_than_a_launcher(check: str) -> None:
    """Refuse a check such as `npm` alone, which is all that the flag gets if the quotes are forgotten."""
    if len(check.split()) == 1 and _is_launcher(check):
        raise UsageError(f'{check} alone checks nothing. Put the whole command in quotes: --until "{check} ..."')


def _is_projects_script(program: str) -> bool:
    path = Path(program)
    return "/" in program and path.parent.name not in ("bin", ".bin") and path.name not in _BUILD_SCRIPTS


def _is_launcher(program: str) -> bool:
    if "=" in program:  # a variable assignment, whose value may contain a slash
        return bool(re.fullmatch(_LAUNCHERS, program))
    return bool(re.fullmatch(_LAUNCHERS, os.path.basename(program))) and not _is_projects_script(program)


class Reader:
    def __init__(self, line: str, cwd: Path) -> None:
        self._line = line
        self._cwd = cwd

    def whole_check(self, program: str, rest: str) -> tuple[str, str]:
        """Move the tickets at the start of `rest` to the check. Returns the check, and what is left of the line."""
        before = self._line[: len(self._line) - len(rest) - len(program)]
        check, rest = self._with_tickets(program, rest)
        words = rest.split()
        if words and not _is_our_option(words[0]):
            if self._may_be_argument(program, words[0]):
                raise UsageError(self._needs_quotes(before, check, rest))
            self._refuse_mistyped_ticket(check, words[0])
        require_more_than_a_launcher(check)
        return check, rest

    def _with_tickets(self, program: str, rest: str) -> tuple[str, str]:
        check = program
        while found := re.match(_NEXT_NAME, rest):
            if found["name"] not in self._tickets() or _is_launcher(program):
                break
            check += f" {found['name']}"
            rest = rest[found.end() :]
        return check, rest

    def _refuse_mistyped_ticket(self, check: str, word: str) -> None:
        if not re.search(r"\d", word):
            return
        if nearest := did_you_mean(word, self._tickets(), 0.8):
            cure = f'If it begins the task, put the check in quotes: "{check}"'
            raise UsageError(f"{project.NAME} has no ticket {one_line(word, 60)}.{nearest} {cure}")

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
        file = word.partition("::")[0] or word  # a pytest id is FILE::TEST
        return word.startswith(("./", "../")) or os.path.exists(self._cwd / file)

    def _is_target(self, program: str, word: str) -> bool:
        rule = re.compile(rf"^{re.escape(word)}\s*:", re.M)
        for name in _TARGET_FILES.get(program, ()):
            path = self._cwd / name
            if path.is_file() and rule.search(path.read_text(errors="replace")):
                return True
        return False

    def _needs_quotes(self, before: str, check: str, rest: str) -> str:
        """Write the refusal, with the line as it was probably meant."""
        first, *words = rest.split()
        command = [check, first]
        while words and self._continues_command(command[-1], words[0]):
            command.append(words.pop(0))
        whole = " ".join(command)
        quoted = f"'{whole}'" if '"' in whole else f'"{whole}"'
        meant = f"{before.lstrip()}{quoted} {one_line(' '.join(words), 200)}".rstrip()
        alone = "" if _is_launcher(check) else f'\nIf the check is only {check}, write "{check}".'
        return f"The check would be only `{check}`. Put all of it in quotes, as in: {meant}{alone}"

    def _continues_command(self, previous: str, word: str) -> bool:
        if _is_our_option(word):
            return False
        if _is_launcher(previous) and previous != ".":  # in the middle of a command, a dot is a folder
            return True
        if re.fullmatch(_TAKES_A_WORD, previous) or re.fullmatch(_SHELL_SYNTAX, word):
            return True
        return self._is_path(word) or word in self._tickets()


def _is_our_option(word: str) -> bool:
    """Tell whether the word is an option of `loop`, or a typo of such an option, which the parser reports."""
    name = word.partition("=")[0].removeprefix("--").removeprefix("no-")
    our_names = [option.name for option in parser.RUN_OPTIONS]
    return word.startswith("--") and bool(did_you_mean(name, our_names, 0.8))
