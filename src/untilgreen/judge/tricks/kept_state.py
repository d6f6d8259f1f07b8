"""Find code that keeps state from one call to the next. That is often honest, so it is no alarm by itself."""

import re
from collections.abc import Iterator

from untilgreen.judge.tricks.source_edits import Sighting, Source

KEEPS_STATE = "keeps state between calls"

_TOP_LEVEL_NAME = re.compile(
    r"^(?:export )?(?:default )?(?:async )?(?:(?:let|var|const|function|def|class) ([\w$]+)|(\w+) ?[:=])", re.MULTILINE
)
_MUTABLE_DEFAULT = re.compile(r"[(,]\s*(\w+)(?:=|: [^=\n]{1,40} = )(?:[\[{]|\w+\()")
_ALWAYS_SHARED = {"cls", "os", "sys", "process", "global", "globalThis", "exports", "module"}

_PLACE = r"(?<![\w.$])([\w$]+)(?:\.[\w$]+|\[[^\[\]\n]{0,80}\])*"
_MUTATORS = "append|extend|insert|add|update|setdefault|pop|popleft|remove|rotate|reverse|push|shift|splice|set|next"
_CHANGE = re.compile(
    rf"{_PLACE}(?: *(?:[-+*^|]|\?\?|\|\|)?=(?![=>])|\+\+|--|\.(?:{_MUTATORS})\()"
    r"|(?:\+\+|--|\bnext\(|\bsetattr\()([\w$]+)"
)
_DECLARED_STATE = re.compile(
    r"^[ \t]*(?:global|nonlocal) \w+|\bglobals\(\)|\b(?:type\(self\)|__class__)\.\w+ *[-+]?=(?!=)"
    r"|^\w+ = _?[A-Z][a-z]\w*\(\)|^(?:const|let|var) \w+ = (?:new \w+\(\)|\(\(\) =>|\(function)",  # a shared instance
    re.MULTILINE,
)


def search(source: Source) -> Iterator[Sighting]:
    for offset, code in _changes(source):
        line = source.line_at(offset)
        if not source.is_a_comment(line):
            yield Sighting(source.path, line, KEEPS_STATE, code)


def _changes(source: Source) -> Iterator[tuple[int, str]]:
    text = source.text
    for found in _DECLARED_STATE.finditer(text):
        yield found.start(), found[0]

    definitions = list(_TOP_LEVEL_NAME.finditer(text))
    shared = {found[1] or found[2] for found in definitions}
    shared.update(_ALWAYS_SHARED, _MUTABLE_DEFAULT.findall(text))
    defined_at = {found.start(found.lastindex or 0) for found in definitions}
    for found in _CHANGE.finditer(text):
        runs_once = found.start() in defined_at or found.start() == source.start_of(source.line_at(found.start()))
        is_an_argument = re.fullmatch(r"\w+=", found[0])
        if (found[1] or found[2]) in shared and not runs_once and not is_an_argument:
            yield found.start(), found[0]
