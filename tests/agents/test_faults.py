import time

import pytest

from untilgreen.agents.arguments import without
from untilgreen.agents.faults import from_provider, from_stderr, with_session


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
        ("Provider finish_reason: content_filter", "refused"),
        ("stream disconnected before completion: Incomplete response returned, reason: content_filter", "refused"),
        ("400 The prompt triggered Azure OpenAI's content management policy.", "refused"),
        ("API Error: Sonnet 4.6 can't help with this. Learn more: https://www.anthropic.com/legal/aup", "refused"),
        ("429 You have reached the limit of our fair usage policy.", "limited"),
        ("500 model requires more system memory (21.4 GiB) than is available (7.9 GiB) (api_error)", "refused"),
        ("500 llama runner process has terminated: error loading model: unable to allocate backend buffer", "refused"),
        ("500 tools param requires --jinja flag (server_error)", "refused"),
        ("500 Unsupported param: tools (server_error)", "refused"),
        ("400 registry.ollama.ai/library/gemma:2b does not support tools", "refused"),
        ("500 Failed to parse tool call arguments as JSON (server_error)", "failed"),
        ("503 Loading model (unavailable_error)", "limited"),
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


@pytest.mark.parametrize(
    "error",
    [
        '{"type":"error","error":{"type":"api_error","message":"Unable to complete this request right now."}}',
        "Provider returned error",
        "Provider finish_reason: error",
        "Throttling error: Too many tokens, please wait before trying again.",
        "Upstream error from Acme: The model stopped before completing the response.",
        "The pending stream has been canceled",
        "write EPIPE",
        "An error occurred. You can retry your request.",
        "Our servers are currently busy.",
        "429 Token limit exceeded for this minute.",
        "500 context deadline exceeded",
    ],
)
def test_a_passing_fault_is_waited_out_in_the_same_conversation(error):
    reply = with_session(from_provider(error), "kept")
    assert (reply.status, reply.session) == ("limited", "kept")


@pytest.mark.parametrize(
    "error",
    [
        "429 Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 31538. (rate_limit_exceeded)",
        "400 the request exceeds the available context size, try increasing it",
        "500 Context size has been exceeded.",
        "400 This model's maximum prompt length is 131072 but the request contains 537812 tokens",
        "Validation error: Input is too long for requested model.",
        '{"error":{"type":"request_too_large","message":"Request exceeds the maximum size"}}',
        "acme API error (413): failed to parse request",
        "400 prompt token count of 9 exceeds the limit of 8",
        "Upstream request failed: decoded body exceeds 50331648 bytes",
        "400 Please reduce the length of the messages or completion",
        "400 status code (no body)",
    ],
)
def test_a_conversation_that_does_not_fit_is_dropped_even_if_the_agent_retried(error):
    reply = with_session(from_provider(error, retried=True), "kept")
    assert (reply.status, reply.session) == ("failed", None)


def test_only_an_exit_before_the_turn_is_a_refusal():
    assert from_stderr("unknown flag", 2, started=False).status == "refused"
    assert from_stderr("out of memory", 1).status == "failed"
    assert from_stderr("", -9, started=False).status == "failed"


def test_flags_are_dropped_with_their_values_in_every_spelling():
    args = ["--tools", "a", "b", "--effort", "low", "--tools=c", "-sfull", "-s", "full", "--search"]
    assert without(args, {"--tools", "-s"}) == ["--effort", "low", "--search"]
