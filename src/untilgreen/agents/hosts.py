"""What a Stop hook reads in its host's transcript: the usage, and whether the turn is over.

The transcript is never used to tell who made an edit.
"""

import os
import re
from contextlib import suppress
from typing import NamedTuple

from untilgreen.agents import claude_usage, codex_rollouts, transcripts
from untilgreen.agents.prices import priced_together
from untilgreen.core import Transcript, Usage

_USAGE_READERS = {"claude": claude_usage.transcript_usage, "codex": codex_rollouts.transcript_usage}
_ENDED = rb'"text":"\[Request interrupted by user|"isApiErrorMessage":true|"type":"(turn_aborted|task_complete)"'
_AT_WORK = rb'"type":"(assistant|tool_use|tool_result|\w+_call|\w+_call_output)"'
_ADDED_ON_REOPENING = rb'"model":"<synthetic>"|"content":"\[Tool call interrupted: the session ended'


def usage_since(place: Transcript | None, model: str | None) -> tuple[Usage, int] | None:
    """Price what the transcript has gained, as `model` if it names none. Also returns the transcript's new length."""
    if not (place and os.path.isfile(place.path)):
        return None
    read_usage = _USAGE_READERS[place.host]
    usage, offset, model_in_transcript = read_usage(place.path, place.offset)
    if not model_in_transcript:
        usage = priced_together(usage, model)
    return usage, offset


class Turn(NamedTuple):
    last_active: float
    was_cut: bool = False  # by Esc or an error, after which neither host calls the hook
    was_withdrawn: bool = False  # after Esc before its first answer, Claude Code records nothing at all

    @property
    def is_over(self) -> bool:
        return self.was_cut or self.was_withdrawn


def turn(place: Transcript) -> Turn:
    """Tell the state of the turn that began where the transcript was last read."""
    silence_means_withdrawn = place.host == "claude" and os.path.isfile(place.path)
    state = Turn(place.read_at, was_withdrawn=silence_means_withdrawn)
    with suppress(OSError), open(place.path, "rb") as file:
        file.seek(place.offset)
        for line in file:
            written_at = transcripts.time_of(line)
            ends_the_turn = bool(re.search(_ENDED, line))
            if written_at and (ends_the_turn or _shows_work(line)):
                state = Turn(max(written_at, place.read_at), was_cut=ends_the_turn)
    return state


def _shows_work(line: bytes) -> bool:
    return bool(re.search(_AT_WORK, line)) and not re.search(_ADDED_ON_REOPENING, line)
