"""Nx runs no tests itself. It must be asked to run its tasks, and to print the output of those that succeed."""

from collections.abc import Mapping

from untilgreen.judge.runners.output_parser import OutputParser

_OPTIONS = {"NX_SKIP_NX_CACHE": "true", "NX_DEFAULT_OUTPUT_STYLE": "static"}


class Nx(OutputParser):
    name = "nx"

    def options(self, env: Mapping[str, str]) -> Mapping[str, str]:
        place = self.builder.place
        if not any((folder / "nx.json").exists() for folder in (place.cwd, place.root)):
            return {}
        return {name: value for name, value in _OPTIONS.items() if name not in env}
