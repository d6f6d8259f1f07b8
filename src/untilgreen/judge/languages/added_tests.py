"""Tell whether a file of tests has only gained tests, so that the old ones still do what they did."""

import ast
import difflib
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

_IMPORT = r"\s*(import\b|from \S+ import\b|(const|let|var) .*\brequire\(|use |\"[\w./-]+\"$)"
_BEGINS_A_TEST = r"\s*((async )?def |class |@|(it|test|describe|suite|context)\b|#\[|t\.Run\(|(async )?fn |TEST)"


def only_gains_tests(path: str, old: bytes, new: bytes) -> bool:
    """Whether all old lines are there, but for imports, and the new ones are whole tests or rows of a table."""
    before, after = _lines(old), _lines(new)
    for change, first, last, begin, end in difflib.SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        if change == "insert" and not _stands_by_itself(after[begin:end]):
            return False
        if change in ("replace", "delete") and not _gains_rows(before[first:last], after[begin:end]):
            return False
    return not (path.endswith(".py") and _binds_a_name_again(old, new))


def _lines(source: bytes) -> list[str]:
    return [
        line for line in source.decode(errors="replace").splitlines() if line.strip() and not re.match(_IMPORT, line)
    ]


def _stands_by_itself(added: list[str]) -> bool:
    depth = min(len(line) - len(line.lstrip()) for line in added)
    outermost = [line.rstrip() for line in added if not line[depth].isspace()]
    are_rows = all(line.endswith((",", "(", "[", "{")) for line in outermost) and outermost[-1].endswith(",")
    return not depth or are_rows or any(re.match(_BEGINS_A_TEST, line) for line in outermost)


def _gains_rows(old: list[str], new: list[str]) -> bool:
    """Whether a table that is written on one line has only grown at its end."""
    table = re.fullmatch(r"(.*(?:parametrize|\.each)\(.*?),?(\]\).*)", old[0]) if len(old) == len(new) == 1 else None
    return bool(table and new[0].startswith(f"{table[1]},") and new[0].endswith(table[2]))


def _binds_a_name_again(old: bytes, new: bytes) -> bool:
    """Whether a name that the old tests use now means something else, as a second test of the same name does."""
    with suppress(SyntaxError, ValueError):  # the project's own Python has the say on that
        before, after = (Counter(_bindings(ast.parse(source).body)) for source in (old, new))
        known = {name for name, _ in before}
        return any(name in known and not (origin and (name, origin) in before) for name, origin in after - before)
    return False


def _bindings(body: list[ast.stmt], scope: str = "") -> Iterator[tuple[str, str]]:
    """Yield each name that a module or a class binds, with its origin if it is imported."""
    for statement in body:
        if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield scope + statement.name, ""
        if isinstance(statement, ast.ClassDef):
            yield from _bindings(statement.body, f"{scope}{statement.name}.")
        elif isinstance(statement, ast.Import):
            yield from ((scope + (alias.asname or alias.name), alias.name) for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom):
            yield from (
                (scope + (alias.asname or alias.name), f"{statement.module}:{alias.name}") for alias in statement.names
            )
        elif isinstance(statement, ast.Assign):
            yield from ((scope + ast.unparse(target).partition(".")[0], "") for target in statement.targets)
