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
_OUTAGE = "|".join(
    (
        # The way to the provider is broken.
        r"connection|unable to connect|network|socket|fetch failed|timed? ?out|terminated|other side closed",
        r"econn|enotfound|eai_again|\bepipe\b|getaddrinfo|request to \S+ failed|reset before|http/?2",
        # It is busy, or has a fault of its own.
        r"overloaded|high demand|at capacity|\bbusy\b|_busy|in queue|unavailable|(server|internal).?error|\bapi_error",
        r"bad gateway|\b(50[0234]|52[0459])\b",
        # A gateway speaks of the provider behind it.
        r"upstream|provider.?(returned|ended)|empty response|fail\w* while generating",
        # The reply broke off.
        r"stream.{0,12}(disconnected|ended|closed|interrupted|failed|cancel)|cut short|ended without",
        r"before (it was )?complet|(finish.reason|stopped with): (error|malformed_response)",
        # It says to ask again.
        r"(retry|try|repeat) (your|the) request|(try again|retry) (later|shortly|after|delay)",
    )
)
# One request is larger than a whole minute's allowance. It comes as a 429, but no wait cures it.
_NEVER_FITS = r"request too large|tokens must be reduced"
_OVERFLOW = "|".join(
    (
        _NEVER_FITS,
        r"(prompt|input) (is )?too long|context.?(length|window|size)|maximum context",
        r"(prompt|input) (token count|length)|prompt exceeds|reduce the length|token limit|too many tokens",
        # In bytes. Cerebras gives no words at all.
        r"(request|payload|entity).too.large|body exceeds|^400 (status code )?\(no body\)",
    )
)
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}


def from_provider(error: str, status: int | None = None, retried: bool = False) -> Reply:
    """Classify a provider's error. `retried`: the agent, which knows its providers, took it for a passing one."""
    start = error[:4000]
    kind = _kind_of(start, status or _status_in(start), retried)
    return Reply(kind, error=one_line(error, 400), retry_at=_stated_reset(error) if kind == "limited" else None)


def _status_in(error: str) -> int | None:
    found = re.search(_STATUS, error, re.I)
    return int(found[1]) if found else None


def _kind_of(error: str, status: int | None, retried: bool) -> Status:
    def says(pattern: str) -> bool:
        return bool(re.search(pattern, error, re.I))

    if status in (401, 402) or says(_NO_CREDIT):
        return "refused"
    if says(_NEVER_FITS):
        return "failed"
    if status in (408, 429, 503, 529) or (status in (None, 403) and says(_LIMIT)):
        return "limited"
    if (status or 0) >= 500:
        return "failed" if says(_OVERFLOW) else "limited"
    if status in (403, 404) or says(_REFUSAL):
        return "refused"
    if status in (400, 413, 422) or says(_OVERFLOW):  # even if retried: pi retries any text with "timeout" in it
        return "failed"
    return "limited" if retried or (status is None and says(_OUTAGE)) else "failed"


def _stated_reset(error: str) -> float | None:
    """When the limit lifts, from `retry-after-ms=7200000`, `try again in 1m30s` or `Try again in ~42 min`."""
    if found := re.search(r"retry-after-ms=(\d+)", error):
        return time.time() + int(found[1]) / 1000
    if found := re.search(r"(?:try again|retry|resets) in ~?((?:\d+(?:\.\d+)? ?[a-z]+ ?)+)", error.lower()):
        parts = re.findall(r"([\d.]+) ?(ms|s|m|h|d)", found[1].replace("milli", "m"))
        return time.time() + sum(float(number) * _SECONDS[unit] for number, unit in parts) if parts else None
    return None


def overflowed(reply: Reply) -> bool:
    """Tell whether the call failed because its conversation is more than the provider takes."""
    return reply.status == "failed" and bool(re.search(_OVERFLOW, reply.error, re.I) or _status_in(reply.error) == 413)


def with_session(reply: Reply, session: str | None) -> Reply:
    """Add the session to the reply, unless the model can no longer hold it: every later round would fail on it too."""
    return reply._replace(session=None if overflowed(reply) else session)


def from_stderr(stderr: str, code: int | None, started: bool = True) -> Reply:
    """The reply for an agent that ended with no answer and no error event.

    One that gives up before it has `started` its turn was set up wrongly: no key, or an unknown model or flag.
    """
    if not started and code in (1, 2):
        return Reply("refused", error=one_line(stderr, 600) or f"it exited with status {code} before it started")
    return Reply("failed", error=one_line(stderr[-400:], 400) or f"it exited with status {code} and gave no answer")
