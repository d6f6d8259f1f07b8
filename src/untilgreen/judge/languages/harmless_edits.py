"""Tell an edit of test code that cannot change what the tests do, as a linter or a formatter asks for."""

import ast
import re
from contextlib import suppress

_IMPORT_LINE = r"\s*(import\b.*|(const|let|var) .*= *require\(.*|use .*;)\s*"
_NOT_NAMES = {"import", "from", "as", "type", "const", "let", "var", "require", "use"}


def is_only_tidied(path: str, old: bytes, new: bytes) -> bool:
    """Whether the code is as it was, but for its layout, and for imports that nothing in it uses."""
    with suppress(SyntaxError, ValueError, RecursionError):
        parts = _python_parts if path.endswith(".py") else _parts
        (imported, code), (imported_now, code_now) = parts(old), parts(new)
        dropped = {name for name, _ in imported - imported_now}
        used = {"*", *re.findall(r"[\w$]+", code)}
        return code == code_now and imported_now <= imported and dropped.isdisjoint(used)
    return False


def _python_parts(source: bytes) -> tuple[set[tuple[str, str]], str]:
    """Split a module into the names that it imports, each with its origin, and the rest."""
    imported, rest = set(), []
    for statement in ast.parse(source).body:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            module = f"{'.' * getattr(statement, 'level', 0)}{getattr(statement, 'module', '')}"
            for alias in statement.names:
                imported.add((alias.asname or alias.name.partition(".")[0], f"{module} {alias.name}"))
        else:
            rest.append(ast.unparse(statement))
    return imported, "\n".join(rest)


def _parts(source: bytes) -> tuple[set[tuple[str, str]], str]:
    imported, rest = set(), []
    for line in filter(str.strip, source.decode().splitlines()):
        origin = re.search(r"""['"].*['"]|\w+(::\w+)*::""", line)
        names = set(re.findall(r"[\w$]+", line.replace(origin[0], " "))) - _NOT_NAMES if origin else set()
        if origin and names and re.fullmatch(_IMPORT_LINE, line):
            imported |= {(name, origin[0]) for name in names}
        else:
            rest.append(line.rstrip())
    return imported, "\n".join(rest)
