"""With no flag, an agent that we start by name can write only the workspace and what its tools need."""

import json
import os
import shutil
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from tests.agents import test_conformance as conformance
from tests.agents.direct import DONE, FIX, PROGRAMS, new_call
from tests.sandbox.agents import MOSTLY_SLOW_AGENTS
from tests.support import CHECK, LOOP, Project
from untilgreen.agents import claude_sandbox
from untilgreen.core import Settings
from untilgreen.engine import Context, config, confinement
from untilgreen.engine.entries import driver
from untilgreen.system import Command, shell
from untilgreen.system.sandbox import landlock

pytestmark = pytest.mark.usefixtures("landlock_works")
ORDINARY_WORK = 'touch done "$(mktemp)" && git add done && git commit -qm mine'
ENABLED = '--settings={"sandbox": {"enabled": true}}'


def run(project, *args):
    return project.loop("--json", "--max", "1", *args)


def allowed(project, line, role="agent", **settings):
    checkout = confinement.checkout_for(Settings(agent="pi", **settings), project.root)
    return checkout.spawn(Command(shell(line), 60, role=role), lambda output: None).code == 0


@pytest.mark.parametrize("name", [*PROGRAMS, conformance.OMP_OVER_ACP, "builtin"])
def test_a_real_agent_cannot_delete_a_file_in_its_home_until_that_is_allowed(project, name):
    thesis = project.write("../home/papers/thesis", "years of work").resolve()
    server = conformance.Agent(project, name).model([{"shell": f"rm {thesis} && touch done"}, DONE] * 2)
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


def test_codex_is_given_only_folders_and_so_its_cure_is_a_folder(project):
    notes = project.write("../home/papers/notes", "").resolve()
    project.model("codex", [{"shell": f"echo x >> {notes}; touch done"}, DONE])
    ran = run(project, "--agent", "codex", "--writable", "/dev/zero")
    assert ran.ending == (0, "verified", 1), ran
    assert f"a write to {notes}. To allow it, add: --writable {notes.parent}\n" in ran.err


@pytest.mark.parametrize(
    ("users", "projects", "args", "is_on"),
    [(None, None, (), False), (True, None, (), True), (True, False, (), False), (None, False, (ENABLED,), True)],
)
def test_claude_code_keeps_its_own_sandbox_where_its_settings_and_tools_give_it_one(
    project, users, projects, args, is_on
):
    for folder, enabled in ((project.home, users), (project.root, projects)):
        settings = {} if enabled is None else {"sandbox": {"enabled": enabled}}
        project.write(f"{folder}/.claude/settings.json", json.dumps(settings))
    project.env["PATH"] = str(project.write("bin/bwrap", "#!/bin/sh\n").parent)
    call, _ = new_call(project, agent_args=args)
    with closing(call):
        assert not claude_sandbox.is_on(call, project.home / ".claude", project.root)
        project.write("bin/socat", "#!/bin/sh\n")
        assert claude_sandbox.is_on(call, project.home / ".claude", project.root) == is_on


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


@pytest.mark.skipif(not shutil.which("gpg"), reason="GnuPG is not installed")
def test_a_commit_is_signed_while_the_keys_are_read_only(inside):
    inside.run("gpg", "--batch", "--passphrase=", "--quick-gen-key", "Tests <tests@example.invalid>", "ed25519")
    end_this_homes_key_agent = partial(inside.run, "gpgconf", "--kill", "gpg-agent")
    inside.cleanup.callback(end_this_homes_key_agent)
    end_this_homes_key_agent()
    inside.git("config", "commit.gpgsign", "true")
    assert allowed(inside, f"{ORDINARY_WORK} && git cat-file commit HEAD | grep gpgsig")
    assert not allowed(inside, "rm -r ~/.gnupg/private-keys-v1.d")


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


@pytest.fixture
def nobodys_project(empty_project):
    """A project in a folder that another user can enter, which pytest's own folders are not."""
    if os.geteuid() != 0:
        pytest.skip("the other tests already run as a user who is not root")
    with tempfile.TemporaryDirectory() as base:
        project = Project(Path(base))
        project.env.update(PATH=empty_project.env["PATH"], LOOP_VENV=empty_project.env["LOOP_VENV"])
        project.write("verificar.sh", CHECK)
        project.commit()
        with project.cleanup:
            yield project


@pytest.mark.parametrize("name", MOSTLY_SLOW_AGENTS)
def test_a_user_who_is_not_root_is_confined_in_the_same_way(nobodys_project, name):
    project = nobodys_project
    as_nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", LOOP]
    thesis = project.write("../home/papers/thesis", "").resolve()
    project.model(name, [{"shell": f"rm {thesis}; {ORDINARY_WORK}"}, DONE])
    project.run("chown", "-R", "65534:65534", project.base)
    if project.run(*as_nobody, "--version").code:
        pytest.skip("another user cannot read this checkout or its Python")
    ran = project.run(*as_nobody, "--agent", name, "--max", "1", "--json")
    assert ran.ending == (0, "verified", 1), ran
    assert thesis.exists()
    assert f"--writable {thesis.parent}" in ran.err
    subject = project.git("-c", "safe.directory=*", "--git-dir=.git", "log", "-1", "--format=%s")
    assert subject == "mine" or name == "codex"  # whose own sandbox keeps .git read-only
