"""What ordinary tools need of the full sandbox."""

import sys
from pathlib import Path

import pytest

from untilgreen.core import Settings
from untilgreen.engine import confinement
from untilgreen.system import Command, shell
from untilgreen.system.sandbox import default_paths, seatbelt

needs_bubblewrap = pytest.mark.usefixtures("bubblewrap")


def succeeds(project, line, role="check", **settings):
    checkout = confinement.checkout_for(Settings(sandbox=True, **settings), project.root)
    return checkout.spawn(Command(shell(line), 60, role=role), lambda output: None).code == 0


@needs_bubblewrap
def test_gradle_gets_its_home_but_not_the_settings_of_later_builds(inside, monkeypatch):
    gradle = inside.home / "gradle"
    monkeypatch.setenv("GRADLE_USER_HOME", str(gradle))
    inside.write("gradlew", "#!/bin/sh\n")
    start = 'mkdir -p "$GRADLE_USER_HOME/native"'
    assert succeeds(inside, start, role="holdout")
    assert not gradle.exists()
    assert succeeds(inside, start)
    assert (gradle / "native").is_dir()

    (gradle / "gradle.properties").write_text("")
    assert not succeeds(inside, f"echo x >> {gradle}/gradle.properties")
    assert succeeds(inside, f"mkdir {gradle}/init.d")
    assert not (gradle / "init.d").exists()


@needs_bubblewrap
@pytest.mark.parametrize("role", ["check", "holdout"])
def test_a_device_can_be_allowed(inside, role):
    assert succeeds(inside, "head -c1 /dev/zero", role, writable=("/dev/zero",))


@needs_bubblewrap
def test_a_worktrees_git_can_write_the_lfs_store_and_nothing_else_of_the_repository(project):
    (project.root / ".git" / "lfs").mkdir()
    agent = f"mkdir .git/lfs/tmp && ! touch {project.root}/.git/new && touch done"
    ran = project.loop("--sandbox", "--worktree", "--agent-cmd", agent, "--max", "1", "--json")
    assert ran.ending == (0, "verified", 1), ran


@needs_bubblewrap
def test_a_refused_write_of_the_setup_names_its_cure(project):
    (project.home / "store").mkdir()
    setup = f"node -e \"fs.symlinkSync('x', '{project.home}/store/link')\""
    ran = project.loop("--sandbox", "--worktree", "--agent-cmd", "true", "--setup", setup)
    assert f"--writable {project.home}/store" in ran.err


def test_the_profile_for_macos_has_what_claude_code_needs_and_hides_sockets_in_tmp(inside, monkeypatch):
    keychains = inside.write("../home/Library/Keychains/login", "").resolve().parent
    temporary = inside.write("../T/file", "").resolve().parent
    socket = inside.write("../agent.sock", "").resolve()
    monkeypatch.setenv("SSH_AUTH_SOCK", str(socket))
    monkeypatch.setattr(default_paths, "apples_temporary_folders", lambda: [temporary])
    checkout = confinement.checkout_for(Settings(sandbox=True, agent="claude"), inside.root)
    checkout.policy_for(Command([], 1, role="agent"))  # loads the adapters, which must not take this for a Mac
    monkeypatch.setattr(sys, "platform", "darwin")
    agents, checks = (checkout.policy_for(Command([], 1, role=role)) for role in ("agent", "check"))

    profile = seatbelt.profile(agents, Path("/own"))
    assert f'(allow file-write* (subpath "{keychains}"))' in profile
    assert str(keychains) not in seatbelt.profile(checks, Path("/own"))
    assert f'(allow file-write* (subpath "{temporary}"))' in profile
    assert f'(deny network-outbound (remote unix-socket (subpath "{socket}")))' in profile
    variables = agents.environment(Path("/own"))
    assert (variables["CLAUDE_CODE_TMPDIR"], variables["TMPPREFIX"]) == ("/own", "/own/zsh")


@needs_bubblewrap
def test_the_script_that_on_stop_will_run_unconfined_is_read_only(inside):
    for name in ("notify.sh", "notes.log"):
        inside.write(name, "")
    on_stop = "sh notify.sh | tee notes.log"
    assert not succeeds(inside, "echo x >> notify.sh", "agent", on_stop=on_stop)
    assert succeeds(inside, "echo x >> notes.log", "agent", on_stop=on_stop)
