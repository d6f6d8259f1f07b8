"""Recognise an edit of test code that only follows a source file to its new place or name."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import PurePosixPath

_IMPORT_LINE = (
    r"""\s*(import\b|from \S+ import\b|export .* from\b|\} from\b|use |mod |#include\b|"[\w./-]+"$)|.*\brequire\("""
)
_IMPORT_KEYWORDS = {"import", "from"}
_PACKAGE_FILES = ("__init__", "index", "mod", "lib")  # these are imported by the name of their folder


class Moves:
    """The source files that have gone, and those that are new."""

    def __init__(self, gone: Iterable[str], new: Iterable[str]) -> None:
        paths = [PurePosixPath(path) for path in (*gone, *new)]
        self._words = {word for path in paths for word in re.findall(r"\w+", str(path))}
        modules = {path.parent.name if path.stem in _PACKAGE_FILES else path.stem for path in paths}
        folders = {part for path in paths for part in path.parent.parts}
        module = "|".join(map(re.escape, sorted(modules - {""})))
        folder = "|".join(map(re.escape, sorted(folders | {".", ".."})))
        # A module's name counts only inside a path, as in `shop.fee` or `../src/shop`, and never as a plain value.
        prefix = rf"(?:(?:{folder})(?:[./]|::))"
        self._reference = re.compile(rf"(?<![\w.]){prefix}+(?:{module})\b|(?<![\w.])(?:{module})(?=(?:[./]|::)\w)")

    def explain(self, old: bytes, new: bytes) -> bool:
        """Whether the two versions of a test differ only in where they find these files."""
        return old != new and self._without_places(old) == self._without_places(new)

    def _without_places(self, source: bytes) -> tuple[Counter[str], list[str]]:
        imported = Counter[str]()
        code = []
        for line in source.decode(errors="replace").splitlines():
            if re.match(_IMPORT_LINE, line):
                words = re.findall(r"[\w$]+", line)
                imported.update(word for word in words if word not in self._words and word not in _IMPORT_KEYWORDS)
            elif line.strip():
                code.append(self._reference.sub("MOVED", line.rstrip()))
        return imported, code
