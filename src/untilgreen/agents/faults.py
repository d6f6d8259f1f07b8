"""Tell a refusal from a limit worth waiting for. The input is an agent's error event, never its reply."""

import re
import time

from untilgreen.core import Reply, Status, one_line

_STATUS = r"(?:^\s*|\bstatus:? |\bHTTP |\berror(?: code)?:? \(?|\"code\": ?)([45]\d\d)\b"
# Not the bare words "billing" or "quota": the advice in ordinary rate limits has them too.
_NO_CREDIT = r"insufficient.(quota|balance|credit|funds)|credit balance|billing.(error|hard.limit)|^quota exceeded\."
_LIMIT = r"(usage|rate).?limit|too many requests|resource.exhausted"
_REFUSAL = (
    r"no api key|(invalid|incorrect).{0,3}api.key|api.key (is )?not valid|missing environment variable|not logged in"
    r"|(log|sign) ?in again|invalid_grant|model.not.found|unknown model|model.{0,80}(does not exist|not supported)"
)
_OUTAGE = (
    r"connection|unable to connect|network|socket|fetch failed|timed? ?out|econn|enotfound|eai_again|terminated"
    r"|stream (disconnected|ended|closed)|overloaded|high demand|at capacity|unavailable|server.error"
)
_OVERFLOW = r"prompt is too long|context.(length|window)|maximum context|input token count"
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}


def from_provider(error: str, status: int | None = None) -> Reply:
    start = error[:4000]
    if status is None and (found := re.search(_STATUS, start, re.I)):
        status = int(found[1])
    kind = _kind_of(start, status)
    return Reply(kind, error=one_line(error, 400), retry_at=_stated_reset(error) if kind == "limited" else None)


def _kind_of(error: str, status: int | None) -> Status:
    if status in (401, 402) or re.search(_NO_CREDIT, error, re.I):
        return "refused"
    if status in (408, 429) or (status or 0) >= 500 or (status in (None, 403) and re.search(_LIMIT, error, re.I)):
        return "limited"
    if status in (403, 404) or re.search(_REFUSAL, error, re.I):
        return "refused"
    return "limited" if status is None and re.search(_OUTAGE, error, re.I) else "failed"


def _stated_reset(error: str) -> float | None:
    """When the limit lifts, from `retry-after-ms=7200000`, `try again in 1m30s` or `Try again in ~42 min`."""
    if found := re.search(r"retry-after-ms=(\d+)", error):
        return time.time() + int(found[1]) / 1000
    if found := re.search(r"(?:try again|retry|resets) in ~?((?:\d+(?:\.\d+)? ?[a-z]+ ?)+)", error.lower()):
        parts = re.findall(r"([\d.]+) ?(ms|s|m|h|d)", found[1].replace("milli", "m"))
        return time.time() + sum(float(number) * _SECONDS[unit] for number, unit in parts) if parts else None
    return None


def with_session(reply: Reply, session: str | None) -> Reply:
    """Add the session to the reply, unless the model can no longer hold it: every later round would fail on it too."""
    overflowed = reply.status == "failed" and re.search(_OVERFLOW, reply.error, re.I)
    return reply._replace(session=None if overflowed else session)


def from_stderr(stderr: str, code: int | None, started: bool = True) -> Reply:
    """The reply for an agent that ended with no answer and no error event.

    One that gives up before it has `started` its turn was set up wrongly: no key, or an unknown model or flag.
    """
    if not started and code in (1, 2):
        return Reply("refused", error=one_line(stderr, 600) or f"it exited with status {code} before it started")
    return Reply("failed", error=one_line(stderr[-400:], 400) or f"it exited with status {code} and gave no answer")
