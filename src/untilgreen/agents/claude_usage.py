"""Count and price Claude Code's tokens, from its event stream or from its transcripts."""

import math
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from untilgreen.agents.call import Call, Event
from untilgreen.agents.prices import priced, priced_together
from untilgreen.agents.transcripts import Period, Reader
from untilgreen.core import Usage

_SUBAGENT_TRANSCRIPTS = "subagents/**/*.jsonl"  # in a folder beside the conversation's transcript
# Both in the order of Usage's fields.
_API_COUNTS = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_RESULT_FIGURES = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens", "costUSD")
_LOOK_BACK_BYTES = 2**18


class TokenCounter:
    """Counts each message's tokens once. A message is reported several times, with a growing output count."""

    def __init__(self) -> None:
        self._counts_by_message: dict[str, list[int]] = {}
        self.hour_writes = 0  # tokens written to the one-hour cache, which subscriptions use and which costs more

    def add(self, message: Event) -> Usage:
        """Return the tokens that earlier reports of this message did not have."""
        reported = _counts_in(message["usage"])
        before = self._counts_by_message.get(message["id"], [0] * len(reported))
        after = [max(old, new) for old, new in zip(before, reported, strict=True)]
        self._counts_by_message[message["id"]] = after
        gains = [new - old for old, new in zip(before, after, strict=True)]
        uncached, output, cache_read, cache_write, hour_writes = gains
        self.hour_writes += hour_writes
        return Usage(uncached, output, cache_read, cache_write)


def _counts_in(usage: Event) -> list[int]:
    """List the four token counts, and then the writes to the one-hour cache."""
    counts = [usage.get(name) or 0 for name in _API_COUNTS]
    cache_writes = usage.get("cache_creation") or {}
    counts.append(cache_writes.get("ephemeral_1h_input_tokens") or 0)
    return counts


class Bill:
    """Counts and prices requests as they come, since Claude Code states its totals only at the end of a turn."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._started = time.time()
        self._counter = TokenCounter()
        self._open_message: Event | None = None  # the answer that is being streamed
        self._reported = Usage()  # passed on to the call since Claude Code last stated its totals
        self._withheld = Usage()  # has no price, and waits for those totals
        self._settled = False

    def streamed(self, event: Event) -> None:
        if event["type"] == "message_start":
            self._open_message = event["message"]
            self._settled = False
        elif event["type"] == "message_delta" and self._open_message:
            final_counts = {name: count for name, count in event["usage"].items() if count}
            usage = self._open_message["usage"] | final_counts
            self.add({**self._open_message, "usage": usage})
            self._open_message = None

    def add(self, message: Event) -> None:
        self._settled = False
        hour_writes_before = self._counter.hour_writes
        tokens = self._counter.add(message)
        hour_writes = self._counter.hour_writes - hour_writes_before
        usage = priced(tokens, message.get("model"), hour_writes=hour_writes)
        if usage.unpriced and not self._call.settings.max_tokens:
            self._withheld = self._withheld.plus(usage)  # so that the tokens arrive with their cost
        else:
            self._reported = self._reported.plus(usage)
            self._call.spent(usage)

    def settle(self, result: Event) -> None:
        """Report the rest of a turn's totals: subagents' output, compaction, and any difference in price."""
        by_model = result.get("model_usage_since_last_result")
        if by_model is None:
            return
        unreported: list[Any] = []
        for name, reported in zip(_RESULT_FIGURES, self._reported, strict=False):
            total = sum(figures.get(name) or 0 for figures in by_model.values())
            unreported.append(round(total - (reported or 0), 10))
        is_guess = any(figures.get("costBasis") == "unknown" for figures in by_model.values())
        self._call.spent(Usage(*unreported)._replace(estimated=is_guess))
        self._reported = Usage()
        self._withheld = Usage()
        self._open_message = None
        self._settled = True

    def close(self, config_folder: Path, session: str | None) -> None:
        """Bill a call that was cut short before its totals came. Subagents' output is read from their transcripts."""
        if self._settled or not session:
            return
        transcripts = config_folder.glob(f"projects/*/{session}/{_SUBAGENT_TRANSCRIPTS}")
        entries = Reader(b'"usage"').within(Period(self._started, math.inf), transcripts)
        for message in _assistant_messages(entries):
            self.add(message)
        if self._open_message:
            self.add(self._open_message)
        self._call.spent(self._withheld._replace(partial=bool(self._open_message)))


def transcript_usage(path: str | Path, offset: int) -> tuple[Usage, int, str | None]:
    """Read a transcript from `offset` on. Returns the usage (subagents included), the next offset and the model."""
    path = Path(path)
    reader = Reader(b'"usage"')
    own_messages = _assistant_messages(reader.since(path, offset))
    subagent_transcripts = path.with_suffix("").glob(_SUBAGENT_TRANSCRIPTS)
    subagent_messages = _assistant_messages(reader.within(reader.period(path, offset), subagent_transcripts))

    counter = TokenCounter()
    if offset and own_messages:  # the earlier reading may have ended between two lines of one message
        for message in _reports_before(path, offset, own_messages[0]["id"]):
            counter.add(message)
    hour_writes_before = counter.hour_writes
    total = Usage()
    for message in own_messages + subagent_messages:
        total = total.plus(counter.add(message))

    model = _last_model(subagent_messages + own_messages)
    usage = priced_together(total, model, hour_writes=counter.hour_writes - hour_writes_before)
    return usage, reader.offsets[path], model


def _reports_before(path: Path, offset: int, message_id: str) -> list[Event]:
    """Find the reports of a message that lie shortly before `offset`."""
    reader = Reader(message_id.encode())
    entries = []
    for entry in reader.since(path, max(0, offset - _LOOK_BACK_BYTES)):
        if reader.offsets[path] > offset:
            break
        entries.append(entry)
    return _assistant_messages(entries)


def _assistant_messages(entries: Iterable[Event]) -> list[Event]:
    return [entry["message"] for entry in entries if entry.get("type") == "assistant"]


def _last_model(messages: list[Event]) -> str | None:
    for message in reversed(messages):
        model: str | None = message.get("model")
        if model != "<synthetic>":  # a message that Claude Code wrote itself
            return model
    return None
