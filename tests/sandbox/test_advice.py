"""From a tool's message about a refused write to the --writable that allows it."""

import json

import pytest

from untilgreen.system.sandbox import refusals
from untilgreen.system.sandbox.policy import Access, Policy


@pytest.fixture
def home(inside):
    for name in ("data/old", "my data/old", "notes"):
        inside.write(f"../home/{name}", "")
    return inside.home


def advice(home, *chunks):
    project = home.parent / "project"
    policy = Policy(home, limits_only_writes=True)
    policy.give(Access.WRITE, [project])
    watch = refusals.Watch(policy, refusals.LANDLOCK, project)
    for chunk in chunks:
        watch.read(chunk.replace("HOME", str(home)).encode())
    return [line.replace(str(home), "HOME") for line in watch.advice]


@pytest.mark.parametrize(
    "message",
    [
        "bash: line 1: HOME/data/new: Permission denied",
        "touch: cannot touch 'HOME/data/new': Permission denied",
        "touch: cannot touch '../home/data/new': Permission denied",
        "mkdir: cannot create directory \u2018HOME/data/new\u2019: Permission denied",
        "cp: cannot create regular file 'HOME/data/new': Permission denied",
        "PermissionError: [Errno 13] Permission denied: 'HOME/data/new'",
        "Error: EACCES: permission denied, open 'HOME/data/new'",
        "Error: EACCES: permission denied, symlink 'x' -> 'HOME/data/new'",
        "error: failed to create directory `HOME/data/new`: Permission denied (os error 13)",
        "go: mkdir HOME/data/new: permission denied",
        "java.io.FileNotFoundException: HOME/data/new (Permission denied)",
    ],
)
@pytest.mark.parametrize("encode", [str, lambda message: json.dumps({"text": f"one\n{message}\n"}, ensure_ascii=False)])
def test_each_tools_message_names_the_folder(home, message, encode):
    expected = "The sandbox refused a write to HOME/data/new. To allow it, add: --writable HOME/data"
    assert advice(home, encode(message)) == [expected]


@pytest.mark.parametrize(
    ("message", "cure"),
    [
        ("rm: cannot remove 'HOME/data/old': Permission denied", "add: --writable HOME/data"),
        ("EACCES: permission denied, unlink 'HOME/data/old'", "add: --writable HOME/data"),
        ("error: could not lock config file HOME/data/old: Permission denied", "add: --writable HOME/data"),
        ("bash: HOME/notes: Permission denied", "add: --writable HOME/notes"),
        (
            "mkdir: cannot create directory 'HOME/new/deep': Permission denied",
            "create that, and add: --writable HOME/new",
        ),
        ("touch: cannot touch 'HOME/my data/new': Permission denied", "add: --writable 'HOME/my data'"),
    ],
)
def test_the_cure_opens_no_more_than_the_write_needs(home, message, cure):
    [found] = advice(home, message)
    assert found.endswith(f"To allow it, {cure}")


def test_a_program_that_needs_privileges_has_another_cure(home):
    [found] = advice(home, 'sudo: The "no new privileges" flag is set, which prevents sudo from running as root.')
    assert found == "A confined agent cannot start sudo. To allow it, start the run with --no-sandbox"


def test_a_message_may_come_in_two_reads_and_is_named_once(home):
    message = "touch: cannot touch 'HOME/data/new': Permission denied\n"
    assert len(advice(home, message[:-8], message[-8:])) == 1
    assert len(advice(home, message, message)) == 1


@pytest.mark.parametrize(
    "message", ["bash: HOME/../project/run.sh: Permission denied", "git@example.invalid: Permission denied (publickey)"]
)
def test_other_denials_get_no_advice(home, message):
    assert advice(home, message) == []


def test_the_advice_does_not_depend_on_where_the_output_is_split(home):
    (home / "papers").mkdir(exist_ok=True)
    (home / "papers/thesis").touch()
    output = f"rm: cannot remove '{home}/papers/thesis': Permission denied\n" + "more output\n" * 150
    whole = advice(home, output)
    assert whole == ["The sandbox refused the removal of HOME/papers/thesis. To allow it, add: --writable HOME/papers"]
    for split in [*range(0, 200, 20), *range(690, 730, 4), *range(1390, 1430, 4)]:  # in the message, and at the cuts
        assert advice(home, output[:split], output[split:]) == whole, split
