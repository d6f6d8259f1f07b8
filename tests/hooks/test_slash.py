import pytest

from tests.hooks.events import event
from untilgreen.cli.main import COMMANDS
from untilgreen.core.errors import UsageError
from untilgreen.hooks import arming
from untilgreen.hooks.arming import read_command as read
from untilgreen.hooks.arming import typed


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
        "add a --commit flag",
        "make --max 3 the default",
        "doctor",
        "dif",
        "status --json",
        "diff --round 2 please",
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


@pytest.mark.parametrize(
    ("line", "meant"),
    [
        *((line, ("help", {})) for line in ("help", "--help", "-h", "resume --help")),
        ("diff --round 2", ("diff", {"round": 2})),
        ("report", ("report", {})),
        ("accept --holdout ./hidden.sh", ("accept", {"holdout": "./hidden.sh"})),
        ("diff the two files", ("start", {"prompt": "diff the two files"})),
    ],
)
def test_a_subcommand_is_no_task(line, meant):
    assert read("loop", line) == meant


def test_no_command_of_the_terminal_starts_a_run_with_its_name_as_the_task():
    plumbing = {name for name, command in COMMANDS.items() if "Plumbing" in command.act.__doc__}
    assert COMMANDS.keys() - plumbing <= {*arming.VERBS, *arming.TERMINAL_COMMANDS}


def test_options_after_the_task_are_named_since_they_may_be_its_last_words(project):
    started = event(project, "UserPromptSubmit", prompt="untilgreen 3 --no-proof add the flag --commit")
    assert "not as words of the task: --commit" in started["systemMessage"]
    assert not arming.on_trailing_options(read("loop", "--commit add the flag")[1])


def test_a_subcommand_that_a_hook_lacks_leaves_its_run_alone(project):
    event(project, "UserPromptSubmit", prompt="untilgreen 3 make the file")
    assert "loop diff" in event(project, "UserPromptSubmit", prompt="untilgreen diff")["reason"]
    assert not project.records("stopped")


TICKETS = "".join(f'[ticket.ticket-00{number}]\ncriteria.A = "true"\n' for number in (4, 5))


@pytest.fixture
def shop(tmp_path):
    (tmp_path / "loop.toml").write_text(TICKETS)
    (tmp_path / "Makefile").write_text("pruebas: all\n")
    (tmp_path / "tests").mkdir()
    return tmp_path


@pytest.mark.parametrize(
    ("line", "check", "task"),
    [
        ("3 --until ./v.sh ticket-005 haz el recibo", "./v.sh ticket-005", "haz el recibo"),
        ("--until=./v.sh ticket-005: haz el recibo --max 2", "./v.sh ticket-005", "haz el recibo"),
        ("do both --until ./v.sh ticket-004 ticket-005", "./v.sh ticket-004 ticket-005", "do both"),
        ('--until "./v.sh" ticket-005 is next', "./v.sh", "ticket-005 is next"),
        ("--until ./v.sh add CSV export", "./v.sh", "add CSV export"),
        ("--until ./v.sh tests are red", "./v.sh", "tests are red"),
        ("--until ./go test the parser", "./go", "test the parser"),
        ("--until pytest fix the bug", "pytest", "fix the bug"),
        ("--until pytest build the parser", "pytest", "build the parser"),
        ("--until make --no-commit fix it", "make", "fix it"),
        ("--until 'make' test the parser", "make", "test the parser"),
    ],
)
def test_an_unquoted_check_is_one_word_and_its_tickets(shop, line, check, task):
    _, given = read("loop", line, shop)
    assert (given["until"], given["prompt"]) == ((check,), task)


@pytest.mark.parametrize(
    "check",
    [
        *("bash verificar.sh", "sh ./v.sh ticket-005", "python3 -m unittest", ".venv/bin/python3.12 check.py"),
        *("npm test", "npm run unit", "npx vitest", "uv run pytest -q", "cargo test", "go test ./...", "CI=1 pytest"),
        *("make test", "make pruebas", "mix test", "./gradlew check", "ruff check .", "timeout 60 ./v.sh"),
        *("pytest -q", "pytest --lf", "pytest tests/", "./v.sh --fast", "./v.sh && make", "./v.sh ticket-005 -v"),
    ],
)
def test_half_a_command_is_refused_with_the_line_to_type(shop, check):
    meant = f'3 --until "{check}" fix the bug'
    with pytest.raises(UsageError) as refused:
        read("loop", f"3 --until {check} fix the bug", shop)
    assert meant in str(refused.value)
    assert read("loop", meant, shop)[1]["until"] == (check,)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("--until ./v.sh ticket-05 do it", "Did you mean ticket-005?"),
        ("--until ./v.sh --maxx 3 do it", "Did you mean --max?"),
        ("do it --until bash", "alone checks nothing"),
        ("--while grep TODO a.py", '--while "grep TODO"'),
        ("resmue --max 6", "Did you mean resume?"),
        ("dorp", "Did you mean drop?"),
    ],
)
def test_a_refusal_names_what_was_meant(shop, line, said):
    with pytest.raises(UsageError) as refused:
        read("loop", line, shop)
    assert said in str(refused.value)


def test_drop_clears_and_other_lone_words_are_tasks():
    assert read("goal", "drop") == ("clear", {})
    assert read("goal", "refactor") == ("start", {"goal": True, "prompt": "refactor"})
    prompts = ("stauts", "drop", "Status", "refactor", "stop the leak", "")
    assert [word for word in prompts if typed(f"untilgreen {word}") is not None] == ["stauts", "drop", "Status"]


def test_the_first_notice_shows_check_and_task_apart(project):
    project.write("loop.toml", TICKETS)
    started = event(project, "UserPromptSubmit", prompt="untilgreen 3 --until ./verificar.sh ticket-005 haz el recibo")
    assert started["systemMessage"].splitlines()[1:3] == ["Check: ./verificar.sh ticket-005", "Task: haz el recibo"]
