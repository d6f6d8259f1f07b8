"""Price the tokens of an agent that reports no cost."""

import json
import time
from contextlib import suppress

from untilgreen.core import Usage, UsageError
from untilgreen.system import key_for, places

_RATES_LAST_SECONDS = 3600


def priced(usage: Usage, model: str | None) -> Usage:
    """The usage with an estimated cost, or as it is if it has a cost or the price list does not know the model."""
    if not model or not usage.unpriced:
        return usage
    import genai_prices

    cache_read, cache_write = usage.cache_read or 0, usage.cache_write or 0
    counts = genai_prices.Usage(
        input_tokens=(usage.input or 0) + cache_read + cache_write,
        cache_read_tokens=cache_read,
        cache_write_tokens=cache_write,
        output_tokens=usage.output or 0,
    )
    try:
        price = float(genai_prices.calc_price(counts, model.rpartition("/")[2]).total_price)
    except LookupError:
        return usage
    return usage._replace(cost=price, estimated=True) if price else usage


def priced_together(usage: Usage, model: str | None) -> Usage:
    """Price the sum of several requests at base rates: it must not pass for one long request, which costs more."""
    if not model or not usage.unpriced:
        return usage
    cost = sum(rate * (count or 0) for rate, count in zip(_base_rates(model), usage[:4], strict=True))
    return usage._replace(cost=cost or None, estimated=bool(cost))


def _base_rates(model: str) -> list[float]:
    """Dollars for a token of each kind. Kept on disk, because loading the list takes thrice a hook's whole time."""
    path = places.private_folder("prices") / key_for(model)
    with suppress(OSError, ValueError):
        if time.time() - path.stat().st_mtime < _RATES_LAST_SECONDS:
            return list(json.loads(path.read_bytes()))
    samples = (Usage(input=1000), Usage(output=1000), Usage(cache_read=1000), Usage(cache_write=1000))
    rates = [(priced(sample, model).cost or 0) / 1000 for sample in samples]
    places.write_whole(path, json.dumps(rates).encode())
    return rates


def require_price(agent: str, model: str) -> None:
    if not priced(Usage(1000, 1000), model).cost:
        cause = f"{agent} reports no cost for the model {model} and the price list does not know it"
        raise UsageError(f"{cause}, so --max-cost cannot be enforced. Use --max-tokens.")
