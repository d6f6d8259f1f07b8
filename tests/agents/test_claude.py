import json
import time
from contextlib import closing

import pytest

from tests.agents.direct import DONE, FIX, ask, counts, new_call
from untilgreen.agents.claude import Events
from untilgreen.agents.claude_usage import transcript_usage

DELEGATE = {"text": "Delegating.", "tool": "Agent", "args": {"description": "d", "prompt": "Do it."}}


def test_a_background_subagent_is_waited_for_and_counted_by_the_driver_and_from_the_transcript(project, inside):
    sub = [{**FIX, "delay": 0.5, "usage": (7, 70, 700, 17)}, DONE]
    server = project.model("claude", [DELEGATE, DONE], sub=sub)
    first = ask(project, "claude")
    assert (project.root / "done").exists()
    assert counts(first.usage) == counts(server.usage)
    assert not first.usage.partial
    assert [(step["name"], step.get("subagents")) for step in first.tools] == [("Agent", 1), ("Bash", None)]
    [transcript] = project.home.glob(f".claude/projects/*/{first.reply.session}.jsonl")
    stated = [line for line in map(json.loads, transcript.read_bytes().splitlines()) if line["type"] == "cost-state"]
    assert first.usage.cost == pytest.approx(stated[-1]["totalCostUSD"])

    usage, offset, model = transcript_usage(transcript, 0)
    assert (counts(usage), offset, model) == (counts(server.usage), transcript.stat().st_size, "claude-sonnet-4-6")
    second = ask(project, "claude", session=first.reply.session)
    assert counts(transcript_usage(transcript, offset)[0]) == counts(second.usage) == [600, 50, 400, 0]

    whole = transcript.read_bytes()
    for cut in [at + shift for at, byte in enumerate(whole) if byte == 10 for shift in (1, 20)]:
        transcript.write_bytes(whole[:cut])  # wherever a reading falls, even inside a line, nothing counts twice
        early, offset, _ = transcript_usage(transcript, 0)
        transcript.write_bytes(whole)
        assert counts(early.plus(transcript_usage(transcript, offset)[0])) == counts(server.usage)


def test_a_model_missing_from_the_price_list_gets_claude_codes_guess_as_an_estimate(project):
    server = project.model("claude", [FIX, DONE])
    usage = ask(project, "claude", model="house-model").usage
    assert server.requests[0].body["model"] == "house-model"
    assert counts(usage) == counts(server.usage)
    assert usage.cost
    assert usage.estimated
    assert not usage.partial


def test_the_flag_named_for_a_denial_cures_it(project):
    write = {"tool": "Write", "args": {"file_path": str(project.root / "done"), "content": ""}}
    project.model("claude", [write, DONE, write, DONE])
    strict = ("--permission-mode", "dontAsk")
    reply = ask(project, "claude", agent_args=strict).reply
    assert reply.status == "ok"
    assert not (project.root / "done").exists()
    cure = reply.denied.partition("Add: -- ")[2].split()
    assert not ask(project, "claude", agent_args=(*strict, *cure)).reply.denied
    assert (project.root / "done").exists()


def test_from_a_package_it_edits_the_whole_repository_and_nothing_beyond(project):
    project.write("package/file", "")
    paths = [project.root / "sibling", project.base / "outside"]
    writes = [{"tool": "Write", "args": {"file_path": str(path), "content": ""}} for path in paths]
    project.model("claude", [*writes, {"shell": "python -c \"open('ran', 'w')\""}, DONE])
    ask(project, "claude", cwd="package", agent_args=("--allowedTools", "WebSearch"))
    assert [path.exists() for path in paths] == [True, False]
    assert (project.root / "package/ran").exists()


def test_a_subscriptions_limit_gives_its_reset(project):
    reset = int(time.time()) + 7200
    limit = {"status": "rejected", "reset": reset, "representative-claim": "five_hour"}
    headers = {f"anthropic-ratelimit-unified-{name}": value for name, value in limit.items()}
    project.model("claude", [{"status": 429, "headers": headers}])
    project.env["CLAUDE_CODE_OAUTH_TOKEN"] = project.env.pop("ANTHROPIC_API_KEY")
    reply = ask(project, "claude").reply
    assert (reply.status, reply.retry_at) == ("limited", reset)


def test_a_bad_key_is_not_retried_for_minutes_whatever_the_users_settings_say(project):
    server = project.model("claude", [{"status": 401}])
    project.env["CLAUDE_CODE_MAX_RETRIES"] = "10"
    assert ask(project, "claude").reply.status == "refused"
    assert len(server.requests) <= 4


def test_writes_to_the_hours_cache_cost_more_in_the_driver_and_from_the_transcript(empty_project, inside):
    usage = {"cache_creation_input_tokens": 3000, "cache_creation": {"ephemeral_1h_input_tokens": 2000}}
    message = {"id": "m1", "model": "claude-sonnet-4-6", "usage": usage}
    cost = pytest.approx((1000 * 3.75 + 2000 * 6) / 1e6)
    call, meter = new_call(empty_project)
    with closing(call):
        events = Events(call)
        for event in ({"type": "message_start", "message": message}, {"type": "message_delta", "usage": {}}) * 2:
            events.feed({"type": "stream_event", "event": event})
    assert meter.usage.cost == cost

    first, second = (
        json.dumps({"type": "assistant", "message": message | {"id": name}}) + "\n" for name in ("m1", "m2")
    )
    transcript = empty_project.write("transcript.jsonl", first * 2 + second * 2)
    assert transcript_usage(transcript, len(first))[0].cost == cost  # the first was counted by an earlier reading


def test_a_subscriber_is_told_once_a_run_that_the_key_is_billed(project):
    project.model("claude", [DONE])
    project.env["CLAUDE_CODE_OAUTH_TOKEN"] = "made-up-token"
    told = [text for _ in range(2) for text in ask(project, "claude").shown if "ANTHROPIC_API_KEY" in text]
    assert len(told) == 1
    assert "subscription" in told[0]


@pytest.mark.parametrize(
    ("source", "file", "content", "told"),
    [
        ("ANTHROPIC_API_KEY", ".claude.json", '{"oauthAccount": {}}', True),
        ("ANTHROPIC_API_KEY", ".claude/.credentials.json", "{}", True),
        ("ANTHROPIC_API_KEY", ".claude.json", "{}", False),
        ("none", ".claude.json", '{"oauthAccount": {}}', False),
    ],
)
def test_it_takes_both_a_key_and_a_login_to_be_told(empty_project, source, file, content, told):
    (empty_project.home / ".claude").mkdir()
    (empty_project.home / file).write_text(content)
    call, meter = new_call(empty_project)
    with closing(call):
        Events(call).feed({"type": "system", "subtype": "init", "session_id": "s", "apiKeySource": source})
    assert bool(meter.shown) == told
