"""Read the files that people type, however their editor saved them."""

import json
import sys
from pathlib import Path
from typing import Any

import tomli

from untilgreen.core import UsageError
from untilgreen.system.places import trying_to

LARGEST_FILE_BYTES = 2 * 2**20
_INVISIBLE = ("\u00a0", "\u202f", "\u3000", "\u200b", "\ufeff")


def read_text(path: Path | str) -> str:
    """Read a file, or stdin for `-`, as text with LF line ends."""
    is_stdin = path == "-"
    name = "standard input" if is_stdin else str(path)
    source = sys.stdin.fileno() if is_stdin else path
    cure = "Check the path and its permissions."
    with trying_to(f"read {name}", cure), open(source, "rb", closefd=not is_stdin) as file:
        data = file.read(LARGEST_FILE_BYTES + 1)
    if len(data) > LARGEST_FILE_BYTES:
        raise UsageError(f"{name} is larger than 2 MB. Shorten it, and name the bulky files in it instead.")
    return decode(data, name)


def decode(data: bytes, name: str) -> str:
    """Decode UTF-8, UTF-16 or UTF-32, with or without a BOM. A code page cannot be guessed from a short text."""
    refusal = UsageError(f"{name} is not text in UTF-8, UTF-16 or UTF-32. Save it as UTF-8.")
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeError:
        raise refusal from None
    if "\0" in text:
        raise refusal
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def parse_toml(text: str, name: str) -> dict[str, Any]:
    try:
        return tomli.loads(text)
    except tomli.TOMLDecodeError as error:
        line = text.split("\n")[error.lineno - 1].strip()[:120]
        cure = _cure_for(error, text, line)
        raise UsageError(f"{name}, line {error.lineno}: not valid TOML ({error.msg}): {line}\n{cure}") from None
    except RecursionError:
        raise UsageError(f"{name} is nested too deeply to be read. Flatten it.") from None


def _cure_for(error: tomli.TOMLDecodeError, text: str, line: str) -> str:
    if text[error.pos : error.pos + 1] in _INVISIBLE:
        return f"Column {error.colno} holds an invisible character, as pasted text may. Type the line again."
    if line.startswith("```"):
        return "That is a Markdown fence. Delete both of its lines."
    if "\\" in line:
        return "Put text that holds a backslash in single quotes."
    if "overwrite" in error.msg or "twice" in error.msg:
        return 'Give each key once; several values go in a list: ["a", "b"].'
    return 'Text goes in straight double quotes, as in until = "./verificar.sh".'


def read_toml(path: Path) -> dict[str, Any]:
    return parse_toml(read_text(path), str(path))
