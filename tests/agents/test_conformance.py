"""One suite for every agent: the real program, started by the real `loop`, against the scripted model."""

import json
import signal

import psutil
import pytest

from tests.agents.direct import DONE, FIX, HANG, PROGRAMS, counts, provider_error, tool_steps, waiting
from tests.clock import LIMIT
from tests.entries import rounds
from tests.proof import shop
from tests.support import LOOP, alive, finish, recorded_output_tokens, wait_for
from untilgreen.core import Usage
from untilgreen.replay.server import DEFAULT_USAGE

TASK = "Create the file that the check wants: «ñ», $HOME and all."
FEEDBACK = "FAIL: done is missing"
RATE_LIMIT = {"status": 429, "error": "Slow down."}
OMP_OVER_ACP = "acp:omp acp"


class Agent:
    def __init__(self, project, variant):
        self.project = project
        self.name, _, self.wire = variant.partition("-")
        self.is_over_acp = self.name.startswith("acp:")
        self.program = self.name.removeprefix("acp:").split()[0]
        # The tester has a test of its own below.
        self.args = ["--agent", self.name, "--json", "--no-proof"]
        if self.wire:
            self.args += ["--model", f"{self.wire}/replay"]

    def model(self, steps, **lanes):
        server = self.project.model(self.program, steps, **lanes)
        if self.name == OMP_OVER_ACP:  # the protocol cannot stop omp's ten retries, which take a minute
            config = self.project.home / ".omp/agent/config.yml"
            config.write_text(json.dumps({**json.loads(config.read_text()), "retry": {"enabled": False}}))
        return server

    def loop(self, *args):
        return self.project.loop(TASK, *self.args, *args)

    def start(self, *args):
        return self.project.start(LOOP, TASK, *self.args, *args)

    def wait_until_counted(self, server):
        """An agent may act on a reply before it reports the reply's usage."""
        wait_for(lambda: recorded_output_tokens(self.project) >= server.usage.output)


def as_a_case(name):
    """opencode takes several seconds to start. test_adapters.py and test_opencode.py run it in every suite."""
    return pytest.param(name, marks=pytest.mark.slow) if name == "opencode" else name


@pytest.fixture(params=[*map(as_a_case, PROGRAMS), OMP_OVER_ACP, "builtin-openai", "builtin-anthropic"])
def agent(request, project):
    return Agent(project, request.param)


# The built-in agent's second wire format runs only the tests that the format can change.
# builtin/test_models.py has the refusals and rate limits of both formats.
one_wire_format = pytest.mark.parametrize("agent", [*PROGRAMS, OMP_OVER_ACP, "builtin-openai"], indirect=True)


def said_by(role, request):
    return "\n".join(text for speaker, text in request.messages if speaker == role)


def assert_counted(ran, server, may_miss_a_request):
    """A total that misses a request must be marked as a lower bound."""
    usage = Usage(**ran.json["usage"])
    if counts(usage) != counts(server.usage):
        assert may_miss_a_request, usage
        assert usage.partial
        assert counts(usage.plus(Usage(*DEFAULT_USAGE))) == counts(server.usage)


def two_rounds(agent, mode):
    """A round that only claims success, then one that fixes it. Gives the server and round 2's first request."""
    cache_write = 0 if agent.name == "opencode" else 90  # which counts that as input in this wire format
    look = {"shell": "echo LOOKED-$((6 * 7))", "usage": (700, 30, 0, cache_write)}
    summary = {"text": "THE-SUMMARY", "usage": (9, 8, 7)}
    steps = [look, {"text": "FIRST-CLAIM"}, FIX, DONE]
    if agent.is_over_acp and mode == "compact":  # its tools cannot be taken away, so it never uses the lane `aside`
        steps.insert(2, summary)
    server = agent.model(steps, aside=[summary])
    ran = agent.loop("--mode", mode)
    assert ran.ending == (0, "verified", 2), ran
    assert counts(ran.json["usage"]) == counts(server.usage)
    assert ran.json["usage"].get("partial", False) == agent.is_over_acp
    assert ran.json["usage"]["cost"] or agent.name == "builtin"  # whose replayed model has no price
    first = server.requests[0]
    second = server.requests[-2]
    assert TASK in said_by("user", first)
    assert TASK in said_by("user", second)
    assert FEEDBACK in said_by("user", second)
    return server, second


