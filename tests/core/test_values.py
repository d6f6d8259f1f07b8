import pytest

from untilgreen.core import text
from untilgreen.core.options import values


@pytest.mark.parametrize(
    ("read", "given", "expected"),
    [
        *(
            (values.duration, *case)
            for case in [("90s", 90), ("10M", 600), ("1h30m", 5400), ("1h 30 min", 5400), (45, 45)]
        ),
        *((values.tokens, *case) for case in [("500k", 500_000), ("1.5M", 1_500_000), ("2,500", 2500), (2500, 2500)]),
        *((values.money, *case) for case in [("1.50", 1.5), ("$2", 2), (0.25, 0.25), (10.0, 10)]),
    ],
)
def test_values_as_people_write_them(read, given, expected):
    assert read(given) == expected


@pytest.mark.parametrize(
    ("read", "given"),
    [
        *((values.duration, given) for given in ["0", "-5s", "1h30", "soon", "nan", "5x", True]),
        *((values.tokens, given) for given in ["0", "2.500", "1,5k", "k"]),
        *((values.money, given) for given in ["1,50", "inf", "0", float("nan")]),
        *((values.count, given) for given in [0, 2.5, True, "²"]),
    ],
)
def test_doubtful_values_are_refused(read, given):
    with pytest.raises(ValueError):
        read(given)


def test_plain_text_cannot_steer_a_terminal():
    assert text.plain("\x1b[31mred\x1b[0m \x1b]0;title\x07a\x9b\x08\u202eb\r\n\udcffñ") == "red ab\n?ñ"
