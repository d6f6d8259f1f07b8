"""Where untilgreen keeps its own files, and how it starts itself."""

import os
import shlex
import shutil
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from untilgreen.core import UsageError

PACKAGE = Path(os.path.abspath(__file__)).parent.parent


def user_folder(variable: str, default: str) -> Path:
    base = os.environ.get(variable, "")
    if not os.path.isabs(base):
        base = os.path.expanduser(default)
    return Path(base, "untilgreen")


def state_dir() -> Path:
    chosen = os.environ.get("LOOP_STATE_DIR")
    if chosen:
        return Path(os.path.abspath(os.path.expanduser(chosen)))
    return user_folder("XDG_STATE_HOME", "~/.local/state")


@contextmanager
def trying_to(action: str, cure: str) -> Iterator[None]:
    """Turn a failure to use a path into an error for the user, with its cause and its cure."""
    try:
        yield
    except OSError as error:
        raise UsageError(f"Cannot {action}: {error.strerror}. {cure}") from None


def private_folder(*parts: str) -> Path:
    """Make a folder under the state folder that only its owner can enter."""
    base = state_dir()
    folder = base.joinpath(*parts)
    if not os.path.isdir(folder):
        with trying_to(f"write to {base}", "Set LOOP_STATE_DIR to a folder that you can write."):
            base.mkdir(0o700, parents=True, exist_ok=True)
            for depth in range(1, len(parts) + 1):
                base.joinpath(*parts[:depth]).mkdir(0o700, exist_ok=True)
            ignore = base / parts[0] / ".gitignore"  # in case the state folder lies in a repository
            if not ignore.exists():
                ignore.write_text("*\n")
    return folder


def write_whole(path: Path, data: bytes, mode: int = 0o644) -> None:
    """Write a file so that readers see the old content or the new, never a part."""
    temporary = path.with_name(f".{path.name}.{os.getpid()}")
    open_with_mode = partial(os.open, mode=mode & 0o777)
    try:
        with open(temporary, "wb", opener=open_with_mode) as file:
            file.write(data)
        os.replace(temporary, path)
    except OSError:
        temporary.unlink(missing_ok=True)
        raise


def remove_tree(folder: Path) -> None:
    with suppress(FileNotFoundError):
        shutil.rmtree(folder)


def checkouts_launcher() -> str | None:
    """Find bin/loop, if we run from a checkout. A sync or an archive may have dropped its executable bit."""
    path = PACKAGE.parent.parent / "bin" / "loop"
    return str(path) if PACKAGE.parent.name == "src" and path.exists() else None


def _wrapper_for(script: str) -> str:
    """Create a wrapper program for a script that is not executable."""
    program = private_folder("launchers", f"{zlib.crc32(os.fsencode(script)):08x}") / "loop"
    if not os.access(program, os.X_OK):
        write_whole(program, os.fsencode(f'#!/bin/sh\nexec /bin/sh {shlex.quote(script)} "$@"\n'), 0o700)
    return str(program)


def launcher() -> str:
    """Name a program that starts this installation of untilgreen."""
    if script := checkouts_launcher():
        return script if os.access(script, os.X_OK) else _wrapper_for(script)
    if os.path.basename(sys.argv[0]) in ("loop", "untilgreen"):
        return os.path.abspath(sys.argv[0])
    return os.path.join(os.path.dirname(sys.executable), "untilgreen")
