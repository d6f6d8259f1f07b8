"""Where a machine usually keeps its package caches, its credentials, and the sockets that run commands."""

import os
import re
import shutil
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Cache(NamedTuple):
    programs: str  # the programs that write there, with spaces between
    template: str
    variable: str = ""  # relocates the cache

    def path(self, env: Mapping[str, str]) -> Path:
        return Path(env.get(self.variable) or _path(self.template, env))


# Caches that their tools must be able to write.
WORKING_CACHES = (
    Cache("uv", "{xdg}/uv", "UV_CACHE_DIR"),
    Cache("pip", "{cache}/pip", "PIP_CACHE_DIR"),
    Cache("go", "{cache}/go-build", "GOCACHE"),
    Cache("golangci-lint", "{cache}/golangci-lint", "GOLANGCI_LINT_CACHE"),
    Cache("npm", "{home}/.npm", "npm_config_cache"),
    Cache("ccache", "{cache}/ccache", "CCACHE_DIR"),
)
# Caches of downloads, which are useful even when read-only.
_STORES = (
    Cache("go", "{go}/pkg/mod", "GOMODCACHE"),
    Cache("poetry", "{cache}/pypoetry", "POETRY_CACHE_DIR"),
    Cache("yarn", "{cache}/yarn", "YARN_CACHE_FOLDER"),
    Cache("bun", "{home}/.bun/install/cache", "BUN_INSTALL_CACHE_DIR"),
    Cache("deno", "{cache}/deno", "DENO_DIR"),
)
MOVABLE_CACHES = (*WORKING_CACHES, *_STORES)
FIXED_CACHES = (
    Cache("cargo", "{cargo}/registry"),
    Cache("cargo", "{cargo}/git"),
    Cache("go", "{go}/pkg/sumdb"),
    Cache("pnpm", "{cache}/pnpm"),
    Cache("pnpm", "{data}/pnpm/store"),
    Cache("node-gyp", "{cache}/node-gyp"),
    Cache("yarn", "{home}/.yarn/berry/cache"),
    Cache("mvn mvnw", "{home}/.m2/repository"),
    Cache("gradle gradlew", "{gradle}"),  # all of it: Gradle cannot start without its locks and native libraries
    Cache("composer", "{cache}/composer"),
)
CACHES = (*MOVABLE_CACHES, *FIXED_CACHES)
GENERAL_CACHE = Cache("sh", "{xdg}")  # any program may write there
# Package managers' folders that also hold programs or settings. The full sandbox leaves them read-only.
TOOL_FOLDERS = (
    Cache("pnpm", "{data}/pnpm", "PNPM_HOME"),
    Cache("pnpm", "{state}/pnpm"),
    Cache("yarn", "{home}/.yarn"),
    Cache("uv", "{data}/uv/python", "UV_PYTHON_INSTALL_DIR"),
    Cache("pipenv", "{data}/virtualenvs", "WORKON_HOME"),
    Cache("hatch", "{data}/hatch"),
    Cache("pdm", "{data}/pdm"),
    Cache("pdm", "{state}/pdm"),
    Cache("conda mamba", "{home}/.conda"),
    Cache("mvnw", "{home}/.m2/wrapper"),
    Cache("sbt", "{home}/.sbt"),
    Cache("sbt", "{home}/.ivy2"),
    Cache("dotnet", "{home}/.nuget"),
    Cache("dotnet", "{home}/.dotnet"),
    Cache("dotnet", "{data}/NuGet"),
    Cache("bundle", "{home}/.bundle"),
    Cache("gem", "{data}/gem"),
    Cache("dart flutter", "{home}/.pub-cache", "PUB_CACHE"),
    Cache("mix", "{home}/.hex"),
)
_CREDENTIALS = (
    *("{home}/.ssh", "{home}/.gnupg", "{home}/.aws", "{home}/.azure", "{home}/.kube", "{home}/.docker"),
    *("{home}/.netrc", "{home}/.git-credentials", "{home}/.pypirc", "{home}/.password-store", "{home}/.vault-token"),
    *("{config}/gcloud", "{config}/gh", "{config}/glab-cli", "{config}/git/credentials", "{data}/keyrings"),
    *("{cargo}/credentials", "{cargo}/credentials.toml"),
)
# Where the providers' own tools save a renewed login
_RENEWED_LOGINS = (
    *("{home}/.aws/sso/cache", "{home}/.aws/cli/cache", "{home}/.aws/login/cache", "{home}/.azure"),
    *("{config}/gcloud", "{config}/anthropic"),
)
_SOCKETS = (
    *("/var/run/docker.sock", "/run/docker.sock", "/run/docker", "/run/containerd", "/run/podman"),
    *("{home}/.colima", "{home}/.orbstack/run", "/run/dbus", "/run/systemd/private", "/run/screen"),
    "/run/WSL",  # starts Windows programs, which no sandbox of Linux confines
)
WSL_SECOND_ROOT = Path("/mnt/wslg/distro")  # shows every file again, also those that are hidden
# From Apple's unistd.h: _CS_DARWIN_USER_TEMP_DIR and _CS_DARWIN_USER_CACHE_DIR
_APPLES_FOLDERS = (65537, 65538)


