"""Price the tokens of an agent that reports no cost.

A `seller` is whoever serves the model: a base URL, or an agent's name for the provider. None means the model's maker.
"""

import json
import re
import time
from contextlib import suppress

from untilgreen.core import Usage, UsageError
from untilgreen.system import key_for, places

_RATES_LIFETIME_SECONDS = 3600
_SAMPLE_TOKENS = 1000  # few enough to be billed at the base rate
# Only their makers run these models, so any other server is a proxy. The price of open weights depends on the seller.
_CLOSED_WEIGHTS = r"(^|/)(claude|gemini|grok|gpt-\d|o\d|codex|deepseek-(chat|reasoner))"
_BEDROCK_ID = r"(^|/)([a-z-]+\.){1,2}[a-z][\w.-]*(:\d+)?$"  # such as us.anthropic.claude-sonnet-4-6


def priced(usage: Usage, model: str | None, seller: str | None = None, hour_writes: int = 0) -> Usage:
    """Give the usage an estimated cost, unless it has a cost or the price list does not know the model.

    `hour_writes` is how many of the cache writes went to Anthropic's one-hour cache, which costs more.
    """
    if not model or not usage.unpriced:
        return usage
    import genai_prices

    cache_read = usage.cache_read or 0
    cache_write = usage.cache_write or 0
    all_input = (usage.input or 0) + cache_read + cache_write
    counts = genai_prices.Usage(
        input_tokens=all_input,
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
    """List the (provider, model) pairs to look up, best first. With no provider, the price list picks the maker."""
    bare_name = model.rpartition("/")[2]
    if provider := listed_provider(seller):
        return [(provider, model), (provider, bare_name)]  # another seller's price may be several times off
    if re.search(_BEDROCK_ID, model):
        return [("aws", bare_name)]
    may_be_self_hosted = seller or ":" in bare_name  # a tag, as in deepseek-r1:8b, is Ollama's
    if may_be_self_hosted and not re.search(_CLOSED_WEIGHTS, model):
        return []
    prefix, _, name = model.partition("/")
    if not name:
        return [(None, bare_name)]
    # Gateways write VENDOR/NAME as OpenRouter does, or PROVIDER/NAME.
    return [("openrouter", model), (prefix, name), (None, bare_name)]


def listed_provider(seller: str | None) -> str | None:
    """Find the price list's name for a seller."""
    from genai_prices.data_snapshot import get_snapshot

    with suppress(LookupError):
        if seller and "://" in seller:
            return get_snapshot().find_provider(None, provider_id=None, provider_api_url=seller).id
        return get_snapshot().find_provider(None, provider_id=seller, provider_api_url=None).id
    return None


def priced_together(usage: Usage, model: str | None, seller: str | None = None, hour_writes: int = 0) -> Usage:
    """Price the sum of several requests at base rates. As one long request, the same tokens would cost more."""
    if not model or not usage.unpriced:
        return usage
    other_writes = (usage.cache_write or 0) - hour_writes
    counts = (usage.input, usage.output, usage.cache_read, other_writes, hour_writes)
    cost = 0.0
    for rate, count in zip(_base_rates(model, seller), counts, strict=True):
        cost += rate * (count or 0)
    return usage._replace(cost=cost or None, estimated=bool(cost))


def _base_rates(model: str, seller: str | None) -> list[float]:
    """List the dollars per token of input, output, cache reads, cache writes and writes to the one-hour cache.

    The rates are cached on disk, because loading the price list takes three times as long as the rest of a hook.
    """
    path = places.private_folder("prices") / key_for(f"{model} from {seller}")
    with suppress(OSError, ValueError):
        if time.time() - path.stat().st_mtime < _RATES_LIFETIME_SECONDS:
            return list(json.loads(path.read_bytes()))

    def rate(sample: Usage, hour_writes: int = 0) -> float:
        cost = priced(sample, model, seller, hour_writes).cost or 0
        return cost / _SAMPLE_TOKENS

    rates = [
        rate(Usage(input=_SAMPLE_TOKENS)),
        rate(Usage(output=_SAMPLE_TOKENS)),
        rate(Usage(cache_read=_SAMPLE_TOKENS)),
        rate(Usage(cache_write=_SAMPLE_TOKENS)),
        rate(Usage(cache_write=_SAMPLE_TOKENS), hour_writes=_SAMPLE_TOKENS),
    ]
    places.write_whole(path, json.dumps(rates).encode())
    return rates


def require_price(agent: str, model: str, seller: str | None = None) -> None:
    if not priced(Usage(1000, 1000), model, seller).cost:
        cause = f"{agent} reports no cost for the model {model} and the price list has none for it from this provider"
        raise UsageError(f"{cause}, so --max-cost cannot be enforced. Use --max-tokens.")
