"""What a ratchet must reach, and how its gain is put into words."""

from untilgreen.core import text
from untilgreen.core.done.findings import Finding, Kind
from untilgreen.core.options.settings import Settings
from untilgreen.core.ratchet.state import Ratchet


def shortfall(ratchet: Ratchet, settings: Settings) -> Finding | None:
    """Say how the best number falls short. It must reach the target; with no target, any kept gain will do."""
    best = text.figure(ratchet.best.value)
    if settings.target is None:
        return None if ratchet.kept else Finding(Kind.BELOW_TARGET, f"the number is still at {best}")
    distance = settings.better * (ratchet.best.value - settings.target)
    if ratchet.start and distance >= 0:
        return None
    return Finding(Kind.BELOW_TARGET, f"the number is at {best}, with {text.figure(settings.target)} to reach")


def has_improved(ratchet: Ratchet, settings: Settings) -> bool:
    """Whether the best number is better than the first, through a kept round or for any other reason."""
    if ratchet.start is None:
        return False
    change = ratchet.best.value - ratchet.start.value
    return bool(ratchet.kept) or settings.better * change > 0


def gain_in_words(ratchet: Ratchet, settings: Settings) -> str:
    name = text.one_line(ratchet.name, 60) or "The number"
    start = ratchet.start.value if ratchet.start else 0
    went = f"{name} went from {text.figure(start)} to {text.figure(ratchet.best.value)}"
    if not ratchet.kept:
        return went
    gain = text.with_margin(ratchet.gain, ratchet.margin)
    if ratchet.margin:
        gain += " at 95%, side by side"
    # A machine's speed drifts, so a noisy gain is the sum of the gains that were measured side by side.
    before = ratchet.best.value - settings.better * ratchet.gain
    if before:
        gain += f", or {ratchet.gain / abs(before):.1%}"
    return f"{went} (a gain of {gain})"
