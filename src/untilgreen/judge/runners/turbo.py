"""Turborepo runs no tests itself. Its output says which test tasks it took from its cache instead of running them."""

from collections.abc import Callable, Mapping

from untilgreen.core import Tally
from untilgreen.judge.check.results import Results
from untilgreen.judge.runners.output_parser import Line, OutputParser
from untilgreen.judge.runners.results_builder import Reading


class Turbo(OutputParser):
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
        package_and_task, task, logs = line.groups()
        if "test" in task:
            self._cached |= {self.builder.place.name("", package_and_task)}
            if logs == "suppressing":
                self._is_silent = True

    def _closing(self, line: Line) -> None:
        if int(line[1]) > self._hits:  # with `errors-only` or `none`, turbo does not name the cached tasks
            self._cached |= {"unnamed tasks"}
            self._is_silent = True
        self._hits = 0

    def reading(self) -> Reading:
        results = Results(names_all=not self._cached, cached=self._cached)
        return Reading(Tally(complete=not self._is_silent), results)
