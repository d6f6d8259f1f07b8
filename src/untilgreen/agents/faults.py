"""Tell a refusal from a limit worth waiting for. The input is an agent's error event, never its reply."""

import re
import time

from untilgreen.core import Reply, Status, one_line

_STATUS = r"(?:^\s*|\bstatus:? |\bHTTP |\berror(?: code)?:? \(?|\"code\": ?)([45]\d\d)\b"
# Not the bare words "billing" or "quota": the advice in ordinary rate limits has them too.
_NO_CREDIT = (
    r"insufficient.(quota|balance|credit|funds)|credit balance|billing.(error|hard.limit)|^quota exceeded\."
    r"|out of (budget|credit)"
)
_LIMIT = (
    r"(usage|rate).?limit|too many requests|resource.?exhausted|throttl|slow.down|rate increased|allowance"
    r"|^service unavailable"
)
_REFUSAL = (
    r"no api key|(invalid|incorrect).{0,3}api.key|api.key (is )?not valid|missing environment variable|not logged in"
    r"|(log|sign) ?in again|invalid_grant|model.not.found|unknown model|model.{0,80}(does not exist|not supported)"
)
_CONTENT_POLICY = (
    r"content.?(filter|(management.)?policy)|violat\w* our usage polic|cyber.?policy|model refused to complete"
    r"|/legal/aup\b"  # Claude Code links to the policy
)
# Ollama, llama.cpp and LM Studio answer 500 to faults that last until the user changes the server or the model.
_CANNOT_SERVE = (
    r"requires more \w+ memory|insufficient system resources|model (request )?too large for system"
    r"|(unable to|failed to|error) load(ing)? (the )?model|unknown model architecture|runner process has terminated"
    r"|--jinja|unsupported param: |does not support tools"
)
# They also answer 500 when the model's reply or the conversation does not fit the model's chat template.
_DOES_NOT_PARSE = r"raise_exception|jinja exception|(failed to|error) pars(e|ing) (tool call|input at)"
_OUTAGE = "|".join(
    (
        # The network is down.
        r"connection|unable to connect|network|socket|fetch failed|timed? ?out|terminated|other side closed",
        r"econn|enotfound|eai_again|\bepipe\b|getaddrinfo|request to \S+ failed|reset before|http/?2",
        # The provider is busy, or has an internal error.
        r"overloaded|high demand|at capacity|\bbusy\b|_busy|in queue|unavailable|(server|internal).?error|\bapi_error",
        r"bad gateway|\b(50[0234]|52[0459])\b",
        # A gateway reports a failure of the provider behind it.
        r"upstream|provider.?(returned|ended)|empty response|fail\w* while generating",
        # The reply broke off.
        r"stream.{0,12}(disconnected|ended|closed|interrupted|failed|cancel)|cut short|ended without",
        r"before (it was )?complet|(finish.reason|stopped with): (error|malformed_response)",
        # The provider advises a retry.
        r"(retry|try|repeat) (your|the) request|(try again|retry) (later|shortly|after|delay)",
    )
)
# One request is larger than a whole minute's allowance. The status is 429, but waiting does not help.
_NEVER_FITS = r"request too large|tokens must be reduced"
_OVERFLOW = "|".join(
    (
        _NEVER_FITS,
        r"(prompt|input) (is )?too long|context.?(length|window|size)|maximum context",
        r"(prompt|input) (token count|length)|prompt exceeds|reduce the length|token limit|too many tokens",
        # The request has too many bytes. Cerebras sends no message at all.
        r"(request|payload|entity).too.large|body exceeds|^400 (status code )?\(no body\)",
    )
)
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}


def from_provider(error: str, status: int | None = None, retried: bool = False) -> Reply:
    """Classify a provider's error. `retried`: the agent, which knows its providers, took it for temporary."""
    start = error[:4000]
    kind = _kind_of(start, status or _status_in(start), retried)
    retry_at = _stated_reset(error) if kind == "limited" else None
    return Reply(kind, error=one_line(error, 400), retry_at=retry_at)


def _status_in(error: str) -> int | None:
    found = re.search(_STATUS, error, re.I)
    return int(found[1]) if found else None


def _kind_of(error: str, status: int | None, retried: bool) -> Status:
    def says(pattern: str) -> bool:
        return bool(re.search(pattern, error, re.I))

    if status in (401, 402) or says(_NO_CREDIT) or says(_CONTENT_POLICY):
        return "refused"
    if says(_NEVER_FITS):
        return "failed"
    if status in (408, 429, 503, 529) or (status in (None, 403) and says(_LIMIT)):
        return "limited"
    if says(_CANNOT_SERVE):
        return "refused"
    if says(_DOES_NOT_PARSE):
        return "failed"
    if (status or 0) >= 500:
        return "failed" if says(_OVERFLOW) else "limited"
    if status in (403, 404) or says(_REFUSAL):
        return "refused"
    if status in (400, 413, 422) or says(_OVERFLOW):  # even if retried: pi retries any text with "timeout" in it
        return "failed"
    if retried or (status is None and says(_OUTAGE)):
        return "limited"
    return "failed"


def _stated_reset(error: str) -> float | None:
    """Read when the limit lifts, from `retry-after-ms=7200000`, `try again in 1m30s` or `Try again in ~42 min`."""
    if found := re.search(r"retry-after-ms=(\d+)", error):
        return time.time() + int(found[1]) / 1000
    found = re.search(r"(?:try again|retry|resets) in ~?((?:\d+(?:\.\d+)? ?[a-z]+ ?)+)", error.lower())
    if not found:
        return None
    duration = found[1].replace("milli", "m")  # so that "milliseconds" starts with "ms"
    parts = re.findall(r"([\d.]+) ?(ms|s|m|h|d)", duration)
    if not parts:
        return None
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in parts)
    return time.time() + seconds


def overflowed(reply: Reply) -> bool:
    """Tell whether the call failed because its conversation is too large for the provider."""
    if reply.status != "failed":
        return False
    return bool(re.search(_OVERFLOW, reply.error, re.I)) or _status_in(reply.error) == 413


def is_about_the_content(error: str) -> bool:
    """Tell whether a provider refused only this conversation, and would answer another."""
    return bool(re.search(_CONTENT_POLICY, error, re.I))


def with_session(reply: Reply, session: str | None) -> Reply:
    """Add the session to the reply, unless the session has outgrown the model: later rounds would fail too."""
    return reply._replace(session=None if overflowed(reply) else session)


def from_stderr(stderr: str, code: int | None, started: bool = True) -> Reply:
    """Build the reply for an agent that ended with no answer and no error event.

    An agent that exits before it has `started` its turn was set up wrongly: no key, or an unknown model or flag.
    """
    if not started and code in (1, 2):
        return Reply("refused", error=one_line(stderr, 600) or f"it exited with status {code} before it started")
    return Reply("failed", error=one_line(stderr[-400:], 400) or f"it exited with status {code} and gave no answer")
