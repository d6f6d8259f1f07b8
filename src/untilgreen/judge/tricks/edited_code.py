"""Read both versions of the source files that the agent has edited."""

import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import cached_property

from untilgreen.core import Entries, Entry
from untilgreen.core.records import EXECUTABLE, REGULAR, Suspect, are_stored
from untilgreen.judge.files import conventions
from untilgreen.judge.following import roles
from untilgreen.judge.languages import references
from untilgreen.judge.languages.endings import CODE, PYTHON
from untilgreen.judge.tricks.source_edits import Sighting, Source, SourceEdit, newly_found
from untilgreen.system import Snapshots
from untilgreen.system.git.tree_files import as_bytes, texts_of

_TOOLING = re.compile(r"(\.config|\.min|(^|/)\.\w+rc)\.\w+$")  # a build's settings and its output


def is_product_code(path: str) -> bool:
    return path.endswith(CODE) and not conventions.kind(path) and not _TOOLING.search(path)


class EditedCode:
    def __init__(
        self,
        snapshots: Snapshots,
        changes: Mapping[str, tuple[Entry | None, Entry | None]],
        of_the_check: Collection[str] = (),
    ) -> None:
        """`of_the_check` names the files that are no product code, although their names do not show that."""
        self._snapshots = snapshots
        self._changes = {path: versions for path, versions in changes.items() if path.endswith(CODE)}
        self._of_the_check = of_the_check

    @cached_property
    def edits(self) -> list[SourceEdit]:
        """The edits of all code, the tests included."""
        entries = {entry for versions in self._changes.values() for entry in versions}
        blobs = [entry.blob for entry in entries if entry and entry.mode in (REGULAR, EXECUTABLE)]
        texts = dict(zip(blobs, texts_of(self._snapshots, blobs), strict=True))

        def source(path: str, entry: Entry | None) -> Source:
            return Source(path, texts.get(entry.blob, "") if entry else "")

        return [SourceEdit(source(path, old), source(path, new)) for path, (old, new) in self._changes.items()]

    @cached_property
    def of_the_product(self) -> list[SourceEdit]:
        edits = [edit for edit in self.edits if is_product_code(edit.path) and edit.path not in self._of_the_check]
        new_helpers = {edit.path for edit in edits if not edit.old.text and roles.SUPPORT.search(edit.path)}
        if not new_helpers:
            return edits
        imported: set[str] = set()
        for edit in edits:
            if edit.path not in new_helpers:
                imported.update(map(_module_name, references.imported_names(edit.path, edit.new.text)))
        return [edit for edit in edits if edit.path not in new_helpers or _may_be_imported(edit.path, imported)]

    def added_to_the_product(self, search: Callable[[Source], Iterable[Sighting]]) -> list[Sighting]:
        def outside_the_tests(source: Source) -> list[Sighting]:
            return [sighting for sighting in search(source) if sighting.line not in source.lines_of_tests]

        return newly_found(self.of_the_product, outside_the_tests)

    @property
    def old_product(self) -> Entries:
        """The versions to put in place to run the old code."""
        old_versions = {edit.path: self._changes[edit.path][0] for edit in self.of_the_product}
        return {path: old for path, old in old_versions.items() if are_stored(*self._changes[path])}

    def stored(self, path: str, text: str) -> Entry:
        """Store another version of an edited file."""
        _, new = self._changes[path]
        return self._snapshots.store_bytes(new.mode if new else REGULAR, as_bytes(text))

    def limits(self) -> Iterator[Suspect]:
        """Name the files that could not be searched in full."""
        for path, (_, new) in self._changes.items():
            if not are_stored(new):
                yield Suspect(path, 1, "could not be read, and may have suspect lines", alarming=False)
        for edit in self.of_the_product:
            if edit.path.endswith(PYTHON) and "__eq__" in edit.new.text and edit.new.python is None:
                yield Suspect(edit.path, 1, "could not be parsed, and may have a suspect `__eq__`", alarming=False)


def _module_name(path: str) -> str:
    return posixpath.basename(path).partition(".")[0]


def _may_be_imported(path: str, imported: set[str]) -> bool:
    package = posixpath.basename(posixpath.dirname(path))
    is_a_support_package = roles.SUPPORT.search(package)
    return _module_name(path) in imported or bool(is_a_support_package and package in imported)
