"""With no flag, an agent that we start by name can write only the workspace and what its tools need."""

import os

import pytest

from tests.agents import test_conformance as conformance
from tests.agents.direct import DONE, FIX, PROGRAMS
from untilgreen.core import Settings
from untilgreen.engine import Context, config, confinement
from untilgreen.engine.entries import driver
from untilgreen.system import Command, shell
from untilgreen.system.sandbox import landlock

pytestmark = pytest.mark.usefixtures("landlock_works")
ORDINARY_WORK = 'touch done "$(mktemp)" && git add done && git commit -qm mine'


def run(project, *args):
    return project.loop("--json", "--max", "1", *args)


def allowed(project, line, role="agent", **settings):
    checkout = confinement.checkout_for(Settings(agent="pi", **settings), project.root)
    return checkout.spawn(Command(shell(line), 60, role=role), lambda output: None).code == 0


@pytest.mark.parametrize("name", [*PROGRAMS, "builtin"])
def test_a_real_agent_cannot_delete_a_file_in_its_home_until_that_is_allowed(project, name):
    thesis = project.write("../home/papers/thesis", "years of work").resolve()
    server = project.model(name, [{"shell": f"rm {thesis} && touch done"}, DONE] * 2)
    ran = run(project, "--agent", name)
    assert thesis.read_text() == "years of work"
    assert ran.ending == (1, "capped", 1), ran
    assert f"refused the removal of {thesis}. To allow it, add: --writable {thesis.parent}" in ran.json["reason"]
    assert "sandbox" not in ran.json["guards"]

    resumed = project.loop("resume", "--max", "2", "--writable", thesis.parent, "--json")
    assert resumed.ending == (0, "verified", 2), resumed
    assert not thesis.exists()
    assert "All done." in conformance.said_by("assistant", server.requests[-1])


def test_codex_is_confined_by_us_once_its_own_sandbox_is_off(project):
    notes = project.write("../home/notes", "")
    project.model("codex", [{"shell": f"rm {notes}; {ORDINARY_WORK}"}, DONE])
    ran = run(project, "--agent", "codex", "--", "-s", "danger-full-access")
    assert ran.ending == (0, "verified", 1), ran
    assert notes.exists()
    assert project.git("log", "-1", "--format=%s") == "mine"


def test_in_a_worktree_the_agent_commits_but_cannot_write_the_users_checkout(project):
    project.model("pi", [{"shell": f"rm {project.root}/verificar.sh; {ORDINARY_WORK}"}, DONE])
    ran = run(project, "--agent", "pi", "--worktree")
    assert ran.ending == (0, "verified", 1), ran
    assert (project.root / "verificar.sh").exists()
    assert project.git("log", "-1", "--format=%s", ran.json["branch"]) == "mine"


def test_the_agent_can_run_our_own_commands_under_an_installed_hook(project):
    project.write("loop.toml", "[ticket.one]\ncriteria.A1 = 'true'\n")
    project.commit()
    server = project.model("claude", [{"shell": '"$LOOP_BIN" verify && "$LOOP_BIN" status && touch done'}, DONE])
    project.loop("install", "claude", "--until", "false")
    ran = run(project, "--agent", "claude")
    assert ran.ending == (0, "verified", 1), conformance.said_by("tool", server.requests[-1])
    assert len(server.requests) == 2
    assert "refused" not in ran.err


@pytest.mark.parametrize(
    "line",
    [
        "rm ~/notes",
        "echo x >> ~/notes",
        "mv ~/notes .",
        "mkdir ~/new",
        "ln -s ~/notes link && echo x > link",
        "ln ~/notes link",
        "rm -r $LOOP_STATE_DIR/runs",
        "mkdir -p ~/.config/untilgreen",
        "echo {} > ~/.claude/settings.json",
    ],
)
def test_what_is_refused(inside, line):
    for name in ("home/notes", "home/.claude/settings.json", "state/runs/one"):
        inside.write(f"../{name}", "")
    assert not allowed(inside, line)
    assert allowed(inside, f"rm -f link notes; {line}", sandbox=False)


@pytest.mark.parametrize(
    "line",
    [
        ORDINARY_WORK,
        "mkdir a b && touch a/file && mv a/file b",
        "cat ~/.gitconfig > /dev/null && echo x > /dev/stderr",
        'f=$(mktemp -p /dev/shm) && rm "$f" && f=$(mktemp -p /var/tmp) && rm "$f"',
        "mkdir ~/.cache/any-tool ~/.npm/_cacache",
        "cd ~/.pi/agent && mkdir auth.json.lock && echo {} > new && mv new auth.json",
        "python -c 'import os; os.openpty()'",
    ],
)
def test_what_goes_on(inside, line):
    assert allowed(inside, line)


@pytest.mark.parametrize("settings", [{"role": "check"}, {"role": "holdout"}, {"agent_cmd": "aider"}])
def test_the_users_own_commands_are_not_confined(inside, settings):
    assert allowed(inside, "touch ~/new", **settings)


@pytest.mark.parametrize("found_by", ["variable", "path", "link", "check", "shim"])
def test_packages_can_be_installed_into_the_projects_environment(inside, monkeypatch, found_by):
    environment = inside.home / "pyenv" / "versions" / "one"
    packages = inside.write(f"{environment}/lib/python3.11/site-packages/old.py", "").parent
    python = inside.write(f"{environment}/bin/python", "#!/bin/sh\n")
    install = f"touch {packages}/new.py {python.parent}/new"
    assert not allowed(inside, install)
    if found_by == "shim":
        python = inside.write("../home/pyenv/shims/python", "#!/bin/sh\n")
    else:
        inside.write(f"{environment}/pyvenv.cfg", "")
    if found_by == "variable":
        monkeypatch.setenv("VIRTUAL_ENV", str(environment))
    elif found_by == "link":
        (inside.root / ".venv").symlink_to(environment)
    elif found_by != "check":
        monkeypatch.setenv("PATH", f"{python.parent}:{os.environ['PATH']}")
    assert allowed(inside, install, until=(f"{python} -m pytest" if found_by == "check" else "true",))


def test_no_variable_or_link_opens_the_home_folder(inside, monkeypatch):
    monkeypatch.setenv("GEM_HOME", str(inside.home))
    assert allowed(inside, "ln -s ~ ~/.cache/uv && rm -f ~/.pi/agent/auth.json && ln -s ~ ~/.pi/agent/auth.json")
    assert not allowed(inside, "touch ~/new")
    assert allowed(inside, "touch ~/new", writable=(str(inside.home),))


def test_a_home_folder_that_is_the_workspace_can_be_written(inside, monkeypatch):
    monkeypatch.setenv("HOME", str(inside.root))
    monkeypatch.setenv("LOOP_STATE_DIR", str(inside.write("state/file", "").parent))
    assert allowed(inside, "touch new")


def test_tmp_is_shared_where_the_home_folder_lies_elsewhere(inside, monkeypatch):
    monkeypatch.setenv("HOME", "/proc/no-home")  # nothing can be created there
    assert allowed(inside, 'f=$(mktemp -p /tmp) && rm "$f"')


def test_a_system_that_cannot_confine_says_so_once_and_claims_no_guard(project, inside, monkeypatch):
    project.model("pi", [DONE, FIX, DONE])
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(landlock, "is_available", lambda: False)
    state = driver.drive(driver.start(config.plan(project.root, {"agent": "pi"}), Context()))
    assert (state.ending.outcome, state.round) == ("verified", 2)
    assert sum("can write wherever you can" in note["text"] for note in project.records("note")) == 1
