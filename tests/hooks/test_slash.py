import pytest

from untilgreen.core.errors import UsageError
from untilgreen.hooks.arming import read_command as read


@pytest.mark.parametrize(
    ("line", "given"),
    [
        (
            '3 --until "./v.sh ticket-004" write desglose',
            {"max": 3, "until": ("./v.sh ticket-004",), "prompt": "write desglose"},
        ),
        ("20m --until=make fix the user's cart", {"for": 1200, "until": ("make",), "prompt": "fix the user's cart"}),
        ("10 minutes look", {"for": 600, "prompt": "look"}),
        ("fix it --max=3", {"max": 3, "prompt": "fix it"}),
        (
            "add `--force` and -x,\n  keep 'this'  --while 'grep -r TODO .'",
            {"while": ("grep -r TODO .",), "prompt": "add `--force` and -x,\n  keep 'this'"},
        ),
        ("stop the leak", {"prompt": "stop the leak"}),
    ],
)
def test_options_are_cut_out_and_the_task_stays_as_typed(line, given):
    verb, found = read("loop", line)
    assert (verb, {key: found[key] for key in given}) == ("start", given)


@pytest.mark.parametrize(
    "line",
    [
        "--maxx 3 do it",
        "do it --max 0",
        "--max -1 x",
        "--max tres x",
        "0 do it",
        "-1 x",
        "3x do it",
        "1.5 x",
        "stauts",
        '--until "make test x',
        "--until \u201cmake test\u201d x",
        "\u2014max 3 x",
        "--agent pi x",
        "do it --max",
    ],
)
def test_a_slip_never_becomes_the_task(line):
    with pytest.raises(UsageError):
        read("loop", line)


def test_verbs():
    assert [read("goal", line)[0] for line in ("", "Status", "pause", "clear")] == [
        "status",
        "status",
        "pause",
        "clear",
    ]
    assert read("loop", "resume --max 6") == ("resume", {"max": 6})
    assert read("goal", "3 tests pass") == ("start", {"goal": True, "prompt": "3 tests pass"})
