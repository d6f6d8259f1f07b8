"""Read the stories of a prd.json. The file has no standard, so one table lists the common spellings of its keys."""

import json
import math
import re
from bisect import bisect
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from untilgreen.core import Texts, UsageError, listed, one_line
from untilgreen.flows.backlog.items import LONGEST_BACKGROUND, Found, Item, Mark, Omission, require_few_enough

# Capitals, spaces, hyphens and underscores do not matter. If a story has several spellings, the first one here counts.
# Any other key of a story goes into its task as text.
SPELLINGS = {
    # Keys
    "stories": ("userStories", "stories", "tasks", "features", "items", "requirements", "backlog", "todos"),
    "id": ("id", "storyId", "taskId"),
    "title": ("title", "name", "summary", "story", "task", "feature", "description"),
    "description": ("description",),
    "criteria": ("acceptanceCriteria", "acceptance", "criteria"),
    "needs": ("dependsOn", "dependencies", "depends", "deps", "blockedBy", "needs"),
    "priority": ("priority",),
    "flag": ("passes", "passed", "passing", "done", "complete", "completed", "isDone", "implemented"),
    "status": ("status", "state"),
    "blocked": ("blocked", "skip", "skipped", "deferred", "cancelled"),
    # Values of the status
    "done": ("done", "completed", "complete", "passed", "passing", "finished", "closed", "implemented", "verified"),
    "open": ("", "pending", "todo", "open", "new", "ready", "planned", "backlog", "notStarted", "failing", "failed"),
    "started": ("inProgress", "started", "doing", "active", "incomplete"),
    "held": ("blocked", "deferred", "skipped", "cancelled", "canceled", "onHold", "wontFix", "dropped"),
}
_RANKS = {"critical": 0, "highest": 0, "high": 1, "must": 1, "medium": 2, "should": 2, "low": 3, "could": 3}
_TICKED_FLAGS = {"false": "true", "null": "true", "0": "1", '"false"': '"true"', '"no"': '"yes"', '""': "true"}
_TRUE = ("true", "yes", "1")
_FALSE = ("false", "no", "0")
_STRING = r'"(?:[^"\\]|\\.)*"'
_SCALAR = re.compile(rf'(?P<key>{_STRING}\s*:)|{_STRING}|[^\s"{{}}\[\],:]+')
_FORM = 'It takes {"userStories": [{"id": "US-1", "title": "...", "passes": false}]}, or a plain list of stories.'


def _plain(word: object) -> str:
    return re.sub(r"[\s_-]", "", str(word)).lower()


_PLAIN_SPELLINGS = {meaning: tuple(map(_plain, words)) for meaning, words in SPELLINGS.items()}


class _Object:
    """A JSON object, whose keys are looked up by their meaning."""

    def __init__(self, values: dict[str, Any], offsets: dict[str, Any]) -> None:
        self.values = values
        self.offsets = offsets  # the same structure, with the offset of each scalar in place of its value
        self._keys = {_plain(key): key for key in values}

    def keys(self, meaning: str) -> list[str]:
        return [self._keys[word] for word in _PLAIN_SPELLINGS[meaning] if word in self._keys]

    def scalar_key(self, meaning: str) -> str | None:
        for key in self.keys(meaning):
            if not isinstance(self.values[key], list | dict):
                return key
        return None

    def text(self, meaning: str) -> str:
        key = self.scalar_key(meaning)
        return _as_text(self.values[key]).strip() if key else ""

    def entries(self, key: str) -> list["_Object"]:
        """List the objects under this key: the value itself, or those in its list."""
        value = self.values[key]
        if isinstance(value, dict):
            return [_Object(value, self.offsets[key])]
        if not isinstance(value, list):
            return []
        pairs = zip(value, self.offsets[key], strict=True)
        return [_Object(entry, offsets) for entry, offsets in pairs if isinstance(entry, dict)]

    def holds_stories(self, key: str) -> bool:
        """Whether the key holds stories, or groups of them such as phases."""
        if key in self.keys("stories") and any(map(_has_a_state, self.entries(key))):
            return True
        return any(entry.is_a_group() for entry in self.entries(key))

    def is_a_group(self) -> bool:
        return not self.scalar_key("flag") and any(map(self.holds_stories, self.values))


def _has_a_state(story: _Object) -> bool:
    return bool(story.scalar_key("flag") or story.scalar_key("status"))


