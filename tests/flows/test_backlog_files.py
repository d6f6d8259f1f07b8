import json

import pytest

from untilgreen.core import UsageError
from untilgreen.flows import backlog
from untilgreen.flows.backlog import grouping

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
    return list(backlog.read(data, name).open_items.values())


def titles(content, name="TODO.md"):
    return [item.title for item in open_items(content.encode(), name)]


def left_out(content, name="TODO.md"):
    return list(backlog.read(content.encode(), name).left_out)


def all_ticked(content, name="TODO.md"):
    data = content.encode()
    return backlog.ticked(data, name, open_items(data, name)).decode()


def test_a_checklist_gives_its_items_with_their_details_and_headings():
    csv, first, second = open_items(CHECKLIST.encode())
    assert (csv.id, csv.until, csv.needs, csv.parallel) == ("T014", ("test -f csv",), ("T012", "T013"), True)
    assert "a step" in csv.task and csv.listed_under == "Café > Export"
    assert first.title == second.title == "Same" and first.listed_under == "Café > Import"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_tick_leaves_every_other_byte(encoding, line_end):
    def saved(content):
        return content.replace("\n", line_end).encode(encoding)

    data = saved(CHECKLIST)
    steps = CHECKLIST.replace("[ ] T014", "[x] T014").replace("[ ] a step", "[x] a step")
    expected = [steps, CHECKLIST.replace("1) []", "1) [x]"), CHECKLIST.replace("2) [ ]", "2) [x]")]
    assert [backlog.ticked(data, "TODO.md", [item]) for item in open_items(data)] == list(map(saved, expected))


def test_stories_go_by_priority_and_only_their_own_passes_changes():
    stories = [
        {"id": "B", "title": 'say "passes": false', "priority": 2, "passes": False, "dependsOn": ["A"]},
        {"id": "A", "title": "a", "priority": 1, "x": {"passes": False}, "passes": False, "acceptanceCriteria": ["c"]},
        {"id": "C", "title": "c", "passes": True},
    ]
    data = json.dumps({"userStories": stories}, indent=3).encode()
    a, b = open_items(data, "prd.json")
    assert (a.id, b.needs) == ("A", ("A",))
    assert a.task == 'a\n\nx: {"passes": false}\n\nAcceptance criteria:\n- c'
    stories[1]["passes"] = True
    assert backlog.ticked(data, "prd.json", [a]) == json.dumps({"userStories": stories}, indent=3).encode()


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("{", "line 1"),
        ("3", "no list of stories"),
        ('{"userStories": [{"title": "a"}]}', "`passes`"),
        ('[{"title": "a", "notes": "b", "notes": "c", "passes": false}]', "`notes` twice"),
        ("[" * 100_000, "recursion"),
    ],
    ids=["cut", "number", "no state", "repeated key", "deep"],
)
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


# Boxes as people write them


@pytest.mark.parametrize(
    ("line", "ticked"),
    [
        ("- [-] Do it", "- [x] Do it"),
        ("- [~] Do it", "- [x] Do it"),
        ("- [ ]* Do it", "- [x]* Do it"),
        ("-[ ] Do it", "-[x] Do it"),
        ("1.[ ] Do it", "1.[x] Do it"),
        ("- [ ]Do it", "- [x]Do it"),
        ("- [  ] Do it", "- [x] Do it"),
        ("[ ] Do it", "[x] Do it"),
        ("\u2022 [ ] Do it", "\u2022 [x] Do it"),
        ("- [\u00a0] Do it", "- [x] Do it"),
        ("-\u00a0[ ]\u00a0Do it", "-\u00a0[x]\u00a0Do it"),
        ("- \\[ \\] Do it", "- \\[x\\] Do it"),
        ("\x1b[32m- [ ] Do it\x1b[0m", "\x1b[32m- [x] Do it\x1b[0m"),
        ("> - [ ] Do it", "> - [x] Do it"),
    ],
)
def test_a_box_that_is_nearly_standard_is_taken_and_ticked(line, ticked):
    content = f"- [ ] First\n{line}\n"
    assert (titles(content), left_out(content)) == (["First", "Do it"], [])
    assert all_ticked(content) == f"- [x] First\n{ticked}\n"


@pytest.mark.parametrize(
    "lines",
    [
        "| [ ] | Do it |",
        "| Do it | [ ] |",
        "## [ ] Do it",
        "- Do it [ ]",
        "- \u2610 Do it",
        "- **[ ]** Do it",
        "- [?] Do it",
        "- [ ] ~~Do it~~",
        "- Do it",
        "<!-- - [ ] Do it -->",
        "<div>- [ ] Do it</div>",
    ],
)
def test_what_is_not_taken_is_reported_with_its_line(lines):
    content = f"- [ ] First\n\n{lines}\n"
    (omission,) = left_out(content)
    assert titles(content) == ["First"] and omission.startswith("line 3, ") and "Do it" in omission


def test_an_unclosed_fence_hides_no_item_in_silence():
    assert [omission[:6] for omission in left_out("- [ ] First\n\n```\n- [ ] Second\n")] == ["line 4"]


def test_ordinary_text_raises_no_alarm():
    content = "Use `[ ]` and int[] a.\n\n- [link](x)\n- [1] Smith\n- [P] is a tag\n\n"
    content += "## A\n- Group\n  - [\u2713] Done\n  - [ ] Open\n"
    assert (titles(content), left_out(content)) == (["Open"], [])
    assert left_out("Files:\n- Modify: a.py\n\n- [ ] Open\n") == []


def test_a_file_past_a_limit_is_refused():
    with pytest.raises(UsageError, match="90,000 lines"):
        open_items(b"- [ ] Do it\n" * 90_000)