def test_keep_goes_on_with_the_conversation_and_records_tool_calls(agent):
    server, second = two_rounds(agent, "keep")
    assert "FIRST-CLAIM" in said_by("assistant", second)
    assert "LOOKED-42" in said_by("tool", second)
    assert second.text.count(TASK) == 1
    assert len(server.requests) == 4
    look, fix = sorted(tool_steps(agent.project.state), key=lambda step: step["started"])
    assert "echo LOOKED" in look["arguments"]
    assert "LOOKED-42" in look["result"]
    assert not look["failed"]
    assert "touch done" in fix["arguments"]
    assert fix["seconds"] >= 0


@one_wire_format
def test_compact_starts_afresh_from_a_summary_of_the_conversation(agent):
    server, second = two_rounds(agent, "compact")
    _, _, summary, _, _ = server.requests
    assert summary.lane == "aside" or agent.is_over_acp
    assert "FIRST-CLAIM" in summary.text
    assert "LOOKED-42" in summary.text
    assert "THE-SUMMARY" in said_by("user", second)
    assert "LOOKED-42" not in second.text
    assert not said_by("assistant", second)


# An adapter only sees a call with no conversation, which the test above shows of each.
@pytest.mark.parametrize("agent", ["pi"], indirect=True)
def test_reset_starts_afresh(agent):
    server, second = two_rounds(agent, "reset")
    assert not said_by("assistant", second)
    assert "LOOKED-42" not in second.text
    assert len(server.requests) == 4


@one_wire_format
def test_a_bad_key_ends_the_run_with_the_providers_words(agent):
    server = agent.model([{"status": 401, "error": "That key was revoked."}])
    ran = agent.loop()
    assert ran.ending[:2] == (6, "agent_error"), ran
    assert "That key was revoked." in ran.json["reason"], ran
    assert len(server.requests) <= 4


def test_no_credit_ends_the_run(agent):
    anthropic = {"status": 400, "error": "Your credit balance is too low to access the Anthropic API."}
    quota = {"type": "insufficient_quota", "code": "insufficient_quota", "message": "You exceeded your current quota."}
    is_anthropic = agent.name == "claude" or agent.wire == "anthropic"
    server = agent.model([anthropic if is_anthropic else provider_error(agent.name, {"status": 429, "error": quota})])
    ran = agent.loop()
    assert ran.ending[:2] == (6, "agent_error"), ran
    assert "quota" in ran.json["reason"].lower() or "credit balance" in ran.json["reason"].lower()
    assert len(server.requests) <= (6 if agent.name in ("opencode", OMP_OVER_ACP) else 3)


@one_wire_format
def test_a_rate_limit_is_waited_out_and_the_round_counts_once(agent):
    def limited_until_the_loop_has_waited(request):
        [journal] = agent.project.state.rglob("journal.jsonl")
        if '"type":"waiting"' not in journal.read_text():
            return provider_error(agent.name, RATE_LIMIT) if server.usage.tokens else {"shell": "true"}
        return DONE if (agent.project.root / "done").exists() else FIX

    server = agent.model(limited_until_the_loop_has_waited)
    ran = agent.loop("--max", "1", "--retry-delay", "0.1", "--max-wait", "5")
    assert ran.ending == (0, "verified", 1), ran
    assert counts(ran.json["usage"]) == counts(server.usage)
    assert TASK in server.requests[-1].text


