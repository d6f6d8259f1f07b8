"""The Markdown of a pull request's description: text without local paths, in a fixed number of lines."""

import os
import re
import tempfile
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from untilgreen.core import text
from untilgreen.system import places
from untilgreen.system.environments.relocation import mentions_of
from untilgreen.views.document import code_span, escaped, safe

MOST_LINES = 60
# With these widths, the description stays under GitHub's limit of 65,536 characters.
_WIDEST_NAME = 140
_WIDEST_SENTENCE = 300
_REST_OF_A_PATH = r"[^\s'\"`:;,&|<>()]*"
_ANY_ABSOLUTE_PATH = re.compile(rf"(?<![^\s='\"(:<>])~?/(?!/|dev/){_REST_OF_A_PATH}")
_CODE_SPAN = re.compile(r"(?<!`)`([^`]+)`(?!`)")


class Topic(NamedTuple):
    """One section of the description. Its paragraphs and bullets are Markdown, each on one line."""

    title: str
    paragraphs: Sequence[str] = ()
    bullets: Sequence[str] = ()


class Wording:
    """Turns recorded text into Markdown that names no folder of this machine."""

    def __init__(self, roots: Iterable[str]) -> None:
        """`roots` are the project's checkout and worktrees. A path in one of them becomes a relative path."""
        self._in_the_project = re.compile(f"{_mentions(roots)}(/?)")
        private = (os.path.expanduser("~"), str(places.state_dir()), tempfile.gettempdir())
        self._private = re.compile(_mentions(private) + _REST_OF_A_PATH)

    def prose(self, words: str, width: int = _WIDEST_SENTENCE) -> str:
        """Keep the writer's `code spans`, and escape all other markup."""
        line = text.one_line(self._without_local_paths(words), width)
        pieces = []
        for position, piece in enumerate(_CODE_SPAN.split(line)):
            is_code = position % 2 == 1
            pieces.append(code_span(piece) if is_code else escaped(piece))
        return "".join(pieces)

    def name(self, name: str) -> str:
        return code_span(text.one_line(self._without_local_paths(name), _WIDEST_NAME))

    def names(self, names: Sequence[str], most: int = 3) -> str:
        shown = ", ".join(map(self.name, names[:most]))
        return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"

    def commands(self, commands: Sequence[str]) -> str:
        """In prose `/api/users` may be a route, but in a command every absolute path is a local path."""
        portable = [_ANY_ABSOLUTE_PATH.sub(_last_name, self._without_local_paths(command)) for command in commands]
        return self.names(portable, 4)

    def _without_local_paths(self, words: str) -> str:
        masked = safe(words)  # before any cut, which could leave half a secret
        relative = self._in_the_project.sub(lambda found: "" if found[1] else ".", masked)
        return self._private.sub(_last_name, relative)


def _mentions(folders: Iterable[str]) -> str:
    named = [folder for folder in folders if folder.strip("/")]
    return mentions_of(*named).pattern if named else "(?!)"


def _last_name(path: re.Match[str]) -> str:
    """The last name of a home folder would be the user's own."""
    is_home = path[0].rstrip("/") == os.path.expanduser("~")
    return "~" if is_home else f".../{os.path.basename(path[0])}"


def laid_out(opening: Sequence[str], topics: Sequence[Topic], footer: str) -> str:
    """Join the description. If it is too long, the longest lists are shortened, so that no topic hides another."""
    topics = [topic for topic in topics if topic.paragraphs or topic.bullets]
    most_bullets = MOST_LINES
    while True:
        blocks = list(opening)
        for topic in topics:
            blocks += [f"## {topic.title}", *topic.paragraphs, _bullet_list(topic.bullets, most_bullets)]
        description = "\n\n".join(filter(None, [*blocks, footer]))
        if description.count("\n") < MOST_LINES or most_bullets == 1:
            return description
        most_bullets -= 1


def _bullet_list(bullets: Sequence[str], most: int) -> str:
    if len(bullets) > most:
        shown = bullets[: most - 1]
        bullets = [*shown, f"and {len(bullets) - len(shown):,} more"]
    return "\n".join(f"- {bullet}" for bullet in bullets)
