"""Decide whether a file is part of a ratchet's measuring command, or part of what that command measures."""

from functools import cached_property

from untilgreen.judge.files import conventions
from untilgreen.judge.following import roles
from untilgreen.judge.following.parts import CheckParts, User
from untilgreen.judge.languages import inline_tests, references, verdict_lines


class MeasureParts(CheckParts):
    """What a measuring command is made of. New tests may raise a number, so the tests' own files are not among it."""

    def kind_of_edit(self, path: str, new_text: str) -> str | None:
        is_a_part = self._is_a_setting(path, new_text) or self._edits_the_measure(path, new_text)
        return "configuration" if is_a_part else None

    def _edits_the_measure(self, path: str, new_text: str) -> bool:
        if not self.index.has(path):
            return False
        if not self.index.is_a_program(path):
            return self._is_a_workload(path)
        old_text = self.index.text(path)
        if self._runs_benchmarks and references.defines_a_benchmark(old_text) and not self._is_a_rust_source(path):
            return True
        if path in self._judges:
            return not self._is_the_products_program(path)
        # A training script prints its own figure, and is the product. It may not stop printing what it has measured.
        if path in self.calls.heard and (roles.TOOLING.search(path) or self._looks_at_other_files(path)):
            return verdict_lines.changes_the_output(old_text, new_text)
        return False

    @cached_property
    def _runs_benchmarks(self) -> bool:
        return any("bench" in word or word == "pytest" for word in self.calls.words)

    def _is_a_rust_source(self, path: str) -> bool:
        return inline_tests.may_have(path) and not roles.BENCHMARK.search(path)

    def _is_named_as_a_judge(self, path: str) -> bool:
        """A called program that drives tested code is a benchmark too, whatever its name."""
        if roles.BENCHMARK.search(path):
            return True
        if path not in self.calls.programs:
            return False
        if roles.JUDGE.search(path):  # such as a linter whose findings are counted
            return True
        if not roles.TOOLING.search(path):
            return False
        imported = self.index.imports_of(path)
        return any(conventions.is_test_code(user) for module in imported for user in self.index.importers(module))

    def _is_a_workload(self, path: str) -> bool:
        """Data that a measure only reads is what it measures. Data that it feeds to the product is its workload."""
        if conventions.is_prose(path) or User.PRODUCT in self._users(path):
            return False
        readers = self._readers(path)
        if roles.BENCHMARK.search(path):
            return User.JUDGE in readers or path in self.calls.inputs
        return (User.JUDGE | User.RUNS_THE_PRODUCT) in readers and not roles.SETTINGS.search(path)
