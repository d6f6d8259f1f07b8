"""One agent against several on the shop's ticket: with omp's subagents, or as a graph on any other agent."""

from untilgreen.demo.solutions import RIGHT, writing
from untilgreen.demo.stage import Stage
from untilgreen.replay.server import ModelRequest, Step
from untilgreen.views.terminal import say

AGENT = "omp"
LABEL = "replayed: a scripted model with made-up token counts, so they say nothing about real ones"
_CODE = writing(RIGHT)
_TESTS = {
    "shell": """cat > tests/test_desglose.py <<'EOF'
import unittest
from decimal import Decimal

import tienda


class Desglose(unittest.TestCase):
    def test_the_coupon_comes_before_iva(self):
        pedido = tienda.Pedido([tienda.Linea("silla", Decimal("45.00"))], cupon=20)
        self.assertEqual(tienda.desglose(pedido)["iva"], Decimal("7.56"))
EOF"""
}
_JOBS = {"Code": "Write desglose and nothing else.", "Tests": "Write its tests from the ticket alone."}
_TASKS = [{"name": name, "agent": "task", "task": job} for name, job in _JOBS.items()]
_DELEGATE = {"tool": "task", "args": {"context": "ticket-004 of loop.toml", "tasks": _TASKS}}
_INTEGRATE = {"shell": "python3 -m unittest tests/test_desglose.py"}
# What each prompt of the shop's files is answered with, by some words that only it has.
_SCRIPTS: dict[str, list[Step]] = {
    _JOBS["Code"]: [_CODE],
    _JOBS["Tests"]: [_TESTS],
    "Someone else writes its tests": [_CODE],
    "Someone else writes its code": [_TESTS],
    "with two subagents": [_DELEGATE, _INTEGRATE],
    "": [_CODE, _TESTS],
}


def answer(request: ModelRequest) -> Step:
    """Choose the next step by the request alone, so that any number of trials can share one server."""
    asked = "\n".join(text for role, text in request.messages if role == "user")
    steps = next(steps for words, steps in _SCRIPTS.items() if words in asked)
    ending = {"tool": "yield", "args": {"data": "done"}} if "yield" in request.tools else {"text": "Done."}
    return [*steps, ending][min(len(steps), sum(role == "tool" for role, _ in request.messages))]


def show(stage: Stage) -> int:
    stage.loop("freeze", "ticket-004", quiet=True)
    file = "compare.toml" if stage.agent == "omp" else "compare-graph.toml"
    with stage.model(answer, sub=answer):
        say(f"The shop is in {stage.shop}. The experiment is its {file}.\n")
        code = stage.loop("compare", file, *([] if stage.live else ["--label", LABEL]), *stage.options)
    say(f"\nTo read the whole run: loop report -C {stage.shop}")
    return code
