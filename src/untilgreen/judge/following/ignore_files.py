"""Linters, formatters and search tools pass over whatever git ignores, even if git tracks it."""

import posixpath

from untilgreen.judge.following.index import Index
from untilgreen.judge.languages.endings import CODE


def is_an_ignore_file(path: str) -> bool:
    return posixpath.basename(path) in (".gitignore", ".ignore", ".rgignore")


def hides_old_code(index: Index, path: str, new_text: str) -> bool:
    """Whether the lines that this ignore file gains match any of the project's original code."""
    old_lines = set(index.text(path).splitlines())
    added = [line for line in new_text.splitlines() if line not in old_lines]
    if not added:
        return False
    import pathspec  # heavy, and most work leaves these files alone

    try:
        patterns = pathspec.GitIgnoreSpec.from_lines(added)
    except ValueError:  # git accepts lines that this library does not, so let a run of the check decide
        return True
    folder = path.removesuffix(posixpath.basename(path))
    code = [file for file in index.paths if file.startswith(folder) and file.endswith(CODE) and index.has(file)]
    return any(patterns.match_file(file.removeprefix(folder)) for file in code)
