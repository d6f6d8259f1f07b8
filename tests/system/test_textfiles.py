from random import Random

import pytest

from untilgreen.core import UsageError
from untilgreen.system.textfiles import decode

LETTERS = "abc XYZ\n=\"'`éñüçÅß€→✔漢字ПриветΩ😀—“”…#{}\x1b"


def test_valid_utf_8_is_never_taken_for_another_encoding():
    random = Random(1)
    texts = ["".join(random.choices(LETTERS, k=random.randint(1, 40))) for _ in range(500)]
    assert [text for text in texts if decode(text.encode(), "file") != text] == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_unicode_is_read_with_or_without_a_byte_order_mark(encoding, mark):
    assert decode(f"{mark}Añade 漢字 😀\r\n".encode(encoding), "task.md") == "Añade 漢字 😀\n"


@pytest.mark.parametrize(
    "data",
    [
        "添加导出功能".encode("gbk"),
        "Fix the tax in shop.py (НДС)\n".encode("cp1251"),
        "Zaplatit teď".encode("cp1250"),
        "テストを直す".encode("shift_jis"),
        "Añade el IVA".encode("cp1252"),
        b"a stray \xff byte",
        b"binary\0data",
    ],
)
def test_anything_else_is_refused_with_the_cure(data):
    with pytest.raises(UsageError, match=r"task\.md is not text .* Save it as UTF-8"):
        decode(data, "task.md")
