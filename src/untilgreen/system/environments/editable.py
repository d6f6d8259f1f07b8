"""Editable installs: the files in a Python environment that point at a project's folder."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from untilgreen.system import places
from untilgreen.system.environments.relocation import Relocation, mentions_of

_POINTERS = ("*.pth", "*.egg-link", "*editable*.py", "_*_editable_*.json", "*.dist-info/direct_url.json")


def sites_of(prefix: Path) -> list[Path]:
    """List the folders in which an environment keeps its packages. conda has links to them, which are left out."""
    return [site for site in prefix.glob("lib/*/site-packages") if not site.parent.is_symlink()]


def pointers(site: Path, project: Path) -> Iterator[Path]:
    """Yield the files in a folder of packages that name the project's folder."""
    mention = mentions_of(str(project), project.as_uri().removeprefix("file://"))
    for pattern in _POINTERS:
        for file in site.glob(pattern):
            with suppress(OSError):
                if mention.search(os.fsdecode(file.read_bytes())):
                    yield file


def import_folders(sites: Iterable[Path], project: Path) -> list[str]:
    """List the project's folders that these environments import from, as they would stand in PYTHONPATH."""
    inside = rf"{re.escape(str(project))}(?:/[^'\"\n]*)?"
    found = []
    for site in sites:
        for pointer in pointers(site, project):
            text = os.fsdecode(pointer.read_bytes())
            if pointer.suffix == ".pth":
                found += re.findall(rf"(?m)^{inside}$", text)
            elif pointer.suffix == ".py":  # an import hook, which names each package or module
                modules = re.findall(rf"['\"]({inside})['\"]", text)
                found += [os.path.dirname(module.removesuffix("/__init__.py")) for module in modules]
    return [folder for folder in dict.fromkeys(found) if Path(folder).is_relative_to(project)]


def point_back(sites: Iterable[Path], worktree: Path, checkout: Path) -> None:
    """Mend the user's environments, if an installer that was called by its full path has pointed them at a worktree."""
    relocation = Relocation({worktree: checkout})
    for site in sites:
        for pointer in pointers(site, worktree):
            places.write_whole(pointer, relocation.content(pointer.read_bytes()))
