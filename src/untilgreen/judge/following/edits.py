"""Find the edits that change a check, or a measuring command, in files that no convention names."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from untilgreen.core import Entry, listed
from untilgreen.core.records import EXECUTABLE, REGULAR
from untilgreen.judge.following.index import Index
from untilgreen.judge.following.parts import CheckParts
from untilgreen.system import Checkout
from untilgreen.system.git.tree_files import TreeFiles, texts_of


class EditedParts(NamedTuple):
    kinds: dict[str, str] = {}  # `configuration` or `test`, by path
    limits: tuple[str, ...] = ()  # what could not be followed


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

    index.load_programs(new_versions)
    blobs = {}
    for path, entry in new_versions.items():
        if path in parts.calls.programs and entry and entry.mode in (REGULAR, EXECUTABLE):
            blobs[path] = entry.blob
    new_texts = dict(zip(blobs, texts_of(checkout.snapshots, list(blobs.values())), strict=True))

    kinds = {}
    for path in new_versions:
        if kind := parts.kind_of_edit(path, new_texts.get(path, "")):
            kinds[path] = kind
    unparsed = sorted(parts.calls.unparsed)
    if not unparsed:
        return EditedParts(kinds)
    return EditedParts(kinds, (f"{listed(unparsed)} could not be parsed, so what it calls may not be guarded",))
