"""Where an agent keeps its own files, which a sandbox must know."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_XDG_DEFAULTS = {
    "XDG_CACHE_HOME": ".cache",
    "XDG_CONFIG_HOME": ".config",
    "XDG_DATA_HOME": ".local/share",
    "XDG_STATE_HOME": ".local/state",
}


def xdg_folder(env: Mapping[str, str], variable: str, program: str) -> Path:
    default = Path(env.get("HOME", ""), _XDG_DEFAULTS[variable])
    return Path(env.get(variable) or default, program)


class Home(NamedTuple):
    folder: Path  # the agent cannot work without writing here
    # What the agent would run or obey in the user's next session: paths in `folder`, or absolute paths.
    # A folder's name ends in /.
    settings: tuple[str, ...]
    blanks: Mapping[str, str]  # the content of each settings file when nothing is set
    login: str | None  # the file that holds the credentials
    in_a_project: tuple[str, ...]  # a project's settings, relative to the workspace's root
    elsewhere: tuple[Path, ...] = ()  # what else the agent writes when it can; the full sandbox keeps that read-only
    uses_the_keychain: bool = False  # on macOS, it saves a renewed login there
    further_folders: tuple[Path, ...] = ()  # the agent cannot work without writing these either

    @property
    def folders(self) -> list[Path]:
        return [self.folder, *self.further_folders]

    @property
    def logins(self) -> list[Path]:
        return [self.folder / self.login] if self.login else []

    def create(self) -> None:
        for folder in self.folders:
            with suppress(OSError):
                folder.mkdir(0o700, parents=True, exist_ok=True)

    def prepare(self) -> None:
        """Create the folder and the missing settings, empty: only what exists can be made read-only."""
        self.create()
        with suppress(OSError):
            for name in self.settings:
                path = self.folder / name
                if os.path.lexists(path):
                    continue
                if name.endswith("/"):
                    path.mkdir(parents=True, exist_ok=True)
                elif name in self.blanks:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_text(self.blanks[name])
