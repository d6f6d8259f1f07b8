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
    name = "standard input" if path == "-" else str(path)
    source = sys.stdin.fileno() if path == "-" else path
    cure = "Check the path and its permissions."
    with trying_to(f"read {name}", cure), open(source, "rb", closefd=path != "-") as file:
        data = file.read(LARGEST_FILE_BYTES + 1)
    if len(data) > LARGEST_FILE_BYTES:
        raise UsageError(f"{name} is larger than 2 MB. Shorten it, and name the bulky files in it instead.")
    return decode(data, name)


def decode(data: bytes, name: str) -> str:
    """Turn a file's bytes into text. Any encoding but UTF-8 is a guess, which is told as a UnicodeWarning."""
    import charset_normalizer  # heavy, and most of a hook's starts read no file

    readings = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=99, preemptive_behaviour=False)
    # Valid UTF-8 is taken however odd it looks: the library's own best guess at a short line can be UTF-16.
    texts = [text for text in readings if "\0" not in str(text) and (text.encoding == "utf_8" or text.chaos < 1)]
    guess = min(texts, key=lambda text: text.encoding != "utf_8", default=None)
    if guess is None:
        raise UsageError(f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    if guess.encoding != "utf_8":
        notice = f"{name} is not UTF-8, so it was read as {guess.encoding}. If that is wrong, save it as UTF-8."
        warnings.warn(notice, UnicodeWarning, stacklevel=1)
    return str(guess).lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def tell_guesses_to(tell: Callable[[str], None]) -> None:
    warnings.simplefilter("ignore")
    warnings.simplefilter("default", UnicodeWarning)
    warnings.showwarning = lambda message, *_where: tell(f"warning: {message}")


def parse_toml(text: str, name: str) -> dict[str, Any]:
    try:
        return tomli.loads(text)
    except tomli.TOMLDecodeError as error:
        line = text.split("\n")[error.lineno - 1].strip()[:120]
        cure = 'Text goes in straight double quotes, as in until = "./verificar.sh".'
        if text[error.pos : error.pos + 1] in _INVISIBLE:
            cure = f"Column {error.colno} holds an invisible character, as pasted text may. Type the line again."
        elif line.startswith("```"):
            cure = "That is a Markdown fence. Delete both of its lines."
        elif "\\" in line:
            cure = "Put text that holds a backslash in single quotes."
        elif "overwrite" in error.msg or "twice" in error.msg:
            cure = 'Give each key once; several values go in a list: ["a", "b"].'
        raise UsageError(f"{name}, line {error.lineno}: not valid TOML ({error.msg}): {line}\n{cure}") from None
    except RecursionError:
        raise UsageError(f"{name} is nested too deeply to be read. Flatten it.") from None


def read_toml(path: Path) -> dict[str, Any]:
    return parse_toml(read_text(path), str(path))
