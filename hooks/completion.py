"""What Tab offers after /loop or /goal."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from untilgreen.core import Option
from untilgreen.hooks import arming


class Suggestion(NamedTuple):
    word: str
    help: str = ""


def suggestions(line: str, is_asked_for: bool) -> list[Suggestion]:
    """Complete the last word of the line. `is_asked_for` tells a press of Tab from ordinary typing."""
    *earlier, word = f"{line}.".split()
    word = word.removesuffix(".")  # the dot keeps an empty last word
    found = [candidate for candidate in _candidates(earlier, word) if candidate.word.startswith(word)]
    # While a menu is open, Enter picks from the menu. So a line that may be finished gets no menu by itself.
    may_be_finished = not word or word in (candidate.word for candidate in found)
    return [] if may_be_finished and not is_asked_for else found


def _candidates(earlier: list[str], word: str) -> list[Suggestion]:
    options = arming.options_after(earlier[0] if earlier else "")
    for option in options:
        if option.value_name and earlier[-1:] == [f"--{option.name}"]:
            return [Suggestion(value) for value in _choices(option)]
    if word.startswith("--"):
        return sorted(_flags(options, with_negations=word.startswith("--no")))
    if earlier:
        return []
    return [Suggestion(verb, help) for verb, help in arming.VERBS.items()]


def _choices(option: Option) -> list[str]:
    return option.value_name.split("|") if "|" in option.value_name else []


def _flags(options: Sequence[Option], with_negations: bool) -> Iterator[Suggestion]:
    for option in options:
        yield Suggestion(f"--{option.name}", option.help)
        if with_negations and not option.value_name:
            yield Suggestion(f"--no-{option.name}", f"the opposite of --{option.name}")