# From where an adapter reports the limit, which the test above shows of each, this is the engine's work.
@pytest.mark.parametrize("agent", ["pi", "codex"], indirect=True)
def test_a_limit_that_never_lifts_ends_in_a_stop_that_can_be_resumed(agent):
    steps = [RATE_LIMIT]
    agent.model(steps)
    ran = agent.loop("--max", "1", "--retry-delay", "0.1", "--max-wait", "0.1")
    assert ran.ending[:2] == (6, "agent_error"), ran
    assert "loop resume" in ran.err, ran
    steps[:] = [DONE]
    agent.project.write("done", "")
    assert agent.project.loop("resume", "--json").ending == (0, "verified", 1)


@one_wire_format
def test_a_round_that_times_out_is_still_checked_and_paid_for(agent, clock):
    server = agent.model([FIX, HANG])
    process = agent.start("--max", "1", "--round-timeout", LIMIT)
    wait_for(waiting(server))
    if not agent.is_over_acp:  # where usage comes only when the turn ends
        agent.wait_until_counted(server)
    clock.jump()
    ran = finish(process)
    assert ran.ending == (0, "verified", 1), ran
    assert agent.project.records("worked")[0]["status"] == "timeout"
    assert counts(server.usage) == [600, 50, 400, 0]
    assert_counted(ran, server, may_miss_a_request=agent.is_over_acp)


@one_wire_format
def test_ctrl_c_leaves_nothing_alive_and_resume_goes_on_with_the_same_conversation(agent):
    server = agent.model([{"text": "FIRST-CLAIM"}, {"shell": "touch started; sleep 600"}, FIX, DONE])
    process = agent.start("--max", "2")
    wait_for((agent.project.root / "started").exists)
    reports_late = agent.is_over_acp or agent.name == "opencode"  # not while the request's tool is running
    if not reports_late:
        agent.wait_until_counted(server)
    family = [child.pid for child in psutil.Process(process.pid).children(recursive=True)]
    process.send_signal(signal.SIGINT)
    ran = finish(process)
    assert ran.ending[:2] == (130, "interrupted"), ran
    assert family
    assert not any(map(alive, family))
    assert_counted(ran, server, may_miss_a_request=reports_late)
    resumed = agent.project.loop("resume", "--json")
    assert resumed.ending == (0, "verified", 2), resumed
    assert "FIRST-CLAIM" in said_by("assistant", server.requests[-1])
    assert_counted(resumed, server, may_miss_a_request=reports_late)


@pytest.mark.parametrize("agent", ["opencode", OMP_OVER_ACP], indirect=True)  # proof/test_real_agents.py has the others
def test_the_tester_catches_a_special_case_in_a_context_of_its_own(agent):
    steps = [{"shell": shop.ADDS_TWO}, {"text": "FIRST-CLAIM"}, *rounds(shop.TESTS_DOUBLE, shop.DOUBLES)]
    shop.make(agent.project)
    server = agent.model(steps)
    ran = agent.project.loop(shop.TASK, "--agent", agent.name, "--json")
    assert ran.ending == (0, "verified", 2), ran
    assert ran.json["hidden_tests"]["found"] == [shop.HIDDEN_NAME]
    assert "You are the tester" in server.requests[2].text
    assert "FIRST-CLAIM" not in server.requests[2].text


@pytest.mark.parametrize(
    ("name", "args", "cure"),
    [
        ("omp", ["--approval-mode", "always-ask"], "--approval-mode yolo"),
        ("claude", ["--permission-mode", "dontAsk"], "--allowedTools Bash"),
        ("codex", ["-s", "read-only"], "-s workspace-write"),
    ],
)
def test_a_denied_write_shows_in_the_stops_reason_with_its_cure(project, name, args, cure):
    agent = Agent(project, name)
    agent.model([FIX, DONE])
    ran = agent.loop("--max", "1", "--", *args)
    assert ran.ending == (1, "capped", 1), ran
    assert cure in ran.json["reason"], ran