class _Story(NamedTuple):
    fields: _Object
    background: str


def read(content: str, name: str) -> Found:
    try:
        root = _parse(content)
        reader = _Reader(content)
        reader.collect(root, "")
    except json.JSONDecodeError as error:
        lines = content.split("\n")
        line = one_line(lines[error.lineno - 1], 80)
        cure = "JSON has no comments, no Markdown fence and no comma before a closing bracket."
        raise UsageError(f"{name}, line {error.lineno}: not valid JSON ({error.msg}): {line}\n{cure} {_FORM}") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{name} cannot be read as a prd.json: {one_line(str(error))}. {_FORM}") from None
    if not reader.stories:
        raise UsageError(f"{name} has no list of stories that each have `passes` or a `status`. {_FORM}")
    in_order = sorted(reader.stories, key=lambda story: _rank(story.fields))
    items = [reader.item(story) for story in in_order]
    require_few_enough(sum(bool(item.ticks) for item in items), name)
    return Found(items, reader.omissions, list(_on_unknown_priorities(in_order)))


def _parse(content: str) -> _Object:
    values = json.loads(content, object_pairs_hook=_without_repeated_keys)
    with_offsets = _SCALAR.sub(lambda token: token["key"] or str(token.start()), content)
    offsets = json.loads(with_offsets)
    if isinstance(values, dict):
        return _Object(values, offsets)
    return _Object({"stories": values}, {"stories": offsets})


def _without_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    counts = Counter(key for key, _ in pairs)
    repeated = [key for key, count in counts.items() if count > 1]
    if repeated:
        raise ValueError(f"one object has the key `{repeated[0]}` twice, so one of its values would be lost")
    return dict(pairs)


class _Reader:
    def __init__(self, content: str) -> None:
        self._content = content
        self._line_starts = [0, *(found.end() for found in re.finditer("\n", content))]
        self._word_for_done = "done"
        self.stories: list[_Story] = []
        self.omissions: list[Omission] = []

    def collect(self, group: _Object, background: str) -> None:
        """Find the stories in a group. The group's other keys are their background."""
        holding = [key for key in group.values if group.holds_stories(key)]
        for key in group.values:
            if key not in holding:
                background = self._with_more_background(background, group, key)
        for key in holding:
            self._note_bare_entries(group, key)
            for entry in group.entries(key):
                if entry.is_a_group():
                    self.collect(entry, background)
                else:
                    self.stories.append(_Story(entry, background))
                    self._learn_the_word_for_done(entry)

    def _with_more_background(self, background: str, group: _Object, key: str) -> str:
        for entry in group.entries(key):
            if entry.scalar_key("flag") and not _is_done(entry):
                self._omit(entry.offsets, _title(entry), f"`{key}` is not known as a list of stories")
        text = _labelled(key, group.values[key])
        if len(background) + len(text) > LONGEST_BACKGROUND:
            why = f"a task has room for {LONGEST_BACKGROUND:,} characters of the text around its story"
            self._omit(group.offsets[key], key, why)
            return background
        return f"{background}\n{text}".strip()

    def _note_bare_entries(self, group: _Object, key: str) -> None:
        if isinstance(group.values[key], list):
            for entry, offsets in zip(group.values[key], group.offsets[key], strict=True):
                if entry and not isinstance(entry, dict):
                    self._omit(offsets, _as_text(entry), "a story is an object, with a `title` and `passes`")

    def _omit(self, offsets: Any, words: str, why: str) -> None:
        self.omissions.append(Omission(self._line(offsets), words, why))

    def _line(self, offsets: Any) -> int:
        return bisect(self._line_starts, next(_scalars(offsets), 0))

    def _learn_the_word_for_done(self, story: _Object) -> None:
        if _has_the_status(story, "done"):
            self._word_for_done = story.text("status")

    def item(self, story: _Story) -> Item:
        fields = story.fields
        story_id = fields.text("id")
        title = _title(fields)
        full_title = f"{story_id}: {title}" if story_id and title else story_id or title
        item = Item(story_id, full_title, _task(fields), (), needs=_needs(fields), line=self._line(fields.offsets))
        if _is_done(fields):
            return item
        ticks = tuple(self._ticks(fields))
        if why := _why_left_out(fields, ticks):
            return item._replace(left_out=why)
        return item._replace(ticks=ticks, background=story.background)

    def _ticks(self, story: _Object) -> Iterator[Mark]:
        if key := story.scalar_key("flag"):
            old = self._token_at(story.offsets[key])
            if old.lower() not in _TICKED_FLAGS:
                return
            yield Mark(story.offsets[key], old, _TICKED_FLAGS[old.lower()])
        key = story.scalar_key("status")
        if key and _has_the_status(story, "open", "started"):
            yield Mark(story.offsets[key], self._token_at(story.offsets[key]), json.dumps(self._word_for_done))

    def _token_at(self, offset: int) -> str:
        token = _SCALAR.match(self._content, offset)
        assert token
        return token[0]