def home(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or Path.home())


def _path(template: str, env: Mapping[str, str]) -> Path:
    users_home = home(env)
    xdg = env.get("XDG_CACHE_HOME") or users_home / ".cache"
    folders = {
        "home": users_home,
        "xdg": xdg,
        "cache": users_home / "Library" / "Caches" if sys.platform == "darwin" else xdg,
        "config": env.get("XDG_CONFIG_HOME") or users_home / ".config",
        "data": env.get("XDG_DATA_HOME") or users_home / ".local" / "share",
        "state": env.get("XDG_STATE_HOME") or users_home / ".local" / "state",
        "cargo": env.get("CARGO_HOME") or users_home / ".cargo",
        "gradle": env.get("GRADLE_USER_HOME") or users_home / ".gradle",
        "go": env.get("GOPATH", "").partition(":")[0] or users_home / "go",
    }
    return Path(template.format_map(folders))


def paths_of(caches: Iterable[Cache], env: Mapping[str, str]) -> list[Path]:
    paths = [cache.path(env) for cache in caches]
    return [path for path in paths if path.is_absolute()]


def create_missing(caches: Iterable[Cache], env: Mapping[str, str], project: Path) -> None:
    """Create the caches of the installed tools, since only what exists can be made writable."""
    search_path = os.pathsep.join([*os.get_exec_path(env), str(project)])  # gradlew and mvnw lie in the project
    for cache in caches:
        path = cache.path(env)
        if not path.is_absolute() or os.path.lexists(path):
            continue
        if any(shutil.which(program, path=search_path) for program in cache.programs.split()):
            with suppress(OSError):
                path.mkdir(parents=True)


def cargos_locks(env: Mapping[str, str]) -> list[Path]:
    names = (".package-cache", ".package-cache-mutate", ".global-cache")
    return [_path("{cargo}", env) / name for name in names]


def gradle_home(env: Mapping[str, str]) -> Path:
    return _path("{gradle}", env)


def gradles_settings(env: Mapping[str, str]) -> list[Path]:
    """List what every later build would run or obey."""
    names = ("init.d", "init.gradle", "init.gradle.kts", "gradle.properties")
    return [gradle_home(env) / name for name in names]


def keychains(env: Mapping[str, str]) -> list[Path]:
    return [home(env) / "Library" / "Keychains"] if sys.platform == "darwin" else []


def apples_temporary_folders() -> list[Path]:
    """List the folders that `mktemp` and Apple's developer tools write on macOS, whatever TMPDIR says."""
    folders: list[str | None] = []
    if sys.platform == "darwin":
        for name in _APPLES_FOLDERS:
            with suppress(OSError, ValueError):
                folders.append(os.confstr(name))
    return [Path(folder) for folder in folders if folder]


def temporary_folders(env: Mapping[str, str]) -> list[Path]:
    named = [env.get(variable, "") for variable in ("TMPDIR", "TMP", "TEMP", "CLAUDE_CODE_TMPDIR")]
    folders = [Path(folder) for folder in ("/tmp", "/var/tmp", *named) if os.path.isabs(folder)]
    return [*folders, *runtime_folders(env)]


def mounted_documents(env: Mapping[str, str]) -> list[Path]:
    """List the places where a desktop mounts the user's files and network drives, inside a temporary folder."""
    return [folder / name for folder in runtime_folders(env) for name in ("gvfs", "doc")]


def devices() -> list[Path]:
    """List the entries of /dev, such as terminals, shared memory and GPUs, except the disks."""
    return [path for path in Path("/dev").iterdir() if not (path.is_symlink() or path.is_block_device())]


def credentials(env: Mapping[str, str]) -> list[Path]:
    return [_path(template, env) for template in _CREDENTIALS]


def renewed_logins(env: Mapping[str, str]) -> list[Path]:
    return [_path(template, env) for template in _RENEWED_LOGINS]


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
