"""Find the server and the key for a name such as `anthropic/NAME`. Imports no SDK."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from untilgreen.core import AgentError, UsageError, one_line

# The variables with which each SDK can sign in.
_ANTHROPIC_LOGINS = ("API_KEY", "AUTH_TOKEN", "PROFILE", "IDENTITY_TOKEN", "IDENTITY_TOKEN_FILE")
CREDENTIALS = {"anthropic": tuple(f"ANTHROPIC_{name}" for name in _ANTHROPIC_LOGINS), "openai": ("OPENAI_API_KEY",)}
WAYS = """Give it one of these (LOOP_MODEL can stand in for --model):
  --model anthropic/NAME   with ANTHROPIC_API_KEY set
  --model openai/NAME      with OPENAI_API_KEY set
  --model openai/NAME --base-url URL   for DeepSeek, Ollama, llama.cpp and the like; a local server needs no key"""


class Endpoint(NamedTuple):
    provider: str
    name: str
    base_url: str | None
    stand_in_key: str | None  # the SDKs insist on a key even where the server wants none
    uses_responses: bool  # true for OpenAI itself; any other server gets Chat Completions until it asks for Responses

    @property
    def seller(self) -> str:
        """Whose prices apply."""
        return self.base_url or self.provider


def locate(model: str | None, base_url: str | None, env: Mapping[str, str]) -> Endpoint:
    model = model or env.get("LOOP_MODEL")
    if not model:
        raise AgentError(f"The built-in agent has no model. {WAYS}")
    provider, _, name = model.partition("/")
    if provider not in CREDENTIALS or not name.strip():
        raise UsageError(f"The built-in agent cannot tell who serves the model {one_line(model)!r}. {WAYS}")
    base_url = base_url or env.get(f"{provider.upper()}_BASE_URL") or None
    if base_url and not _is_address(base_url):
        raise UsageError(f"The base URL {one_line(base_url)!r} is no address. Write it like http://localhost:8080/v1.")
    stand_in_key = _stand_in_key(CREDENTIALS[provider], base_url, env)
    uses_responses = provider == "openai" and _is_openai_itself(base_url)
    return Endpoint(provider, name, base_url, stand_in_key, uses_responses)


def signs_in(model: str | None, env: Mapping[str, str]) -> bool:
    """Whether a request to this model would carry a key of the user's."""
    model = model or env.get("LOOP_MODEL", "")
    provider, _, _ = model.partition("/")
    return any(env.get(name) for name in CREDENTIALS.get(provider, ()))


def users_base_urls(env: Mapping[str, str]) -> list[str]:
    return [url for provider in CREDENTIALS if (url := env.get(f"{provider.upper()}_BASE_URL"))]


def _is_openai_itself(base_url: str | None) -> bool:
    if not base_url:
        return True
    host = urlsplit(base_url).hostname or ""
    return host == "api.openai.com" or host.endswith(".api.openai.com")


def _stand_in_key(variables: tuple[str, ...], base_url: str | None, env: Mapping[str, str]) -> str | None:
    """Check the credentials. Returns a placeholder key if there are none, or None to let the SDK find them."""
    signed_in = any(env.get(name) for name in variables)
    if not (signed_in or base_url):
        raise AgentError(f"The built-in agent has no key: {variables[0]} is not set. {WAYS}")
    key = env.get(variables[0], "")
    if not (key.isascii() and key.isprintable() and key == key.strip()):  # the HTTP library's error would quote it
        raise AgentError(f"{variables[0]} holds a space, a line break or an accent. Set it again.")
    return None if signed_in else "none"


def _is_address(url: str) -> bool:
    with suppress(ValueError):
        parts = urlsplit(url)
        has_server = bool(parts.hostname) and parts.port != 0  # reading a malformed port raises ValueError
        return parts.scheme in ("http", "https") and has_server and url.isprintable()
    return False
