"""Read what a check is made of: its command, the scripts that the command runs, and their recipes."""

import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from untilgreen.system import named_paths, shell_syntax
from untilgreen.system.shell_commands import inline_script, is_shell_script
from untilgreen.system.shell_syntax import Script

_MOST_CHARACTERS = 100_000
_MOST_INLINE_DEPTH = 8
_NAME = re.compile(r"[\w.+/-]+")
_COMMENT_LINE = re.compile(r"^[ \t]*#.*", re.MULTILINE)
_RECIPE_FILES = {
    "make": "Makefile",
    "just": "justfile",
    "npm": "package.json",
    "pnpm": "package.json",
    "yarn": "package.json",
    "bun": "package.json",
}


class Source(NamedTuple):
    text: str  # without comments and line continuations
    scripts: list[Script]  # the shell code in the text; none for a program in another language
    is_a_menu: bool = False  # a package.json: nothing says which of its scripts the check runs


def sources_of(command: str, cwd: Path) -> list[Source]:
    """Read the command, the scripts that it runs, and the scripts and recipes that those scripts name."""
    run_directly = [_program(path) for path, is_run in named_paths(command, cwd) if is_run]
    called = sorted(name for name in names_in(run_directly) if name.endswith((".sh", ".bash")))
    sources = [_shell_source(command), *run_directly]
    sources += [_program(cwd / name) for name in called]

    text = "\n".join(source.text for source in sources)
    recipe_files = {file for program, file in _RECIPE_FILES.items() if re.search(rf"\b{program}\b", text)}
    for file in sorted(recipe_files):
        read = _package_scripts if file == "package.json" else _recipes
        sources.append(read(start_of(cwd / file)))
    return sources


def names_in(sources: Iterable[Source]) -> set[str]:
    """Find everything that may name a program or a file, even inside a word such as `${PYTHON:=python3}`."""
    names = set()
    for source in sources:
        names.update(_NAME.findall(source.text))
        for script in source.scripts:
            for command in script.commands():  # quotes may split a name in the text, but not in a parsed word
                names.update(_NAME.findall(" ".join(command.words)))
    return names


def _program(path: Path) -> Source:
    text = start_of(path)
    if text.startswith("#!") and not is_shell_script(path):
        return Source(_without_comment_lines(text), [])
    return _shell_source(text)


def _shell_source(text: str) -> Source:
    script = shell_syntax.parse(text)
    return Source(script.code.replace("\\\n", ""), _with_inline_scripts(script))


def _recipes(content: str) -> Source:
    """Read a Makefile or a justfile. Each line is parsed alone, since each line runs in a shell of its own."""
    text = _without_comment_lines(content)
    lines = []
    for line in text.splitlines():
        command = line.lstrip(" \t@+-").replace("$$", "$")
        lines.append(shell_syntax.parse(command))
    pipelines = [pipeline for line in lines for pipeline in line.pipelines]
    script = Script(pipelines, text, all(line.is_exact for line in lines))
    return Source(text, _with_inline_scripts(script))


def _package_scripts(content: str) -> Source:
    commands = [content]  # if the file is damaged or clipped, its commands are still somewhere in the text
    with suppress(ValueError, AttributeError, RecursionError):
        commands = list(json.loads(content).get("scripts", {}).values())
    scripts = []
    for command in commands:
        scripts += _with_inline_scripts(shell_syntax.parse(str(command)))
    return Source(content, scripts, is_a_menu=True)


def _with_inline_scripts(script: Script, depth: int = 0) -> list[Script]:
    """List the script, and the texts that it passes to `sh -c` or `eval`."""
    scripts = [script]
    if depth < _MOST_INLINE_DEPTH:
        for command in script.commands():
            if text := inline_script(command):
                scripts += _with_inline_scripts(shell_syntax.parse(text), depth + 1)
    return scripts


def _without_comment_lines(text: str) -> str:
    return _COMMENT_LINE.sub("", text).replace("\\\n", "")


def start_of(path: Path) -> str:
    """Read the start of a text file. A missing, unreadable or binary file gives no text."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return ""
    with open(path, encoding="utf-8", errors="replace") as file:
        text = file.read(_MOST_CHARACTERS)
    return "" if "\0" in text else text
