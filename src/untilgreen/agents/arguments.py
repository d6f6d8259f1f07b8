"""Read and filter the arguments that the user gives an agent after `--`."""

from collections.abc import Collection, Sequence


def without(args: Sequence[str], flags: Collection[str]) -> list[str]:
    """Drop these flags and their values. The message goes on stdin, so a bare word is always a value."""
    kept = []
    dropping = False
    for word in args:
        if word.startswith("-"):
            long_flag = word.partition("=")[0]  # of `--flag=VALUE`
            short_flag = word[:2]  # of `-fVALUE`
            dropping = long_flag in flags or short_flag in flags
        if not dropping:
            kept.append(word)
    return kept


def values_of(args: Sequence[str], short: str, long: str) -> list[str]:
    """List the values that a flag is given, as `-f VALUE`, `-fVALUE`, `--flag VALUE` or `--flag=VALUE`."""
    values = []
    for word, next_word in zip(args, [*args[1:], ""], strict=False):
        if word in (short, long):
            values.append(next_word)
        elif word.startswith(f"{long}="):
            values.append(word.removeprefix(f"{long}="))
        elif word.startswith(short):
            values.append(word.removeprefix(short).removeprefix("="))
    return values


def has_flag(args: Sequence[str], flags: Collection[str]) -> bool:
    return len(without(args, flags)) < len(args)
