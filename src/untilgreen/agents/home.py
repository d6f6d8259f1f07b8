"""Where an agent keeps its own files, which a sandbox must know."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Home(NamedTuple):
    folder: Path  # it cannot work without writing here
    # What it would run or obey in the user's next session. A name that ends in / is a folder's.
    settings: tuple[str, ...]
    blanks: Mapping[str, str]  # the text of a settings file that says nothing
    login: str
    in_a_project: tuple[str, ...]  # settings again, from the workspace's root

    def prepare(self) -> None:
        """Make the folder and the settings that are missing, empty: only what exists can be made read-only."""
        with suppress(OSError):
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            for name in self.settings:
                path = self.folder / name
                if not os.path.lexists(path) and (name.endswith("/") or name in self.blanks):
                    (path if name.endswith("/") else path.parent).mkdir(parents=True, exist_ok=True)
                    if name in self.blanks:
                        path.write_text(self.blanks[name])
