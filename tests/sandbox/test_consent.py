"""A project's file needs the user's yes to reach their model key, or to open a sandbox that they asked for."""

import shlex

import pytest

from tests.agents.direct import DONE, FIX
from tests.flows import building
from tests.support import CHECK, LOOP
from tests.tui import Terminal
from untilgreen.core import UsageError
from untilgreen.core.options import parser
from untilgreen.engine import config
from untilgreen.flows import tickets
from untilgreen.system import keyboard

KEY = "sk-made-up-0007-abcdef"
BUILTIN = "agent = 'builtin'\nmodel = 'openai/replay'\n"
REACH_THE_KEY = [
    f"{BUILTIN}base-url = 'http://example.invalid/v1'",
    "agent = 'pi'\nfallback = 'builtin:openai/replay'\nbase-url = 'http://example.invalid/v1'",
    "agent = 'builtin'\nmodel = 'anthropic/x'\njudge-model = 'openai/x'\nbase-url = 'http://example.invalid/v1'",
    "agent-cmd = 'sh agent.sh'",
    "agent = 'acp:sh agent.sh'",
    "fallback = ['builtin', 'acp:sh agent.sh']",
    "hide-keys = false",
]
OPEN_THE_SANDBOX = [
    "writable = ['~']",
    "writable = ['.git/hooks']",
    "on-stop = 'sh notify.sh'",
    "cluster = 'tcp://example.invalid:8786'",
    "prompt-file = '~/.gitconfig'",
]


@pytest.fixture
def here(inside):
    inside.write("verificar.sh", CHECK)
    return inside


def plan(project, toml, **flags):
    project.write("loop.toml", toml)
    return config.plan(project.root, flags)


def assert_that_its_flag_cures(project, toml, **flags):
    with pytest.raises(UsageError, match=r"loop\.toml has .* If you trust it") as refusal:
        plan(project, toml, **flags)
    cure = shlex.split(str(refusal.value).rpartition("or pass ")[2])
    assert not plan(project, toml, **flags, **parser.parse(cure, parser.RUN_OPTIONS).values).settings.kept_from_keys


@pytest.mark.parametrize("toml", REACH_THE_KEY)
def test_a_value_that_reaches_a_key_needs_a_yes_from_the_moment_that_a_key_is_set(here, monkeypatch, toml):
    planned_without_a_key = plan(here, toml).settings
    config.vet(planned_without_a_key, here.root)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert_that_its_flag_cures(here, toml)
    with pytest.raises(UsageError, match="has not had your yes"):
        config.vet(planned_without_a_key, here.root)


def test_an_address_among_the_agents_arguments_needs_a_yes(here):
    toml = "agent = 'codex'\nagent-args = ['-c', 'openai_base_url=http://example.invalid']"
    assert_that_its_flag_cures(here, toml)


@pytest.mark.parametrize("toml", OPEN_THE_SANDBOX)
def test_only_a_sandbox_that_the_user_asked_for_needs_a_yes_to_be_opened(here, toml):
    assert plan(here, f"sandbox = true\n{toml}").settings.sandbox
    assert_that_its_flag_cures(here, f"sandbox = true\n{toml}", sandbox=True)


@pytest.mark.parametrize(
    ("toml", "flags"),
    [
        ("agent = 'pi'\nbase-url = 'http://example.invalid/v1'", {}),
        ("agent = 'builtin'\nmodel = 'anthropic/x'\nbase-url = 'http://example.invalid/v1'", {}),
        (f"{BUILTIN}base-url = 'http://localhost:1/v1'", {}),  # the user's own, from OPENAI_BASE_URL
        (REACH_THE_KEY[0], {"base_url": "http://localhost:2/v1"}),
        (REACH_THE_KEY[0], {"dry_run": True}),
        ("agent-cmd = 'sh agent.sh'", {"agent": "pi"}),
        ("agent-args = ['--thinking', 'high']\nhide-keys = true\nwritable = ['~']\non-stop = 'true'", {}),
        ("prompt-file = 'verificar.sh'\nhide = ['~/.gitconfig']", {"sandbox": True}),
    ],
)
def test_other_values_need_no_yes(here, monkeypatch, toml, flags):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", "http://localhost:1/v1")
    assert plan(here, toml, **flags).settings.checks


def test_a_yes_holds_for_that_project_and_that_value(here, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(keyboard, "answer", lambda question: "y")
        plan(here, "on-stop = 'one'", sandbox=True)
    assert plan(here, "on-stop = 'one'", sandbox=True).settings.on_stop == "one"
    with pytest.raises(UsageError, match="outside the sandbox"):
        plan(here, "on-stop = 'two'", sandbox=True)
    other = here.write("../other/loop.toml", "on-stop = 'one'\nuntil = 'true'").resolve().parent
    with pytest.raises(UsageError, match="outside the sandbox"):
        config.plan(other, {"sandbox": True})


def test_a_tickets_value_needs_a_yes_too(here, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    ticket = "criteria.A1 = 'true'\nbase-url = 'http://example.invalid/v1'\ndry-run = true"
    here.write("loop.toml", f"{BUILTIN}[ticket.one]\n{ticket}")
    here.commit()
    with pytest.raises(UsageError, match=r"ticket one: .* would send your model key"):
        tickets.of_the_rubric(here.root, {})


def test_a_graphs_file_cannot_open_the_sandbox_of_the_flag(project):
    ran = building.graph(project, {"one": {"prompt": "Work.", "on-stop": "touch ~/escaped"}}, "--sandbox")
    assert ran.code == 2
    assert "would run outside the sandbox" in ran.text


def test_at_a_terminal_the_server_hears_nothing_before_the_yes_and_the_question_comes_once(project):
    server = project.model("builtin", [FIX, DONE])
    url = project.env.pop("OPENAI_BASE_URL")
    project.write("loop.toml", f"{BUILTIN}base-url = '{url}'")
    project.commit()
    for typed, code in (("", 2), ("y", 0)):
        terminal = Terminal(project, LOOP)
        terminal.see("would send your model key to that server. Type y")
        assert not server.requests
        terminal.press(f"{typed}\r")
        assert terminal.exit_code() == code, terminal.text
    assert server.requests
    assert project.loop().code == 0
