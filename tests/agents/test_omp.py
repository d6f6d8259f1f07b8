import time

import pytest

from tests.agents.direct import DONE, FIX, ask, counts
from untilgreen.agents.omp import SessionUsage


def delegate(*names):
    tasks = [{"name": name, "agent": "task", "task": f"JOB-{name}"} for name in names]
    return {"tool": "task", "args": {"context": "shared", "tasks": tasks}}


def subagent(request):
    """A hands its job on to N, which does it late."""
    if request.messages[-1][0] == "tool" or "JOB-B" in request.text:
        return {"tool": "yield", "args": {"data": "done"}, "usage": (11, 3, 0)}
    return delegate("N") if "JOB-A" in request.text else {**FIX, "delay": 0.5}


def test_subagents_are_waited_for_and_counted_at_every_depth(project):
    server = project.model("omp", [delegate("A", "B"), DONE], sub=subagent)
    config = project.home / ".omp/agent/config.yml"
    before = config.read_bytes()
    (project.base / "sessions").mkdir()
    session = project.base / "sessions/chat.jsonl"
    files = SessionUsage(session)
    asked = ask(project, "omp", session=str(session))
    assert (project.root / "done").exists()
    assert (session.with_suffix("") / "A/A.N.jsonl").exists()
    assert counts(asked.usage) == counts(server.usage)
    tokens = server.usage
    assert asked.usage.cost == pytest.approx((tokens.input * 3 + tokens.output * 15 + tokens.cache_read * 0.3) / 1e6)
    assert [(step["name"], step["subagents"]) for step in asked.tools] == [("task", 2)]
    assert config.read_bytes() == before
    assert files.subagents().tokens == tokens.tokens - 2 * 1050
    assert files.subagents().tokens is None
    assert SessionUsage(session).subagents().tokens is None


def test_a_long_command_is_waited_for_whatever_the_users_settings_say(project):
    project.model("omp", [{"shell": "sleep 2; touch done"}, DONE])
    project.write(".omp/config.yml", "bash: {autoBackground: {thresholdMs: 50}}\ntools: {approvalMode: always-ask}\n")
    assert ask(project, "omp").reply.status == "ok"
    assert (project.root / "done").exists()


@pytest.mark.parametrize("api", ["openai-completions", "anthropic-messages"])
def test_a_stated_delay_is_handed_to_the_loop_and_not_slept_unseen(project, api):
    server = project.model("omp", [{"status": 429, "headers": {"Retry-After": 50}}])
    models = project.home / ".omp/agent/models.yml"
    models.write_text(models.read_text().replace("openai-completions", api))
    reply = ask(project, "omp").reply
    assert reply.status == "limited"
    assert len(server.requests) <= 2
    assert server.requests[0].arrived + 50 <= reply.retry_at <= time.time() + 50
