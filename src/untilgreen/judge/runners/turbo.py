"""Turborepo runs no tests itself. Its output says which packages' tests it took from its cache, and did not run."""

from collections.abc import Callable, Mapping

from untilgreen.core import Tally
from untilgreen.judge.check.results import Results
from untilgreen.judge.runners.output_parser import Line, Runner
from untilgreen.judge.runners.results_builder import Reading


class Turbo(Runner):
    name = "turbo"
    hints = (": cache hit", " cached, ")
    _cached: frozenset[str] = frozenset()
    _hits = 0
    _is_silent = False

    def lines(self) -> Mapping[str, Callable[[Line], None]]:
        return {
            r"(\S+?:(\S+)): cache hit[^,\n]*, (suppressing|replaying) ": self._hit,
            r" *Cached: +(\d{1,9}) cached, \d+ total$": self._closing,
        }

    def _hit(self, line: Line) -> None:
        self._hits += 1
        if "test" in line[2]:
            self._cached |= {self.sheet.place.name("", line[1])}
            self._is_silent = self._is_silent or line[3] == "suppressing"

    def _closing(self, line: Line) -> None:
        if int(line[1]) > self._hits:  # with `errors-only` or `none`, it does not even say which
            self._cached |= {"unnamed tasks"}
            self._is_silent = True
        self._hits = 0

    def reading(self) -> Reading:
        return Reading(Tally(complete=not self._is_silent), Results(names_all=not self._cached, cached=self._cached))
