"""What a backlog is made of, whatever its format."""

from typing import NamedTuple

from untilgreen.core import Texts, UsageError, one_line

MOST_OPEN_ITEMS = 1000
LONGEST_BACKGROUND = 20_000  # characters, in one item's task


class Mark(NamedTuple):
    """A change of the file's text: at this offset, `old` becomes `new`."""

    offset: int
    old: str
    new: str


class Item(NamedTuple):
    id: str  # the id that the file gives the item, or empty
    title: str
    task: str
    ticks: tuple[Mark, ...]  # the changes that mark the item as done; empty if it is done or left out
    until: Texts = ()
    needs: Texts = ()
    parallel: bool = False  # spec-kit's [P]
    line: int = 0  # counted from 1
    headings: Texts = ()  # the outermost first
    listed_under: str = ""  # the headings, and the entries that the item is nested in
    background: str = ""  # the file's other text that applies to the item
    left_out: str = ""  # why the item is not taken, although it is not done


class Omission(NamedTuple):
    """Something in the file that no agent will be given."""

    line: int
    words: str
    why: str

    def __str__(self) -> str:
        return f"line {self.line}, {one_line(self.words, 60)}: {self.why}"


class Found(NamedTuple):
    """What the reader of one format has found."""

    items: list[Item]
    omissions: list[Omission]  # other than items that are left out
    notes: list[str]  # on choices that the user may not expect


def require_few_enough(open_items: int, name: str) -> None:
    if open_items > MOST_OPEN_ITEMS:
        raise UsageError(f"{name} has {open_items:,} open items, and the most is {MOST_OPEN_ITEMS:,}. Split it.")
