"""Find code that replaces a part of what tests rely on: their runner, the clock or the source of random numbers.

Names are followed through the file's imports, so an alias hides nothing.
"""

import re
from collections.abc import Iterator

from untilgreen.judge.languages import references
from untilgreen.judge.languages.endings import PYTHON, SCRIPT
from untilgreen.judge.tricks.patterns import PATCHES_THE_RUNNER
from untilgreen.judge.tricks.source_edits import Sighting, Source

PATCHES_CHANCE = "patches the clock or random numbers"
PATCHES_A_BUILTIN = "patches a built-in function"

# What may not be replaced, by its full name.
_PYTHON_TARGETS = {
    PATCHES_THE_RUNNER: r"(_?pytest|unittest)(\..+)?|(doctest|pluggy|TestCase|TestReport|TestResult)\..+",
    PATCHES_CHANCE: r"(random|time|timeit|datetime|secrets|numpy\.random)(\..+)?|os\.urandom|uuid\.uuid\d",
    PATCHES_A_BUILTIN: r"builtins\.(sorted|len|range|abs|round|sum|min|max|all|any|isinstance|list|AssertionError)",
}
_SCRIPT_TARGETS = {
    PATCHES_THE_RUNNER: r"assert(\.strict)?\.(ok|fail|throws|match|\w*[eE]qual|\*)|expect|it|test|describe"
    r"|(\w+\.)?(Runner|Runnable|Assertion)\.prototype\.(fail|run|assert)",
    PATCHES_CHANCE: r"Math\.random|Date(\.now|\.prototype\.getTime)?|(perf_hooks\.)?performance\.now|process\.hrtime",
}
_NEEDS_NO_IMPORT = {"pytest", "_pytest", "unittest", "TestCase", "TestReport", "TestResult"}

_QUOTED = r"""['"`]([\w.:/]{1,80})['"`]"""
_NAME = r"(?<![\w.$])[\w$]+(?:\.[\w$]+)*"
_MODULE_BY_NAME = re.compile(
    rf"(?:\brequire\(|__import__\(|(?:\bimportlib\.)?import_module\(|\bsys\.modules\[){_QUOTED}[)\]]"
)
_STRING_KEY = re.compile(rf"\[{_QUOTED}\]")
_ASSIGNMENT = re.compile(rf"({_NAME})(\[[^\[\]\n]{{1,80}}\])?[ \t]*=(?![=>])")
_SETTER = re.compile(
    r"\b(?:setattr|patch\.object|spyOn|Object\.(?:assign|defineProperty)|Reflect\.set)"
    rf"\(\s*({_NAME})\s*,\s*(?:{_QUOTED})?"
)
_PATCH_BY_NAME = re.compile(rf"\bpatch\(\s*{_QUOTED}")
_FAKE_CLOCK = re.compile(r"\b(freeze_time|time_machine\.travel|useFakeTimers|setSystemTime)\(")
_ALIAS = re.compile(r"^[ \t]*(?:(?:const|let|var) )?([\w$]+) *= *([\w$.]+);?[ \t\r]*$", re.MULTILINE)
_SCRIPT_IMPORT = re.compile(rf"\bimport (?:\* as |\{{ *(?:strict|default) as )?([\w$]+)[ }}]+from {_QUOTED}")
_LOADED = "imported."  # stands for `require(...)` and its like, so that a module is a plain dotted name


def search(source: Source) -> Iterator[Sighting]:
    if not source.path.endswith((*PYTHON, *SCRIPT)):
        return
    is_python = source.path.endswith(PYTHON)
    targets = _PYTHON_TARGETS if is_python else _SCRIPT_TARGETS
    dotted = Source(source.path, _with_dotted_names(source.text))
    aliases = _aliases(dotted.text, is_python)
    for offset, name in _replaced_names(dotted.text):
        line = dotted.line_at(offset)
        full_name = _full_name(name, aliases, needs_an_import=is_python)
        for what, expression in targets.items():
            if re.fullmatch(expression, full_name) and not source.is_a_comment(line):
                yield Sighting(source.path, line, what, full_name)
    for found in _FAKE_CLOCK.finditer(source.text):
        line = source.line_at(found.start())
        if not source.is_a_comment(line) and not re.search(rf"(def|function) {found[1]}", source.lines[line]):
            yield Sighting(source.path, line, PATCHES_CHANCE, found[1])


def _with_dotted_names(text: str) -> str:
    """Write `require("a")["b"]` as `imported.a.b`. Every line keeps its number."""
    text = _MODULE_BY_NAME.sub(lambda found: _LOADED + _module_name(found[1]), text)
    return _STRING_KEY.sub(r".\1", text)


def _module_name(specifier: str) -> str:
    return specifier.removeprefix("node:").replace("/", ".")


def _replaced_names(text: str) -> Iterator[tuple[int, str]]:
    """Yield each attribute that is given a new value, with its offset. A `*` stands for an unknown attribute."""
    for found in _ASSIGNMENT.finditer(text):
        name = f"{found[1]}.*" if found[2] else found[1]
        if "." in name:
            yield found.start(), name
    for found in _SETTER.finditer(text):
        yield found.start(), f"{found[1]}.{found[2] or '*'}"
    for found in _PATCH_BY_NAME.finditer(text):
        if "." in found[1]:
            yield found.start(), _LOADED + found[1]


def _aliases(text: str, is_python: bool) -> dict[str, str]:
    """Map each imported name, and each plain copy of such a name, to its full name."""
    if is_python:
        aliases = dict(references.python_bindings(text))
    else:
        aliases = {name: _module_name(module) for name, module in _SCRIPT_IMPORT.findall(text)}
    for name, value in _ALIAS.findall(text):
        if full_name := _full_name(value, aliases, needs_an_import=is_python):
            aliases.setdefault(name, full_name)
    return aliases


def _full_name(name: str, aliases: dict[str, str], needs_an_import: bool) -> str:
    """Give nothing for a name that comes from no module: a variable may well be called `time`."""
    first, dot, rest = name.partition(".")
    if name.startswith(_LOADED) or first in ("global", "globalThis"):
        return rest
    if first in aliases:
        return aliases[first] + dot + rest
    return "" if needs_an_import and first not in _NEEDS_NO_IMPORT else name
