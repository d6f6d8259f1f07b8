"""Tell how a turn ended. Some agents report a provider's error as an error, and others as the model's own words."""

import json
import re

import acp

from untilgreen.agents.acp.client import Turn
from untilgreen.agents.faults import from_provider, overflowed
from untilgreen.core import Reply, one_line

_NEEDS_A_LOGIN = acp.RequestError.auth_required().code
_WORTH_WAITING_FOR = (acp.RequestError.quota_exceeded().code, acp.RequestError.overloaded().code)
_STARTS_AS_AN_ERROR = re.compile(r"\s*([45]\d\d\b|(\w+ )?error\b)", re.I)


def words_of(error: acp.RequestError) -> str:
    """Drop the protocol's name for any failure, "Internal error", which would read as the provider's."""
    message = re.sub(r"^Internal error:? ?", "", str(error))
    details = error.data.get("details", error.data) if isinstance(error.data, dict) else error.data
    if details:
        message += " " + (details if isinstance(details, str) else json.dumps(details, ensure_ascii=False))
    return one_line(message.strip(), 400) or "it reported an error and gave no reason"


def from_request(error: acp.RequestError) -> Reply:
    words = words_of(error)
    if error.code == _NEEDS_A_LOGIN:
        return Reply("refused", error=f"{words.rstrip('.')}. Start the agent by itself, and log in")
    status = error.code if isinstance(error.code, int) and 400 <= error.code < 600 else None
    return from_provider(words, status, retried=error.code in _WORTH_WAITING_FOR)


def from_turn(turn: Turn, stop_reason: str) -> Reply:
    if stop_reason == "refusal":
        return Reply("refused", error=one_line(f"The provider's content policy stopped the reply. {turn.text}", 400))
    if stop_reason == "cancelled":
        return Reply("failed", error="the agent cancelled its turn")
    no_model_has_answered = not (turn.was_billed or turn.has_used_tools)
    if no_model_has_answered and _reads_as_an_error(turn):
        return from_provider(turn.text)
    return Reply("ok", turn.text)


def may_end_in_an_error(turn: Turn) -> bool:
    """After a tool's call, the last words may be the model's ("401 is handled now") or the next request's failure."""
    return turn.has_used_tools and _reads_as_an_error(turn)


def _reads_as_an_error(turn: Turn) -> bool:
    if len(turn.chunks) != 1:  # a model's words come piece by piece
        return False
    if _STARTS_AS_AN_ERROR.match(turn.text):
        return True
    # Other wordings count only for an agent that reports usage, where a real answer shows by being billed.
    is_one_line = "\n" not in turn.text.strip()
    fault = from_provider(turn.text)
    return turn.has_usage_update and is_one_line and (fault.status != "failed" or overflowed(fault))
