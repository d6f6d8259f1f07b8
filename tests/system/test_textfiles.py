from random import Random

from untilgreen.system.textfiles import decode

LETTERS = "abc XYZ\n=\"'`éñüçÅß€→✔漢字ПриветΩ😀—“”…#{}\x1b"


def test_valid_utf_8_is_never_taken_for_another_encoding():
    random = Random(1)
    texts = ["".join(random.choices(LETTERS, k=random.randint(1, 40))) for _ in range(500)]
    assert [text for text in texts if decode(text.encode(), "file") != text] == []
