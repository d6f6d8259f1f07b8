import json
import re
import sys
from types import ModuleType

from tests.agents.direct import ask
from tests.support import ROOT


def test_the_adapter_in_the_docs_works(project, monkeypatch):
    module = ModuleType("untilgreen.agents.acme")
    section = (ROOT / "docs/development/architecture.md").read_text().partition("### An agent\n")[2]
    exec(re.search(r"```python\n(.*?)```", section, re.S)[1], vars(module))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    events = [{"type": "usage", "input": 7, "output": 3, "model": ""}, {"type": "answer", "text": "Hi", "session": "s"}]
    program = project.write("../bin/acme", "#!/bin/sh\n" + "".join(f"echo '{json.dumps(e)}'\n" for e in events))
    project.env["PATH"] = str(program.parent)
    asked = ask(project, "acme")
    assert (asked.reply.text, asked.reply.session, asked.usage.tokens) == ("Hi", "s", 10)
