import json
import os
import time
from contextlib import closing

import pytest

from tests.agents.direct import DONE, FIX, ask, counts, new_call, preflight
from untilgreen.agents.codex import Events
from untilgreen.agents.codex_rollouts import transcript_usage
from untilgreen.core.errors import UsageError

PATCH = {"tool": "apply_patch", "args": "*** Begin Patch\n*** Add File: done\n+x\n*** End Patch\n"}
SCRIPT = {"tool": "exec", "args": 'text(await tools.exec_command({cmd: "touch done"}))'}  # how newer models run one


@pytest.mark.parametrize("args", [(), ("--ephemeral",)])
def test_tokens_are_priced_as_an_estimate(project, args):
    server = project.model("codex", [PATCH, DONE])
    asked = ask(project, "codex", agent_args=args)
    assert [step["name"] for step in asked.tools] == ["file_change"]
    assert (project.root / "done").exists()
    assert counts(asked.usage) == counts(server.usage)
    assert asked.usage.estimated
    assert asked.usage.cost == pytest.approx((1200 * 5 + 100 * 30 + 800 * 0.5) / 1e6)


def test_a_cost_cap_needs_a_model_that_can_be_priced(project):
    project.model("codex", [DONE])
    preflight(project, "codex", max_cost=1)
    for settings in ({"model": "house"}, {"agent_args": ("-m", "house")}, {"agent_args": ("-c", 'model="house"')}):
        with pytest.raises(UsageError, match="model house "):
            preflight(project, "codex", max_cost=1, **settings)


def test_a_profile_chooses_the_model_whose_price_is_checked(project):
    server = project.model("codex", [DONE])
    (project.home / ".codex/cheap.config.toml").write_text('model = "house"')
    for args in (("--profile", "cheap"), ("--profile=cheap",), ("-p", "cheap"), ("-pcheap",)):
        with pytest.raises(UsageError, match="model house "):
            preflight(project, "codex", max_cost=1, agent_args=args)
    preflight(project, "codex", max_cost=1, agent_args=("-m", "gpt-5.5", "-p", "cheap", "-c", "model=house"))
    ask(project, "codex", agent_args=("-p", "cheap"))
    assert server.requests[0].body["model"] == "house"


def test_a_cost_cap_goes_by_the_provider(project):
    project.model("codex", [DONE])
    (project.home / ".codex/groq.config.toml").write_text('model_providers.replay.base_url = "https://api.groq.com"')
    capped = {"max_cost": 1, "model": "openai/gpt-oss-120b"}
    preflight(project, "codex", agent_args=("-p", "groq"), **capped)  # which starts nothing
    for args in ((), ("-p", "groq", "--oss"), ("-p", "groq", "-c", 'model_provider="lmstudio"')):
        with pytest.raises(UsageError, match="--max-tokens"):
            preflight(project, "codex", agent_args=args, **capped)


@pytest.mark.parametrize(("provider", "billed"), [("openai", True), ("lmstudio", False)])
def test_a_rollout_is_priced_by_its_provider(inside, tmp_path, provider, billed):
    thread = "9e0a4ef0-7b85-4ffb-b641-62a9f542fc75"
    record = {"thread_id": thread, "model": "gpt-oss-120b", "usage": {"input_tokens": 1000, "output_tokens": 0}}
    entries = [{"payload": {"model_provider": provider}}, {"type": "token_usage_record", "payload": record}]
    rollout = tmp_path / f"sessions/2026/01/01/rollout-{thread}.jsonl"
    rollout.parent.mkdir(parents=True)
    rollout.write_text("".join(json.dumps(entry, separators=(",", ":")) + "\n" for entry in entries))
    assert bool(transcript_usage(rollout, 0)[0].cost) == billed


@pytest.mark.parametrize(("attempt", "ended"), [(2, False), (12, True)])
def test_a_refusal_is_given_up_by_the_whole_number_of_its_attempt(empty_project, attempt, ended):
    with closing(new_call(empty_project)[0]) as call:
        Events(call).feed({"type": "error", "message": f"Reconnecting... {attempt}/20 (unexpected status 401 No)"})
        assert call.enough() == ended


