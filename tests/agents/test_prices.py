"""Whose price applies. The addresses here are only matched, never called."""

import genai_prices
import pytest

from tests.agents.direct import preflight
from untilgreen.agents.prices import priced
from untilgreen.core import Usage, UsageError

OPENROUTER, GROQ, LOCAL = "https://openrouter.ai/api/v1", "https://api.groq.com/openai/v1", "http://localhost:4000/v1"
BEDROCK_ID = "us.anthropic.claude-sonnet-4-5-20250929-v1:0"


def listed(model, provider):
    """What the list asks for 1,000 tokens of input. Its figures change from one version to the next."""
    return float(
        genai_prices.calc_price(genai_prices.Usage(input_tokens=1000), model, provider_id=provider).total_price
    )


@pytest.mark.parametrize(
    ("model", "seller", "listing"),
    [
        ("deepseek/deepseek-r1", OPENROUTER, ("deepseek/deepseek-r1", "openrouter")),
        ("z-ai/glm-4.6", "openrouter", ("z-ai/glm-4.6", "openrouter")),
        ("qwen/qwen3-coder", None, ("qwen/qwen3-coder", "openrouter")),
        ("openai/gpt-oss-120b", GROQ, ("openai/gpt-oss-120b", "groq")),
        ("groq/openai/gpt-oss-120b", None, ("openai/gpt-oss-120b", "groq")),
        ("models/gemini-2.5-pro", "google", ("gemini-2.5-pro", "google")),
        (BEDROCK_ID, "amazon-bedrock", (BEDROCK_ID, "aws")),
        (BEDROCK_ID, None, (BEDROCK_ID, "aws")),
        (f"bedrock/{BEDROCK_ID}", LOCAL, (BEDROCK_ID, "aws")),
        ("anthropic/claude-sonnet-4-6", LOCAL, ("claude-sonnet-4-6", "anthropic")),
        ("gpt-5.5", "work-proxy", ("gpt-5.5", "openai")),
    ],
)
def test_the_price_is_the_sellers(model, seller, listing):
    assert priced(Usage(1000), model, seller).cost == listed(*listing) > 0


@pytest.mark.parametrize(
    ("model", "seller"),
    [
        ("deepseek-r1:8b", None),
        ("deepseek-r1", "ollama"),
        ("openai/gpt-oss-120b", LOCAL),
        ("deepseek-ai/DeepSeek-R1", "https://gpus.example/v1"),
        ("deepseek/deepseek-r1:free", OPENROUTER),
        ("claude-sonnet-4-6", GROQ),
    ],
)
def test_no_price_is_borrowed_from_another_seller(model, seller):
    assert priced(Usage(1000), model, seller).cost is None


def test_the_built_in_agent_takes_a_cost_cap_only_where_a_cost_can_come(empty_project):
    for name, url in (("new/model", OPENROUTER), ("qwen/qwen3-coder", LOCAL), ("openai/gpt-oss-120b", GROQ)):
        preflight(empty_project, "builtin", model=f"openai/{name}", base_url=url, max_cost=1)
    for name, url in (("deepseek-r1", LOCAL), ("new/model", LOCAL), ("deepseek/deepseek-r1", GROQ)):
        with pytest.raises(UsageError, match="--max-tokens"):
            preflight(empty_project, "builtin", model=f"openai/{name}", base_url=url, max_cost=1)
