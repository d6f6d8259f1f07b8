import time

import pytest

from untilgreen.agents.call import without
from untilgreen.agents.faults import from_provider, from_stderr


@pytest.mark.parametrize(
    ("error", "status"),
    [
        ('401: {"message":"Incorrect API key provided"}', "refused"),
        ('429: {"code":"insufficient_quota"}', "refused"),
        ("400 Your credit balance is too low to access the API.", "refused"),
        ("400 API key not valid. Please pass a valid API key.", "refused"),
        ("Quota exceeded. Check your plan and billing details.", "refused"),
        ("unexpected status 403 Forbidden: not in your region", "refused"),
        ("429 Rate limit reached. Add a payment method at /account/billing.", "limited"),
        ('{"error":{"code": 429,"message":"You exceeded your current quota, check your billing details"}}', "limited"),
        ("403 You have reached your usage limit for this cycle.", "limited"),
        ("529 Overloaded", "limited"),
        ("Connection error.: other side closed (UND_ERR_SOCKET)", "limited"),
        ("400 prompt is too long: 401500 tokens", "failed"),
        ("400 tools.0: unknown field `timeout`", "failed"),
        ("", "failed"),
    ],
)
def test_a_providers_error_is_classified(error, status):
    assert from_provider(error).status == status


@pytest.mark.parametrize(
    ("words", "seconds"),
    [("retry-after-ms=7200000", 7200), ("Please try again in 1m30.5s.", 90.5), ("Try again in ~42 min.", 2520)],
)
def test_a_stated_reset_is_read(words, seconds):
    before = time.time()
    assert before + seconds <= from_provider(f"429 Slow down. {words}").retry_at <= time.time() + seconds


def test_only_an_exit_before_the_turn_is_a_refusal():
    assert from_stderr("unknown flag", 2, started=False).status == "refused"
    assert from_stderr("out of memory", 1).status == "failed"
    assert from_stderr("", -9, started=False).status == "failed"


def test_flags_are_dropped_with_their_values_in_every_spelling():
    args = ["--tools", "a", "b", "--effort", "low", "--tools=c", "-sfull", "-s", "full", "--search"]
    assert without(args, {"--tools", "-s"}) == ["--effort", "low", "--search"]
