"""A model that replays a script, and keeps what it was sent and what it billed.

A step is one of:

    {"text": "..."}
    {"shell": "cmd"}                     a call of whatever shell tool the request offers
    {"tool": name, "args": {...}}        string arguments are sent raw
    {"tools": [shell or tool steps]}     like the two above, it may go with "text"
    {"status": 429, "error": "message" or {fields}, "headers": {...}}
    {"drop": True}                       the connection is closed with no answer

and may add `delay` (seconds), `finish` ("length": cut by the token limit) and
`usage` (input, output, cache_read[, cache_write]).
"""

import json
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any

from untilgreen.core import Usage
from untilgreen.replay import wire

Step = Mapping[str, Any]
Lane = Sequence[Step] | Callable[["ModelRequest"], Step]
DEFAULT_USAGE = (600, 50, 400)
_SHELL_TOOLS = {"bash": "command", "Bash": "command", "exec_command": "cmd"}
_ALWAYS_OFFERED = {"apply_patch", "tool_search"}  # Codex has no switch for these two
_SUBAGENT_HEADERS = {"x-claude-code-agent-id", "x-openai-subagent", "x-parent-session-id"}


class ModelRequest:
    def __init__(self, raw: bytes, headers: Mapping[str, str], endpoint: str) -> None:
        self.arrived = time.time()
        self.answered: float | None = None
        self.endpoint = endpoint  # the last word of the path, which tells the format
        self.size = len(raw)
        self.headers = headers
        self.body: wire.Json = json.loads(raw)
        self.tools = wire.tools_in(self.body)
        self.messages = wire.messages_in(self.body)
        self.text = "\n".join(text for _, text in self.messages)
        self.lane = self._choose_lane()

    def _choose_lane(self) -> str:
        if set(self.tools) <= _ALWAYS_OFFERED:
            return "aside"
        if "yield" in self.tools or _SUBAGENT_HEADERS & self.headers.keys():  # omp's subagents end by `yield`
            return "sub"
        return "steps"


class ReplayServer(ThreadingHTTPServer):
    """Answers each request with the next step of a script, and repeats the last step.

    There are three scripts, called lanes: `steps` for requests that offer tools, `aside` for requests that offer none,
    and `sub` for requests of subagents.
    """

    request_queue_size = 64

    def __init__(self, steps: Lane, aside: Lane | None = None, sub: Lane | None = None) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.requests: list[ModelRequest] = []
        self.usage = Usage(0, 0, 0, 0)
        self.closing = threading.Event()
        self._lanes = {"steps": steps, "aside": aside or [{"text": "SUMMARY"}], "sub": sub or _subagent_done}
        self._taken: Counter[str] = Counter()
        self._lock = threading.Lock()

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # HTTPServer's version would look the host's name up, which can take seconds

    def __enter__(self) -> "ReplayServer":
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exc_info()[1], ConnectionError):  # agents get ended in mid-request
            super().handle_error(request, client_address)

    def step_for(self, request: ModelRequest) -> Step:
        lane = self._lanes[request.lane]
        with self._lock:
            self.requests.append(request)
            taken = self._taken[request.lane]
            self._taken[request.lane] += 1
        if callable(lane):
            return lane(request)
        return lane[min(taken, len(lane) - 1)]

    def bill(self, counts: Sequence[int]) -> None:
        uncached, output, cache_read, cache_write = counts
        with self._lock:
            self.usage = self.usage.plus(Usage(uncached, output, cache_read, cache_write))


def _subagent_done(request: ModelRequest) -> Step:
    return {"tool": "yield", "args": {"data": "done"}} if "yield" in request.tools else {"text": "done"}


def _shell_call(command: str, request: ModelRequest) -> tuple[str, Any]:
    for tool, parameter in _SHELL_TOOLS.items():
        if tool in request.tools:
            return tool, {parameter: command}
    return "bash", {"command": command}


def _answer(step: Step, request: ModelRequest) -> wire.Answer:
    calls = []
    for call in step.get("tools", [step]):
        if "shell" in call:
            calls.append(_shell_call(call["shell"], request))
        elif name := call.get("tool", call.get("name")):
            calls.append((name, call.get("args", {})))
    counts = step.get("usage", DEFAULT_USAGE)
    usage = (*counts, 0, 0)[:4]  # the two cache counts are optional
    model = request.body.get("model", "")
    return wire.Answer(model, step.get("text", ""), calls, usage, step.get("finish"))


class _Handler(BaseHTTPRequestHandler):
    server: ReplayServer
    disable_nagle_algorithm = True

    def log_message(self, *_: object) -> None:
        pass

    def do_GET(self) -> None:
        self._send(404, json.dumps(wire.error(404, "The replay has no such endpoint.")))

    def do_POST(self) -> None:
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        endpoint = self.path.partition("?")[0].rpartition("/")[2]
        if endpoint not in wire.ENCODERS:
            self.do_GET()
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = ModelRequest(raw, headers, endpoint)
        step = self.server.step_for(request)
        closed_meanwhile = self.server.closing.wait(step.get("delay", 0))
        if closed_meanwhile or step.get("drop"):
            return
        request.answered = time.time()
        if "status" in step:
            self._send_failure(step)
        else:
            self._send_answer(step, request)

    def _send_failure(self, step: Step) -> None:
        body = wire.error(step["status"], step.get("error", "A scripted failure."))
        self._send(step["status"], json.dumps(body), step.get("headers"))

    def _send_answer(self, step: Step, request: ModelRequest) -> None:
        answer = _answer(step, request)
        whole, events = wire.ENCODERS[request.endpoint](answer)
        self.server.bill(answer.usage)
        headers = step.get("headers", {})
        if request.body.get("stream"):
            self._send(200, wire.event_stream(events), {"Content-Type": "text/event-stream", **headers})
        else:
            self._send(200, json.dumps(whole), headers)

    def _send(self, status: int, body: str, headers: Mapping[str, object] | None = None) -> None:
        data = body.encode()
        self.send_response(status)
        usual = {"Content-Type": "application/json", "Content-Length": len(data), "Connection": "close"}
        for name, value in {**usual, **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)
