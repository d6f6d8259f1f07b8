"""Parse a project's Python code, which may be broken or written for a later version."""

import ast
import warnings


def parse(source: bytes) -> ast.Module | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about the project's code, such as an invalid escape
            return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
