"""Yarn's Plug'n'Play has no node_modules. Its map of packages names Yarn's global cache by relative paths."""

import os
import re
from pathlib import Path

MAPS = (".pnp.cjs", ".pnp.data.json")
# A package with peer dependencies has a virtual path, whose number says how many folders to go up from .yarn.
_VIRTUAL = re.compile(rb'("\./\.yarn/__virtual__/[^/"]+/)([2-9]|\d\d+)/([^"]*)"')
_OUTSIDE = re.compile(rb'("packageLocation": *")(\.\./[^"]*)"')


def move_the_map(file: Path, original_folder: Path) -> None:
    """Correct the copy of a map for its new folder."""
    old = os.fsencode(original_folder)
    new = os.fsencode(file.parent)

    def from_the_new_folder(relative: bytes) -> bytes:
        return os.path.relpath(os.path.join(old, relative), new) + b"/"

    def outside(found: re.Match[bytes]) -> bytes:
        return b'%s%s"' % (found[1], from_the_new_folder(found[2]))

    def virtual(found: re.Match[bytes]) -> bytes:
        path = from_the_new_folder(b"../" * (int(found[2]) - 1) + found[3])
        steps_up = path.split(b"/").count(b"..")
        return b'%s%d/%s"' % (found[1], steps_up + 1, path.removeprefix(b"../" * steps_up))

    content = _OUTSIDE.sub(outside, file.read_bytes())
    file.write_bytes(_VIRTUAL.sub(virtual, content))
