"""Decide whether a file that no convention names is part of the check, or part of the product.

Everything is read from the original files, so no edit can take a file out of the check. A file is part of it if:

    the check calls it       and it judges the product, instead of being judged;
    settings load it         as a base, a preset, a setup file or a plugin;
    it exempts code          from a judge, or from every tool that obeys .gitignore;
    it supports the tests    by importing a test framework, or by its name;
    it is test data          that only tests name;
    it holds tests           as doctests or beside its code. Only those tests are part of the check.

Whatever the product itself uses is the product's.
"""

import posixpath
from collections.abc import Iterable
from enum import Flag, auto
from functools import cached_property

from untilgreen.judge.files import conventions
from untilgreen.judge.following import ignore_files, roles, settings_files
from untilgreen.judge.following.calls import Calls
from untilgreen.judge.following.index import Index, folders_of
from untilgreen.judge.languages import inline_tests, manifests, references, verdict_lines
from untilgreen.judge.languages.endings import CODE, PYTHON, SCRIPT, SHELL


class User(Flag):
    """The kinds of file that import or name another file."""

    NONE = 0
    PRODUCT = auto()  # its code, or the manifest that publishes it
    DOCUMENT = auto()  # any other file that speaks for the product: a manual, a Dockerfile
    TEST = auto()
    JUDGE = auto()  # a program of the check that is no shell script
    RUNS_THE_PRODUCT = auto()  # set together with TEST or JUDGE, if that file runs the product's code


