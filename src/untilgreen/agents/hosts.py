"""What a Stop hook reads in its host's transcript: the usage, and whether the turn is over. Never whose an edit is."""

import os
import re
from contextlib import suppress
from typing import NamedTuple

from untilgreen.agents import claude, codex, transcripts
from untilgreen.agents.prices import priced_together
from untilgreen.core import Transcript, Usage

_USAGE_READERS = {"claude": claude.transcript_usage, "codex": codex.transcript_usage}
_ENDED = rb'"text":"\[Request interrupted by user|"isApiErrorMessage":true|"type":"(turn_aborted|task_complete)"'
_AT_WORK = rb'"type":"(assistant|tool_use|tool_result|\w+_call|\w+_call_output)"'
_ADDED_ON_REOPENING = rb'"model":"<synthetic>"|"content":"\[Tool call interrupted: the session ended'


def usage_since(place: Transcript | None, model: str | None) -> tuple[Usage, int] | None:
    """Price what the transcript has gained. Also returns its new length."""
    if not (place and os.path.isfile(place.path)):
        return None
    usage, offset, named = _USAGE_READERS[place.host](place.path, place.offset)
    return usage if named else priced_together(usage, model), offset


class Turn(NamedTuple):
    last_active: float
    was_cut: bool = False  # by Esc or an error, after which neither host calls the hook
    was_withdrawn: bool = False  # after Esc before its first answer, Claude Code records nothing at all

    @property
    def is_over(self) -> bool:
        return self.was_cut or self.was_withdrawn


def turn(place: Transcript) -> Turn:
    """Tell how the turn stands that began where the transcript was last read."""
    found = Turn(place.read_at, was_withdrawn=place.host == "claude" and os.path.isfile(place.path))
    with suppress(OSError), open(place.path, "rb") as file:
        file.seek(place.offset)
        for line in file:
            at, ended = transcripts.time_of(line), re.search(_ENDED, line)
            if at and (ended or (re.search(_AT_WORK, line) and not re.search(_ADDED_ON_REOPENING, line))):
                found = Turn(max(at, place.read_at), was_cut=bool(ended))
    return found