PLAN = """# Plan
Use no new packages.

## Task 1
Modify: one.py
- [ ] First

Run: pytest one

## Task 2
Modify: two.py
- [x] Parent
  Keep it small.
  - [ ] Second

## Notes
Write in English.
"""


def test_an_item_gets_the_text_under_its_headings_and_no_other_tasks_text():
    first, second = (item.background for item in open_items(PLAN.encode()))
    assert all(text in first for text in ("no new packages", "one.py", "pytest one", "in English"))
    assert all(text in second for text in ("no new packages", "two.py", "Keep it small", "in English"))
    assert "two.py" not in first and "one" not in second and "First" not in second


def test_text_that_is_too_long_for_a_task_is_reported():
    content = f"# Plan\nShort.\n- [ ] First\n## Appendix\n{'word ' * 5000}\n"
    (item,) = open_items(content.encode())
    assert "Short." in item.background and "word" not in item.background
    assert left_out(content)[0].startswith("line 4, ## Appendix")


@pytest.mark.parametrize(
    ("content", "sizes"),
    [
        ("## Tests for US1\n- [ ] T1 A\n- [ ] T2 B\n## Implementation for US1\n- [ ] T3 C\n- [ ] T4 D\n", [1, 3]),
        ("- [ ] T001 [US1] Unit test for a()\n- [ ] T002 Implement a()\n- [ ] T003 Document a()\n", [2, 1]),
        ("- [ ] Write a failing test for a()\n- [ ] Mend a()\n", [2]),
        ("## A\n- [ ] **Step 1: Write the failing test**\n- [ ] **Step 2: Run it**\n- [ ] Step 3: Code\n", [3]),
        ("### Task 1: A\n- [ ] add a()\n- [ ] run the tests\n### Task 2: B\n- [ ] add b()\n", [2, 1]),
        ("- [ ] Implement a()\n- [ ] Write tests for a()\n- [ ] Implement b()\n", [1, 1, 1]),
        ("## Tests for US1\n- [ ] A\n## Documents\n- [ ] B\n", [1, 1]),
    ],
)
def test_a_test_that_is_listed_before_its_code_is_done_with_that_code(content, sizes):
    groups = grouping.groups(backlog.read(content.encode(), "tasks.md").open_items)
    assert [len(group.items) for group in groups] == sizes


# The spellings of prd.json


@pytest.mark.parametrize(
    ("document", "done"),
    [
        ('[{"description": "A", "complete": false}]', '[{"description": "A", "complete": true}]'),
        ('{"stories": [{"name": "A", "passes": "false"}]}', '{"stories": [{"name": "A", "passes": "true"}]}'),
        ('{"user_stories": [{"Title": "A", "done": null}]}', '{"user_stories": [{"Title": "A", "done": true}]}'),
        ('{"tasks": [{"title": "A", "status": "in-progress"}]}', '{"tasks": [{"title": "A", "status": "done"}]}'),
        (
            '[{"title": "B", "status": "Completed"}, {"title": "A", "status": "todo", "passes": false}]',
            '[{"title": "B", "status": "Completed"}, {"title": "A", "status": "Completed", "passes": true}]',
        ),
        (
            '{"phases": [{"status": "open", "tasks": [{"title": "A", "passes": false}]}]}',
            '{"phases": [{"status": "open", "tasks": [{"title": "A", "passes": true}]}]}',
        ),
    ],
)
def test_a_story_is_read_and_ticked_in_each_spelling(document, done):
    assert (titles(document, "prd.json"), left_out(document, "prd.json")) == (["A"], [])
    assert all_ticked(document, "prd.json") == done


def test_every_text_of_a_story_and_of_its_file_is_used():
    story = {
        "id": 2,
        "title": "A",
        "acceptance_criteria": "In dm",
        "notes": "See x",
        "dependencies": [1],
        "done": False,
    }
    document = {"goal": "Tides", "features": [story]}
    (item,) = open_items(json.dumps(document).encode(), "prd.json")
    assert item.task == "A\n\nAcceptance criteria: In dm\n\nnotes: See x"
    assert (item.needs, item.background) == (("1",), "goal: Tides")


def test_priorities_may_be_words_or_in_quotes():
    priorities = ["soon", "10", "low", "P2", "High", 0]
    stories = [{"title": str(priority), "priority": priority, "passes": False} for priority in priorities]
    contents = backlog.read(json.dumps(stories).encode(), "prd.json")
    assert [item.title for item in contents.items.values()] == ["0", "High", "P2", "low", "10", "soon"]
    assert "soon" in contents.notes[0]


def test_a_story_that_is_not_taken_is_reported_and_so_is_what_needs_it():
    stories = [
        {"id": "A", "title": "a", "passes": False, "blocked": True},
        {"id": "B", "title": "b", "passes": False, "dependsOn": ["A"]},
        {"id": "C", "title": "c", "status": "cancelled"},
        {"id": "D", "title": "d", "status": "review"},
        {"id": "E", "title": "e"},
        "F: only words",
        {"id": "Z", "title": "done long ago", "completed": None, "status": "done"},
        {"id": "G", "title": "g", "passes": False, "blocked": False},
    ]
    content = json.dumps({"stories": stories, "bugs": [{"title": "H", "passes": False}]}, indent=1)
    assert titles(content, "prd.json") == ["G: g"]
    assert [omission.split()[2][0] for omission in left_out(content, "prd.json")] == list("ABCDEFH")


def test_a_checklist_that_starts_with_a_brace_is_no_json():
    assert len(backlog.read(b"{% raw %}\n\n- [ ] Add CSV\n", "TODO.md").open_items) == 1
