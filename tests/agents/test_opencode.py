"""What only opencode needs. The conformance suite and test_adapters.py have the rest."""

import json

import pytest

from tests.agents.direct import DONE, FIX, HANG, ask, counts, preflight
from untilgreen.agents import opencode_events
from untilgreen.core import UsageError

DELEGATE = {"tool": "task", "args": {"description": "d", "prompt": "t", "subagent_type": "general"}}


def configure(project, change):
    path = project.home / ".config/opencode/opencode.json"
    config = json.loads(path.read_text())
    change(config)
    path.write_text(json.dumps(config))


def test_subagents_get_permission_and_are_counted_once(project):
    steps = [DELEGATE, DONE]
    server = project.model("opencode", steps, sub=[{**FIX, "usage": (70, 30, 9)}, DONE])
    configure(project, lambda config: config.update(permission={"bash": "ask"}))
    first = ask(project, "opencode")
    assert (project.root / "done").exists()
    assert counts(first.usage) == counts(server.usage) == [1870, 180, 1209, 0]
    assert [step["subagents"] for step in first.tools] == [1]
    second = ask(project, "opencode", session=first.reply.session)
    assert counts(second.usage) == [600, 50, 400, 0]


def test_a_budget_stops_a_subagent_at_work(project):
    project.model("opencode", [DELEGATE], sub=[{"shell": "true"}, HANG])
    asked = ask(project, "opencode", max_tokens=1000)
    assert (asked.reply.status, asked.usage.tokens, asked.usage.partial) == ("budget", 1050, True)


def test_subagents_that_cannot_be_counted_are_not_taken_as_free(project):
    project.model("opencode", [DELEGATE, DONE])
    project.env["OPENCODE_DB"] = ":memory:"
    asked = ask(project, "opencode")
    assert (asked.reply.status, asked.reply.is_uncounted, asked.usage.partial) == ("ok", True, True)


def test_a_long_retry_after_is_handed_to_the_loop(project, monkeypatch):
    server = project.model("opencode", [{"status": 429, "error": "Come back.", "headers": {"retry-after": 7200}}])
    monkeypatch.setattr(opencode_events, "LONGEST_RETRY_SECONDS", 0.1)
    reply = ask(project, "opencode").reply
    assert reply.status == "limited"
    assert "Come back." in reply.error
    assert len(server.requests) == 1


def test_an_overflow_that_opencode_overcomes_is_no_fault(project):
    project.model("opencode", [{"status": 400, "error": "prompt is too long"}, DONE])
    assert ask(project, "opencode").reply[:2] == ("ok", "All done.")


def test_it_works_where_it_is_started_whatever_pwd_says_and_a_denial_is_named(project):
    project.model("opencode", [{"shell": "rm verificar.sh"}, FIX, DONE])
    configure(project, lambda config: config.update(permission={"bash": {"*": "allow", "rm *": "deny"}}))
    project.env["PWD"] = str(project.home)
    assert "opencode was denied bash" in ask(project, "opencode").reply.denied
    assert (project.root / "done").exists()


def test_a_model_that_opencode_does_not_know_is_a_refusal(project):
    project.model("opencode", [DONE])
    reply = ask(project, "opencode", model="replay/missing").reply
    assert reply.status == "refused"
    assert "replay/missing" in reply.error


def test_a_cost_cap_is_refused_for_a_model_with_no_prices(project):
    server = project.model("opencode", [DONE])
    preflight(project, "opencode", max_cost=1, model="replay/replay")
    configure(project, lambda config: config["provider"]["replay"]["models"]["replay"].pop("cost"))
    with pytest.raises(UsageError, match=r"model replay .* Use --max-tokens"):
        preflight(project, "opencode", max_cost=1)
    assert not server.requests
