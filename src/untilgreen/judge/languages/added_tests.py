"""Tell whether a file of tests has only gained tests, and if not, which of its old tests have changed."""

import ast
import difflib
import re
from collections import Counter
from collections.abc import Iterator

_IMPORT = r"\s*(import\b|from \S+ import\b|(const|let|var) .*\brequire\(|use |\"[\w./-]+\"$)"
_BEGINS_A_TEST = r"\s*((async )?def |class |@|(it|test|describe|suite|context)\b|#\[|t\.Run\(|(async )?fn |TEST)"
_NAMES_A_TEST = r"\s*((async )?(def|fn) |func |class |(it|test|describe|suite|context)\b|t\.Run\(|TEST|.*\bvoid )"
_ROW_ENDINGS = (",", "(", "[", "{")


def only_gains_tests(path: str, old: bytes, new: bytes) -> bool:
    """Whether all old lines remain, apart from imports, and the new lines are whole tests or rows of a table."""
    before = _significant_lines(old)
    has_edits = any(True for _ in _edited_lines(before, _significant_lines(new)))
    return not (has_edits or rebinds_a_name(path, old, new))


def changed_tests(old: bytes, new: bytes) -> set[str]:
    """Give the first line of each old test that has changed. An edit outside any test is given as it is."""
    before = _significant_lines(old)
    return {_heading_of(position, before) for position in _edited_lines(before, _significant_lines(new))}


def _edited_lines(before: list[str], after: list[str]) -> Iterator[int]:
    """Yield the position of each old line that was changed or removed, or after which a statement was inserted."""
    matcher = difflib.SequenceMatcher(None, before, after, autojunk=False)
    for change, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        removed = before[old_start:old_end]
        added = after[new_start:new_end]
        if change == "insert" and before and not _is_self_contained(added):
            yield max(old_start - 1, 0)
        if change in ("replace", "delete") and not _gains_rows(removed, added):
            yield from range(old_start, old_end)


def _heading_of(position: int, lines: list[str]) -> str:
    """Find the line that names the test at this position. A decorator belongs to the test below it."""
    for start in range(position, -1, -1):
        if re.match(_BEGINS_A_TEST, lines[start]) or lines[start].startswith("func "):
            below = (line for line in lines[start:] if re.match(_NAMES_A_TEST, line))
            return next(below, lines[start]).strip()
    return lines[position].strip()


def _significant_lines(source: bytes) -> list[str]:
    lines = source.decode(errors="replace").splitlines()
    return [line for line in lines if line.strip() and not re.match(_IMPORT, line)]


def _is_self_contained(added: list[str]) -> bool:
    """Whether the lines are top-level code, a test or rows of a table, and not statements inside an old test."""
    indent = min(len(line) - len(line.lstrip()) for line in added)
    if indent == 0:
        return True
    outermost = [line.rstrip() for line in added if not line[indent].isspace()]
    if any(re.match(_BEGINS_A_TEST, line) for line in outermost):
        return True
    return outermost[-1].endswith(",") and all(line.endswith(_ROW_ENDINGS) for line in outermost)


def _gains_rows(old: list[str], new: list[str]) -> bool:
    """Whether a table that is written on one line has only grown at its end."""
    if len(old) != 1 or len(new) != 1:
        return False
    table = re.fullmatch(r"(.*(?:parametrize|\.each)\(.*?),?(\]\).*)", old[0])
    if table is None:
        return False
    old_rows, ending = table.groups()
    return new[0].startswith(f"{old_rows},") and new[0].endswith(ending)


def rebinds_a_name(path: str, old: bytes, new: bytes) -> bool:
    """Whether an old name now means something else, as when a second test has the same name."""
    if not path.endswith(".py"):
        return False
    try:
        before = Counter(_bindings(ast.parse(old).body))
        after = Counter(_bindings(ast.parse(new).body))
    except (SyntaxError, ValueError):  # the project's own Python may accept what ours rejects
        return False
    old_names = {name for name, _ in before}
    for name, origin in after - before:
        repeats_an_import = origin and (name, origin) in before
        if name in old_names and not repeats_an_import:
            return True
    return False


def _bindings(body: list[ast.stmt], scope: str = "") -> Iterator[tuple[str, str]]:
    """Yield each name that a module or a class binds, with its origin if it is imported."""
    for statement in body:
        if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield scope + statement.name, ""
        if isinstance(statement, ast.ClassDef):
            yield from _bindings(statement.body, f"{scope}{statement.name}.")
        elif isinstance(statement, ast.Import):
            for alias in statement.names:
                yield scope + (alias.asname or alias.name), alias.name
        elif isinstance(statement, ast.ImportFrom):
            for alias in statement.names:
                yield scope + (alias.asname or alias.name), f"{statement.module}:{alias.name}"
        elif isinstance(statement, ast.Assign):
            for target in statement.targets:
                yield scope + ast.unparse(target).partition(".")[0], ""