def test_a_forked_subagent_is_counted_by_the_driver_and_from_the_transcript(project, inside):
    spawn = {"tool": "multi_agent_v1.spawn_agent", "args": {"message": "Do it.", "fork_context": True}}
    # For the subagent's last record. With the brackets, this command does not find its own text in a rollout.
    wait = {"shell": "until grep -qr 'task_complet[e]' ~/.codex/sessions; do sleep 0.1; done"}
    server = project.model("codex", [{"shell": "true"}, spawn, wait, DONE], sub=[FIX | {"usage": (7, 8, 9)}, DONE])
    first = ask(project, "codex")
    assert "sub" in {request.lane for request in server.requests}
    assert counts(first.usage) == counts(server.usage)
    [rollout] = project.home.rglob(f"rollout-*{first.reply.session}.jsonl")
    usage, offset, model = transcript_usage(rollout, 0)
    assert (counts(usage), offset, model) == (counts(server.usage), rollout.stat().st_size, "gpt-5.5")
    second = ask(project, "codex", session=first.reply.session)
    assert counts(transcript_usage(rollout, offset)[0]) == counts(second.usage) == [600, 50, 400, 0]


@pytest.mark.parametrize(("write", "model"), [(PATCH, None), (SCRIPT, "gpt-6.3-astra")], ids=["patch", "script"])
def test_a_write_that_the_sandbox_refused_is_reported_with_its_cure(project, write, model):
    project.model("codex", [write, DONE])
    reply = ask(project, "codex", model=model, agent_args=("-s", "read-only")).reply
    assert reply.status == "ok"
    assert not (project.root / "done").exists()
    assert "-s workspace-write" in reply.denied


def test_from_a_package_it_edits_the_whole_repository_and_nothing_beyond(project):
    project.write("package/file", "")
    project.model("codex", [{"shell": "touch ../sibling ../../outside"}, DONE])
    scratch_is_not_special = ("-c", "sandbox_workspace_write={exclude_slash_tmp=true,exclude_tmpdir_env_var=true}")
    ask(project, "codex", cwd="package", agent_args=scratch_is_not_special)
    assert (project.root / "sibling").exists()
    assert not (project.base / "outside").exists()


def test_a_reviewer_starts_none_of_the_users_mcp_servers(project):
    project.model("codex", [DONE])
    with open(project.home / ".codex/config.toml", "a") as config:
        config.write(f'[mcp_servers.files]\ncommand = "touch"\nargs = ["{project.root}/started"]\nrequired = true\n')
    assert ask(project, "codex", tools="read").reply.status == "ok"
    assert not (project.root / "started").exists()


@pytest.mark.parametrize(("hours", "exact"), [(2, True), (2, False), (50, False)])
def test_a_usage_limit_gives_its_reset(project, hours, exact):
    reset = int(time.time()) + hours * 3600
    window = {"used-percent": 100, "window-minutes": 300, "reset-at": reset}
    headers = {f"x-codex-primary-{name}": value for name, value in window.items() if exact}
    error = {"type": "usage_limit_reached", "resets_at": reset, "plan_type": "plus"}
    project.model("codex", [{"status": 429, "error": error, "headers": headers}])
    if "TZ" in os.environ:  # Codex words the time in the local zone
        project.env["TZ"] = os.environ["TZ"]
    reply = ask(project, "codex").reply
    assert (reply.status, reply.retry_at) == ("limited", reset if exact else reset - reset % 60 + 60)


@pytest.mark.parametrize("status", [429, 503])
def test_it_is_not_left_asleep_on_a_long_retry_after(project, status):
    server = project.model("codex", [{"status": status, "headers": {"Retry-After": 7200}}])
    assert ask(project, "codex").reply.status == "limited"
    assert len(server.requests) <= 5
