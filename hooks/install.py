"""Add the gate to a host's own settings, and take it out again."""

import json
import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from untilgreen.core import UsageError
from untilgreen.system import Workspace, places, read_text

EXTENDED = ("pi", "omp")  # the others take hooks
HOSTS = (*EXTENDED, "claude", "codex")
# The oldest versions known to have the events that the gate needs.
OLDEST = {"pi": "0.87.0", "omp": "17.3.7", "claude": "1.0.85", "codex": "0.117.0"}
_USER_FOLDERS = {
    "pi": ("PI_CODING_AGENT_DIR", "~/.pi/agent"),
    "omp": ("PI_CODING_AGENT_DIR", "~/.omp/agent"),
    "claude": ("CLAUDE_CONFIG_DIR", "~/.claude"),
    "codex": ("CODEX_HOME", "~/.codex"),
}
_MARK = "Written by `loop install`"
_PLUGIN_COMMAND = '/bin/sh "${CLAUDE_PLUGIN_ROOT}/bin/loop" hook claude'
Settings = dict[str, Any]


def is_older(version: str, other: str) -> bool:
    return [*map(int, version.split("."))] < [*map(int, other.split("."))]


def require_version(host: str, said: str) -> None:
    """Refuse a host whose version, in `said`, is too old. One that cannot be read gets the benefit of the doubt."""
    found = re.search(r"\d+\.\d+\.\d+", said)
    if found and is_older(found[0], OLDEST[host]):
        cure = f"Upgrade it to {OLDEST[host]} or newer, or drive it from outside: loop --agent {host}"
        raise UsageError(f"{host} {found[0]} is too old to have the events that the gate needs. {cure}")


def target(host: str, project: Path | None) -> Path:
    """The file to write: the user's own, or that of one project."""
    variable, default = _USER_FOLDERS[host]
    folder = project / f".{host}" if project else Path(os.path.expanduser(os.environ.get(variable) or default))
    if host in EXTENDED:
        return folder / "extensions" / f"untilgreen-{host}.ts"
    if host == "codex":
        return folder / "hooks.json"
    return folder / ("settings.local.json" if project else "settings.json")


def project_folder(host: str, cwd: Path) -> Path:
    """The nearest folder, up to the workspace's root, that has the gate installed; or else `cwd`."""
    root = Workspace.around(cwd).root
    folders = (folder for folder in (cwd, *cwd.parents) if folder.is_relative_to(root))
    return next((folder for folder in folders if "untilgreen" in _content(target(host, folder))), cwd)


def project_entry(host: str, cwd: Path) -> tuple[Path, list[str]]:
    """The project's folder, and the arguments of its Stop hook."""
    folder = project_folder(host, cwd)
    with suppress(ValueError, LookupError, TypeError):
        for group in json.loads(_content(target(host, folder)))["hooks"]["Stop"]:
            for words in (shlex.split(hook["command"]) for hook in group["hooks"] if _is_ours(hook)):
                return folder, words[words.index("hook") + 2 : words.index("||")]
    return folder, []


def _content(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace") if os.path.isfile(path) else ""


def _is_ours(hook: Settings) -> bool:
    return "untilgreen could not" in hook.get("command", "")


def installations(host: str, cwd: Path) -> list[Path]:
    """The files that install the gate: from `loop install`, or as a package or plugin of the host's."""
    own = target(host, None)
    listings = {
        "pi": own.parent.parent / "settings.json",
        "omp": own.parent.parent.parent / "plugins" / "omp-plugins.lock.json",
        "claude": cwd / ".claude" / "settings.json",
    }
    paths = dict.fromkeys([own, target(host, project_folder(host, cwd)), listings.get(host, own)])
    return [path for path in paths if "untilgreen" in _content(path) or (host == "pi" and _lists_a_checkout(path))]


def _lists_a_checkout(settings: Path) -> bool:
    paths = re.findall(r'"([./~][^"]{0,250})"', _content(settings))
    return any(os.path.exists(settings.parent / os.path.expanduser(path) / "src" / "untilgreen") for path in paths)


def _replace(path: Path, content: str) -> None:
    path = Path(os.path.realpath(path))  # settings are often a link into a repository of dotfiles
    with places.trying_to(f"write {path}", "Check its permissions."):
        path.parent.mkdir(parents=True, exist_ok=True)
        mode = path.stat().st_mode if path.exists() else 0o644
        places.write_whole(path, content.encode(), mode)


def set_gate(host: str, path: Path, arguments: Sequence[str] | None) -> None:
    """Put the gate in this file, with these arguments for a hook. None takes it out."""
    if host in EXTENDED:
        _set_extension(host, path, wanted=arguments is not None)
    elif arguments is not None or path.exists():
        _set_hooks(host, path, arguments)


def _set_extension(host: str, path: Path, wanted: bool) -> None:
    if path.exists() and _MARK not in path.read_text(errors="replace"):
        raise UsageError(f"{path} was not written by `loop install`, and is left as it is. Move it away first.")
    if not wanted:
        path.unlink(missing_ok=True)
        return
    source, launcher = (
        json.dumps(str(places.PACKAGE / "extensions" / f"{host}.ts")),
        json.dumps(places.checkouts_launcher() or places.launcher()),
    )
    # With PI_CODING_AGENT_DIR the two hosts share a folder, and each loads the other's file. Only omp has these.
    is_host = f"{'' if host == 'omp' else '!'}(api.pi || api.zod)"
    loader = f"import gate from {source};\n\nexport default (api: any) => void ({is_host} && gate(api, {launcher}));\n"
    _replace(path, f"// {_MARK} for untilgreen. `loop install {host} --remove` takes it out.\n{loader}")


def _set_hooks(host: str, path: Path, arguments: Sequence[str] | None) -> None:
    """Replace our entries, keeping everything else. None only removes them."""
    try:
        settings: Settings = json.loads((read_text(path).strip() if path.exists() else "") or "{}")
        before = json.dumps(settings)
        hooks = settings.setdefault("hooks", {})
        _remove_ours(hooks)
        if arguments is not None:
            for event, groups in _entries(host, arguments).items():
                hooks.setdefault(event, []).extend(groups)
    except (ValueError, AttributeError, TypeError) as error:
        raise UsageError(f"{path} cannot be read as settings ({error}), and is left as it is. Mend it first.") from None
    if not hooks:
        del settings["hooks"]
    if json.dumps(settings) != before:
        _replace(path, json.dumps(settings, indent=2, ensure_ascii=False) + "\n")


def _remove_ours(hooks: Settings) -> None:
    for event, groups in list(hooks.items()):
        for group in list(groups):
            others = [hook for hook in group.get("hooks", []) if not _is_ours(hook)]
            if others != group.get("hooks", []):
                group["hooks"] = others
                if not others:
                    groups.remove(group)
                if not groups:
                    del hooks[event]


def _entries(host: str, arguments: Sequence[str]) -> Settings:
    """The plugin's hooks.json, with this installation's command."""
    entries: Settings = json.loads((places.PACKAGE / "hooks" / "hooks.json").read_bytes())["hooks"]
    if host == "codex":
        del entries["SessionEnd"]
    # A checkout's launcher is given to the shell, because a sync or an archive may drop its run bit.
    program = ["/bin/sh", script] if (script := places.checkouts_launcher()) else [places.launcher()]
    command = shlex.join([*program, "hook", host, *arguments])
    for groups in entries.values():
        for hook in groups[0]["hooks"]:
            hook["command"] = hook["command"].replace(_PLUGIN_COMMAND, command)
    return entries
