import json
import shutil

import pytest

from tests.entries import rounds, status
from tests.support import AGENT_BIN, ROOT
from untilgreen.hooks import install

THEIRS = {"model": "é", "hooks": {"Stop": [{"hooks": [{"type": "command", "command": "say done"}]}]}}


@pytest.mark.parametrize(("name", "file"), [("claude", ".claude/settings.json"), ("codex", ".codex/hooks.json")])
def test_it_merges_repeats_and_removes_without_losing_anything(project, name, file):
    real = project.base / "dotfiles.json"
    real.write_text("\ufeff" + json.dumps(THEIRS, indent=1).replace("\n", "\r\n"))
    real.chmod(0o600)
    settings = project.home / file
    settings.parent.mkdir()
    settings.symlink_to(real)
    first = project.loop("install", name)
    once = settings.read_text()
    assert project.loop("install", name).code == first.code == 0
    assert settings.read_text() == once
    assert len(json.loads(once)["hooks"]["Stop"]) == 2
    assert ("/hooks" in first.out.splitlines()[1]) == (name == "codex")
    assert project.loop("install", name, "--remove").code == 0
    assert json.loads(settings.read_text()) == THEIRS
    assert settings.is_symlink()
    assert real.stat().st_mode & 0o777 == 0o600


def test_settings_that_cannot_be_read_are_left_alone(project):
    settings = project.write(".claude/settings.local.json", '{"hooks": // mine\n}')
    ran = project.loop("install", "claude", "--project")
    assert ran.code == 2
    assert "left as it is" in ran.err
    assert "// mine" in settings.read_text()


def test_a_host_that_is_too_old_is_a_clear_error(project):
    project.write("old/pi", "#!/bin/sh\necho 0.74.2\n")
    ran = project.loop("install", "pi", env={"PATH": f"{project.root / 'old'}:{project.env['PATH']}"})
    assert ran.code == 2
    assert "Upgrade it to 0.87.0" in ran.err


@pytest.mark.parametrize("command", [["pi", "install", ROOT], ["omp", "plugin", "link", ROOT]])
def test_the_hosts_own_installer_needs_no_further_step(project, command, monkeypatch):
    name = command[0]
    project.model(name, rounds("touch a", "touch done"))
    monkeypatch.setattr("os.environ", project.env)
    assert not install.installations(name, project.root)
    assert project.run(*command).code == 0
    assert install.installations(name, project.root)
    ran = project.run(name, "-p", "--until", "./verificar.sh", stdin="make the file")
    assert (ran.code, status(project)["outcome"], status(project)["rounds"]) == (0, "verified", 2), ran


def test_an_installed_extension_works_and_can_be_removed(project):
    project.model("omp", rounds("touch done"))
    project.env["PI_CODING_AGENT_DIR"] = str(project.home / ".omp/agent")  # so each host loads the other's file too
    assert project.loop("install", "pi").code == 0
    assert project.loop("install", "omp").code == project.loop("install", "omp").code == 0
    assert "verified" in project.run("omp", "-p", stdin="/goal make the file").err
    assert project.records("started")[0]["entry"] == "omp"
    assert "No loop or goal here yet" in project.run("pi", "-p", "/loop status", env={"PI_OFFLINE": "1"}).err
    assert project.loop("install", "omp", "--remove").code == project.loop("install", "pi", "--remove").code == 0
    assert not list(project.home.glob(".omp/agent/extensions/*"))


def test_pi_is_found_to_have_the_gate_twice(project):
    project.loop("install", "pi")
    project.loop("install", "pi", "--project")
    (alone := project.base / "bin").mkdir()
    for program in ("pi", "node"):
        (alone / program).symlink_to(AGENT_BIN / program)
    assert "pi will not load the gate twice" in project.loop("doctor", env={"PATH": f"{alone}:/usr/bin:/bin"}).text


@pytest.fixture
def synced(project):
    """A copy of the checkout whose launcher has lost its run bit."""
    copy = project.base / "synced"
    for folder in ("bin", "src", "hooks", "extensions"):
        shutil.copytree(ROOT / folder, copy / folder, symlinks=True)
    (copy / "bin/loop").chmod(0o644)
    return copy


def test_the_hooks_need_no_run_bit_on_the_launcher(project, synced):
    assert project.run("sh", synced / "bin/loop", "install", "claude", "--until", "./verificar.sh").code == 0
    installed, plugin = project.root / ".claude/settings.local.json", synced / "hooks/hooks.json"
    for entries, kind in ((installed, "UserPromptSubmit"), (plugin, "Stop")):
        command = json.loads(entries.read_text())["hooks"][kind][0]["hooks"][0]["command"]
        sent = {"hook_event_name": kind, "session_id": "one", "cwd": str(project.root), "prompt": "Make the file."}
        ran = project.run("sh", "-c", command, stdin=json.dumps(sent), env={"CLAUDE_PLUGIN_ROOT": str(synced)})
        assert "done is missing" in ran.out, ran


def test_an_extension_needs_no_run_bit_on_the_launcher(project, synced):
    project.model("pi", rounds("touch done"))
    assert project.run("sh", synced / "bin/loop", "install", "pi").code == 0
    assert project.run("pi", "-p", "--until", "./verificar.sh", stdin="make the file").code == 0
