"""An index of one version of the project: which file a name leads to, and which files use a file.

Each table is built when it is first needed, in one pass over the files.
"""

import fnmatch
import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple, Protocol

from untilgreen.judge.files import conventions
from untilgreen.judge.languages import manifests, references
from untilgreen.judge.languages.endings import CODE, PYTHON, SCRIPT

_LARGEST_OTHER_FILE = 2**18  # a larger file that is not code is data, and data uses no other file
_PYTHON_FORMS = (".py", "/__init__.py", "/__main__.py")
_SCRIPT_FORMS = ("", *SCRIPT, ".json", *(f"/index{ending}" for ending in SCRIPT))
_ALL_FORMS = (*_SCRIPT_FORMS, *_PYTHON_FORMS)
_UNKNOWN_START = re.compile(r"^.*[$>)}][^/]*/|^[@~#]?/")  # as in `$ROOT/x`, `<rootDir>/x` and `@/x`


class Files(Protocol):
    @property
    def sizes(self) -> Mapping[str, int]: ...

    def texts(self, paths: Iterable[str]) -> Iterator[tuple[str, str]]: ...


class _Uses(NamedTuple):
    importers: dict[str, set[str]]  # by the path of the imported file
    namers: dict[str, set[str]]  # by the name that they mention


def folders_of(path: str) -> Iterator[str]:
    """Yield the folders above a path, the innermost first. The last is the root, which has an empty name."""
    while path:
        path = posixpath.dirname(path).lstrip("/")
        yield path


