import json

import pytest

from untilgreen.core import UsageError
from untilgreen.flows import backlog

CHECKLIST = """# Café
Write [ ] for an open one.
```
- [ ] in a fence
```
<!--
- [ ] in a comment
-->
## Export
* [X] T012 Done
+ [ ] T014 [P] Add CSV (depends on T012, T013)
  - UNTIL: `test -f csv`
  - [ ] a step
  ```
  until: false
  ```
## Import
1) [] Same
2) [ ] Same
"""


def open_items(data, name="TODO.md"):
    return [item for item in backlog.read(data, name).values() if item.ticks]


def test_a_checklist_gives_its_items_with_their_details_and_headings():
    csv, first, second = open_items(CHECKLIST.encode())
    assert (csv.id, csv.until, csv.needs, csv.parallel) == ("T014", ("test -f csv",), ("T012", "T013"), True)
    assert "a step" in csv.task and csv.task.endswith("Café > Export")
    assert first.title == second.title == "Same" and first.task.endswith("Café > Import")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_tick_leaves_every_other_byte(encoding, line_end):
    def saved(content):
        return content.replace("\n", line_end).encode(encoding)

    data = saved(CHECKLIST)
    steps = CHECKLIST.replace("[ ] T014", "[x] T014").replace("[ ] a step", "[x] a step")
    expected = [steps, CHECKLIST.replace("1) []", "1) [x]"), CHECKLIST.replace("2) [ ]", "2) [x]")]
    assert [backlog.ticked(data, "TODO.md", item) for item in open_items(data)] == list(map(saved, expected))


def test_stories_go_by_priority_and_only_their_own_passes_changes():
    stories = [
        {"id": "B", "title": 'say "passes": false', "priority": 2, "passes": False, "dependsOn": ["A"]},
        {"id": "A", "title": "a", "priority": 1, "x": {"passes": False}, "passes": False, "acceptanceCriteria": ["c"]},
        {"id": "C", "title": "c", "passes": True},
    ]
    data = json.dumps({"userStories": stories}, indent=3).encode()
    a, b = open_items(data, "prd.json")
    assert (a.id, a.task, b.needs) == ("A", "a\n\nAcceptance criteria:\n- c", ("A",))
    stories[1]["passes"] = True
    assert backlog.ticked(data, "prd.json", a) == json.dumps({"userStories": stories}, indent=3).encode()


@pytest.mark.parametrize(("content", "cause"), [("{", "line 1"), ('{"userStories": [{"title": "a"}]}', "`passes`")])
def test_a_broken_prd_names_its_fault(content, cause):
    with pytest.raises(UsageError, match=cause):
        backlog.read(content.encode(), "prd.json")


@pytest.mark.parametrize(
    ("details", "until"),
    [
        ("  - until: `a` && `b`", ("a && b",)),
        ("  - until: `` test `a` ``", ("test `a`",)),
        ("  - until: test `a`", ("test `a`",)),
        ("  - [ ] a\n    - until: a\n  - [ ] b", ()),
        ("  - [ ] a\n    - until: a\n  - [ ] b\n    - until: b", ("a", "b")),
    ],
)
def test_an_items_criteria(details, until):
    assert [item.until for item in open_items(f"- [ ] Do it\n{details}".encode())] == [until]


def test_words_beside_a_command_are_refused_and_a_range_is_every_item_in_it():
    with pytest.raises(UsageError, match="words beside its command"):
        open_items(b"- [ ] Do it\n  until: `test -e c` passes")
    assert open_items(b"- [ ] T020 Do it (depends on T008-T010, T012)")[0].needs == ("T008", "T009", "T010", "T012")
