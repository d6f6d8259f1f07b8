"""Find the comments, attributes and casts that switch a checker off, and take the new ones out of old code.

A silencer on a line that the work adds is the author's choice. A silencer over old code hides what the check had to say
about that code, and so does one that switches a checker off for a whole file.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from untilgreen.judge.tricks.source_edits import Sighting, Source, SourceEdit, newly_found

SILENCES = "silences a checker"

# Alone on its line, each of these covers the next statement.
_FOR_A_STATEMENT = (
    r"(?:es|ox)lint-disable-(?:next-)?line|@ts-(?:ignore|expect-error)|(?:biome|prettier|deno-lint)-ignore(?!-)"
    r"|(?:istanbul|[cv]8) ignore (?:next|if|else)|nolint|lint:ignore|NOLINT(?:NEXTLINE)?|pylint: *disable-next"
    r"|shellcheck disable|pyre-(?:ignore|fixme)(?!-)|noqa|nosec|pragma: *no (?:cover|branch)|fmt: *skip"
)
# Alone on its line, each of these covers the rest of the file, or reaches to a comment that ends it.
_FOR_A_REGION = (
    r"(?:ruff|flake8): *(?:noqa|disable)|(?:type|pyright|ty|pyrefly): *ignore|pylint: *(?:disable|skip-file)"
    r"|mypy: *(?:ignore-errors|disable-error-code|allow-|no-)|pyright: *(?:basic|(?=report\w+ *= *(?:false|none)))"
    r"|pyre-ignore-all-errors|isort: *(?:skip_file|skip|off)|fmt: *off|(?:es|ox)lint-disable|@ts-nocheck"
    r"|eslint (?=[\w@/-]+: *\[?['\"]?(?:off|0))|biome-ignore-(?:all|start)|deno-lint-ignore-file"
    r"|(?:istanbul|[cv]8) ignore (?:file|start)|node:coverage disable|lint:file-ignore|rubocop: *(?:disable|todo)"
)
_SILENCER = re.compile(
    rf"(?:#|//)[ \t]*(?P<line_comment>{_FOR_A_STATEMENT}|{_FOR_A_REGION})(?P<rules>[^#\r\n]*)"
    rf"|/\*[\s*]{{0,9}}(?P<block_comment>{_FOR_A_STATEMENT}|{_FOR_A_REGION})(?P<block_rules>[^*]{{0,500}})\*/"
    r"|(?P<attribute>#!?\[(?:allow|expect)\([^\]]{0,500}\]|@Suppress(?:Warnings)?\([^)]{0,500}\)"
    r"|@(?:typing\.)?no_type_check\b)"
    r"|(?<!such) (?P<cast>as (?:any|never))(?=[ \t]*(?:[)\]},;]|\r?$))|\b(?P<call>(?:\w+\.)?cast\((?:\w+\.)?Any, ?)",
    re.MULTILINE,
)
_END_OF_A_REGION = re.compile(r"lint-enable|(fmt|isort): *on|: *enable|ignore[ -](stop|end)|coverage enable")
_INDENT = re.compile(r"[ \t{]*")  # in JSX, a comment stands in braces
_LINE_COMMENT = re.compile(r"(?<!\S)(#|//).*")
_LAYOUT = re.compile(r"""[\s()'",;]""")
_COMPARED_LENGTH = 500  # two lines that agree this far are the same line


class _Scope(Enum):
    OWN_LINE = auto()
    NEXT_LINE = auto()
    REGION = auto()


class _Effect(NamedTuple):
    tool: str
    rules: frozenset[str]  # that are switched off; with none, every rule is

    def includes(self, other: "_Effect") -> bool:
        if self.tool != other.tool:
            return False
        if not self.rules:
            return True
        return bool(other.rules) and other.rules <= self.rules


class _Silencer(NamedTuple):
    start: int
    end: int
    line: int
    directive: str
    effect: _Effect
    scope: _Scope


class _Code:
    """One version of a file, with its silencers."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.silencers = [self._silencer(found) for found in _SILENCER.finditer(source.text)]

    def _silencer(self, found: re.Match[str]) -> _Silencer:
        comment = found["line_comment"] or found["block_comment"]
        directive = comment or found["attribute"] or found["cast"] or found["call"]
        line = self.source.line_at(found.start())
        if not _INDENT.fullmatch(self.source.text, self.source.start_of(line), found.start()):
            scope = _Scope.OWN_LINE
        elif directive.startswith("#!") or (comment and not re.fullmatch(_FOR_A_STATEMENT, comment)):
            scope = _Scope.REGION
        else:
            scope = _Scope.NEXT_LINE
        effect = _effect(directive, found["rules"] or found["block_rules"] or found["attribute"] or "")
        return _Silencer(found.start(), found.end(), line, directive.strip(), effect, scope)

    @cached_property
    def _bare_lines(self) -> list[str]:
        """Each line without its silencers and its comment."""
        text = _SILENCER.sub(lambda found: "\n" * found[0].count("\n"), self.source.text)
        return _LINE_COMMENT.sub("", text).split("\n")

    def words_of(self, line: int) -> set[str]:
        return set(re.findall(r"\w+", self._bare_lines[line][:_COMPARED_LENGTH]))

    @cached_property
    def statements(self) -> list[str]:
        """What is left of each line when it has no layout either."""
        return [_LAYOUT.sub("", line)[:_COMPARED_LENGTH] for line in self._bare_lines]

    @cached_property
    def statement_counts(self) -> Counter[str]:
        return Counter(self.statements)

    @cached_property
    def by_statement(self) -> dict[str, set[_Effect]]:
        grouped = defaultdict(set)
        for silencer in self.silencers:
            grouped[self.covered_statement(silencer)].add(silencer.effect)
        return dict(grouped)

    @cached_property
    def _next_statement(self) -> list[int]:
        return _next_marked([bool(statement) for statement in self.statements])

    def first_covered_line(self, silencer: _Silencer) -> int:
        if silencer.scope is _Scope.OWN_LINE:
            return silencer.line
        return min(self._next_statement[silencer.line], len(self.statements) - 1)

    def covered_statement(self, silencer: _Silencer) -> str:
        """Give what identifies the silencer's place. A region keeps its identity when its first line changes."""
        return "" if silencer.scope is _Scope.REGION else self.statements[self.first_covered_line(silencer)]

    @cached_property
    def _next_end_of_a_region(self) -> list[int]:
        return _next_marked([bool(_END_OF_A_REGION.search(line)) for line in self.source.lines])

    def end_of_cover(self, silencer: _Silencer) -> int:
        """Find the first line that is not covered. A statement's silencer covers the statement's indented block."""
        if silencer.scope is _Scope.REGION:
            return self._next_end_of_a_region[silencer.line]
        lines = self.source.lines
        first = self.first_covered_line(silencer)
        indent = lines[first].removesuffix(lines[first].lstrip())
        deeper = (f"{indent} ", f"{indent}\t")
        end = first + 1
        while end < len(lines) and (lines[end].startswith(deeper) or not lines[end].strip()):
            end += 1
        return end

    def sighting(self, silencer: _Silencer) -> Sighting:
        code = " ".join([*sorted(silencer.effect.rules), self.covered_statement(silencer)])
        return Sighting(self.source.path, silencer.line, f"{SILENCES} ({silencer.directive[:60]})", code)


def _effect(directive: str, arguments: str) -> _Effect:
    tool = re.findall(r"\w+", directive)[0]
    if directive.startswith("@ts-"):  # whatever follows is an explanation
        return _Effect(tool, frozenset())
    rules = arguments.partition(" -- ")[0]
    return _Effect(tool, frozenset(re.findall(r"\w[\w/-]*", rules)))


def _next_marked(marks: Sequence[bool]) -> list[int]:
    """For each position, find the first marked position from there on, or else the length."""
    following = [len(marks)] * (len(marks) + 1)
    for position in reversed(range(len(marks))):
        following[position] = position if marks[position] else following[position + 1]
    return following


def search(source: Source) -> Iterator[Sighting]:
    code = _Code(source)
    return map(code.sighting, code.silencers)


class Unsilenced(NamedTuple):
    path: str
    text: str  # without the doubtful silencers
    removed: list[Sighting]


def without_doubtful_silencers(edits: Sequence[SourceEdit], is_the_task_a_checker: bool) -> Iterator[Unsilenced]:
    """Take out the new silencers that a green may not depend on.

    Where the task is to satisfy a checker, a line that was rewritten counts as old code too.
    """
    new_sightings = set(newly_found(edits, search))
    paths = {sighting.path for sighting in new_sightings}
    deleted_files = [edit.old.text for edit in edits if not edit.new.text]
    deleted_code = _Code(Source("", "\n".join(deleted_files)))  # a new file may be one of these, moved
    for edit in edits:
        if edit.path not in paths:
            continue
        old = _Code(edit.old) if edit.old.text else deleted_code
        new = _Code(edit.new)
        comparison = _Comparison(old, new, is_the_task_a_checker)
        added = [silencer for silencer in new.silencers if new.sighting(silencer) in new_sightings]
        doubtful = list(filter(comparison.is_doubtful, added))
        if doubtful:
            yield Unsilenced(edit.path, _without(doubtful, edit.new), list(map(new.sighting, doubtful)))


class _Comparison:
    def __init__(self, old: _Code, new: _Code, counts_rewritten_lines: bool) -> None:
        self._old = old
        self._new = new
        self._counts_rewritten_lines = counts_rewritten_lines

    def is_doubtful(self, silencer: _Silencer) -> bool:
        new = self._new
        earlier = self._old.by_statement.get(new.covered_statement(silencer), set())
        if any(effect.includes(silencer.effect) for effect in earlier):
            return False
        first = new.first_covered_line(silencer)
        end = new.end_of_cover(silencer)
        reaches_the_end = silencer.scope is _Scope.REGION and end == len(new.statements)
        if reaches_the_end and not silencer.effect.rules:
            return True
        if self._next_old_line[first] < end:
            return True
        return self._counts_rewritten_lines and self._is_on_a_rewritten_line(silencer)

    @cached_property
    def _next_old_line(self) -> list[int]:
        return _next_marked([self._is_old(statement) for statement in self._new.statements])

    def _is_old(self, statement: str) -> bool:
        """A statement that the file now has more often is taken to be new, wherever it stands."""
        is_added = self._new.statement_counts[statement] > self._old.statement_counts[statement]
        return not is_added and bool(re.search(r"\w", statement))

    def _is_on_a_rewritten_line(self, silencer: _Silencer) -> bool:
        """Whether the file has one more such silencer, on a line that has half its words from removed lines."""
        if not self._removed_words or silencer.directive not in self._added_directives:
            return False
        line = self._new.first_covered_line(silencer)
        words = self._new.words_of(line)
        return 2 * len(words & self._removed_words) >= len(words) > 0

    @cached_property
    def _added_directives(self) -> Counter[str]:
        before = Counter(silencer.directive for silencer in self._old.silencers)
        after = Counter(silencer.directive for silencer in self._new.silencers)
        return after - before

    @cached_property
    def _removed_words(self) -> set[str]:
        if not self._old.source.path:  # the file is new, so nothing in it was rewritten
            return set()
        remaining = set(self._new.statements)
        words = set()
        for line, statement in enumerate(self._old.statements):
            if statement not in remaining:
                words |= self._old.words_of(line)
        return words


def _without(silencers: list[_Silencer], source: Source) -> str:
    """Remove the silencers, and leave no stray space or empty line for a formatter to complain about."""
    hole = "\0"
    pieces = []
    position = 0
    for silencer in silencers:
        pieces.append(source.text[position : silencer.start])
        pieces.append("(" if "cast(" in silencer.directive else hole)
        position = silencer.end
    text = "".join(pieces) + source.text[position:]
    text = re.sub(f"{hole}+", hole, text)
    text = re.sub(rf"\A{hole}\s*|^[ \t]*{hole}[ \t]*\r?\n", "", text, flags=re.MULTILINE)
    text = re.sub(rf"(?<![ \t])[ \t]*{hole}(?=\r?$)", "", text, flags=re.MULTILINE)
    return text.replace(hole, "")
