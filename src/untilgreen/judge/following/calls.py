"""Walk from a command through its shell scripts and recipes, and note which of the project's files they use."""

import posixpath
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from enum import Flag, auto
from itertools import pairwise
from typing import NamedTuple

from untilgreen.judge.files import conventions
from untilgreen.judge.following import recipes, roles
from untilgreen.judge.following.index import Index
from untilgreen.judge.languages import references
from untilgreen.judge.languages.endings import CODE
from untilgreen.system import shell_syntax
from untilgreen.system.shell_commands import inline_script, unwrapped
from untilgreen.system.shell_syntax import Command, Pipeline

_LAUNCHERS = {"npx", "bunx", "uvx", "xargs", "cross-env"}
_LAUNCHERS_WITH_A_VERB = {"uv", "poetry", "pdm", "hatch", "pipenv", "pnpm", "yarn", "npm", "bundle", "coverage"}
_INTERPRETER = re.compile(
    r"(ba|da|z|k)?sh|source|python[\d.]*|pypy\d?|node|tsx|ts-node|jiti|bun|deno|ruby|perl|php|go|\$.*"
)
_SETTINGS_OPTION = re.compile(
    r"--(.*-)?(config|rcfile|project|tsconfig|require|import|preload|setup|settings|baseline|suppressions?"
    r")(-(file|path|location))?|--(ignore|exclude)-(file|path|from)"
)
# For most checkers, the short form of such an option is -c.
_SHORT_OPTIONS = {"tsc": "-p", "pyright": "-p", "node": "-r", "mocha": "-r", "prettier": ""}
_RUNS_TESTS_ITSELF = {"node", "bun", "deno", "tsx"}
_COMPARING = {"diff", "cmp", "comm"}
_PASSING_ON = {"tee", "cat", "tail", "head"}
_VARIABLE = re.compile(r"\$\{?(\w+)\}?")


class _Output(Flag):
    """What becomes of a command's output."""

    SHOWN = 0
    EXAMINED = auto()  # by another command, or from a file
    UNHEARD = auto()  # it is discarded, or only its size matters


_MEASURED = _Output.EXAMINED | _Output.UNHEARD


class _Script(NamedTuple):
    text: str
    cwd: str
    home: str = ""  # the folder of the script or the recipe
    path: str = ""  # if the text is a whole file
    output: _Output = _Output.SHOWN


class Calls:
    def __init__(self, index: Index, commands: Iterable[str], cwd: str) -> None:
        self._index = index
        self.programs: set[str] = set()
        self.examined: set[str] = set()  # the programs that are judged or timed, and not just asked for a status
        self.heard: set[str] = set()  # the programs whose output may reach the user or the ratchet
        self.shell_scripts: set[str] = set()  # the programs that were followed
        self.sourced: set[str] = set()  # the shell scripts that lend their functions to another
        self.given_code: set[str] = set()  # the programs that get source files or folders as arguments
        self.unparsed: set[str] = set()  # the shell scripts that could only be split into words
        self.settings: set[str] = set()  # files that a tool's option names
        self.compared: set[str] = set()  # files that are given to `diff` and the like
        self.inputs: set[str] = set()  # files that are given to one of the project's programs
        self.words: set[str] = set()  # of every command

        self._queue = deque(_Script(command, cwd) for command in commands)
        self._seen = set(self._queue)
        self._recipes = recipes.Recipes(index)
        while self._queue:
            self._script = self._queue.popleft()
            self._cwd = self._script.cwd
            self._variables: dict[str, str] = {}
            parsed = shell_syntax.parse(self._script.text)
            if self._script.path and not parsed.is_exact:
                self.unparsed.add(self._script.path)
            self._visit(parsed.pipelines, self._script.output)

    def _follow(self, script: _Script) -> None:
        if script not in self._seen:
            self._seen.add(script)
            self._queue.append(script)

    def _visit(self, pipelines: list[Pipeline], output: _Output) -> None:
        for pipeline in pipelines:
            for position, command in enumerate(pipeline.stages):
                later_stages = pipeline.stages[position + 1 :]
                self._visit_command(command, output | _output_of(command, later_stages))

    def _visit_command(self, command: Command, output: _Output) -> None:
        for substitution in command.substitutions:
            self._visit(substitution.pipelines, output | _Output.EXAMINED)
        self._variables.update(command.assignments)
        if command.keyword == "for" and len(command.words) > 1:
            self._variables[command.words[0]] = command.words[-1]
        if command.keyword:
            self._visit(command.body, output)
        elif text := inline_script(command):
            self._follow(_Script(text, self._cwd, self._script.home))
        elif command.words:
            words = [self._expanded(word) for word in command.words]
            redirected = [redirection.target for redirection in command.redirections if redirection.operator == "<"]
            self._visit_words(_without_launchers(words), redirected, output)

    def _expanded(self, word: str) -> str:
        return _VARIABLE.sub(lambda found: self._variables.get(found[1], found[0]), word)

    def _visit_words(self, words: Sequence[str], redirected: list[str], output: _Output) -> None:
        self.words.update(words)
        program = posixpath.basename(words[0])
        arguments = words[1:]
        if program == "cd" and arguments:
            self._change_folder(arguments[0])
        elif program == "hyperfine":
            for argument in arguments:
                self._follow(_Script(argument, self._cwd, self._script.home, output=_MEASURED))
        elif program in _COMPARING:
            self.compared.update(self._files(arguments))
        for text, folder in self._recipes.named_by(program, arguments, self._cwd):
            self._follow(_Script(text, folder, folder))

        called = list(self._programs_run(words))
        if program == "source":
            self.sourced.update(called)
        for path in called:
            self._note_call(path, output)
        if called:
            self._note_inputs(called, [*arguments, *redirected])
        else:  # the options of the project's own program name the product's settings
            self.settings.update(self._files(_settings_named(words)))

    def _note_inputs(self, programs: list[str], arguments: list[str]) -> None:
        files = set(self._files(arguments)).difference(programs)
        self.inputs |= files
        folders = {self._as_folder(argument) for argument in arguments if argument}
        if any(file.endswith(CODE) for file in files) or not folders.isdisjoint(self._index.folders):
            self.given_code.update(programs)

    def _change_folder(self, target: str) -> None:
        """Scripts often go to their own folder or to the root in ways that only a shell can work out."""
        folder = self._as_folder(target)
        if folder in self._index.folders:
            self._cwd = folder

    def _as_folder(self, word: str) -> str:
        folder = posixpath.normpath(posixpath.join(self._cwd, word))
        return "" if folder == "." else folder  # the index gives the root an empty name

    def _note_call(self, path: str, output: _Output) -> None:
        self.programs.add(path)
        if _Output.EXAMINED in output:
            self.examined.add(path)
        if _Output.UNHEARD not in output:
            self.heard.add(path)
        text = self._index.text(path)
        is_part_of_the_check = (
            _Output.EXAMINED not in output or roles.JUDGE.search(path) or roles.BENCHMARK.search(path)
        )
        if references.is_shell(path, text) and is_part_of_the_check:
            self.shell_scripts.add(path)
            self._follow(_Script(text, self._cwd, posixpath.dirname(path), path))

    def _programs_run(self, words: Sequence[str]) -> Iterator[str]:
        names = [words[0]] if "/" in words[0] or "*" in words[0] else []
        if _INTERPRETER.fullmatch(posixpath.basename(words[0])):
            names += _script_argument(words[0], words[1:])
        is_sourced = words[0] == "source"
        for path in self._files(names):
            if is_sourced or self._index.is_a_program(path):
                yield path
        if words[0] == "go" and names:  # `go run` takes a folder
            yield from self._files(f"{name}/*.go" for name in names)

    def _files(self, names: Iterable[str]) -> Iterator[str]:
        """Find the file that each name means, from the current folder or else from the script's own folder."""
        folders = [self._cwd, self._script.home]
        for name in names:
            for folder in folders:
                found = self._index.matching(name, folder) if "*" in name else [self._index.resolve(name, folder)]
                if any(found):
                    yield from filter(None, found)
                    break


