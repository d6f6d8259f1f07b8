import pytest

from untilgreen.judge.check.digest import Digest


def digest(*blocks):
    made = Digest()
    for block in blocks:
        made.read(block)
    return made


def test_short_output_is_kept_whole():
    assert digest("one\ntwo\n").text(5000) == "one\ntwo"


@pytest.mark.parametrize("noise", ["ok ñandú 日本語\n", "FAILED retry 7, will try again\n", "x" * 70_000])
def test_the_failure_in_the_middle_survives_any_noise(noise):
    block = noise * (70_000 // len(noise))
    found = digest("FIRST\n", block, block, "AssertionError: 12.89 != 7.94\n    at cart.js:3\n", block, "LAST\n").text(
        5000
    )
    assert len(found.encode()) <= 5000
    assert all(part in found for part in ("FIRST", "12.89 != 7.94", "at cart.js:3", "LAST"))


def test_the_signature_ignores_times_and_addresses_but_not_counts():
    def signature(count, seconds, address):
        return digest(f"<Cart at {address}>\n{count} failed in {seconds}s\n").signature()

    assert signature(2, 0.31, "0x7f01") == signature(2, 12.5, "0x7e99") != signature(1, 0.31, "0x7f01")
