"""The sandbox is asked for, and then it is certain. None of these tests needs one that works."""

import shutil
from pathlib import Path

import pytest

from tests.flows import building
from tests.hooks.events import UNTIL, event
from tests.support import CHECK, ROOT
from untilgreen.core import UsageError
from untilgreen.engine import Context, config, confinement
from untilgreen.engine.entries import driver
from untilgreen.system.sandbox import bubblewrap, seatbelt
from untilgreen.system.sandbox.policy import Access, Policy

on_linux = pytest.mark.skipif(not Path("/proc/self").exists(), reason="bubblewrap is for Linux")
AGENT = {"agent_cmd": "touch done", "sandbox": True}


@pytest.fixture
def here(inside):
    inside.write("verificar.sh", CHECK)
    return inside


def start(project, **given):
    return driver.start(config.plan(project.root, given), Context())


@on_linux
@pytest.mark.parametrize(
    ("said", "cures"),
    [
        (None, ["apt install bubblewrap"]),
        ("bwrap: setting up uid map: Permission denied", ["uid map", "AppArmor", "seccomp"]),
        ("bwrap: No permissions to create new namespace", ["seccomp=unconfined", "apparmor_parser -r"]),
        ("bwrap: Cannot mount proc on /newroot/proc: Operation not permitted", ["/proc of its own", "systempaths"]),
    ],
)
def test_a_sandbox_that_cannot_start_is_refused_with_its_cure(here, monkeypatch, said, cures):
    program = said and str(here.write("../bwrap", f"#!/bin/sh\necho '{said}' >&2; exit 1\n"))
    monkeypatch.setattr(bubblewrap, "_program", lambda policy: program)
    with pytest.raises(UsageError) as refusal:
        start(here, **AGENT)
    assert all(cure in str(refusal.value) for cure in cures)
    assert not list(here.state.glob("runs/*"))
    *_, (level, _, cause, cure) = confinement.diagnosis(config.plan(here.root).settings, here.root)
    assert (level, f"{cause}. {cure}") == ("note", str(refusal.value))


@on_linux
def test_a_sandbox_that_fails_later_is_not_the_green_of_a_while(here, monkeypatch):
    programs = iter([shutil.which("true"), str(here.write("../bwrap", "#!/bin/sh\necho 'bwrap: no' >&2; exit 1\n"))])
    monkeypatch.setattr(bubblewrap, "_program", lambda policy: next(programs))
    state = driver.drive(start(here, **AGENT, **{"while": ("true",)}))
    assert (state.ending.exit_code, state.ending.outcome) == (2, "usage_error")


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"hide": ("x",)}, "Add --sandbox"),
        ({**AGENT, "writable": ("missing",)}, "missing, which does not exist"),
        ({**AGENT, "hide": ("..",)}, "holds the work"),
        ({**AGENT, "junit": "../report.xml"}, "cannot write .*report.xml"),
        ({**AGENT, "confirm": True}, "--confirm"),
    ],
)
def test_options_that_cannot_hold_are_refused(here, given, words):
    with pytest.raises(UsageError, match=words):
        start(here, **given)


def test_paths_of_loop_toml_start_from_its_folder_and_those_of_flags_from_here(here):
    here.write("loop.toml", "sandbox = true\nhide = ['secret', '~/.gitconfig']\n")
    plan = config.plan(here.write("sub/file", "").parent, {"hide": ("file",), "until": ("true",)})
    assert plan.settings.hide == (f"{here.root}/secret", f"{here.home}/.gitconfig", f"{here.root}/sub/file")
    assert plan.warnings == (f"warning: --hide names {here.root}/secret, which does not exist",)


def test_a_holdout_with_no_sandbox_is_said_to_be_only_out_of_sight(here):
    driver.drive(start(here, agent_cmd="true", max=2, holdout="true"))
    assert sum("only out of" in note["text"] for note in here.records("note")) == 1


def test_where_we_do_not_start_the_agent_it_is_refused(project):
    project.write("loop.toml", "sandbox = true\n")
    answer, shell_loop = event(project, "UserPromptSubmit", *UNTIL, prompt="Work."), project.run(ROOT / "loop.sh")
    assert answer["decision"] == "block"
    assert "Use the driver" in answer["reason"]
    assert shell_loop.code == 2
    assert "Use the driver" in shell_loop.err
    assert "Use the driver" in project.loop("install", "claude", "--sandbox").err


def test_a_part_cannot_have_a_sandbox_of_its_own(project):
    ran = building.graph(project, {"one": {"run": "true", "sandbox": False}}, "--sandbox")
    assert ran.code == 2
    assert "node one: sandbox holds for all parts" in ran.text


def test_the_profile_for_macos_says_what_the_policy_does():
    policy = Policy(Path("/copies"))
    policy.rules |= {Path('/w "1"/a/check.sh'): Access.READ, Path('/w "1"'): Access.WRITE}
    policy.rules |= {Path("/state/logs"): Access.READ, Path("/state"): Access.HIDDEN}
    lines = seatbelt.profile(policy, Path("/own")).splitlines()
    assert [line for line in lines if "file-write*" in line and "/dev/" not in line] == [
        '(deny file-write* (subpath "/"))',
        '(deny file-write* (subpath "/state"))',
        r'(allow file-write* (subpath "/w \"1\""))',
        '(deny file-write* (subpath "/state/logs"))',
        r'(deny file-write* (subpath "/w \"1\"/a/check.sh"))',
        '(allow file-write* (subpath "/own"))',
    ]
    hidden, shown = '(deny file-read-data (subpath "/state"))', '(allow file-read-data (subpath "/state/logs"))'
    assert lines.index(hidden) < lines.index(shown)
    assert '(deny network-outbound (remote unix-socket (subpath "/state")))' in lines
    assert r'(deny file-write-unlink (literal "/w \"1\"/a"))' in lines
    assert "(allow signal process-info* (target same-sandbox))" in lines
