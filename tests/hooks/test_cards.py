"""What the extensions are given to draw and to complete."""

import pytest

from untilgreen.engine.entries.gate import _is_a_question
from untilgreen.hooks import cards
from untilgreen.hooks.completion import suggestions

DIFF = """\
diff --git a/run.sh b/run.sh
old mode 100644
new mode 100755
index 1111111..2222222
--- a/run.sh
+++ b/run.sh
@@ -1,2 +1,2 @@
 kept
--- a removed comment
+\x1b[2Jhidden\rshown
"""


def test_a_diff_is_coloured_by_line_and_its_control_characters_are_spelt_out():
    card = cards.of_a_diff(DIFF)
    assert card.title == "diff: 1 file, +1 -1"
    assert [(line.style, line.text) for line in card.lines] == [
        ("heading", "run.sh"),
        ("dim", "old mode 100644"),
        ("dim", "new mode 100755"),
        ("dim", "@@ -1,2 +1,2 @@"),
        ("", " kept"),
        ("removed", "--- a removed comment"),
        ("added", r"+\x1b[2Jhidden\rshown"),
    ]


def test_a_checks_output_cannot_steer_the_terminal():
    assert [line.text for line in cards.lines_of("\x1b[31ma\tb\x1b]0;title\x07\r\nc")] == ["a   b", "c"]


@pytest.mark.parametrize(
    ("line", "on_tab", "while_typing"),
    [
        ("re", ["report", "resume"], ["report", "resume"]),
        ("status", ["status"], []),
        ("3 fix it --max-c", ["--max-cost"], ["--max-cost"]),
        ("--no-pro", ["--no-proof"], ["--no-proof"]),
        ("--mode ", ["keep", "compact", "reset"], []),
        ("--mode r", ["reset"], ["reset"]),
        ("diff --", ["--round"], ["--round"]),
        ("resume --unt", [], []),
        ("--agent", [], []),
        ("--until ", [], []),
        ("fix the re", [], []),
    ],
)
def test_completion_offers_only_what_fits_there(line, on_tab, while_typing):
    assert [found.word for found in suggestions(line, is_asked_for=True)] == on_tab
    assert [found.word for found in suggestions(line, is_asked_for=False)] == while_typing


@pytest.mark.parametrize(
    ("reply", "asks"),
    [
        ("Which colour?", True),
        ("I read the code.\n\n**Which colour?**\n\n1. Red\n2. Blue", True),
        ("Done.", False),
        ("Why did it fail?\n\nThe path was wrong.\n\nIt is mended.", False),
    ],
)
def test_a_reply_is_a_question_if_it_ends_with_one(reply, asks):
    assert _is_a_question(reply) is asks
