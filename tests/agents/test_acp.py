"""`--agent acp:COMMAND`. The conformance suite has `omp acp`; here a scripted agent plays the protocol's odd cases."""

import json
import sys
from pathlib import Path

import pytest

from tests.agents.direct import DONE, FIX, ask, counts, preflight
from tests.agents.test_opencode import DELEGATE, configure
from untilgreen.agents.acp_homes import agents_named_in
from untilgreen.core import AgentError, Settings, UsageError

END = {"result": {"stopReason": "end_turn"}}
COST_OF_A_REQUEST = (600 * 3 + 50 * 15 + 400 * 0.3) / 1e6
RESUMES = {"sessionCapabilities": {"resume": {}}}


def says(text):
    return {"update": {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": text}}}


def costs(amount, currency="USD"):
    cost = {"amount": amount, "currency": currency}
    return {"update": {"sessionUpdate": "usage_update", "used": 1, "size": 9, "cost": cost}}


def fails(code, message, **more):
    return {"error": {"code": code, "message": message, **more}}


def asks_permission(kind):
    kinds = ("allow_always", "reject_always", "reject_once", "allow_once")
    options = [{"optionId": f"id of {kind}", "name": "", "kind": kind} for kind in kinds]
    params = {"toolCall": {"toolCallId": "t", "kind": kind}, "options": options}
    return {"request": "session/request_permission", "params": params}


RUNS_A_TOOL = {"update": {"sessionUpdate": "tool_call", "toolCallId": "t", "title": "ls", "status": "completed"}}


class Scripted:
    def __init__(self, project, *turns, capabilities=RESUMES, **answers):
        script = {
            "initialize": [[{"result": {"protocolVersion": 1, "agentCapabilities": capabilities}}]],
            "session/new": [[{"result": {"sessionId": "s1"}}]],
            "session/resume": [[{"result": {}}]],
            "session/prompt": turns,
            **{f"session/{method}": [actions] for method, actions in answers.items()},
        }
        # A confined agent may write its log in that folder. The agent's name must keep the file's capital.
        self._script = project.write("../home/.cache/Script.json", json.dumps(script)).resolve()
        self.name = f"acp:{sys.executable} -I {Path(__file__).with_name('acp_agent.py')} {self._script}"
        self.args = ["--agent", self.name, "--json"]

    def received(self, method=None):
        """The requests of that method, or else our answers to the agent's requests."""
        messages = map(json.loads, self._script.with_suffix(".log").read_text().splitlines())
        return [message for message in messages if message.get("method") == method]


@pytest.mark.parametrize(
    ("tools", "chosen"),
    [("all", ["allow_once"] * 2), ("read", ["allow_once", "reject_once"]), ("none", ["reject_once"] * 2)],
)
def test_permission_is_given_or_refused_at_once_and_never_for_good(project, tools, chosen):
    agent = Scripted(project, [asks_permission("read"), asks_permission("execute"), END])
    assert ask(project, agent.name, tools=tools).reply.status == "ok"
    answers = [answer["result"]["outcome"]["optionId"] for answer in agent.received()]
    assert answers == [f"id of {kind}" for kind in chosen]


def test_what_the_client_does_not_know_is_turned_down_or_passed_over(project, capfd):
    unknown = [
        {"print": "Loaded cached credentials."},
        {"update": {"sessionUpdate": "from_the_future"}},
        {"request": "fs/read_text_file", "params": {"path": "/notes"}},
        {"request": "from/the_future", "params": {}},
    ]
    agent = Scripted(project, [*unknown, says("Looking."), RUNS_A_TOOL, says("All "), says("done."), END])
    assert ask(project, agent.name, "x" * 1_000_000).reply[:2] == ("ok", "All done.")
    assert [answer["error"]["code"] for answer in agent.received()] == [-32601, -32601]
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("turn", "status"),
    [
        ([fails(-32000, "Authentication required")], "refused"),
        ([fails(-32603, "Internal error: something broke")], "failed"),
        ([fails(-32603, "Internal error", data={"details": "Invalid API key"})], "refused"),
        ([fails(429, "Wait.")], "limited"),
        ([fails(-32004, "Later.")], "limited"),
        ([says("API Error: 529 Overloaded"), END], "limited"),
        ([says("Unable to connect."), costs(0), END], "limited"),
        ([says("401 is the status for a bad key."), costs(0.1), END], "ok"),
        ([says("401"), says(" is the status for a bad key."), END], "ok"),
        ([says("The connection is closed now."), END], "ok"),
        ([{"result": {"stopReason": "refusal"}}], "refused"),
        ([{"result": {"stopReason": "cancelled"}}], "failed"),
        ([{"result": {"stopReason": "unheard of"}}], "failed"),
        ([says("Half"), {"shell": "kill -9 $PPID"}], "failed"),
    ],
)
def test_how_a_turn_ends(project, turn, status):
    assert ask(project, Scripted(project, turn).name).reply.status == status


@pytest.mark.parametrize(
    ("second_turn", "status"),
    [([says("401 bad key"), END], "refused"), ([says("401 is handled."), costs(0.2), END], "ok")],
)
def test_last_words_that_may_be_an_error_are_settled_by_one_more_prompt(project, second_turn, status):
    agent = Scripted(project, [RUNS_A_TOOL, says("401 is handled."), costs(0.1), END], second_turn)
    assert ask(project, agent.name).reply.status == status
    assert len(agent.received("session/prompt")) == 2


def test_a_loaded_conversation_is_not_taken_for_new_work(project):
    replay = [says("Old words."), RUNS_A_TOOL, {"result": {}}]
    agent = Scripted(project, [END], capabilities={"loadSession": True}, load=replay)
    asked = ask(project, agent.name, session="s1")
    assert (asked.reply.text, asked.reply.session, asked.tools) == ("", "s1", [])


def test_an_agent_that_cannot_reopen_a_session_keeps_none(project):
    assert ask(project, Scripted(project, [END], capabilities={}).name).reply.session is None


@pytest.mark.parametrize(("code", "ending"), [(-32603, ("failed", None)), (-32000, ("refused", "s1"))])
def test_a_session_that_does_not_open_is_dropped_unless_a_login_is_missing(project, code, ending):
    reply = ask(project, Scripted(project, resume=[fails(code, "No.")]).name, session="s1").reply
    assert (reply.status, reply.session) == ending


def test_a_sessions_total_cost_is_counted_once_and_stops_the_run_in_mid_round(project):
    agent = Scripted(project, [says("One."), costs(0.4), END], [costs(0.7), costs(1.1), {"shell": "sleep 600"}])
    ran = project.loop(*agent.args, "--max-cost", "1")
    assert ran.ending == (1, "capped", 2), ran
    assert ran.json["usage"]["cost"] == pytest.approx(1.1)


def test_a_round_with_no_cost_in_dollars_ends_a_run_that_has_a_cap_on_cost(project):
    agent = Scripted(project, [says("One."), costs(0.1), END], [says("Two."), costs(5, "credits"), END])
    ran = project.loop(*agent.args, "--max-cost", "1")
    assert ran.ending == (1, "capped", 2), ran
    assert "cannot be enforced" in ran.json["reason"]


@pytest.mark.parametrize(
    ("name", "settings", "error", "words"),
    [
        ("acp:", {}, UsageError, "needs the command"),
        ("acp:true", {"max_tokens": 9}, UsageError, "Use --max-cost"),
        ("acp:true", {"review": True, "sandbox": False}, UsageError, "drop --review"),
        ("acp:no-such-agent --acp", {}, AgentError, "cannot be started"),
        ("acp:echo Try --help. >&2", {}, AgentError, r"did not answer as an ACP agent \(Try --help.\)"),
        ("acp:echo EACCES: mkdir /opt/x >&2", {}, AgentError, "--writable FOLDER"),
    ],
)
def test_what_cannot_work_is_refused_before_the_first_round(project, name, settings, error, words):
    with pytest.raises(error, match=words):
        preflight(project, name, **settings)


def test_it_takes_over_as_a_fallback(project):
    agent = Scripted(project, [{"shell": "touch done"}, END])
    ran = project.loop("--agent-cmd", "exit 1", "--fallback", agent.name, "--json")
    assert ran.ending[:2] == (0, "verified"), ran


def test_a_fallbacks_command_keeps_its_capitals_and_colons():
    successor = Settings(fallback=("ACP: Run a:B",)).for_agent(1)
    assert (successor.acp_command, successor.model) == ("Run a:B", None)


def test_a_reviewer_cannot_write_though_it_does_not_ask(project):
    review = [{"shell": "echo x >>done; touch other"}, says("VERDICT: APPROVE"), END]
    agent = Scripted(project, [{"shell": "touch done"}, END], review)
    ran = project.loop(*agent.args, "--review")
    assert ran.ending == (0, "verified", 1), ran
    assert len(agent.received("session/prompt")) == 2
    assert (project.read("done"), ran.json["files_changed"]) == ("", ["done"])
    assert "--writable" not in ran.err


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("npx -y @google/gemini-cli@latest --acp", "gemini"),
        ("A=1 /opt/bin/claude-agent-acp", "claude"),
        ("cursor-agent acp", "cursor"),
        ("bunx opencode-ai acp", "opencode"),
    ],
)
def test_the_command_tells_whose_folder_is_writable(line, name):
    assert name in agents_named_in(line)


