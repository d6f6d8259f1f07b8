"""The kinds of value that an option takes. Each reader raises ValueError with what it expected."""

import re
from collections.abc import Callable

_UNITS = {"ms": 0.001, "s": 1, "sec": 1, "second": 1, "m": 60, "min": 60, "minute": 60, "h": 3600, "hr": 3600}
_UNITS |= {"hour": 3600, "d": 86400, "day": 86400}
_NUMBER = r"(?:[0-9]{1,12}(?:\.[0-9]*)?|\.[0-9]+)"


def _word(value: object) -> str:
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
    units = [_UNITS.get(unit) or (_UNITS.get(unit.removesuffix("s")) if len(unit) > 2 else None) for _, unit in parts]
    if not parts or "".join(map("".join, parts)) != "".join(word.split()) or None in units:
        raise ValueError("a duration such as 90s, 10m or 1h30m")
    return sum(float(number) * (unit or 0) for (number, _), unit in zip(parts, units, strict=True))


def duration(value: object) -> float:
    if not (seconds := duration_or_zero(value)):
        raise ValueError("a duration above zero, such as 90s, 10m or 1h30m")
    return seconds


def tokens(value: object) -> int:
    word = re.sub(r"(?<=[0-9])[,_](?=[0-9]{3}(?![0-9]))", "", _word(value))
    # A fraction needs its unit: 2.500 means different things in different countries.
    found = re.fullmatch(rf"([0-9]{{1,12}})()|({_NUMBER}) ?([km])", word)
    amount = round(float(found[1] or found[3]) * {None: 1, "k": 1e3, "m": 1e6}[found[4]]) if found else 0
    if not amount:
        raise ValueError("a number of tokens such as 2500, 500k or 1.5m")
    return amount


def money(value: object) -> float:
    word = _word(value).removeprefix("$")
    if not re.fullmatch(_NUMBER, word) or not float(word):
        raise ValueError("an amount in dollars above zero, with a point, such as 1.50")
    return float(word)


def number(value: object) -> float:
    if not re.fullmatch(rf"[-+]?{_NUMBER}(e[-+]?[0-9]{{1,2}})?", word := str(value).strip().lower()):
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
    try:
        return tuple(map(words, value if isinstance(value, list | tuple) else [value]))
    except ValueError:
        raise ValueError("some text, or a list of texts") from None


def choice(*choices: str) -> Callable[[object], str]:
    def read(value: object) -> str:
        if _word(value) not in choices:
            raise ValueError(f"one of {', '.join(choices)}")
        return _word(value)

    return read
