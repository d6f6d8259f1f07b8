"""Where the agents that are driven only over ACP keep their files, and which agent a command line starts."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from untilgreen.agents.home import Home, xdg_folder
from untilgreen.system import simple_commands

# These keep everything in ~/.NAME. The value is the file that holds the login, where there is such a file.
_LOGINS = {
    "gemini": "oauth_creds.json",
    "qwen": "oauth_creds.json",
    "kimi": "credentials",
    "cline": "data/secrets.json",
    "copilot": None,
    "cursor": None,
    "kiro": None,
    "openhands": None,
}
_SETTINGS = ("settings.json", "config.toml", "mcp.json", "mcp-config.json", "hooks.json")
_SUFFIXES = r"(-(acp|agent|cli|code|ai))*(@.*)?$"  # as in claude-agent-acp@1.2


def of_other_agents(env: Mapping[str, str]) -> dict[str, Home]:
    homes = {}
    for name, login in _LOGINS.items():
        folder = Path(env.get("HOME", ""), f".{name}")
        homes[name] = Home(folder, _SETTINGS, {}, login, ())
    goose_data = xdg_folder(env, "XDG_DATA_HOME", "goose")
    goose_state = xdg_folder(env, "XDG_STATE_HOME", "goose")
    homes["goose"] = Home(goose_data, (), {}, None, (), further_folders=(goose_state,))
    return homes


def agents_named_in(line: str) -> set[str]:
    """Reduce each word to the name that an agent would have: `npx @google/gemini-cli` gives npx and gemini."""
    names = set()
    for command in simple_commands(line):
        for word in command:
            program = os.path.basename(word)
            names.add(re.sub(_SUFFIXES, "", program))
    return names
