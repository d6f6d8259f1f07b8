"""Tell whether a file of tests has only gained tests, so that the old tests still do what they did."""

import ast
import difflib
import re
from collections import Counter
from collections.abc import Iterator

_IMPORT = r"\s*(import\b|from \S+ import\b|(const|let|var) .*\brequire\(|use |\"[\w./-]+\"$)"
_BEGINS_A_TEST = r"\s*((async )?def |class |@|(it|test|describe|suite|context)\b|#\[|t\.Run\(|(async )?fn |TEST)"
_ROW_ENDINGS = (",", "(", "[", "{")


def only_gains_tests(path: str, old: bytes, new: bytes) -> bool:
    """Whether all old lines remain, apart from imports, and the new lines are whole tests or rows of a table."""
    before = _significant_lines(old)
    after = _significant_lines(new)
    matcher = difflib.SequenceMatcher(None, before, after, autojunk=False)
    for change, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        removed = before[old_start:old_end]
        added = after[new_start:new_end]
        if change == "insert" and not _is_self_contained(added):
            return False
        if change in ("replace", "delete") and not _gains_rows(removed, added):
            return False
    return not (path.endswith(".py") and _rebinds_a_name(old, new))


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


def _rebinds_a_name(old: bytes, new: bytes) -> bool:
    """Whether an old name now means something else, as when a second test has the same name."""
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
