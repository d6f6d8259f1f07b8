"""node:test's output, as TAP or from the spec reporter: the closing lines, and the names of failures."""

import re
from collections.abc import Callable, Mapping

from untilgreen.judge.runners.output_parser import Line, Runner
from untilgreen.judge.runners.results_builder import Outcome

_COUNTS: dict[str, Outcome] = {"pass": "passed", "fail": "failed", "cancelled": "failed"}
# Node counts a file that reported no test, because it crashed or exited early, as one test.
_FILE = r"(?:/.*|\S+|.*[./_-]test)\.[cm]?[jt]s"
_DETAILS = r"(?=(?P<details>(?:\n +(?!\.\.\.$)\S.*){0,6}))"  # the YAML under a result


class NodeTest(Runner):
    name = "node:test"
    hints = ("# ", "\u2139 ", "ok ", "\u2714 ", "\u2716 ", "\u25b6 ")
    _is_repeating = False  # the spec reporter lists the failures again, without their suites
    _titles: tuple[str, ...] = ()

    def lines(self) -> Mapping[str, Callable[[Line], None]]:
        return {
            r"(?:#|\u2139) (pass|fail|cancelled|skipped|todo) (\d{1,9})$": self._closing,
            r"( *)(?:# Subtest:|\u25b6) (.+)$": self._begins,
            rf"(?P<indent> *)(?P<mark>ok|not ok) \d+ - (?P<title>.+)${_DETAILS}": self._ends,
            r"(?P<indent> *)(?P<mark>\u2714|\u2716) (?P<title>.+) \([\d.]+ms\)(?P<details>)$": self._ends,
            r"\u2716 failing tests:$": self._repeats,
        }

    def _closing(self, line: Line) -> None:
        self.sheet.runs += line[1] == "pass"
        self.sheet.counted[_COUNTS.get(line[1], "skipped")] += int(line[2])

    def _begins(self, line: Line) -> None:
        self._titles = (*self._titles[: self._depth(line[1], line[0])], line[2])

    def _repeats(self, line: Line) -> None:
        self._is_repeating = True

    def _ends(self, line: Line) -> None:
        has_failed, title = line["mark"] in ("not ok", "\u2716"), line["title"]
        self._is_repeating = self._is_repeating and has_failed
        if self._is_repeating or re.search(" # (TODO|SKIP)", title):
            return
        if not line["indent"] and re.fullmatch(_FILE, title):
            self.sheet.count(passed=-(not has_failed), failed=-has_failed)
            self.sheet.add("errors" if has_failed else "skipped", title, "")
        elif has_failed:
            depth = self._depth(line["indent"], line["mark"])
            name = " > ".join((*self._titles[:depth], title))
            may_be_a_suite = line["mark"] != "not ok" and self._titles[depth : depth + 1] == (title,)
            if not (may_be_a_suite or "type: 'suite'" in line["details"]):
                self.sheet.name("failed", "", name)
            elif "hookFailed" in line["details"]:
                self.sheet.add("errors", "", name)

    @staticmethod
    def _depth(indent: str, mark: str) -> int:
        return len(indent) // (4 if "ok" in mark or "# Subtest" in mark else 2)
