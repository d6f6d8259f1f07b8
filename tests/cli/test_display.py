import pytest

from tests.entries import DONE
from tests.support import LOOP, finish
from tests.tui import Terminal

WAIT = "while [ ! -f ../go ]; do sleep 0.05; done"


@pytest.mark.parametrize("no_colour", [False, True])
def test_a_terminal_gets_a_live_line_and_the_closing_lines(project, no_colour):
    project.model("pi", [{"shell": f"touch done; {WAIT}"}, DONE])
    tui = Terminal(project, LOOP, "--until", "./verificar.sh", "--max", "3", env={"NO_COLOR": "1"} if no_colour else {})
    tui.see("1,050 tokens · $0.0027 · bash touch done")
    assert "round 1/3 · agent" in tui.text
    (project.base / "go").touch()
    assert tui.exit_code() == 0
    assert "verified: The check is green" in tui.text
    assert (b"\x1b[31m" in tui.raw) != no_colour


def test_ctrl_c_on_a_terminal_is_exit_130_with_the_cursor_back(project):
    tui = Terminal(project, LOOP, "--agent-cmd", "sleep 100")
    tui.see("agent working")
    tui.press("\x03")
    assert tui.exit_code() == 130
    assert tui.raw.rfind(b"\x1b[?25h") > tui.raw.rfind(b"\x1b[?25l")
    assert "To go on: loop resume" in tui.text


def test_a_pipe_gets_plain_lines_as_things_happen_and_text_stays_text(project):
    nasty = r"printf '\033]0;title\007\033[2J[bold]hello\n'"
    process = project.start(
        LOOP, "--verbose", "--until", f"{nasty}; test -f done", *project.scripted(f"{nasty}; {WAIT}; touch done")
    )
    early = [process.stderr.readline() for _ in range(5)]
    (project.base / "go").touch()
    ran = finish(process)
    assert early[3:] == ["round 1/8: agent working\n", "  | [bold]hello\n"]
    assert "\x1b" not in "".join(early) + ran.text
    assert ran.json["outcome"] == "verified"


def test_a_reader_that_goes_away_does_not_end_the_run(project):
    project.run("sh", "-c", f'"{LOOP}" --agent-cmd "touch done" 2>&1 | true')
    assert project.records()[-1]["outcome"] == "verified"
