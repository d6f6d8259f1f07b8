import json
import shutil
import sys
from pathlib import Path

import pytest

from tests.support import AGENT_BIN, LOOP, ROOT, pid_in


@pytest.fixture
def bare(project):
    """With no agent on PATH."""
    tools = project.base / "tools"
    tools.mkdir()
    for name in ("git", "sh", "cat", "touch", "rm", "sleep", "grep", "od", "tr"):
        (tools / name).symlink_to(shutil.which(name))
    project.env["PATH"] = f"{tools}:{Path(sys.executable).parent}"
    return project


def examine(project, *args, agent=("--agent-cmd", "true")):
    ran = project.loop("doctor", "--json", *agent, *args)
    found = ran.json["findings"]
    assert all(finding["cure"] for finding in found if finding["level"] != "ok"), found
    assert ran.code == int(not ran.json["ok"])
    return ran.code, "\n".join("{level} {topic}: {text} -> {cure}".format(**finding) for finding in found)


def test_the_real_agents_are_the_tested_versions(project):
    project.model("omp", [{"text": "unused"}])
    server = project.model("pi", [{"text": "unused"}])
    assert project.loop("install", "claude").code == 0
    code, said = examine(project, agent=())
    pinned = json.loads((ROOT / "tests/real_agents/package.json").read_text())["dependencies"]
    packages = {"pi": "@earendil-works/pi-coding-agent", "omp": "@oh-my-pi/pi-coding-agent"}
    packages |= {"claude": "@anthropic-ai/claude-code", "codex": "@openai/codex", "opencode": "opencode-ai"}
    for name, package in packages.items():
        assert (AGENT_BIN / name).exists()
        assert f"ok {name}: {pinned[package]} ->" in said
    assert "ok claude: the gate is installed" in said
    assert "loop install codex" in said
    assert (code, server.requests) == (0, [])


def test_a_sound_set_up(bare):
    bare.write("tests/test_a.py", "")
    bare.write("db/schema.sql", "")
    code, said = examine(bare, "--protect", "db/", "--protect", "tpyo/")
    assert code == 0
    assert "the same answer twice: red (exit 1: FAIL: done is missing)" in said
    assert "frozen: db/schema.sql, verificar.sh" in said
    assert "watched: tests/test_a.py" in said
    assert "WARN guards: protect tpyo/ matches no file" in said
    assert "note pi: not on PATH" in said
    assert bare.loop("status").code == 2


def test_with_no_agent_and_no_key_every_way_out_is_named(bare):
    code, said = examine(bare, agent=())
    assert code == 1
    assert all(way in said for way in ("npm install", "--model", "--agent-cmd"))


def test_outside_git(bare):
    shutil.rmtree(bare.root / ".git")
    bare.write("test_a.py", "")
    code, said = examine(bare)
    assert code == 0
    assert "is no git repository" in said
    assert "watched: test_a.py" in said


@pytest.mark.parametrize(
    ("script", "code", "expected"),
    [
        ("#!/bin/sh\r\nexit 0\r\n", 1, "CRLF"),
        ("#!/bin/sh\n[ -f seen ] && exit 0\ntouch seen; exit 1\n", 1, "FAIL check: two answers"),
        ("#!/bin/sh\nexec sleep 600\n", 1, "FAIL check: timed out"),
        ("#!/bin/sh\nnosuchtool || exit 1\n", 0, "looks like a missing program"),
        ("#!/bin/sh\necho x >>log; cat log; exit 1\n", 0, "different output"),
        ("#!/bin/sh\ntouch out.xml\n", 0, "it writes out.xml"),
        ("#!/bin/sh\necho '3 passed in 0.1s'\n", 0, "3 tests ran (pytest)"),
    ],
)
def test_faults_of_the_check(bare, script, code, expected):
    bare.write("verificar.sh", script)
    found, said = examine(bare, *["--check-timeout", "0.2s"] * ("sleep" in script))
    assert found == code, said
    assert expected in said, said


def test_bad_settings_do_not_hide_the_rest(bare):
    bare.write("loop.toml", "mxa = 3\n")
    code, said = examine(bare)
    assert code == 1
    assert "Did you mean max?" in said
    assert "note codex: not on PATH" in said


@pytest.mark.parametrize(
    ("body", "code", "expected"),
    [
        ("echo 0.86.9", 0, "the gate needs 0.87.0"),
        ("echo 'node 20.1.0 is too old'; exit 1", 1, "FAIL pi: `pi --version`"),
    ],
)
def test_an_old_or_broken_agent(bare, body, code, expected):
    bare.write("../tools/pi", f"#!/bin/sh\n{body}\n")
    found, said = examine(bare, agent=())
    assert found == code
    assert expected in said


def test_the_holdout_is_located_but_never_shown(bare):
    path = Path(examine(bare)[1].rpartition("write its command in ")[2])
    path.parent.mkdir(parents=True)
    path.write_text(f"sh {bare.base}/hidden-order.sh")
    code, said = examine(bare)
    assert code == 1
    assert str(path) in said
    assert "hidden-order" not in said
    bare.write("../hidden-order.sh", "exit 0")
    code, said = examine(bare)
    assert code == 0
    assert str(path) in said
    assert "hidden-order" not in said


def test_the_check_is_not_run_under_a_live_run(bare):
    bare.start(LOOP, *bare.scripted(f"echo $$ >{bare.base}/pid; exec sleep 600"))
    pid_in(bare.base / "pid")
    assert "WARN check: not tried" in examine(bare, "--until", "touch ran")[1]
    assert not (bare.root / "ran").exists()
