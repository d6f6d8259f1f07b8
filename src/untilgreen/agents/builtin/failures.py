"""The SDKs' exceptions in our terms. The two SDKs shape theirs alike."""

import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from untilgreen.core.errors import AgentError
from untilgreen.core.text import one_line

LONGEST_SDK_WAIT_SECONDS = 30
# What reading a reply raises when the server answered 200 with something else, such as a web page.
MISSHAPEN = (AttributeError, LookupError, TypeError, ValueError)


class ModelError(AgentError):
    """A request failed, after the SDK's own retries."""

    def __init__(self, message: str, status: int | None = None, retry_at: float | None = None) -> None:
        super().__init__(message)
        self.status, self.retry_at = status, retry_at


def model_error(error: Any, server: Any) -> ModelError:
    if status := getattr(error, "status_code", None):
        detail = error.body.get("error", error.body) if isinstance(error.body, dict) else error.body
        if isinstance(detail, dict) and "message" in detail:
            kinds = sorted({f"({detail[key]})" for key in ("type", "code") if isinstance(detail.get(key), str)})
            detail = " ".join([str(detail["message"]), *kinds])
        return ModelError(one_line(f"{status} {detail or error}", 400), status, _retry_at(error.response))
    address = server.copy_with(userinfo=b"", query=None)
    cause = "its reply is not in the provider's format" if isinstance(error, MISSHAPEN) else error.__cause__ or error
    return ModelError(f"No answer from {address}: {one_line(str(cause))}. Check the server and the base URL.")


def skip_long_waits(response: Any) -> None:
    """An HTTP hook that leaves a long wait to the caller: an SDK may sleep through any Retry-After, unseen."""
    if (_retry_at(response) or 0) > time.time() + LONGEST_SDK_WAIT_SECONDS:
        response.headers["x-should-retry"] = "false"


def _retry_at(response: Any) -> float | None:
    value = response.headers.get("retry-after", "")
    with suppress(ValueError, OverflowError):
        return time.time() + float(value) if value[:1].isdigit() else parsedate_to_datetime(value).timestamp()
    return None
