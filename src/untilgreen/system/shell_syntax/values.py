"""The parts of a shell script.

A word is a string with its quotes and escapes removed. Expansions such as `$HOME` and `$(date)` stay as written.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple


class Assignment(NamedTuple):
    name: str
    value: str


class Redirection(NamedTuple):
    descriptor: str  # the 2 of `2>log`, or empty
    operator: str
    target: str  # for a here-document, its body

    @property
    def writes_file(self) -> bool:
        return self.operator in (">", ">>", ">|", "&>", "&>>")

    @property
    def saves_stdout(self) -> bool:
        return self.writes_file and self.descriptor in ("", "1") and self.target != "/dev/null"


class Substitution(NamedTuple):
    opener: str  # "$(", "`", "<(" or ">("
    pipelines: list["Pipeline"]
    variable: str  # the variable that is assigned the result, or empty
    is_quoted: bool


@dataclass
class Command:
    """A simple command, or a compound command with its body."""

    # Empty for a simple command. Otherwise "(", "{", "((", "if", "while", "until", "for", "select", "case", "function".
    keyword: str = ""
    # A compound command has the words of its header: the list of a `for`, the patterns of a `case`, a function's name.
    words: list[str] = field(default_factory=list)
    assignments: list[Assignment] = field(default_factory=list)  # those of `export` and `local` are words
    redirections: list[Redirection] = field(default_factory=list)
    substitutions: list[Substitution] = field(default_factory=list)  # from words, assignments and redirections
    body: list["Pipeline"] = field(default_factory=list)  # conditions and branches, in the order of the text
    start: int = field(default=0, compare=False)  # this and the other positions are in `Script.source`
    word_starts: list[int] = field(default_factory=list, compare=False)

    def texts(self) -> list[str]:
        """List the words, the assignments and the targets of the redirections."""
        assignments = [f"{name}={value}" for name, value in self.assignments]
        targets = [redirection.target for redirection in self.redirections]
        return [*assignments, *self.words, *targets]

    def with_nested(self) -> Iterator["Command"]:
        """Yield this command, and then every command inside it."""
        for pipeline in walk([Pipeline([self])]):
            yield from pipeline.stages


@dataclass
class Pipeline:
    """Commands joined by `|`. A command on its own is a pipeline with one stage."""

    stages: list[Command] = field(default_factory=list)
    negated: bool = False
    followed_by: str = ";"  # "&&", "||", "&", or ";" which also stands for a line break and for the end
    pipes: list[tuple[int, int]] = field(default_factory=list, compare=False)  # where each `|` starts and ends


class Script(NamedTuple):
    pipelines: list[Pipeline]
    code: str  # the text without its comments
    # If False, `pipelines` is a guess: nothing is nested, and the lines of a here-document count as commands.
    is_exact: bool
    source: bytes = b""  # if exact: the text as it was parsed, which may have gained a `;` at the end of a line

    def commands(self) -> Iterator[Command]:
        """Yield every command, including those in compound commands, functions and substitutions."""
        for pipeline in walk(self.pipelines):
            yield from pipeline.stages


def walk(pipelines: Iterable[Pipeline]) -> Iterator[Pipeline]:
    """Yield each pipeline, followed by the pipelines inside it. The parser limits the depth."""
    for pipeline in pipelines:
        yield pipeline
        for command in pipeline.stages:
            for substitution in command.substitutions:
                yield from walk(substitution.pipelines)
            yield from walk(command.body)