class CheckParts:
    """What a check is made of."""

    def __init__(self, index: Index, commands: Iterable[str], cwd: str) -> None:
        self.index = index
        self.calls = Calls(index, commands, cwd)
        self._kinds_of_users: dict[str, User] = {}
        self._kinds_of_namers: dict[str, User] = {}

    def kind_of_edit(self, path: str, new_text: str) -> str | None:
        """Classify a file as `configuration`, `test` or `inline`, if giving it this text changes the check."""
        if self._is_a_setting(path, new_text):
            return "configuration"
        if not self.index.has(path):
            return None
        if path not in self.calls.programs and not self.index.is_a_program(path):
            return "test" if self._loses_an_example(path, new_text) or self._is_test_data(path) else None
        if self._edits_a_judge(path, new_text):
            return "configuration"
        if self._supports_the_tests(path):
            return "test"
        return "inline" if self._holds_tests(path, new_text) else None

    def needs_the_new_text(self, path: str) -> bool:
        return path in self.calls.programs or self._has_doctests(path) or ignore_files.is_an_ignore_file(path)

    # Tests inside other files

    def _has_doctests(self, path: str) -> bool:
        may_have = path.endswith((*PYTHON, ".txt", ".rst", ".md")) and self.index.is_readable(path)
        return may_have and inline_tests.has_doctests(self.index.text(path))

    def _holds_tests(self, path: str, new_text: str) -> bool:
        return inline_tests.has_test_code(path, self.index.text(path)) or self._loses_an_example(path, new_text)

    def _loses_an_example(self, path: str, new_text: str) -> bool:
        if not (self._has_doctests(path) and self._runs_doctests):
            return False
        return inline_tests.loses_an_example(self.index.text(path), new_text)

    @cached_property
    def _runs_doctests(self) -> bool:
        """Whether any command, setting or code of the project mentions doctests."""
        if any("doctest" in word for word in self.calls.words):
            return True
        paths = [path for path in self.index.paths if path.endswith(PYTHON) or conventions.holds_settings(path)]
        self.index.load(paths)
        return any("doctest" in self.index.text(path) for path in paths)

    # Who uses a file

    def _is_product_code(self, path: str) -> bool:
        """Whether a file is code that the product is made of, as far as its name and the check can tell."""
        if not path.endswith(CODE) or conventions.kind(path):
            return False
        if roles.TOOLING.search(path) or roles.SUPPORT.search(path):
            return False
        return path not in self._judges and path not in self._named_by_settings

    def _kind_of_user(self, path: str) -> User:
        if path not in self._kinds_of_users:
            self._kinds_of_users[path] = self._classify_user(path)
        return self._kinds_of_users[path]

    def _classify_user(self, path: str) -> User:
        kind = conventions.kind(path)
        if path in self.calls.shell_scripts:  # it names whatever it examines, whoever owns that
            return User.NONE
        if kind == "manifest" or self._is_product_code(path):
            return User.PRODUCT
        is_a_test = path.endswith(CODE) and (kind == "test" or path.endswith("conftest.py"))
        if is_a_test or path in self._judges:
            role = User.TEST if is_a_test else User.JUDGE
            if self._runs_the_product(path):
                role |= User.RUNS_THE_PRODUCT
            return role
        is_tooling = kind or path.startswith(".") or path in self._named_by_settings
        return User.NONE if is_tooling or (path.endswith(CODE) and roles.SUPPORT.search(path)) else User.DOCUMENT

    def _runs_the_product(self, path: str) -> bool:
        if not path.endswith((*PYTHON, *SCRIPT, *SHELL)):  # a Go test shares the product's package, with no import
            return True
        return any(map(self._is_product_code, self.index.files_used_by(path)))

    def _kinds_of(self, users: Iterable[str]) -> User:
        kinds = User.NONE
        for path in users:
            kinds |= self._kind_of_user(path)
        return kinds

    def _namers(self, name: str) -> User:
        if name not in self._kinds_of_namers:
            self._kinds_of_namers[name] = self._kinds_of(self.index.namers(name))
        return self._kinds_of_namers[name]

    def _importers(self, path: str) -> User:
        return self._kinds_of(self.index.importers(path))

    def _users(self, path: str) -> User:
        return self._importers(path) | self._namers(posixpath.basename(path))

    # Programs

    def _is_named_as_a_judge(self, path: str) -> bool:
        return bool(roles.JUDGE.search(path))

    @cached_property
    def _judges(self) -> set[str]:
        """The called programs whose names say that they judge, with the helpers and the judges that they use."""
        judges = set(filter(self._is_named_as_a_judge, self.calls.programs))
        to_read = list(judges - self.calls.shell_scripts)
        while to_read:
            path = to_read.pop()
            helpers = set(filter(roles.TOOLING.search, self.index.imports_of(path)))
            helpers.update(filter(self._is_named_as_a_judge, self.index.files_used_by(path)))
            new_judges = set(filter(self.index.is_a_program, helpers - judges))
            judges |= new_judges
            to_read += new_judges
        return judges

    def _edits_a_judge(self, path: str, new_text: str) -> bool:
        if path in self._judges:
            return not self._is_the_products_program(path)
        # A program with a neutral name may be the product, so only the lines that make it fail are guarded.
        if path not in self.calls.programs or path in self.calls.examined or not self._looks_at_other_files(path):
            return False
        if not (self._is_a_gate(path) or verdict_lines.weakens_the_verdict(path, self.index.text(path), new_text)):
            return False
        return not self._users(path) & (User.PRODUCT | User.TEST)

    def _is_a_gate(self, path: str) -> bool:
        """Whether a tool does nothing but search the project's files and give a verdict. Then all its lines matter."""
        text = self.index.text(path)
        searches = path in self.calls.given_code or verdict_lines.searches_the_project(text)
        return searches and bool(roles.TOOLING.search(path)) and verdict_lines.only_gives_a_verdict(path, text)

    def _is_the_products_program(self, path: str) -> bool:
        return User.PRODUCT in self._importers(path) or User.TEST in self._users(path)

    def _looks_at_other_files(self, path: str) -> bool:
        text = self.index.text(path)
        is_a_helper = path in self.calls.sourced and roles.TOOLING.search(path)
        if is_a_helper or path in self.calls.given_code:
            return True
        if self.index.files_used_by(path) or verdict_lines.searches_the_project(text):
            return True
        is_shell = path in self.calls.shell_scripts
        if is_shell and verdict_lines.runs_a_checker(text):
            return True
        names = references.path_words(text) if is_shell else references.named_parts(path, text)
        return any(name.strip("./") in self.index.folders for name in names if name.strip("./"))

    # Settings

    @cached_property
    def _named_by_settings(self) -> set[str]:
        """Whatever settings load, even from the product. This needs no search of the whole project."""
        return settings_files.loaded_files(self.index, self.calls.settings, lambda path: False)

    @cached_property
    def _loaded_by_settings(self) -> set[str]:
        return settings_files.loaded_files(self.index, self.calls.settings, self._is_loaded_from_the_product)

    def _is_loaded_from_the_product(self, path: str) -> bool:
        """A linter's plugin may well lint itself. Its tests then import what its settings load."""
        importers = self.index.importers(path)
        if any(map(self._is_product_code, importers)):
            return True
        if not path.endswith(CODE) or self._looks_like_support(path):
            return False
        return User.TEST in self._kinds_of(importers)

    def _is_loaded_by_settings(self, path: str) -> bool:
        return path in self._named_by_settings and path in self._loaded_by_settings

    def _is_a_setting(self, path: str, new_text: str) -> bool:
        if ignore_files.is_an_ignore_file(path):
            return ignore_files.hides_old_code(self.index, path, new_text)
        return self._is_loaded_by_settings(path) or self._lists_exemptions(path)

    def _lists_exemptions(self, path: str) -> bool:
        """Whether one of the project's own judges reads what to overlook, or its threshold, from this file."""
        if path.endswith(CODE) or not roles.EXEMPTIONS.search(posixpath.basename(path)):
            return False
        return self._is_named_by_a_program(path) and User.PRODUCT not in self._users(path)

    def _is_named_by_a_program(self, path: str) -> bool:
        namers = self.index.namers(posixpath.basename(path))
        if path in self.calls.inputs:
            return True
        return not (namers.isdisjoint(self._judges) and namers.isdisjoint(self.calls.programs))

    # Code that supports the tests

    def _looks_like_support(self, path: str) -> bool:
        return bool(roles.SUPPORT.search(path)) or references.imports_a_test_framework(self.index.text(path))

    def _supports_the_tests(self, path: str) -> bool:
        text = self.index.text(path)
        if not self._looks_like_support(path) or inline_tests.has_test_code(path, text):
            return False
        if self._has_tests_of_its_own(path) or self._belongs_to_a_test_library(path):
            return False
        users = self._users(path)
        is_needed = references.imports_a_test_framework(text) or User.TEST in users
        return is_needed and User.PRODUCT not in users

    def _has_tests_of_its_own(self, path: str) -> bool:
        """A library may publish helpers for its users' tests, as `click.testing` is. It then tests those helpers."""
        stem, ending = posixpath.splitext(posixpath.basename(path))
        names = (f"test_{stem}", f"{stem}_test", f"{stem}.test", f"{stem}.spec")
        return any(name + ending in self.index.by_name for name in names)

    def _belongs_to_a_test_library(self, path: str) -> bool:
        """Whether the file's package needs a test framework at run time, as a plugin for pytest does."""
        for folder in folders_of(path):
            for name in ("pyproject.toml", "package.json"):
                manifest = posixpath.join(folder, name)
                if self.index.has(manifest):
                    needed = manifests.runtime_dependencies(name, self.index.text(manifest))
                    return any(map(references.is_a_test_framework, needed))
        return False

    # Data

    @cached_property
    def _folders_with_product_code(self) -> set[str]:
        code = filter(self._is_product_code, self.index.paths)
        return {folder for path in code for folder in folders_of(path)}

    def _readers(self, path: str) -> User:
        """Tell who names a data file, with or without its ending, or a folder of data that the file lies in."""
        stem, _ = posixpath.splitext(posixpath.basename(path))
        readers = self._users(path) | (self._namers(stem) & ~User.DOCUMENT)
        for folder in folders_of(path):
            if folder and folder not in self._folders_with_product_code:
                readers |= self._namers(posixpath.basename(folder))
        return readers

    def _is_test_data(self, path: str) -> bool:
        """A test that runs no product code examines the data itself, and then the data is the product."""
        is_compared = path in self.calls.compared
        if roles.EXPECTATION.search(path):
            is_read = is_compared or self._is_named_by_a_program(path) or self._readers(path) & (User.TEST | User.JUDGE)
            return bool(is_read) and User.PRODUCT not in self._users(path)
        if conventions.is_prose(path) or roles.SETTINGS.search(path) or self._lies_among_the_code(path):
            return False
        readers = self._readers(path)
        if readers & (User.PRODUCT | User.DOCUMENT):
            return False
        if is_compared:
            return bool(self.calls.examined)
        return User.RUNS_THE_PRODUCT in readers

    def _lies_among_the_code(self, path: str) -> bool:
        folder = posixpath.dirname(path)
        return bool(folder) and folder in self._folders_with_product_code
