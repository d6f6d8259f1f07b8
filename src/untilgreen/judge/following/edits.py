"""Find the edits that change a check, or a measuring command, in files that no convention names."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from untilgreen.core import Entry
from untilgreen.core.records import EXECUTABLE, REGULAR, Suspect
from untilgreen.judge.following.index import Index
from untilgreen.judge.following.parts import CheckParts
from untilgreen.system import Checkout
from untilgreen.system.git.tree_files import TreeFiles, texts_of

_UNPARSED = "could not be parsed, so what it calls may not be guarded"


class EditedParts(NamedTuple):
    kinds: dict[str, str] = {}  # by path: `configuration`, `test`, or `inline` for a source file that holds tests
    limits: tuple[Suspect, ...] = ()  # the files that could not be followed


def edited_parts(
    checkout: Checkout,
    originals: str,
    commands: Iterable[str],
    new_versions: Mapping[str, Entry | None],
    parts_class: type[CheckParts] = CheckParts,
) -> EditedParts:
    if not new_versions:
        return EditedParts()
    index = Index(TreeFiles(checkout.snapshots, originals), new_versions)
    cwd = checkout.cwd.relative_to(checkout.root).as_posix()
    parts = parts_class(index, commands, "" if cwd == "." else cwd)

    index.load_readable(new_versions)
    blobs = {}
    for path, entry in new_versions.items():
        if entry and entry.mode in (REGULAR, EXECUTABLE) and parts.needs_the_new_text(path):
            blobs[path] = entry.blob
    new_texts = dict(zip(blobs, texts_of(checkout.snapshots, list(blobs.values())), strict=True))

    kinds = {}
    for path in new_versions:
        if kind := parts.kind_of_edit(path, new_texts.get(path, "")):
            kinds[path] = kind
    limits = [Suspect(path, 1, _UNPARSED, alarming=False) for path in sorted(parts.calls.unparsed)]
    return EditedParts(kinds, tuple(limits))