def test_omp_is_given_its_model_by_the_protocol(project):
    server = project.model("omp", [DONE])
    models = project.home / ".omp/agent/models.yml"
    config = json.loads(models.read_text())
    config["providers"]["replay"]["models"].append({"id": "other"})
    models.write_text(json.dumps(config))
    assert ask(project, "acp:omp acp", model="replay/other").reply.status == "ok"
    assert server.requests[0].body["model"] == "other"
    reply = ask(project, "acp:omp acp", model="missing").reply
    assert reply.status == "refused"
    assert "replay/other" in reply.error
    assert len(server.requests) == 1


def test_opencode_over_acp_has_its_whole_cost_counted_and_its_tokens_marked_as_a_part(project):
    server = project.model("opencode", [{"shell": "true"}, DONE, FIX, DONE])
    ran = project.loop("--agent", "acp:opencode acp", "--max-cost", "1", "--json")
    assert ran.ending == (0, "verified", 2), ran
    assert "All done." in server.requests[-1].text
    usage = ran.json["usage"]
    assert usage["cost"] == pytest.approx(4 * COST_OF_A_REQUEST)
    assert usage["partial"]
    assert counts(usage) == [1200, 100, 800, 0]  # of the last request of each round


def test_a_subagent_of_opencode_is_counted_and_never_waits_for_permission(project):
    outside = {"tool": "read", "args": {"filePath": str(project.write("../notes", "the third planet").resolve())}}
    server = project.model("opencode", [DELEGATE, DONE], sub=[outside, {"shell": "rm verificar.sh"}, FIX, DONE])
    configure(project, lambda config: config.update(permission={"bash": {"*": "ask", "rm *": "deny"}}))
    asked = ask(project, "acp:opencode acp")
    assert asked.reply.status == "ok"
    without_the_title = [request for request in server.requests if request.lane != "aside"]
    assert asked.usage.cost == pytest.approx(len(without_the_title) * COST_OF_A_REQUEST)
    assert any("the third planet" in request.text for request in server.requests)
    assert (project.root / "done").exists()
    assert (project.root / "verificar.sh").exists()
    assert not any(b"apiKey" in log.read_bytes() for log in project.base.glob("calls/*/stream.log"))