def _output_of(command: Command, later_stages: list[Command]) -> _Output:
    readers = {stage.words[0] for stage in later_stages if stage.words}
    if readers == {"wc"}:
        return _MEASURED
    targets = []
    for redirection in command.redirections:
        if redirection.writes_file and redirection.descriptor in ("", "1"):
            targets.append(redirection.target)
    if "/dev/null" in targets:
        return _Output.UNHEARD
    is_only_logged = all(target.endswith(".log") for target in targets)
    return _Output.SHOWN if is_only_logged and readers <= _PASSING_ON else _Output.EXAMINED


def _without_launchers(words: Sequence[str]) -> Sequence[str]:
    """Drop what merely starts the real program, such as `npx` and `uv run`. `npm run` names a recipe, and stays."""
    if words[0] == ".":
        return ["source", *words[1:]]
    words = unwrapped(words)
    while len(words) > 1:
        verb = words[1] if words[0] in _LAUNCHERS_WITH_A_VERB else ""
        names_a_recipe = verb == "run" and words[0] in recipes.NODE_MANAGERS
        if words[0] in _LAUNCHERS:
            words = unwrapped(words[1:])
        elif len(words) > 2 and verb in ("exec", "run") and not names_a_recipe:
            words = ["python", *words[2:]] if words[0] == "coverage" else unwrapped(words[2:])
        else:
            break
    if re.fullmatch(r"\w+\.(py|sh)", words[0]):  # as in `uv run check.py`
        return [f"./{words[0]}", *words[1:]]
    return words


def _script_argument(interpreter: str, arguments: Sequence[str]) -> list[str]:
    """Find the program that an interpreter is given."""
    if interpreter == "go" and "run" not in arguments:
        return []
    for previous, word in pairwise(["", *arguments]):
        if word in ("-c", "-e", "-n", "-p", "--check", "--test"):
            break
        if previous == "-m":
            module = references.module_path(word)
            return [f"{module}.py", f"{module}/__main__.py"]
        if not (word.startswith("-") or word == "run" or previous == "-r" or _SETTINGS_OPTION.fullmatch(previous)):
            return [word]
    return []


def _settings_named(words: Sequence[str]) -> Iterator[str]:
    """Yield the value of each option that names a checker's settings. A bundler's or a server's are the product's."""
    is_a_module = len(words) > 2 and words[1] == "-m"
    tool = words[2] if is_a_module else posixpath.basename(words[0])
    if not (conventions.is_a_checker(tool) or roles.JUDGE.search(tool) or tool in _RUNS_TESTS_ITSELF):
        return
    short_option = _SHORT_OPTIONS.get(tool, "-c")
    for word, following in pairwise([*words[1:], ""]):
        option, has_value, value = word.partition("=")
        if option == short_option or _SETTINGS_OPTION.fullmatch(option):
            name = value if has_value else following
            if "." in name.strip("."):
                yield name
