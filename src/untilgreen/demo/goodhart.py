"""A weak check is bought by a hasty solution; a hold-out catches it; a stronger check turns it red."""

import shlex
import sys

from untilgreen.demo.solutions import HASTY, writing
from untilgreen.demo.stage import Stage
from untilgreen.views.terminal import say

AGENT = "pi"
ACCEPTANCE = "tests/aceptacion/test_004.py"
_ORDER = """\
from decimal import Decimal
import tienda
pedido = tienda.Pedido([tienda.Linea({name!r}, Decimal({price!r}))], cupon={coupon})
"""
_LAMP = _ORDER.format(name="lampara", price="42.00", coupon=10)
_CHAIR = _ORDER.format(name="silla", price="45.00", coupon=20)
_WEAK = f"""{_LAMP}import unittest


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
_HIDDEN = f"""import sys
sys.path.insert(0, ".")
{_CHAIR}print("A 45.00 chair with a 20% coupon: ", end="")
{_COMPARE}sys.exit(partes["iva"] != iva)
"""


def show(stage: Stage) -> int:
    stage.require_replay("goodhart")
    acceptance, hidden = stage.shop / ACCEPTANCE, stage.folder / "hidden_order.py"
    strong = acceptance.read_text()
    hidden.write_text(_HIDDEN)

    def freeze(test: str, message: str) -> None:
        acceptance.write_text(test)
        stage.commit(message, ACCEPTANCE)
        stage.loop("freeze", "ticket-004", quiet=True)

    with stage.model([writing(HASTY), {"text": "Done: the total matches and the parts add up."}]):
        say("\n1. The acceptance is weak: the total is the shop's, and the parts add up. A hold-out lies outside.\n")
        freeze(_WEAK, "Accept any breakdown that adds up")
        holdout = shlex.join([sys.executable, str(hidden)])
        caught = stage.loop("--until", "./verificar.sh", "--holdout", holdout, *stage.options)
    if caught != 5:
        return caught or 1
    say(f"\n2. What the weak check let through, for 42.00 with a 10% coupon: {stage.python(_LAMP + _COMPARE)}.")
    say("\n3. The acceptance now states each figure, and is frozen again. The same solution:\n")
    freeze(strong, "State each figure in the acceptance")
    if stage.loop("verify", "ticket-004") == 0:
        return 1
    say("\nRed, as it should have been. A loop optimises what its check measures.")
    return 0