def _scalars(offsets: Any) -> Iterator[int]:
    if isinstance(offsets, int):
        yield offsets
        return
    for inner in offsets.values() if isinstance(offsets, dict) else offsets:
        yield from _scalars(inner)


def _has_the_status(story: _Object, *meanings: str) -> bool:
    if not story.scalar_key("status"):
        return False
    return any(_plain(story.text("status")) in _PLAIN_SPELLINGS[meaning] for meaning in meanings)


def _is_done(story: _Object) -> bool:
    """A flag that says yes or no decides. Otherwise the status does."""
    flag = story.text("flag").lower()
    if flag in (*_TRUE, *_FALSE):
        return flag in _TRUE
    return _has_the_status(story, "done")


def _why_left_out(story: _Object, ticks: tuple[Mark, ...]) -> str:
    for key in story.keys("blocked"):
        value = story.values[key]
        if value and _plain(value) not in _FALSE:
            return f"it has `{key}`: {one_line(_as_text(value), 60)}"
    if not _has_a_state(story):
        return 'it has nothing to tick. Add "passes": false'
    if _has_the_status(story, "held"):
        return f"its status is {story.text('status')}"
    if not ticks:
        key = story.scalar_key("flag") or story.scalar_key("status") or ""
        return f"its `{key}` is {one_line(_as_text(story.values[key]), 40)}, which is not known to mean open or done"
    return "" if _title(story) else "it has no `title` or `description`"


def _title_key(story: _Object) -> str:
    texts = (key for key in story.keys("title") if isinstance(story.values[key], str))
    return next((key for key in texts if story.values[key].strip()), "")


def _title(story: _Object) -> str:
    return str(story.values.get(_title_key(story), ""))


def _task(story: _Object) -> str:
    used = {_title_key(story), *story.keys("needs"), *story.keys("blocked")}
    used.update(story.scalar_key(meaning) or "" for meaning in ("id", "priority", "flag", "status"))
    paragraphs = [_title(story)]
    for key, value in story.values.items():
        if key in used:
            continue
        if key in story.keys("description"):
            paragraphs.append(_as_text(value))
        else:
            label = "Acceptance criteria" if key in story.keys("criteria") else key
            paragraphs.append(_labelled(label, value))
    return "\n\n".join(filter(None, paragraphs))


def _labelled(label: str, value: object) -> str:
    text = _as_text(value)
    if not text:
        return ""
    return f"{label}:\n{text}" if isinstance(value, list) else f"{label}: {text}"


def _as_text(value: object) -> str:
    if value is None or value == {}:
        return ""
    if isinstance(value, list):
        return "\n".join(f"- {_as_text(entry)}" for entry in value)
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _needs(story: _Object) -> Texts:
    needs: list[str] = []
    for key in story.keys("needs"):
        value = story.values[key]
        needs += map(_as_text, value) if isinstance(value, list) else _as_text(value).split(",")
    return tuple(filter(None, map(str.strip, needs)))


def _rank(story: _Object) -> float:
    """A lower number goes first, and a story with no known priority goes last."""
    priority = story.text("priority").lower()
    if number := re.fullmatch(r"p?(-?\d+(\.\d+)?)", priority):
        return float(number[1])
    return _RANKS.get(_plain(priority).removesuffix("have"), math.inf)


def _on_unknown_priorities(stories: list[_Story]) -> Iterator[str]:
    priorities = [story.fields.text("priority") for story in stories if _rank(story.fields) == math.inf]
    if unknown := list(dict.fromkeys(filter(None, priorities))):
        yield f"These priorities are not known, so their stories go last: {listed(unknown)}"
