"""Find the files that a tool's settings load: shared bases, presets, setup files and plugins."""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator

from untilgreen.judge.files import conventions
from untilgreen.judge.following.index import Index
from untilgreen.judge.languages import manifests, references
from untilgreen.judge.languages.endings import CODE, SCRIPT

# Settings also name the product's files, as entry points or as exclusions. Only these keys make a tool load a file.
_LOADING_KEY = re.compile(
    r"""(?:\b(?:extends?|setupFiles\w*|globalSetup|globalTeardown|presets?|require|preload|(?:pytest_)?plugins"""
    r"""|testEnvironment|environment|\w*[rR]unner|testSequencer|snapshotSerializers|snapshotResolver|\w*[bB]aseline\w*"""
    r"""|config(?:File|[_-]file)?)["']?\s*[:=]\s*|^-?include\s+|\s-p\s+)(\[[^\[\]]*\]|.*)""",
    re.MULTILINE,
)


def loaded_files(index: Index, named_by_options: Iterable[str], is_product: Callable[[str], bool]) -> set[str]:
    """Follow all the project's settings, but never into a file of the product."""
    found = {path for path in named_by_options if not is_product(path)}
    by_convention = filter(conventions.holds_settings, index.paths)
    to_read = {*found, *by_convention}
    already_read = set()
    while to_read:
        index.load(to_read)
        already_read |= to_read
        loaded = {file for path in to_read for file in _loaded_by(path, index)}
        loaded = {path for path in loaded - found if not is_product(path)}
        found |= loaded
        to_read = set(filter(_may_load_more, loaded - already_read))
    return found


def _may_load_more(path: str) -> bool:
    """A setup file imports the product, whereas shared settings import more settings."""
    return not path.endswith(CODE) or bool(re.search("config|lint|preset|shared|base|rules", path))


def _loaded_by(path: str, index: Index) -> Iterator[str]:
    text = index.text(path)
    if conventions.kind(path) == "manifest":
        text = manifests.settings_part(posixpath.basename(path), text)
    if path.endswith(SCRIPT):
        yield from index.imports_of(path)

    folder = posixpath.dirname(path)
    for value in _LOADING_KEY.findall(text):
        for word in references.path_words(value.replace("<rootDir>", ".")):
            names = [word] if path.endswith((*SCRIPT, ".json")) else [word, references.module_path(word)]
            for name in names:
                if file := index.resolve(name, folder):
                    yield file
