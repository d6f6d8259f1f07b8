"""Find the edits that change a check, or a measuring command, in files that no convention names."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from untilgreen.core import Baseline, Entry
from untilgreen.core.records import EXECUTABLE, REGULAR, Suspect
from untilgreen.judge.files.frozen import name_of
from untilgreen.judge.following.index import Index
from untilgreen.judge.following.parts import CheckParts
from untilgreen.judge.languages import references
from untilgreen.system import Checkout, named_paths
from untilgreen.system.git.tree_files import TreeFiles, as_text, texts_of

_UNPARSED = "could not be parsed, so what it calls may not be guarded"


class EditedParts(NamedTuple):
    kinds: dict[str, str] = {}  # by path: `configuration`, `test`, or `inline` for a source file that holds tests
    limits: tuple[Suspect, ...] = ()  # the files that could not be followed


def edited_parts(
    checkout: Checkout,
    baseline: Baseline,
    commands: Sequence[str],
    new_versions: Mapping[str, Entry | None],
    parts_class: type[CheckParts] = CheckParts,
) -> EditedParts:
    if not new_versions:
        return EditedParts()
    index = Index(TreeFiles(checkout.snapshots, baseline.originals), new_versions)
    cwd = checkout.cwd.relative_to(checkout.root).as_posix()
    scripts = [*commands, *_scripts_outside(index, commands, checkout, baseline)]
    relative_scripts = [script.replace(f"{checkout.root}/", "$ROOT/") for script in scripts]
    parts = parts_class(index, relative_scripts, "" if cwd == "." else cwd)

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


def _scripts_outside(index: Index, commands: Sequence[str], checkout: Checkout, baseline: Baseline) -> Iterator[str]:
    """Read the commands' scripts that no snapshot holds, because git ignores them or they lie outside the project."""
    paths = [path for command in commands for path, is_run in named_paths(command, checkout.cwd) if is_run]
    for path in paths:
        name = name_of(path, checkout.root)
        original = baseline.frozen.get(name)
        if original and original.mode in (REGULAR, EXECUTABLE) and not index.has(name):
            text = as_text(checkout.snapshots.read(original))
            if references.is_shell(name, text):
                yield text
