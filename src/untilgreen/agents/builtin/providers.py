"""What the providers' formats share: a model's turn, its cost, and a failed request in our terms."""

import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

from untilgreen.agents.builtin.conversation import Message
from untilgreen.core import AgentError, Usage, one_line

LONGEST_SDK_WAIT_SECONDS = 30


class Turn(NamedTuple):
    message: Message
    usage: Usage
    cut_off: bool = False  # by the token limit
    refusal: str = ""  # the provider's reason, if its content policy stopped the reply


class ModelError(AgentError):
    """A request failed after the SDK's own retries, or the provider refused to answer it."""

    def __init__(self, message: str, status: int | None = None, retry_at: float | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.retry_at = retry_at


class _UncodedError(ValueError):
    """The server sent an error message with no code. Some servers answer a wrong address in that way."""


# What reading a reply raises when the server answered 200 with something else, such as a web page.
MISSHAPEN = (AttributeError, LookupError, TypeError, ValueError)


def stated_cost(counts: dict[str, Any]) -> float | None:
    """Read the cost in dollars, if stated. With a key of your own, OpenRouter's `cost` is only its fee."""
    parts = [counts.get("cost")]
    if counts.get("is_byok"):
        parts.append((counts.get("cost_details") or {}).get("upstream_inference_cost"))
    known = [part for part in parts if isinstance(part, int | float) and part >= 0]
    return sum(known) if len(known) == len(parts) else None


def raise_reported(error: Any, generating: bool = False) -> None:
    """Raise the error that a reply of status 200 holds, if any. `generating`: the model had begun, and it failed."""
    code = str(error.get("code") or "") if isinstance(error, dict) else ""
    if code.isdecimal() and 400 <= int(code) < 600:
        raise ModelError(one_line(f"{code} {_describe(error)}", 400), int(code))
    if generating:
        raise ModelError(
            one_line(f"The provider failed while generating: {_describe(error or 'no reason given')}", 400)
        )
    if code:
        raise ModelError(one_line(_describe(error), 400))
    if error:
        raise _UncodedError(_describe(error))


def model_error(error: Any, server: Any) -> ModelError:
    """Turn an SDK's exception into a ModelError. The exceptions of the two SDKs have the same attributes."""
    if status := getattr(error, "status_code", None):
        detail = error.body
        if isinstance(detail, dict):
            detail = detail.get("error", detail)
        message = one_line(f"{status} {_describe(detail or error)}", 400)
        return ModelError(message, status, _retry_at(error.response))
    address = server.copy_with(userinfo=b"", query=None)
    if isinstance(error, MISSHAPEN) and not isinstance(error, _UncodedError):
        cause = "its reply is not in the provider's format"
    else:
        cause = one_line(str(error.__cause__ or error))
    return ModelError(f"No answer from {address}: {cause}. Check the server and the base URL.")


def _describe(error: Any) -> str:
    if not (isinstance(error, dict) and "message" in error):
        return str(error)
    parts = [str(error["message"])]
    labels = {error[key] for key in ("type", "code") if isinstance(error.get(key), str)}
    parts += sorted(f"({label})" for label in labels)
    metadata = error.get("metadata")  # where OpenRouter puts the message of the provider behind it
    if isinstance(metadata, dict) and metadata.get("raw"):
        parts.append(str(metadata["raw"]))
    return " ".join(parts)


def skip_long_waits(response: Any) -> None:
    """An HTTP hook that leaves a long wait to the caller: an SDK may sleep through any Retry-After, unseen."""
    if (_retry_at(response) or 0) > time.time() + LONGEST_SDK_WAIT_SECONDS:
        response.headers["x-should-retry"] = "false"


def _retry_at(response: Any) -> float | None:
    value = response.headers.get("retry-after", "")
    with suppress(ValueError, OverflowError):
        if value[:1].isdigit():
            return time.time() + float(value)
        return parsedate_to_datetime(value).timestamp()
    return None
