import pytest

from untilgreen.core.merging import merged


def text(letters):
    return "".join(f"{letter}\n" for letter in letters).encode()


@pytest.mark.parametrize(
    ("first", "second", "both"),
    [
        ("Xbc", "abY", "XbY"),
        ("aXc", "abY", "aXY"),
        ("abcX", "abcY", "abcXY"),
        ("abcX", "abcXY", "abcXY"),
        ("abX", "abXY", "abXY"),
        ("ab", "abcY", "abY"),
        ("ac", "ac", "ac"),
    ],
)
def test_edits_to_different_lines_are_both_kept(first, second, both):
    assert merged(text("abc"), text(first), text(second)) == text(both)


@pytest.mark.parametrize(
    ("first", "second"),
    [(text("aXc"), text("aYc")), (text("ac"), text("aYc")), (text("abc") + b"X", text("abcY")), (b"\0", text("abc"))],
)
def test_other_edits_are_not_merged(first, second):
    assert merged(text("abc"), first, second) is None


def test_a_line_that_only_ends_like_the_other_edit_is_a_conflict():
    assert merged(b"a\n", b"x = 1\n", b"max = 1\n") is None
