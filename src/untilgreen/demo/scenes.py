"""The demos. Above each demo is the script that its replayed model follows."""

import shlex
import sys

from untilgreen.core import UsageError
from untilgreen.demo.stage import Stage
from untilgreen.replay.server import ModelRequest, Step
from untilgreen.views.terminal import say

# Exit codes of `loop` that the demos expect
_HOLDOUT_FAILED = 5

# The solutions of ticket-004, which several demos use.
_HEAD = """\
from tienda.cupon import base_imponible
from tienda.envio import envio
from tienda.iva import iva
from tienda.total import total


def desglose(pedido):
    base = base_imponible(pedido)
"""
# Shipping from the subtotal before the coupon, and IVA by subtraction, so that the parts always add up.
HASTY = f"""from tienda.carrito import subtotal
{_HEAD}\
    gastos = envio(subtotal(pedido) + iva(subtotal(pedido)))
    return {{"base": base, "iva": total(pedido) - base - gastos, "envio": gastos, "total": total(pedido)}}
"""
RIGHT = f"""{_HEAD}\
    return {{"base": base, "iva": iva(base), "envio": envio(base + iva(base)), "total": total(pedido)}}
"""


def writing(solution: str) -> Step:
    """Make the tool call that writes the solution and exports it."""
    export = "from tienda.desglose import desglose"
    script = f"cat > tienda/desglose.py <<'EOF'\n{solution}EOF\n"
    return {"shell": f"{script}grep -q '{export}' tienda/__init__.py || echo '{export}' >> tienda/__init__.py"}


STEPS = (
    writing(HASTY),
    {"text": "All done: desglose is written and every test passes."},
    writing(RIGHT),
    {"text": "I had taken shipping from the amount before the coupon. That is mended."},
)


def basic(stage: Stage) -> int:
    """Show a wrong first attempt that claims success, a red check, feedback, then green."""
    task = "Do ticket-004, which loop.toml describes."
    return stage.play(STEPS, "Its ticket-004 is open.", task, "--until", "./verificar.sh", "--max", "3", "--verbose")


ACCEPTANCE = "tests/aceptacion/test_004.py"
_ORDER = """\
from decimal import Decimal
import tienda
pedido = tienda.Pedido([tienda.Linea({name!r}, Decimal({price!r}))], cupon={coupon})
"""
_LAMP = _ORDER.format(name="lampara", price="42.00", coupon=10)
_CHAIR = _ORDER.format(name="silla", price="45.00", coupon=20)
_WEAK_TEST = f"""{_LAMP}import unittest


class Desglose(unittest.TestCase):
    def test_the_total_is_the_shops(self):
        self.assertEqual(tienda.desglose(pedido)["total"], tienda.total(pedido))

    def test_the_parts_add_up(self):
        partes = tienda.desglose(pedido)
        self.assertEqual(partes["base"] + partes["iva"] + partes["envio"], partes["total"])
"""
_COMPARE = """\
partes, base = tienda.desglose(pedido), tienda.base_imponible(pedido)
iva = tienda.iva(base)
print(f"shipping {partes['envio']} and IVA {partes['iva']} (right: {tienda.envio(base + iva)} and {iva})")
"""
_HOLDOUT = f"""import sys
sys.path.insert(0, ".")
{_CHAIR}print("A 45.00 chair with a 20% coupon: ", end="")
{_COMPARE}sys.exit(partes["iva"] != iva)
"""


def goodhart(stage: Stage) -> int:
    """Show a weak check that a hasty solution passes, a hold-out that catches it, and a stronger check."""
    if stage.live:
        raise UsageError("`loop demo goodhart` needs its scripted solution, so it cannot be --live. Drop --live.")
    acceptance = stage.shop / ACCEPTANCE
    strong_test = acceptance.read_text()
    holdout_script = stage.folder / "hidden_order.py"
    holdout_script.write_text(_HOLDOUT)

    def freeze(test: str, message: str) -> None:
        acceptance.write_text(test)
        stage.commit(message, ACCEPTANCE)
        stage.loop("freeze", "ticket-004", quiet=True)

    with stage.model([writing(HASTY), {"text": "Done: the total matches and the parts add up."}]):
        say("\n1. The acceptance is weak: the total is the shop's, and the parts add up. A hold-out lies outside.\n")
        freeze(_WEAK_TEST, "Accept any breakdown that adds up")
        holdout = shlex.join([sys.executable, str(holdout_script)])
        exit_code = stage.loop("--until", "./verificar.sh", "--holdout", holdout, *stage.options)
    if exit_code != _HOLDOUT_FAILED:
        return exit_code or 1
    say(f"\n2. What the weak check let through, for 42.00 with a 10% coupon: {stage.python(_LAMP + _COMPARE)}.")
    say("\n3. The acceptance now states each figure, and is frozen again. The same solution:\n")
    freeze(strong_test, "State each figure in the acceptance")
    if stage.loop("verify", "ticket-004") == 0:
        return 1
    say("\nRed, as it should have been. A loop optimises what its check measures.")
    return 0


