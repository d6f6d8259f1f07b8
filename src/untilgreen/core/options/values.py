"""The kinds of value that an option takes. Each reader raises ValueError with what it expected."""

import re
from collections.abc import Callable

_SECONDS_PER_UNIT = {
    "ms": 0.001,
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
}
_A_DURATION = "a duration such as 90s, 10m or 1h30m"
_NUMBER = r"(?:[0-9]{1,12}(?:\.[0-9]*)?|\.[0-9]+)"


def _word(value: object) -> str:
    """Normalise a string or a TOML number to lower-case text. A value of any other type gives an empty string."""
    if isinstance(value, float):
        return f"{value:f}".rstrip("0").rstrip(".")
    return str(value).strip().lower() if type(value) in (str, int) else ""


def natural(value: object) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", _word(value)):
        raise ValueError("a whole number, 0 or more")
    return int(_word(value))


def count(value: object) -> int:
    if not re.fullmatch(r"0*[1-9][0-9]{0,8}", _word(value)):
        raise ValueError("a whole number, 1 or more")
    return int(_word(value))


def duration_or_zero(value: object) -> float:
    word = _word(value)
    if re.fullmatch(_NUMBER, word):
        return float(word)
    parts = re.findall(rf"({_NUMBER})\s*([a-z]+)\s*", word[:60])
    matched = "".join(amount + unit for amount, unit in parts)
    if not parts or matched != "".join(word.split()):
        raise ValueError(_A_DURATION)
    try:
        return sum(float(amount) * _SECONDS_PER_UNIT[unit] for amount, unit in parts)
    except KeyError:
        raise ValueError(_A_DURATION) from None


def duration(value: object) -> float:
    seconds = duration_or_zero(value)
    if not seconds:
        raise ValueError("a duration above zero, such as 90s, 10m or 1h30m")
    return seconds


def tokens(value: object) -> int:
    thousands_separator = r"(?<=[0-9])[,_](?=[0-9]{3}(?![0-9]))"
    word = re.sub(thousands_separator, "", _word(value))
    amount = 0
    # A fraction needs its unit: 2.500 means different things in different countries.
    if re.fullmatch(r"[0-9]{1,12}", word):
        amount = int(word)
    elif with_unit := re.fullmatch(rf"({_NUMBER}) ?([km])", word):
        factor = 1e3 if with_unit[2] == "k" else 1e6
        amount = round(float(with_unit[1]) * factor)
    if not amount:
        raise ValueError("a number of tokens such as 2500, 500k or 1.5m")
    return amount


def money(value: object) -> float:
    word = _word(value).removeprefix("$")
    if not re.fullmatch(_NUMBER, word) or not float(word):
        raise ValueError("an amount in dollars above zero, with a point, such as 1.50")
    return float(word)


def number(value: object) -> float:
    word = str(value).strip().lower()
    if not re.fullmatch(rf"[-+]?{_NUMBER}(e[-+]?[0-9]{{1,2}})?", word):
        raise ValueError("a number, with a point for decimals, such as 12.5")
    return float(word)


def flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError("true or false, without quotes")
    return value


def words(value: object) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise ValueError("some text")
    return value


def several(value: object) -> tuple[str, ...]:
    items = value if isinstance(value, list | tuple) else [value]
    try:
        return tuple(words(item) for item in items)
    except ValueError:
        raise ValueError("some text, or a list of texts") from None


def choice(*choices: str) -> Callable[[object], str]:
    def read(value: object) -> str:
        if _word(value) not in choices:
            raise ValueError(f"one of {', '.join(choices)}")
        return _word(value)

    return read
