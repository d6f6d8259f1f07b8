"""What opencode's subagents spend. Its events leave that out, so it is read from its database."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from untilgreen.agents.prices import priced_together
from untilgreen.core import Usage

_DESCENDANTS = """
    WITH RECURSIVE descendant(id) AS (
        SELECT id FROM session WHERE parent_id = ?
        UNION SELECT session.id FROM session JOIN descendant ON session.parent_id = descendant.id
    )
    SELECT id, model, tokens_input, tokens_output + tokens_reasoning, tokens_cache_read, tokens_cache_write, cost
    FROM session WHERE id IN descendant
"""


class _Totals(NamedTuple):
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cost: float = 0

    def since(self, earlier: "_Totals") -> Usage:
        return Usage(
            input=self.input - earlier.input,
            output=self.output - earlier.output,
            cache_read=self.cache_read - earlier.cache_read,
            cache_write=self.cache_write - earlier.cache_write,
            cost=self.cost - earlier.cost,
        )


class Subagents:
    def __init__(self, database: Path) -> None:
        self._database = database
        self._counted: dict[str, _Totals] = {}  # by the subagent's session

    @property
    def were_found(self) -> bool:
        return bool(self._counted)

    def new_usage(self, session: str) -> Usage:
        """Return what the session's subagents, at any depth, have spent since the last call."""
        total = Usage()
        for subagent, model_json, *figures in self._rows(session):
            totals = _Totals(*figures)
            usage = totals.since(self._counted.get(subagent, _Totals()))
            self._counted[subagent] = totals
            if usage.tokens:
                model = json.loads(model_json or "{}")
                total = total.plus(priced_together(usage, model.get("id"), model.get("providerID")))
        return total

    def _rows(self, session: str) -> list[tuple[Any, ...]]:
        address = f"{self._database.absolute().as_uri()}?mode=ro"
        try:
            with closing(sqlite3.connect(address, uri=True, timeout=1)) as connection:
                return connection.execute(_DESCENDANTS, (session,)).fetchall()
        except sqlite3.Error:  # the caller sees that from `were_found`
            return []
