"""Where a machine usually keeps its package caches, its credentials, and the sockets that run commands."""

import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path

# Caches that their tools must be able to write, by the variable that relocates each cache.
_WORKING_CACHES = {
    "UV_CACHE_DIR": "{xdg}/uv",
    "PIP_CACHE_DIR": "{cache}/pip",
    "GOCACHE": "{cache}/go-build",
    "npm_config_cache": "{home}/.npm",
    "CCACHE_DIR": "{cache}/ccache",
}
# Caches of downloads, which are useful even when read-only.
_STORES = {
    "GOMODCACHE": "{go}/pkg/mod",
    "POETRY_CACHE_DIR": "{cache}/pypoetry",
    "YARN_CACHE_FOLDER": "{cache}/yarn",
    "BUN_INSTALL_CACHE_DIR": "{home}/.bun/install/cache",
    "DENO_DIR": "{cache}/deno",
}
_FIXED_STORES = (
    *("{cargo}/registry", "{cargo}/git", "{go}/pkg/sumdb", "{cache}/pnpm", "{data}/pnpm/store", "{cache}/node-gyp"),
    *("{home}/.yarn/berry/cache", "{home}/.m2/repository", "{home}/.gradle/caches", "{cache}/composer"),
)
_CREDENTIALS = (
    *("{home}/.ssh", "{home}/.gnupg", "{home}/.aws", "{home}/.azure", "{home}/.kube", "{home}/.docker"),
    *("{home}/.netrc", "{home}/.git-credentials", "{home}/.pypirc", "{home}/.password-store", "{home}/.vault-token"),
    *("{config}/gcloud", "{config}/gh", "{config}/glab-cli", "{config}/git/credentials", "{data}/keyrings"),
    *("{cargo}/credentials", "{cargo}/credentials.toml"),
)
_SOCKETS = (
    *("/var/run/docker.sock", "/run/docker.sock", "/run/docker", "/run/containerd", "/run/podman"),
    *("{home}/.colima", "{home}/.orbstack/run", "/run/dbus", "/run/systemd/private", "/run/screen"),
)


def home(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or Path.home())


def _path(template: str, env: Mapping[str, str]) -> Path:
    users_home = home(env)
    xdg = env.get("XDG_CACHE_HOME") or users_home / ".cache"
    cache = users_home / "Library" / "Caches" if sys.platform == "darwin" else xdg
    config = env.get("XDG_CONFIG_HOME") or users_home / ".config"
    data = env.get("XDG_DATA_HOME") or users_home / ".local" / "share"
    cargo = env.get("CARGO_HOME") or users_home / ".cargo"
    go = env.get("GOPATH", "").partition(":")[0] or users_home / "go"
    return Path(template.format(home=users_home, xdg=xdg, cache=cache, config=config, data=data, cargo=cargo, go=go))


def _by_variable(table: Mapping[str, str], env: Mapping[str, str]) -> dict[str, Path]:
    return {name: Path(env.get(name) or _path(template, env)) for name, template in table.items()}


def working_caches(env: Mapping[str, str]) -> dict[str, Path]:
    return _by_variable(_WORKING_CACHES, env)


def movable_caches(env: Mapping[str, str]) -> dict[str, Path]:
    return _by_variable(_WORKING_CACHES | _STORES, env)


def caches(env: Mapping[str, str]) -> list[Path]:
    found = [*movable_caches(env).values(), *(_path(template, env) for template in _FIXED_STORES)]
    return [path for path in found if path.is_absolute()]


def credentials(env: Mapping[str, str]) -> list[Path]:
    return [_path(template, env) for template in _CREDENTIALS]


def runtime_folders(env: Mapping[str, str]) -> list[Path]:
    """List the folders of the user's session: D-Bus, systemd, rootless Docker and key agents listen there."""
    return [Path(folder) for folder in (env.get("XDG_RUNTIME_DIR"), f"/run/user/{os.getuid()}") if folder]


def sockets(env: Mapping[str, str]) -> list[Path]:
    paths = [_path(template, env) for template in _SOCKETS]
    for variable in ("DOCKER_HOST", "DBUS_SESSION_BUS_ADDRESS", "TMUX", "SSH_AUTH_SOCK"):
        if found := re.match(r"(?:unix://|unix:path=)?(/[^,;]+)", env.get(variable, "")):
            paths.append(Path(found[1]))
    tmux = Path(env.get("TMUX_TMPDIR") or "/tmp", f"tmux-{os.getuid()}")
    return [*paths, tmux, *runtime_folders(env)]
