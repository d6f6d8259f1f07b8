"""The extensions in a host that has lost something that they use."""

import shutil

import pytest

from tests.support import LOOP, ROOT

GREEN, RED = "/until 1 --until ./verificar.sh do it", "/until 1 --until false do it"
FLAG = ("--until", "./verificar.sh")
JOBS_OFF = ["async.enabled=false", "bash.autoBackground.enabled=false"]
REGISTRY = "export const lookup = (id) => ({ override: (settings, value) => settings.override(id, value) });"


def add_module(project, path, code):
    module = project.base / "node_modules" / path
    module.parent.mkdir(parents=True)
    module.write_text(code)


def hosted(project, name, missing, prompt, *flags):
    shutil.copytree(ROOT / "extensions", project.base / "extensions", ignore=shutil.ignore_patterns("tsconfig.json"))
    add_module(project, "@earendil-works/pi-coding-agent/index.js", 'export const VERSION = "99.0.0";')
    add_module(project, "@earendil-works/pi-tui/index.js", "export {};")
    program = shutil.copy(ROOT / "tests/hooks/changed_host.js", project.base)
    env = {"MISSING": missing, "LAUNCHER": str(LOOP)}
    return project.run("bun", "--no-install", program, name, *flags, stdin=prompt, env=env)


@pytest.mark.parametrize("missing", ["api.pi.Settings", "api.pi.settings.override"], ids=["methods", "registry"])
def test_omps_background_jobs_are_turned_off_through_either_settings_interface(project, missing):
    if "override" in missing:
        add_module(project, "@oh-my-pi/pi-coding-agent/config/registry.js", REGISTRY)
    ran = hosted(project, "omp", missing, RED)
    assert (ran.code, ran.out.split()) == (1, JOBS_OFF), ran
    assert "warning" not in ran.err, ran


@pytest.mark.parametrize(
    ("missing", "asking", "code", "warning"),
    [
        ("api.pi.settings.override", [RED], 1, "background jobs could not be turned off"),
        ("api.pi.AgentSession", ["do it", *FLAG], 0, "may exit unchecked after a round's timeout"),
        ("api.pi", [GREEN], 0, "background jobs could not be turned off"),
    ],
)
def test_without_omps_internals_it_warns_and_the_check_still_decides(project, missing, asking, code, warning):
    ran = hosted(project, "omp", missing, *asking)
    assert ran.code == code, ran
    assert warning in ran.err, ran
    assert project.records("stopped")[0]["outcome"] == ("capped" if code else "verified")


@pytest.mark.parametrize("name", ["pi", "omp"])
@pytest.mark.parametrize(
    ("missing", "asking", "said"),
    [
        ("api.on", [GREEN], "api.on"),
        ("api.registerCommand", [GREEN], "registerCommand"),
        ("api.registerFlag", ["do it", *FLAG], "registerFlag"),
        ("api.on api.registerCommand", [GREEN], "registerCommand"),
        ("api.getFlag", ["do it", *FLAG], "getFlag"),
        ("ctx.sessionManager.getEntries", ["do it", *FLAG], "getEntries"),
        ("ctx.isIdle", [GREEN], "isIdle"),
        ("events.session_start events.before_agent_start", ["do it", *FLAG], "no verdict was reached"),
    ],
)
def test_a_gate_that_cannot_start_is_exit_70_and_says_why(project, name, missing, asking, said):
    ran = hosted(project, name, missing, *asking)
    assert ran.code == 70, ran
    assert any("NOT checked" in line and said in line for line in ran.err.splitlines()), ran


@pytest.mark.parametrize(("name", "missing"), [("pi", "api.sendUserMessage"), ("omp", "api.appendEntry")])
def test_a_fault_in_mid_run_ends_the_run(project, name, missing):
    ran = hosted(project, name, missing, GREEN)
    (stopped,) = project.records("stopped")
    assert (ran.code, stopped["outcome"]) == (70, "internal_error"), ran
    assert missing in stopped["reason"], ran


def test_a_host_that_was_asked_for_no_gate_keeps_its_exit_code(project):
    assert hosted(project, "omp", "api.registerCommand", "do it").code == 0
    assert (project.root / "done").exists()


def test_a_subagent_that_omp_names_as_one_starts_no_run_of_its_own(project):
    ran = hosted(project, "omp", "", "delegate it", *FLAG)
    assert ran.code == 0, ran
    assert len(list(project.state.glob("runs/*/journal.jsonl"))) == 1, ran
