"""Recognise an edit of test code that cannot change what the tests do, such as a linter or a formatter makes."""

import ast
import re
from typing import NamedTuple

_IMPORT_LINE = r"\s*(import\b.*|(const|let|var) .*= *require\(.*|use .*;)\s*"
_STRING = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|`(?:\\.|[^`\\])*`"""
_SLASH_COMMENT = r"//[^\n]*|/\*[\s\S]*?\*/"
_HASH_COMMENT = r"(?<!\S)#[^\n]*"
_WITH_HASH_COMMENTS = (".sh", ".bash", ".rb", ".toml", ".yml", ".yaml", ".cfg", ".ini", "Makefile")
_NOT_NAMES = {"import", "from", "as", "type", "const", "let", "var", "require", "use"}


class _Parts(NamedTuple):
    imports: set[tuple[str, str]]  # each imported name, with its origin
    code: str  # everything else


def is_only_tidied(path: str, old: bytes, new: bytes) -> bool:
    """Whether the code is unchanged, apart from its layout and the removal of unused imports."""
    split = _split_python if path.endswith(".py") else _split_by_lines
    try:
        before = split(old)
        after = split(new)
    except (SyntaxError, ValueError, RecursionError):
        return False
    if before.code != after.code or not after.imports <= before.imports:
        return False
    dropped = {name for name, _ in before.imports - after.imports}
    used = {"*", *re.findall(r"[\w$]+", before.code)}  # a star import may provide any name
    return dropped.isdisjoint(used)


def differ_only_in_comments(path: str, old: bytes, new: bytes) -> bool:
    try:
        return _without_comments(path, old) == _without_comments(path, new)
    except (SyntaxError, ValueError, RecursionError):
        return False


def _without_comments(path: str, source: bytes) -> list[str]:
    if path.endswith(".py"):
        return [ast.unparse(ast.parse(source))]
    comment = _HASH_COMMENT if path.endswith(_WITH_HASH_COMMENTS) else _SLASH_COMMENT
    code = re.sub(f"({_STRING})|{comment}", lambda found: found[1] or "", source.decode())
    return [line.rstrip() for line in code.splitlines() if line.strip()]


def _split_python(source: bytes) -> _Parts:
    imports = set()
    code = []
    for statement in ast.parse(source).body:
        if not isinstance(statement, ast.Import | ast.ImportFrom):
            code.append(ast.unparse(statement))
            continue
        module = ""
        if isinstance(statement, ast.ImportFrom):
            module = "." * statement.level + (statement.module or "")
        for alias in statement.names:
            name = alias.asname or alias.name.partition(".")[0]
            imports.add((name, f"{module} {alias.name}"))
    return _Parts(imports, "\n".join(code))


def _split_by_lines(source: bytes) -> _Parts:
    imports = set()
    code = []
    for line in source.decode().splitlines():
        if imported := _imports_on(line):
            imports |= imported
        else:
            code.append(line)
    return _Parts(imports, _without_layout("\n".join(code)))


def _without_layout(code: str) -> str:
    """Leave out what formatters choose: white space, the kind of quotes, semicolons and optional punctuation."""
    tokens: list[str] = []
    for token in re.findall(rf"{_STRING}|{_SLASH_COMMENT}|[\w$]+|=>|\S", code):
        if len(token) > 1 and token[0] in "'\"":
            tokens.append(repr(token[1:-1]))
        elif token in ")]}" and tokens[-1:] == [","]:  # a trailing comma
            tokens[-1] = token
        elif token == "=>" and tokens[-3::2] == ["(", ")"]:  # `(x) =>` is the same as `x =>`
            tokens[-3:] = [tokens[-2], token]
        elif token != ";":
            tokens.append(token)
    return " ".join(tokens)


def _imports_on(line: str) -> set[tuple[str, str]]:
    """Read a one-line import of JavaScript, Go or Rust. Empty for any other line."""
    origin = re.search(r"""['"].*['"]|\w+(::\w+)*::""", line)
    if origin is None or not re.fullmatch(_IMPORT_LINE, line):
        return set()
    words = re.findall(r"[\w$]+", line.replace(origin[0], " "))
    return {(word, origin[0]) for word in words if word not in _NOT_NAMES}
