"""Price the tokens of an agent that reports no cost.

A `seller` is whoever serves the model: a base URL, or an agent's name for the provider. None means the model's maker.
"""

import json
import re
import time
from contextlib import suppress

from untilgreen.core import Usage, UsageError
from untilgreen.system import key_for, places

_RATES_LAST_SECONDS = 3600
# Only their makers run these, so any other server is a relay. What open weights cost depends on who runs them.
_CLOSED_WEIGHTS = r"(^|/)(claude|gemini|grok|gpt-\d|o\d|codex|deepseek-(chat|reasoner))"
_BEDROCK_ID = r"(^|/)([a-z-]+\.){1,2}[a-z][\w.-]*(:\d+)?$"  # such as us.anthropic.claude-sonnet-4-6


def priced(usage: Usage, model: str | None, seller: str | None = None, hour_writes: int = 0) -> Usage:
    """Give the usage an estimated cost, unless it has a cost or the price list does not know the model.

    `hour_writes` is how many of the cache's writes went to Anthropic's dearer cache, which lasts an hour.
    """
    if not model or not usage.unpriced:
        return usage
    import genai_prices

    cache_read, cache_write = usage.cache_read or 0, usage.cache_write or 0
    counts = genai_prices.Usage(
        input_tokens=(usage.input or 0) + cache_read + cache_write,
        cache_read_tokens=cache_read,
        cache_write_tokens=cache_write,
        cache_write_1h_tokens=min(hour_writes, cache_write),
        output_tokens=usage.output or 0,
    )
    for provider, name in _listings(model.lower(), seller):
        with suppress(LookupError):
            price = float(genai_prices.calc_price(counts, name, provider_id=provider).total_price)
            return usage._replace(cost=price, estimated=True) if price else usage
    return usage


def _listings(model: str, seller: str | None) -> list[tuple[str | None, str]]:
    """List where the price may stand, best first, as (provider, model). With no provider, the list picks the maker."""
    bare = model.rpartition("/")[2]
    if provider := listed_provider(seller):
        return [(provider, model), (provider, bare)]  # another seller's price may be several times off
    if re.search(_BEDROCK_ID, model):
        return [("aws", bare)]
    may_run_it_itself = seller or ":" in bare  # a tag, as in deepseek-r1:8b, is Ollama's
    if may_run_it_itself and not re.search(_CLOSED_WEIGHTS, model):
        return []
    prefix, _, rest = model.partition("/")  # gateways write VENDOR/NAME as OpenRouter does, or PROVIDER/NAME
    return [("openrouter", model), (prefix, rest), (None, bare)] if rest else [(None, bare)]


def listed_provider(seller: str | None) -> str | None:
    """Find the price list's name for a seller."""
    from genai_prices.data_snapshot import get_snapshot

    name, address = (None, seller) if "://" in (seller or "") else (seller, None)
    with suppress(LookupError):
        return get_snapshot().find_provider(None, name, address).id
    return None


def priced_together(usage: Usage, model: str | None, seller: str | None = None, hour_writes: int = 0) -> Usage:
    """Price the sum of several requests at base rates: it must not pass for one long request, which costs more."""
    if not model or not usage.unpriced:
        return usage
    counts = (*usage[:3], (usage.cache_write or 0) - hour_writes, hour_writes)
    cost = sum(rate * (count or 0) for rate, count in zip(_base_rates(model, seller), counts, strict=True))
    return usage._replace(cost=cost or None, estimated=bool(cost))


def _base_rates(model: str, seller: str | None) -> list[float]:
    """Dollars for a token of each kind. Kept on disk, because loading the list takes thrice a hook's whole time."""
    path = places.private_folder("prices") / key_for(f"{model} from {seller}")
    with suppress(OSError, ValueError):
        if time.time() - path.stat().st_mtime < _RATES_LAST_SECONDS:
            return list(json.loads(path.read_bytes()))
    samples = (Usage(input=1000), Usage(output=1000), Usage(cache_read=1000), Usage(cache_write=1000))
    costs = [priced(sample, model, seller).cost for sample in samples]
    costs.append(priced(Usage(cache_write=1000), model, seller, hour_writes=1000).cost)
    rates = [(cost or 0) / 1000 for cost in costs]
    places.write_whole(path, json.dumps(rates).encode())
    return rates


def require_price(agent: str, model: str, seller: str | None = None) -> None:
    if not priced(Usage(1000, 1000), model, seller).cost:
        cause = f"{agent} reports no cost for the model {model} and the price list has none for it from this provider"
        raise UsageError(f"{cause}, so --max-cost cannot be enforced. Use --max-tokens.")
