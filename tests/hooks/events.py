"""Stand in for Claude Code: send the hook an event, and write the transcript that it reads."""

import itertools
import json
from datetime import datetime, timezone

from tests.support import wait_for
from tests.tui import Terminal
from untilgreen.replay import homes

IDS = itertools.count()
UNTIL = ["--until", "./verificar.sh"]
INTERACTIVE = {"CLAUDE_CODE_ENTRYPOINT": "cli"}


def event(project, kind, *options, session="one", env=None, **fields):
    sent = {"hook_event_name": kind, "session_id": session, "cwd": str(project.root), **fields}
    sent["transcript_path"] = str(project.base / "transcript.jsonl")
    sent.setdefault("prompt_id", next(IDS))
    ran = project.loop("hook", "claude", *options, stdin=json.dumps(sent), env=env)
    assert ran.code == 0, ran
    return json.loads(ran.out or "{}")


def transcribe(project, entry, subagent=False):
    entry["timestamp"] = datetime.now(timezone.utc).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    path = project.base / ("transcript/subagents/agent-1.jsonl" if subagent else "transcript.jsonl")
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "a") as transcript:
        print(json.dumps(entry, separators=(",", ":")), file=transcript)


def answers(project, subagent=False, **message):
    message = {"id": f"m{next(IDS)}", "usage": {"input_tokens": 7}, **message}
    transcribe(project, {"type": "assistant", "message": message}, subagent)


def calls_a_tool(project, subagent=False):
    answers(project, subagent, content=[{"type": "tool_use"}])


def gets_its_result(project, subagent=False):
    transcribe(project, {"type": "user", "message": {"content": [{"type": "tool_result"}]}}, subagent)


def escapes(project):
    transcribe(project, {"type": "user", "message": {"content": [{"text": "[Request interrupted by user]"}]}})


def real_interface(project, *arguments):
    trusted = {"hasCompletedOnboarding": True, "projects": {str(project.root): {"hasTrustDialogAccepted": True}}}
    trusted["customApiKeyResponses"] = {"approved": [homes.KEY[-20:]]}
    (project.home / ".claude.json").write_text(json.dumps(trusted))
    tui = Terminal(project, "claude", "--permission-mode", "acceptEdits", "--allowedTools", "Bash", *arguments)
    wait_for(lambda: "acceptedits" in tui.letters)
    return tui