_WRITE_POINTS_TEST = """cat > tests/{file} <<'EOF'
import unittest
from decimal import Decimal

import tienda


class Puntos(unittest.TestCase):
    def test_a_point_for_each_whole_ten(self):
        pedido = tienda.Pedido([tienda.Linea("{name}", Decimal("{price}"))])
        self.assertEqual(tienda.puntos(pedido), {points})
EOF
"""
_WORKERS_TEST = _WRITE_POINTS_TEST.format(file="test_puntos.py", name="lampara", price="42.00", points=4)
_TESTERS_TEST = _WRITE_POINTS_TEST.format(file="test_puntos_task.py", name="mesa", price="130.00", points=13)
_WRITE_POINTS = """cat > tienda/puntos.py <<'EOF'
from tienda.carrito import subtotal


def puntos(pedido):
    return {}
EOF
grep -q puntos tienda/__init__.py || echo 'from tienda.puntos import puntos' >> tienda/__init__.py"""
_FEATURE_STEPS: list[Step] = [
    # The worker
    {"shell": _WORKERS_TEST + _WRITE_POINTS.format("4 if subtotal(pedido) > 40 else 0")},
    {"text": "Done: puntos is there, and its test passes."},
    # The tester
    {"shell": _TESTERS_TEST},
    {"text": "An order of 130.00 gets 4 points instead of 13.\nVERDICT: REJECT"},
    # The worker again
    {"shell": _WRITE_POINTS.format("int(subtotal(pedido) // 10)")},
    {"text": "I had only answered my own test. Now it counts the tens."},
]


def feature(stage: Stage) -> int:
    """Show a worker that special-cases its own test, the tester that catches it, and the round that mends it."""
    if stage.live:
        raise UsageError("`loop demo feature` needs its scripted worker, so it cannot be --live. Drop --live.")
    task = "Add tienda.puntos(pedido): one loyalty point for each whole 10.00 of the subtotal."
    check = ("--until", "python3 -m unittest tests/test_*.py")
    with stage.model(_FEATURE_STEPS):
        say(f"\nThe shop is in {stage.shop}, and green. The worker will answer only its own test.")
        say("After that green, a fresh context tests the task, and its failing test goes back to the worker.\n")
        return stage.loop(task, *check, *stage.options)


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
# The script for each prompt in the shop's experiments, under a phrase that only that prompt has.
_SCRIPTS: dict[str, list[Step]] = {
    _JOBS["Code"]: [_CODE],
    _JOBS["Tests"]: [_TESTS],
    "Someone else writes its tests": [_CODE],
    "Someone else writes its code": [_TESTS],
    "with two subagents": [_DELEGATE, _INTEGRATE],
}
_SINGLE_AGENT_SCRIPT: list[Step] = [_CODE, _TESTS]


def _script_for(prompt: str) -> list[Step]:
    for phrase, steps in _SCRIPTS.items():
        if phrase in prompt:
            return steps
    return _SINGLE_AGENT_SCRIPT


def answer(request: ModelRequest) -> Step:
    """Choose the next step by the request alone, so that any number of trials can share one server."""
    prompt = "\n".join(text for role, text in request.messages if role == "user")
    if "You are the tester" in prompt:  # the worker's task is quoted there, and must not be done again
        return {"text": "The ticket's own tests cover it.\nVERDICT: APPROVE"}
    steps = _script_for(prompt)
    steps_done = sum(role == "tool" for role, _ in request.messages)
    if steps_done < len(steps):
        return steps[steps_done]
    if "yield" in request.tools:  # how a subagent of omp ends
        return {"tool": "yield", "args": {"data": "done"}}
    return {"text": "Done."}


def compare(stage: Stage) -> int:
    """Set one agent against several: with omp's subagents, or as a graph on any other agent."""
    file = "compare.toml" if stage.agent == "omp" else "compare-graph.toml"
    label = [] if stage.live else ["--label", LABEL]
    return stage.play(answer, f"The experiment is its {file}.", "compare", file, *label)
