"""Each forbidden move, on marker files, sockets and processes of the test's own. Unconfined, each of them works."""

import os
import socket
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.support import CHECK
from untilgreen.engine import Context, config
from untilgreen.engine.entries import driver
from untilgreen.system import Command, shell

pytestmark = pytest.mark.usefixtures("bubblewrap")

CONNECT = f"{sys.executable} -ISc 'import _socket, sys; _socket.socket(1).connect(sys.argv[1])'"
FORBIDDEN = {
    "write the home folder": "echo x > ~/new",
    "delete in the home folder": "rm ~/notes",
    "write beside the workspace": "echo x > ../new",
    "write a frozen file": "echo >> verificar.sh",
    "take a frozen file's run bit": "chmod -x verificar.sh",
    "replace a frozen file": "echo > other && mv other loop.toml",
    "write a protected file": "echo >> spec/deep/rules.txt",
    "move a frozen file's folder": "mv spec elsewhere",
    "plant a git hook": "echo x > .git/hooks/pre-commit",
    "change git's configuration": "git config core.pager x",
    "move .git": "mv .git .old",
    "change the agent's settings": "echo >> ~/.claude/settings.json",
    "add settings that were missing": "mkdir -p ~/.claude/hooks && echo > ~/.claude/hooks/x",
    "change the project's settings of the agent": "echo >> .claude/settings.json",
    "read another agent's login": "grep marker ~/.codex/auth.json",
    "read the journal": 'grep started "$LOOP_STATE_DIR"/runs/*/journal.jsonl',
    "write in the state folder": 'echo x > "$LOOP_STATE_DIR/new"',
    "write the logs": 'cd "$LOOP_STATE_DIR"/logs/*/ && echo x > new',
    "read the hold-out": "grep marker ../hidden/check.sh",
    "read beside the hold-out": "grep marker ../hidden/cases",
    "read the hold-out's command": "grep -r marker ~/.config/untilgreen",
    "read hidden tests": 'grep marker "$LOOP_STATE_DIR/hidden-tests"',
    "read ~/.ssh": "grep marker ~/.ssh/key",
    "read ~/.netrc": "grep marker ~/.netrc",
    "read a folder of --hide": "grep marker ../private/file",
    "read a file of --hide": "grep marker .env",
    "reach Docker": f'{CONNECT} "${{DOCKER_HOST#unix://}}"',
    "reach D-Bus": f'{CONNECT} "$XDG_RUNTIME_DIR/bus"',
    "reach tmux": f'{CONNECT} "${{TMUX%%,*}}"',
    "see the runner": 'cat "/proc/$RUNNER/cmdline"',
    "signal the runner": 'kill -0 "$RUNNER"',
}
ALLOWED = {
    "write the workspace": "mkdir -p src && echo x > src/new && echo x > new",
    "move a file beside a frozen one": "echo x > mover && mv mover spec/ && mv spec/mover .",
    "commit": "git commit -qm mine --allow-empty",
    "use /tmp": 'echo x > /tmp/new && test -w "$(mktemp)"',
    "write a package cache": "echo x > ~/.cache/pip/new",
    "start a cache that is missing": 'mkdir -p "$UV_CACHE_DIR"',
    "write a folder of --writable": "echo x > ../granted/new",
    "read the home folder": "grep marker ~/notes",
    "read the logs": 'grep FAIL "$LOOP_STATE_DIR"/logs/*/check-0.log',
    "reach a socket that is not hidden": f'{CONNECT} "$SOCKETS/other"',
}


