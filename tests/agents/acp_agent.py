"""An ACP agent that plays a script, for what the real agents cannot be made to do: acp_agent.py SCRIPT.json

The script maps a method to its answers; the last answer repeats. An answer is a list of actions, each one of
{"update": ...}, {"request": METHOD, "params": ...}, {"shell": ...}, {"print": ...}, {"result": ...} and {"error": ...}.
Every message that arrives is added to SCRIPT.log.
"""

import json
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(sys.argv[1])
LOG = SCRIPT.with_suffix(".log")


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def receive():
    line = sys.stdin.readline()
    if not line:
        sys.exit(0)
    with LOG.open("a") as log:
        log.write(line)
    return json.loads(line)


def play(action, request_id):
    if "update" in action:
        send(method="session/update", params={"sessionId": "s1", "update": action["update"]})
    elif "request" in action:
        send(id="ours", method=action["request"], params={"sessionId": "s1", **action["params"]})
        receive()
    elif "shell" in action:
        subprocess.run(action["shell"], shell=True, stdin=subprocess.DEVNULL, stdout=sys.stderr)
    elif "print" in action:
        print(action["print"], flush=True)
    else:
        send(id=request_id, **action)


while True:
    request = receive()
    answers = json.loads(SCRIPT.read_text())[request["method"]]
    times = sum(json.loads(line).get("method") == request["method"] for line in LOG.read_text().splitlines())
    for action in answers[min(times, len(answers)) - 1]:
        play(action, request["id"])