class Index:
    def __init__(self, files: Files, new_paths: Iterable[str] = ()) -> None:
        """A name can also lead to one of the `new_paths`, which this version lacks."""
        self._files = files
        self._texts: dict[str, str] = {}
        self.paths = {*files.sizes, *new_paths}

    def has(self, path: str) -> bool:
        return path in self._files.sizes

    def text(self, path: str) -> str:
        self.load([path])
        return self._texts[path]

    def load(self, paths: Iterable[str]) -> None:
        """Read these files in one go, for later calls of `text`."""
        unread = [path for path in paths if path not in self._texts]
        self._texts.update(dict.fromkeys(unread, ""))
        self._texts.update(self._files.texts(unread))

    def load_readable(self, paths: Iterable[str]) -> None:
        self.load(filter(self.is_readable, paths))

    def is_readable(self, path: str) -> bool:
        return path.endswith(CODE) or self._files.sizes.get(path, 0) <= _LARGEST_OTHER_FILE

    def _may_be_a_script(self, path: str) -> bool:
        return "." not in posixpath.basename(path) and self.is_readable(path)

    def is_a_program(self, path: str) -> bool:
        if path.endswith(CODE):
            return True
        return self._may_be_a_script(path) and self.text(path).startswith("#!")

    @cached_property
    def folders(self) -> set[str]:
        one_file_of_each = {path.rpartition("/")[0]: path for path in self.paths}
        return {folder for path in one_file_of_each.values() for folder in folders_of(path)}

    @cached_property
    def by_folder(self) -> dict[str, list[str]]:
        grouped = defaultdict(list)
        for path in sorted(self.paths):
            grouped[posixpath.dirname(path)].append(path)
        return dict(grouped)

    @cached_property
    def by_name(self) -> dict[str, list[str]]:
        grouped = defaultdict(list)
        for path in sorted(self.paths):
            grouped[posixpath.basename(path)].append(path)
        return dict(grouped)

    # From a name to a file

    def resolve(self, name: str, folder: str, forms: tuple[str, ...] = _ALL_FORMS) -> str | None:
        """Find the file that a path or a module's name means, when it is written in this folder."""
        if found := self._in_a_workspace_package(name):
            return found
        name = _UNKNOWN_START.sub("", name)
        is_relative = name.startswith(("./", "../"))
        for base in [folder] if is_relative else self._search_path(folder):
            if found := self._with_an_ending(posixpath.join(base, name), forms):
                return found
        return None

    def matching(self, pattern: str, folder: str) -> list[str]:
        """List the files of one folder that a shell pattern such as `checks/*.sh` matches."""
        path = posixpath.normpath(posixpath.join(folder, _UNKNOWN_START.sub("", pattern)))
        return fnmatch.filter(self.by_folder.get(posixpath.dirname(path), []), path)

    def _search_path(self, folder: str) -> Iterator[str]:
        for base in folders_of(posixpath.join(folder, "any")):
            yield base
            yield posixpath.join(base, "src")

    def _with_an_ending(self, path: str, forms: tuple[str, ...]) -> str | None:
        path = posixpath.normpath(path)
        stems = [path, re.sub(r"\.[cm]?js$", "", path)]  # TypeScript imports `a.ts` as `a.js`
        for stem in stems:
            for form in forms:
                candidate = (stem + form).removeprefix("./")
                if candidate in self.paths:
                    return candidate
        return None

    @cached_property
    def node_packages(self) -> dict[str, dict[str, Any]]:
        """The content of each package.json, by its folder."""
        packages = {}
        for path, text in self._files.texts(self.by_name.get("package.json", [])):
            with suppress(ValueError, TypeError, RecursionError):
                packages[posixpath.dirname(path)] = dict(json.loads(text.lstrip("\ufeff")))
        return packages

    @cached_property
    def _package_folders(self) -> dict[str, str]:
        return {str(package.get("name")): folder for folder, package in self.node_packages.items()}

    def _in_a_workspace_package(self, name: str) -> str | None:
        parts = name.split("/")
        length = 2 if name.startswith("@") else 1
        folder = self._package_folders.get("/".join(parts[:length]))
        if folder is None:
            return None
        package = self.node_packages[folder]
        subpath = "/".join([".", *parts[length:]])
        exported = package.get("exports")
        if isinstance(exported, dict) and subpath in exported:
            exported = exported[subpath]
        elif subpath != ".":
            exported = subpath
        for target in references.path_words(f"{exported or ''} {package.get('main', '')} {subpath}"):
            if found := self._with_an_ending(posixpath.join(folder, target), _SCRIPT_FORMS):
                return found
        return None

    def files_used_by(self, path: str) -> set[str]:
        """Find the files that a file imports or names. Of several files with one name, the nearest is meant."""
        used = self.imports_of(path)
        folder = posixpath.dirname(path)
        for name in references.named_parts(path, self.text(path)):
            if name in self.by_name:
                used.add(self.resolve(name, folder) or self.by_name[name][0])
        return used - {path}

    def imports_of(self, path: str) -> set[str]:
        """Find the project's files that a file imports."""
        folder = posixpath.dirname(path)
        forms = _PYTHON_FORMS if path.endswith(PYTHON) else _SCRIPT_FORMS
        names = set(references.imported_names(path, self.text(path)))
        found = {self.resolve(name, folder, forms) for name in names}
        return {file for file in found if file and file != path}

    # From a file to its users

    def importers(self, path: str) -> set[str]:
        """List the files that import this file, and the manifests that publish it."""
        return self._uses.importers.get(path, set())

    def namers(self, name: str) -> set[str]:
        """List the files that mention a file or a folder of this name. A file's ending may be left out."""
        return self._uses.namers.get(name, set())

    @cached_property
    def _uses(self) -> _Uses:
        known_names = {part for path in self.paths for part in path.split("/")}
        known_names |= {posixpath.splitext(name)[0] for name in known_names}
        readable = filter(self.is_readable, self._files.sizes)

        importers = defaultdict(set)
        namers = defaultdict(set)
        for path, text in self._files.texts(readable):
            if path.endswith(CODE):
                self._texts[path] = text
            elif "\0" in text:
                continue
            used: set[str] = set()
            if conventions.kind(path) == "manifest":
                text = manifests.product_part(posixpath.basename(path), text)
                used = self._published(path, text)
            elif path.endswith(CODE):
                used = self.imports_of(path)
            for file in used:
                importers[file].add(path)
            names = references.named_parts(path, text) & known_names
            for name in names - {posixpath.basename(path)}:
                namers[name].add(path)
        return _Uses(dict(importers), dict(namers))

    def _published(self, manifest: str, text: str) -> set[str]:
        """Find the entry points, such as `bin/cli.js` and `shop.cli:main`."""
        modules = re.findall(r"([\w.]+):\w", text)
        names = [*map(references.module_path, modules), *references.path_words(text)]
        folder = posixpath.dirname(manifest)
        found = {self.resolve(name, folder) for name in names if "/" in name or "." in name or name in modules}
        return {file for file in found if file}
