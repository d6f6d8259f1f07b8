"""node:test's output, as TAP or from the spec reporter: the closing lines, and the names of failures."""

import re
from collections.abc import Callable, Mapping

from untilgreen.judge.runners.output_parser import Line, OutputParser
from untilgreen.judge.runners.results_builder import Outcome

_COUNTS: dict[str, Outcome] = {"pass": "passed", "fail": "failed", "cancelled": "failed"}
# Node counts a file that reported no test, because it crashed or exited early, as one test.
_FILE = r"(?:/.*|\S+|.*[./_-]test)\.[cm]?[jt]s"
_DETAILS = r"(?=(?P<details>(?:\n +(?!\.\.\.$)\S.*){0,6}))"  # the YAML under a result


class NodeTest(OutputParser):
    name = "node:test"
    hints = ("# ", "\u2139 ", "ok ", "\u2714 ", "\u2716 ", "\u25b6 ")
    _is_repeating = False  # the spec reporter lists the failures again, without their suites
    _titles: tuple[str, ...] = ()  # of the suites and the test that began last, outermost first

    def lines(self) -> Mapping[str, Callable[[Line], None]]:
        return {
            r"(?:#|\u2139) (pass|fail|cancelled|skipped|todo) (\d{1,9})$": self._closing,
            r"( *)(# Subtest:|\u25b6) (.+)$": self._begins,
            rf"(?P<indent> *)(?P<mark>ok|not ok) \d+ - (?P<title>.+)${_DETAILS}": self._ends,
            r"(?P<indent> *)(?P<mark>\u2714|\u2716) (?P<title>.+) \([\d.]+ms\)(?P<details>)$": self._ends,
            r"\u2716 failing tests:$": self._repeats,
        }

    def _closing(self, line: Line) -> None:
        word, number = line.groups()
        if word == "pass":
            self.builder.runs += 1
        self.builder.counted[_COUNTS.get(word, "skipped")] += int(number)

    def _begins(self, line: Line) -> None:
        indent, mark, title = line.groups()
        depth = _depth(indent, mark)
        self._titles = (*self._titles[:depth], title)

    def _repeats(self, line: Line) -> None:
        self._is_repeating = True

    def _ends(self, line: Line) -> None:
        has_failed = line["mark"] in ("not ok", "\u2716")
        title = line["title"]
        if not has_failed:
            self._is_repeating = False
        if self._is_repeating or re.search(" # (TODO|SKIP)", title):
            return
        if not line["indent"] and re.fullmatch(_FILE, title):
            self._file_without_tests(title, has_failed)
        elif has_failed:
            self._failure(line)

    def _file_without_tests(self, file: str, has_failed: bool) -> None:
        """Take back the test that Node counts for the file."""
        if has_failed:
            self.builder.count(failed=-1)
            self.builder.add("errors", file, "")
        else:
            self.builder.count(passed=-1)
            self.builder.add("skipped", file, "")

    def _failure(self, line: Line) -> None:
        indent, mark, title, details = line.group("indent", "mark", "title", "details")
        depth = _depth(indent, mark)
        name = " > ".join((*self._titles[:depth], title))
        # The spec reporter gives no details, but it announces only what has tests inside.
        was_announced = self._titles[depth : depth + 1] == (title,)
        is_a_suite = "type: 'suite'" in details or (mark != "not ok" and was_announced)
        if not is_a_suite:
            self.builder.name("failed", "", name)
        elif "hookFailed" in details:
            self.builder.add("errors", "", name)


def _depth(indent: str, mark: str) -> int:
    is_tap = "ok" in mark or "# Subtest" in mark
    return len(indent) // (4 if is_tap else 2)
