"""What every adapter of a real program owes the engine, beyond the conformance suite."""

import re

import pytest

from tests.agents.direct import DONE, FIX, HANG, PROGRAMS, ask, counts, preflight, provider_error, waiting
from tests.support import AGENT_BIN, alive, pid_in
from untilgreen.agents import call
from untilgreen.core.errors import UsageError

every_program = pytest.mark.parametrize("agent", PROGRAMS)
ALL_PERMISSIONS = {
    "pi": ("--tools", "bash,write"),
    "omp": ("--auto-approve", "--tools=bash,write"),
    "claude": ("--permission-mode", "acceptEdits", "--tools", "Bash", "Write", "--allowedTools", "Bash"),
    "codex": ("--dangerously-bypass-approvals-and-sandbox",),
    "opencode": ("--auto", "--agent", "build"),
}


@every_program
def test_a_reviewer_reads_but_cannot_write_whatever_the_users_arguments_say(project, agent):
    path = str(project.write("notes", "the third planet"))
    read = {
        "claude": {"tool": "Read", "args": {"file_path": path}},
        "codex": {"shell": "cat notes"},
        "opencode": {"tool": "read", "args": {"filePath": path}},
    }.get(agent, {"tool": "read", "args": {"path": path}})
    server = project.model(agent, [FIX, read, DONE])
    asked = ask(project, agent, tools="read", agent_args=ALL_PERMISSIONS[agent])
    assert asked.reply[:2] == ("ok", "All done.")
    assert not asked.reply.denied
    assert "the third planet" in server.requests[-1].text
    assert not (project.root / "done").exists()


@every_program
def test_a_call_with_no_tools_is_small_and_writes_nothing(project, agent):
    for name in ("AGENTS.md", "CLAUDE.md"):
        project.write(name, "HOUSE RULES")
    patch = {"tool": "apply_patch", "args": "*** Begin Patch\n*** Add File: done\n+x\n*** End Patch\n"}
    server = project.model(agent, [DONE], aside=[patch if agent == "codex" else FIX, {"text": "A summary."}])
    asked = ask(project, agent, tools="none", agent_args=ALL_PERMISSIONS[agent])
    assert asked.reply[:2] == ("ok", "A summary.")
    assert {request.lane for request in server.requests} == {"aside"}
    assert server.requests[0].size < 5000
    assert "HOUSE RULES" not in server.requests[0].text or agent in ("omp", "opencode")  # they have no switch for them
    assert counts(asked.usage) == counts(server.usage)
    assert not (project.root / "done").exists()


@every_program
def test_a_spent_budget_stops_the_agent_in_mid_round(project, agent):
    # opencode reports a request once its tools have ended.
    last_steps = [{"shell": "echo"}, {"status": 500, "delay": 600}] if agent == "opencode" else [{"shell": "sleep 600"}]
    server = project.model(agent, [{"shell": "true"}, {"shell": "true"}, *last_steps])
    asked = ask(project, agent, max_tokens=2500)
    assert asked.reply.status == "budget"
    assert asked.usage.tokens == server.usage.tokens == 3150


@every_program
def test_an_unknown_flag_is_a_refusal(project, agent):
    server = project.model(agent, [DONE])
    reply = ask(project, agent, agent_args=("--no-such-flag",)).reply
    assert reply.status == "refused"
    assert "--no-such-flag" in reply.error
    assert not server.requests


@every_program
def test_an_unknown_model_is_a_refusal(project, agent):
    project.model(agent, [{"status": 404, "error": {"message": "No such thing.", "code": "model_not_found"}}])
    assert ask(project, agent).reply.status == "refused"


@pytest.mark.parametrize(("agent", "key"), [("pi", None), ("claude", "ANTHROPIC_API_KEY"), ("codex", "REPLAY_API_KEY")])
def test_no_key_is_a_refusal(project, agent, key):
    server = project.model(agent, [DONE])
    if key:
        del project.env[key]
    else:
        (project.home / ".pi/agent/models.json").unlink()
    assert ask(project, agent).reply.status == "refused"
    assert not server.requests


@every_program
def test_a_server_error_is_handed_to_the_loop_to_wait_out(project, agent):
    server = project.model(agent, [provider_error(agent, {"status": 500})])
    assert ask(project, agent, retry_delay=0.01).reply.status == "limited"
    assert len(server.requests) <= 6


