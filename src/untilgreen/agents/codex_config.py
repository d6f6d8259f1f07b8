"""Work out the settings that Codex will use, from its configuration files and the user's arguments."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomli

from untilgreen.agents.arguments import values_of
from untilgreen.agents.call import Call, Event


def home_folder(env: Mapping[str, str]) -> Path:
    return Path(env.get("CODEX_HOME") or Path(env.get("HOME", ""), ".codex"))


def read(call: Call) -> dict[str, Any]:
    """Read the user's configuration, merged with the file of `--profile`."""
    args = call.settings.agent_args
    if "--ignore-user-config" in args:
        return {}
    names = ["config.toml"]
    if profiles := values_of(args, "-p", "--profile"):
        names.append(f"{profiles[-1]}.config.toml")
    config: dict[str, Any] = {}
    for name in names:
        path = home_folder(call.request.env) / name
        with suppress(OSError, ValueError):
            config = _merged(config, tomli.loads(path.read_text()))
    return config


def _merged(base: Any, override: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(override, dict)):
        return override
    merged = dict(base)
    for key, value in override.items():
        merged[key] = _merged(base.get(key), value)
    return merged


def _string_setting(call: Call, key: str) -> str | None:
    """Look a setting up. The last `-c KEY=VALUE` overrides the files."""
    for override in reversed(values_of(call.settings.agent_args, "-c", "--config")):
        name, _, value = override.partition("=")
        if name.strip() == key:
            return value.strip(" \"'")
    return read(call).get(key)


def custom_providers(call: Call) -> list[str]:
    """List the providers that the user has defined, if their names can be part of a `-c` key."""
    providers = read(call).get("model_providers", {})
    return [name for name in providers if "base_url" in providers[name] and re.fullmatch(r"[\w-]+", name)]


def seller(call: Call) -> str:
    """Tell whose prices apply. See agents.prices."""
    if "--oss" in call.settings.agent_args:
        return "ollama"  # or LM Studio: either way on this machine
    name = _string_setting(call, "model_provider") or "openai"
    provider = read(call).get("model_providers", {}).get(name, {})
    return str(provider.get("base_url") or name)


def model(call: Call) -> str | None:
    """Find the model that Codex will use: from the arguments, from its configuration, or the first in its catalogue."""
    arguments = values_of(call.users_arguments(), "-m", "--model")
    chosen = arguments[-1] if arguments else _string_setting(call, "model")
    if chosen:
        return str(chosen)
    catalogue: list[Event] = []
    call.run(["codex", "debug", "models"], lambda event: catalogue.extend(event.get("models", ())))
    if not catalogue:
        return None
    default = min(catalogue, key=lambda entry: entry.get("priority", math.inf))
    return str(default["slug"])
