"""Find the shell code that a task runner such as make or npm runs for a command."""

import fnmatch
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise

from untilgreen.judge.following.index import Index, folders_of

NODE_MANAGERS = {"npm", "pnpm", "yarn", "bun"}
_NODE_TASK_RUNNERS = {*NODE_MANAGERS, "turbo", "nx", "lerna", "run-s", "run-p", "npm-run-all"}
_MAKEFILES = {"make": ("Makefile", "makefile", "GNUmakefile"), "just": ("justfile", "Justfile")}
_TASK_FILES = {
    "tox": ("tox.ini", "tox.toml"),
    "pre-commit": (".pre-commit-config.yaml",),
    "task": ("Taskfile.yml", "Taskfile.yaml"),
    "poe": ("pyproject.toml",),
}
_RULE = re.compile(r"([^\s:=#][^:=\n]*):(?!=)(.*)")
_MAKE_VARIABLE = re.compile(r"^(\w+) *[:?]?= *(.*)", re.MULTILINE)

Recipe = tuple[str, str]  # shell code, and the folder in which it runs


class Recipes:
    """Yields each recipe only once, however many commands lead to it."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._unread_rules: dict[str, dict[str, list[str]]] = {}  # by Makefile
        self._first_targets: dict[str, list[str]] = {}
        self._read_task_files: set[str] = set()

    def named_by(self, program: str, arguments: Sequence[str], cwd: str) -> Iterator[Recipe]:
        if program in _NODE_TASK_RUNNERS:
            yield from self._package_scripts(arguments)
        elif program in _MAKEFILES:
            yield from self._make_recipes(program, arguments, cwd)
        elif program in _TASK_FILES:
            for path in _nearest(_TASK_FILES[program], cwd, self._index):
                if path not in self._read_task_files:
                    self._read_task_files.add(path)
                    yield from _every_line(self._index.text(path), posixpath.dirname(path))

    @cached_property
    def _unread_scripts(self) -> dict[str, list[Recipe]]:
        """The scripts of every package by name, since a monorepo's tool may run a script in any package."""
        by_name = defaultdict(list)
        for folder, package in self._index.node_packages.items():
            scripts = package.get("scripts")
            if isinstance(scripts, dict):
                for name, script in scripts.items():
                    by_name[name].append((str(script), folder))
        return dict(by_name)

    def _package_scripts(self, arguments: Sequence[str]) -> Iterator[Recipe]:
        for argument in arguments:
            names = [argument, f"pre{argument}", f"post{argument}"]
            if "*" in argument:
                names = fnmatch.filter(self._unread_scripts, argument)
            for name in names:
                yield from self._unread_scripts.pop(name, [])

    def _make_recipes(self, program: str, arguments: Sequence[str], cwd: str) -> Iterator[Recipe]:
        options = dict(pairwise(arguments))
        folder = posixpath.normpath(posixpath.join(cwd, options.get("-C", ".")))
        names = [options["-f"]] if "-f" in options else _MAKEFILES[program]
        for path in _nearest(names, "" if folder == "." else folder, self._index):
            if path not in self._unread_rules:
                self._unread_rules[path] = _rules(self._index.text(path))
                self._first_targets[path] = list(self._unread_rules[path])[:1]
            rules = self._unread_rules[path]
            targets = [argument for argument in arguments if argument in rules] or self._first_targets[path]
            for line in _take_lines(rules, targets):
                yield line, posixpath.dirname(path)


def _nearest(names: Sequence[str], cwd: str, index: Index) -> list[str]:
    for folder in folders_of(posixpath.join(cwd, "any")):
        paths = [posixpath.join(folder, name) for name in names]
        if found := list(filter(index.has, paths)):
            return found
    return []


def _rules(makefile: str) -> dict[str, list[str]]:
    """Map each target to its prerequisites and the lines of its recipe."""
    text = makefile.replace("\\\n", " ")
    variables = {"MAKE": "make", **dict(_MAKE_VARIABLE.findall(text))}
    text = re.sub(r"\$[({](\w+)[)}]", lambda found: variables.get(found[1], "$" + found[1]), text)
    rules: dict[str, list[str]] = defaultdict(list)
    targets: list[str] = []
    for line in text.splitlines():
        steps = []
        if rule := _RULE.fullmatch(line):
            targets = [target for target in rule[1].split() if not target.startswith(".")]
            prerequisites, _, command = rule[2].partition(";")
            steps = [name for name in prerequisites.split() if "/" not in name]  # a file among them is not run
            steps.append(command)
        elif line.startswith((" ", "\t")):
            steps = [line.lstrip(" \t@+-").replace("$$", "$")]
        for target in targets:
            rules[target] += steps
    return dict(rules)


def _take_lines(rules: dict[str, list[str]], targets: list[str]) -> Iterator[str]:
    """Yield the commands that these targets lead to, and leave their rules empty."""
    to_read = list(targets)
    while to_read:
        target = to_read.pop()
        steps, rules[target] = rules[target], []
        for step in steps:
            if step in rules:
                to_read.append(step)
            elif " " in step or "/" in step:
                yield step


def _every_line(text: str, folder: str) -> Iterator[Recipe]:
    """Read each line of a task file as a command, without its key and the punctuation of a list."""
    for line in text.splitlines():
        value = re.sub(r"^[\s-]*([\w.-]+\s*[=:]\s)?|\{tox\w*\}/", "", line)
        command = re.sub(r"""[][,"']""", " ", value)
        if "." in command and (" " in command.strip() or "entry:" in line):
            yield command, folder
