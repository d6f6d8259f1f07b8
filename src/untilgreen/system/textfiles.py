"""Read the files that people type, however their editor saved them."""

import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tomli

from untilgreen.core import UsageError
from untilgreen.system.places import trying_to

LARGEST_FILE_BYTES = 2 * 2**20
_INVISIBLE = ("\u00a0", "\u202f", "\u3000", "\u200b", "\ufeff")
# Left to guess among all encodings, the library takes a short Spanish text for Czech.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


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
    """Turn a file's bytes into text. Any encoding but UTF-8 is a guess, which is reported as a UnicodeWarning."""
    guess = _guess_encoding(data)
    if guess is None:
        raise UsageError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    encoding, text = guess
    if encoding != "utf_8":
        notice = f"{name} is not UTF-8, so it was read as {encoding}. If that is wrong, save it as UTF-8."
        warnings.warn(notice, UnicodeWarning, stacklevel=1)
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _guess_encoding(data: bytes) -> tuple[str, str] | None:
    """Return the likeliest encoding and the decoded text, or None if the data is not text."""
    import charset_normalizer  # heavy, and most starts of a hook read no file

    matches = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=99, preemptive_behaviour=False)
    candidates = [match for match in matches if "\0" not in str(match)]
    # Valid UTF-8 is taken however odd it looks: the library's own best guess at a short line can be UTF-16.
    for match in candidates:
        if match.encoding == "utf_8":
            return match.encoding, str(match)
    for match in candidates:
        if match.chaos < 1:
            return match.encoding, str(match)
    return None


def tell_guesses_to(tell: Callable[[str], None]) -> None:
    """Pass the warnings about guessed encodings to `tell`, and silence all other warnings."""
    warnings.simplefilter("ignore")
    warnings.simplefilter("default", UnicodeWarning)
    warnings.showwarning = lambda message, *_where: tell(f"warning: {message}")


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
