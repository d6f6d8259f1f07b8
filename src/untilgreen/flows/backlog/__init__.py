"""The backlogs that people already keep, a Markdown checklist or a prd.json: read their items, and tick them.

The rule for both formats: each open item, and each piece of text that belongs to it, is used or reported as left out.
"""

import codecs
import json
import os
import re
from collections import Counter
from collections.abc import Iterable
from hashlib import sha256
from typing import NamedTuple

from untilgreen.core import Texts
from untilgreen.flows.backlog import checklist, stories
from untilgreen.flows.backlog.items import Item, Omission
from untilgreen.system.textfiles import decode

__all__ = ["Contents", "Item", "is_about_the_file", "read", "ticked"]


class Contents(NamedTuple):
    items: dict[str, Item]  # in the order to do them, each by a key that outlasts edits to the rest of the file
    left_out: Texts
    notes: Texts

    @property
    def open_items(self) -> dict[str, Item]:
        return {key: item for key, item in self.items.items() if item.ticks}


def read(data: bytes, name: str) -> Contents:
    content = decode(data, name)
    starts_like_json = re.match(r'\s*(\[\s*)?\{\s*["}]', content)  # a template's `{% raw %}` does not
    is_json = name.lower().endswith(".json") or starts_like_json
    found = stories.read(content, name) if is_json else checklist.read(content, name)
    items = _leave_out_dependants(found.items)
    omissions = [Omission(item.line, item.title, item.left_out) for item in items if item.left_out]
    left_out = tuple(map(str, sorted(omissions + found.omissions)))
    return Contents(_by_key(items), left_out, tuple(found.notes))


def _leave_out_dependants(items: list[Item]) -> list[Item]:
    """Leave out each item that needs, directly or not, an item that is left out."""
    items = list(items)
    missing = [item.id for item in items if item.left_out and item.id]
    dependants = [position for position, item in enumerate(items) if item.ticks and item.needs]
    while missing:
        needed = missing.pop()
        for position in dependants:
            item = items[position]
            if item.ticks and needed in item.needs:
                items[position] = item._replace(ticks=(), left_out=f"it needs {needed}, which is left out")
                missing.append(item.id)
    return items


def _by_key(items: list[Item]) -> dict[str, Item]:
    occurrences: Counter[str] = Counter()
    by_key = {}
    for item in items:
        label = f"{item.id} {item.title}"
        occurrences[label] += 1
        identity = f"{occurrences[label]} {label}".encode(errors="replace")
        by_key[sha256(identity).hexdigest()[:16]] = item
    return by_key


def is_about_the_file(items: Iterable[Item], path: str) -> bool:
    """Whether an item's words speak of the backlog's own file, as in "Move this plan to docs/done"."""
    by_name = rf"(?<![\w.-]){re.escape(os.path.basename(path))}\b"
    in_words = r"\bthis (plan|checklist|backlog)\b|\b(move|archive|delete|remove) (the plan|plan|this file|this list)\b"
    return any(re.search(f"{by_name}|{in_words}", item.title, re.I) for item in items)


def ticked(data: bytes, name: str, items: Iterable[Item]) -> bytes:
    """Mark the items as done. Every other byte stays, whatever the encoding and the line ends."""
    content = decode(data, name)
    encoding = _exact_encoding(data)
    as_saved = data.decode(encoding)
    marks = {mark for item in items for mark in item.ticks}
    for offset, old, new in sorted(marks, reverse=True):
        # The offset does not count a BOM or carriage returns, so the place is found as the nth occurrence of `old`.
        occurrence = content.count(old, 0, offset)
        place = list(re.finditer(re.escape(old), as_saved))[occurrence]
        as_saved = as_saved[: place.start()] + new + as_saved[place.end() :]
    return as_saved.encode(encoding)


def _exact_encoding(data: bytes) -> str:
    """Name a codec that neither drops nor adds a BOM, and keeps the byte order."""
    encoding = json.detect_encoding(data)
    if encoding in ("utf-16", "utf-32"):
        return f"{encoding}-le" if data.startswith(codecs.BOM_LE) else f"{encoding}-be"
    return encoding.removesuffix("-sig")
