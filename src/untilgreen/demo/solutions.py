"""What the replayed model writes for ticket-004."""

from untilgreen.replay.server import Step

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
    """The tool call that writes it and exports it."""
    export = "from tienda.desglose import desglose"
    script = f"cat > tienda/desglose.py <<'EOF'\n{solution}EOF\n"
    return {"shell": f"{script}grep -q '{export}' tienda/__init__.py || echo '{export}' >> tienda/__init__.py"}