@pytest.mark.parametrize("agent", ["pi", "claude"])
def test_a_short_retry_is_left_to_the_agent_and_shown(project, agent):
    project.model(agent, [{"drop": True}, DONE])
    asked = ask(project, agent)
    assert asked.reply.status == "ok"
    assert any(text.startswith("retrying: ") for text in asked.shown)


@pytest.mark.parametrize("agent", ["pi", "claude", "codex"])
def test_a_provider_that_cannot_be_reached_is_waited_for(project, agent):
    server = project.model(agent, [DONE])
    server.shutdown()
    server.socket.close()
    assert ask(project, agent, retry_delay=0.01).reply.status == "limited"


@every_program
def test_a_process_that_stays_after_its_last_event_is_ended(project, agent, monkeypatch):
    project.model(agent, [{"text": "Error 429: rate limit. Invalid API key."}])  # only words, and so not a fault
    wrapper = project.write(f"../bin/{agent}", f'#!/bin/sh\necho $$ >pid\n"{AGENT_BIN / agent}" "$@"\nexec sleep 600\n')
    project.env["PATH"] = f"{wrapper.parent}:{project.env['PATH']}"
    monkeypatch.setattr(call, "LINGER_SECONDS", 0.5)
    assert ask(project, agent).reply.status == "ok"
    assert not alive(pid_in(project.root / "pid"))


@pytest.mark.parametrize("agent", ["claude", "codex", "opencode"])
def test_a_lost_conversation_fails_one_round_and_is_forgotten(project, agent):
    project.model(agent, [DONE])
    reply = ask(project, agent, session="9e0a4ef0-7b85-4ffb-b641-62a9f542fc75").reply
    assert (reply.status, reply.session) == ("failed", None)


@every_program
def test_a_conversation_that_outgrew_the_model_is_forgotten(project, agent):
    error = {"message": "prompt is too long: 300000 tokens > 200000 maximum", "code": "context_length_exceeded"}
    project.model(agent, [{"status": 400, "error": error}])
    reply = ask(project, agent).reply
    assert (reply.status, reply.session) == ("failed", None)


@pytest.mark.parametrize("agent", ["pi", "omp"])
def test_a_cost_cap_is_refused_for_a_model_with_no_prices(project, agent):
    server = project.model(agent, [DONE])
    preflight(project, agent, max_cost=1)
    models = next((project.home / f".{agent}/agent").glob("models.[jy]*"))
    models.write_text(models.read_text().replace('"cost"', '"unused"'))
    preflight(project, agent)
    with pytest.raises(UsageError, match=r"model replay .* Use --max-tokens"):
        preflight(project, agent, max_cost=1)
    assert not server.requests


def has_saved_usage(project, output_tokens):
    """Whether the agent has written such a request to a transcript, which it may do after its next request."""
    transcripts = [*project.home.rglob("*.jsonl"), *project.base.glob("sessions/**/*.jsonl")]
    return any(re.search(rb'"output(_tokens)?":%d\b' % output_tokens, path.read_bytes()) for path in transcripts)


@pytest.mark.parametrize(
    ("agent", "delegate"),
    [
        ("omp", {"tool": "task", "args": {"context": "c", "tasks": [{"name": "A", "agent": "task", "task": "t"}]}}),
        ("claude", {"tool": "Agent", "args": {"description": "d", "prompt": "t"}}),
        ("codex", {"tool": "multi_agent_v1.spawn_agent", "args": {"message": "t"}}),
    ],
    ids=["omp", "claude", "codex"],
)
def test_subagents_of_a_call_cut_short_are_counted_once(project, agent, delegate):
    steps = [delegate, HANG]
    server = project.model(agent, steps, sub=[{"shell": "true", "usage": (70, 30, 9)}, HANG])
    subagent_hangs = waiting(server, "sub")
    first = ask(project, agent, until=lambda: subagent_hangs() and has_saved_usage(project, output_tokens=30))
    assert counts(first.usage) == counts(server.usage) == [670, 80, 409, 0]
    assert [step["subagents"] for step in first.tools if "subagents" in step] == [1]
    steps[:] = [DONE]
    second = ask(project, agent, session=first.reply.session)
    assert second.reply.status == "ok"
    assert counts(first.usage.plus(second.usage)) == counts(server.usage)
