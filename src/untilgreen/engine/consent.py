"""Ask before a file's value sends the user's model key elsewhere, or opens a sandbox that the user asked for.

A project's files may come from anyone. A yes is remembered for that project and value, where no agent can write.
"""

import hashlib
import json
import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from untilgreen.agents.builtin import models
from untilgreen.config import project
from untilgreen.core import Settings, UsageError
from untilgreen.core.options.settings import acp_command_in
from untilgreen.system import is_model_key, keyboard, mask_text, places
from untilgreen.system.sandbox.policy import real

Layer = Mapping[str, Any]  # options from one place; those of a file name it under project.SOURCE

_REACH_THE_KEY = {
    "base_url": "would send your model key to that server",
    "agent_cmd": "would run with your model key",
    "agent": "would run with your model key",
    "fallback": "would run with your model key",
    "agent_args": "could make the agent send your model key to that address",
    "hide_keys": "would give your model key to the project's check",
}
_OPEN_THE_SANDBOX = {
    "writable": "would let the sandbox write there",
    "on_stop": "would run outside the sandbox",
    "cluster": "would trust that server to run code outside the sandbox",
    "prompt_file": "would show the agent a file that the sandbox may hide",
}


class _Claim(NamedTuple):
    """One value of a file."""

    file: Path
    key: str
    value: str | bool | tuple[str, ...]

    @property
    def name(self) -> str:
        return self.key.replace("_", "-")

    @property
    def line(self) -> str:
        return f"{self.name} = {json.dumps(self.value)}"  # JSON escapes whatever could hide a part of the value

    @property
    def flags(self) -> str:
        if isinstance(self.value, bool):
            return f"--no-{self.name}"
        values = [self.value] if isinstance(self.value, str) else self.value
        return " ".join(f"--{self.name}={shlex.quote(value)}" for value in values)

    def is_in(self, layer: Layer) -> bool:
        if self.key == "writable":
            return self.value in layer.get(self.key, ())
        return bool(layer.get(self.key) == self.value)


def obtained(settings: Settings, given: Layer, layers: Sequence[Layer], root: Path) -> Settings:
    """Ask for each yes that these settings need, or refuse them. `given` is the `layers`, merged."""
    flags = [layer for layer in layers if project.SOURCE not in layer]
    if any(layer.get("dry_run") for layer in flags):
        return settings
    flags += [{"base_url": url} for url in models.users_base_urls(os.environ)]
    kept_from_keys = []
    for claim in _claims(layers):
        has_a_yes = any(map(claim.is_in, flags)) or _record(root, claim).exists()
        if has_a_yes or not claim.is_in(given):
            continue
        if _opens_the_sandbox(claim, layers, root):
            _ask(claim, _OPEN_THE_SANDBOX[claim.key], root)
        elif _could_reach_a_key(claim):
            if _has_a_key_for(claim.key, settings):
                _ask(claim, _REACH_THE_KEY[claim.key], root)
            else:
                kept_from_keys.append(claim.key)
    return settings.updated({"kept_from_keys": tuple(dict.fromkeys(kept_from_keys))})


def require_no_new_key(settings: Settings) -> None:
    """Refuse a key that has appeared since the run was planned: in the shell of a resume, or on a cluster's worker."""
    for key in settings.kept_from_keys:
        if _has_a_key_for(key, settings):
            cause = f"The {key.replace('_', '-')} of {project.NAME} {_REACH_THE_KEY[key]}, and has not had your yes."
            raise UsageError(f"{cause} Unset the key, or start a new run with that value as a flag.")


def lets_the_check_have_keys(root: Path) -> bool:
    """Whether the user has said yes to `hide-keys = false` in this project."""
    return _record(root, _Claim(root / project.NAME, "hide_keys", False)).exists()


def _claims(layers: Sequence[Layer]) -> Iterator[_Claim]:
    for layer in layers:
        if project.SOURCE not in layer:
            continue
        for key in (*_REACH_THE_KEY, *_OPEN_THE_SANDBOX):
            values = layer.get(key, ()) if key == "writable" else [layer.get(key)]
            for value in values:
                if value is not None:
                    yield _Claim(layer[project.SOURCE], key, value)


def _is_the_users_choice(layer: Layer) -> bool:
    """The user types the flags and names a flow's file, but loop.toml is read without being asked for."""
    return project.SOURCE not in layer or layer[project.SOURCE].name != project.NAME


def _opens_the_sandbox(claim: _Claim, layers: Sequence[Layer], root: Path) -> bool:
    if claim.key not in _OPEN_THE_SANDBOX:
        return False
    if claim.key == "prompt_file":
        is_in_the_workspace = real(str(claim.value)).is_relative_to(real(root))
        if is_in_the_workspace or claim.value == "-":
            return False
    others = [layer for layer in layers if layer.get(project.SOURCE) != claim.file]
    return any(layer.get("sandbox") for layer in others if _is_the_users_choice(layer))


def _could_reach_a_key(claim: _Claim) -> bool:
    if claim.file.name != project.NAME:
        return False
    if claim.key == "agent_args":
        return "://" in claim.line
    if claim.key in ("agent", "fallback"):
        names = claim.value if isinstance(claim.value, tuple) else (str(claim.value),)
        return any(acp_command_in(name) for name in names)
    if claim.key == "hide_keys":
        return claim.value is False
    return claim.key in _REACH_THE_KEY


def _has_a_key_for(key: str, settings: Settings) -> bool:
    agents = settings.for_each_agent()
    if key == "base_url":
        builtin = [agent for agent in agents if agent.agent == "builtin"]
        names = [name for agent in builtin for name in (agent.model, agent.judge_model or agent.model)]
        return any(models.signs_in(name, os.environ) for name in names)
    if key == "agent_args":
        return "://" in "".join(settings.agent_args)  # an agent also has the login that it has saved
    if key == "agent_cmd" and not settings.agent_cmd:  # a resume has chosen another agent
        return False
    if key in ("agent", "fallback") and not any(agent.acp_command for agent in agents):
        return False
    return any(value and is_model_key(name) for name, value in os.environ.items())


def _record(root: Path, claim: _Claim) -> Path:
    digest = hashlib.sha256(os.fsencode(f"{root}\0{claim.line}")).hexdigest()
    return places.user_folder("XDG_CONFIG_HOME", "~/.config") / "allowed" / digest


def _ask(claim: _Claim, danger: str, root: Path) -> None:
    cause = f"{claim.file} has {claim.line}, which {danger}."
    if not keyboard.says_yes(f"{cause}\nType y to allow that in this project from now on, or Enter to stop:"):
        raise UsageError(f"{cause} If you trust it, answer y at a terminal, or pass {claim.flags}")
    record = _record(root, claim)
    with places.trying_to(f"remember your answer in {record.parent}", f"Pass {claim.flags} instead."):
        record.parent.mkdir(0o700, parents=True, exist_ok=True)
        places.write_whole(record, os.fsencode(mask_text(f"{root}\n{claim.line}\n")), 0o600)