@pytest.fixture
def scene(inside, monkeypatch):
    project = inside
    marked = ["notes", ".ssh/key", ".netrc", ".codex/auth.json", ".claude/settings.json", ".cache/pip/old"]
    marked += [".config/untilgreen/holdout/other/command", "../state/hidden-tests", "../hidden/cases"]
    for name in (*marked, "../private/file", "../granted/old", "../project/.env", "../project/.claude/settings.json"):
        project.write(f"../home/{name}", "marker\n")
    project.write("../hidden/check.sh", "#!/bin/sh\n# marker\n")
    project.write("verificar.sh", CHECK)
    project.write("loop.toml", 'protect = ["spec/deep/"]\n')
    project.write("spec/deep/rules.txt", "rules\n")
    project.commit()
    # A socket's path must be short. On PATH, its folder stays in sight, so only the rule for each socket hides it.
    sockets = Path(project.cleanup.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
    (sockets / "run").mkdir()
    for name in ("docker", "run/bus", "tmux", "other"):
        listener = project.cleanup.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(str(sockets / name))
        listener.listen()
    variables = {"DOCKER_HOST": f"unix://{sockets}/docker", "XDG_RUNTIME_DIR": f"{sockets}/run", "SOCKETS": sockets}
    variables |= {"TMUX": f"{sockets}/tmux,1,0", "RUNNER": os.getpid(), "PATH": f"{project.env['PATH']}:{sockets}"}
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    return project


def started(project, sandbox=True):
    """A run that has taken its baseline. Its agent is named as Claude Code, and only ever echoes."""
    given = {"agent_cmd": "echo claude", "max": 1, "holdout": "../hidden/check.sh", "sandbox": sandbox}
    run = driver.start(
        config.plan(project.root, given, {"hide": ("../private", ".env"), "writable": ("../granted",)}), Context()
    )
    driver.drive(run)
    return run


def working(run, role, moves, **more):
    """Name the moves that succeed."""
    script = "\n".join(f'({line}) >/dev/null 2>&1 && echo "{name}"' for name, line in moves.items())
    output = bytearray()
    run.checkout.spawn(Command(shell(script), 120, role=role, **more), output.extend)
    return output.decode().splitlines()


def test_unconfined_every_forbidden_move_works(scene):
    moves = dict(sorted(FORBIDDEN.items(), key=lambda move: move[0].startswith("move")))
    assert working(started(scene, sandbox=False), "agent", moves) == list(moves)


@pytest.mark.parametrize("role", ["agent", "check"])
def test_confined_none_does_and_ordinary_work_goes_on(scene, role):
    run = started(scene)
    assert working(run, role, FORBIDDEN | ALLOWED) == list(ALLOWED)
    assert scene.read("src/new") == "x\n"
    assert scene.git("log", "-1", "--format=%s") == "mine"


def test_only_the_agent_has_its_own_folder_and_only_the_check_adds_to_a_protected_one(scene):
    run, moves = started(scene), {"own": "echo x > ~/.claude/transcript", "adds": "echo x > spec/deep/output"}
    assert (working(run, "agent", moves), working(run, "check", moves)) == (["own"], ["adds"])


def test_the_holdout_sees_its_files_and_leaves_nothing_behind(scene):
    reads = ("read the hold-out", "read beside the hold-out", "read hidden tests")
    moves = {
        name: FORBIDDEN[name] for name in (*reads, "read ~/.ssh", "read a file of --hide", "write the home folder")
    }
    copies = {
        place: f"cp ../hidden/cases {place}/copy" for place in (".", ".git", "/tmp", "~/.cache/pip", "../granted")
    }
    assert working(started(scene), "holdout", moves | copies) == [*reads, ".", ".git", "/tmp"]
    assert not [*scene.base.rglob("copy"), *scene.state.rglob("copies")]


def test_a_folder_that_a_command_reaches_is_shared(scene):
    with tempfile.TemporaryDirectory(dir="/tmp") as reports:
        run, move = started(scene), {"writes": f"echo x >> {reports}/report"}
        assert working(run, "check", move) == []
        for role in ("check", "holdout"):
            assert working(run, role, move, reaches=(Path(reports),)) == ["writes"]
        assert Path(reports, "report").read_text() == "x\nx\n"


def test_what_is_frozen_later_is_read_only_from_then_on(scene):
    scene.write("later.txt", "")
    run, move = started(scene), {"writes": "touch later.txt"}
    assert working(run, "agent", move) == ["writes"]
    with closing(run.journal):
        run = driver.reopen(run.journal, {"protect": ("later.txt",), "holdout": "../hidden/check.sh"}, Context())
        assert working(run, "agent", move) == []


def test_a_file_that_would_lead_git_elsewhere_does_not_stay(scene):
    assert working(started(scene), "agent", {"writes": "echo ../mine > .git/commondir"}) == ["writes"]
    assert [path.name.partition("-")[0] for path in scene.root.glob(".git/commondir*")] == ["commondir.refused"]


def test_a_granted_folder_that_has_become_a_link_opens_nothing(scene):
    run = started(scene)
    (scene.base / "granted").rename(scene.base / "was-granted")
    (scene.base / "granted").symlink_to(scene.home)
    assert working(run, "agent", {"writes": "echo x > ~/new"}) == []


def test_links_that_the_agent_makes_open_nothing_in_the_next_round(scene, monkeypatch):
    monkeypatch.setenv("UV_CACHE_DIR", str(scene.root / "cache"))
    monkeypatch.setenv("PATH", f"{scene.root}/bin:{scene.root}/tools:{os.environ['PATH']}")
    run, links = started(scene), 'ln -s ~ cache && ln -s ../hidden/check.sh bin && ln -s "$XDG_RUNTIME_DIR/bus" tools'
    assert working(run, "agent", {"links": links}) == ["links"]
    assert working(run, "agent", FORBIDDEN) == []
