"""Nobody is asked about an edit that the agent's own tool call made."""

from types import SimpleNamespace

import pytest

from untilgreen.hooks import agents_edits

BY_THE_SHELL = {"command": "sed -i s/1/2/ 'my tests/a.py'"}


@pytest.fixture
def clock(monkeypatch):
    """The turn begins long after any file was written, unless a test says otherwise."""
    now = SimpleNamespace(seconds=0, nanoseconds=2**63)
    faked = SimpleNamespace(monotonic=lambda: now.seconds, time_ns=lambda: now.nanoseconds)
    monkeypatch.setattr(agents_edits, "time", faked)
    return now


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "my tests" / "a.py"
    path.parent.mkdir()
    path.write_text("1")
    return path


def after_a_call(arguments, file, clock, seconds=0):
    edits = agents_edits.AgentsEdits()
    edits.call_begins("call", arguments, file.parent.parent)
    file.write_text("22")
    clock.seconds += seconds
    edits.call_ends("call")
    return edits


@pytest.mark.parametrize("arguments", [{"path": "./my tests/a.py"}, BY_THE_SHELL])
def test_a_file_that_a_call_names_and_changes_is_the_agents_until_it_changes_again(file, clock, arguments):
    edits = after_a_call(arguments, file, clock)
    assert edits.includes(file)
    file.write_text("mine")
    assert not edits.includes(file)


def test_a_file_that_the_call_does_not_name_may_be_the_persons_edit(file, clock):
    assert not after_a_call({"command": "ls"}, file, clock).includes(file)


def test_a_long_command_shows_nothing_but_a_slow_write_tool_does(file, clock):
    assert not after_a_call(BY_THE_SHELL, file, clock, seconds=60).includes(file)
    file.write_text("1")
    assert after_a_call({"path": str(file)}, file, clock, seconds=60).includes(file)


def test_a_file_that_somebody_else_changed_earlier_in_the_turn_is_not_the_agents(file, clock):
    clock.nanoseconds = 1
    assert not after_a_call(BY_THE_SHELL, file, clock).includes(file)
