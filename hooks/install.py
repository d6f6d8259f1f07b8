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

EXTENDED = ("pi", "omp")  # hosts that load an extension; the other hosts run hooks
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
HostSettings = dict[str, Any]


def is_older(version: str, other: str) -> bool:
    return _version_numbers(version) < _version_numbers(other)


def _version_numbers(version: str) -> list[int]:
    return [int(number) for number in version.split(".")]


def require_version(host: str, said: str) -> None:
    """Refuse a host that is too old. `said` is its version text; if that has no version, the host is accepted."""
    found = re.search(r"\d+\.\d+\.\d+", said)
    if found and is_older(found[0], OLDEST[host]):
        cure = f"Upgrade it to {OLDEST[host]} or newer, or drive it from outside: loop --agent {host}"
        raise UsageError(f"{host} {found[0]} is too old to have the events that the gate needs. {cure}")


def target(host: str, project: Path | None) -> Path:
    """Return the file that holds the gate: in the project's folder, or with no project in the user's settings."""
    folder = project / f".{host}" if project else _user_folder(host)
    if host in EXTENDED:
        return folder / "extensions" / f"untilgreen-{host}.ts"
    if host == "codex":
        return folder / "hooks.json"
    return folder / ("settings.local.json" if project else "settings.json")


def _user_folder(host: str) -> Path:
    variable, default = _USER_FOLDERS[host]
    return Path(os.path.expanduser(os.environ.get(variable) or default))


def project_folder(host: str, cwd: Path) -> Path:
    """The nearest folder, up to the workspace's root, that has the gate installed; or else `cwd`."""
    root = Workspace.around(cwd).root
    for folder in (cwd, *cwd.parents):
        if folder.is_relative_to(root) and _mentions_us(target(host, folder)):
            return folder
    return cwd


def project_entry(host: str, cwd: Path) -> tuple[Path, list[str]]:
    """The project's folder, and the arguments of its Stop hook."""
    folder = project_folder(host, cwd)
    with suppress(ValueError, LookupError, TypeError):
        settings = json.loads(_content(target(host, folder)))
        for group in settings["hooks"]["Stop"]:
            for hook in group["hooks"]:
                if _is_ours(hook):
                    return folder, _arguments_in(hook["command"])
    return folder, []


def _arguments_in(command: str) -> list[str]:
    """Cut the arguments out of `... hook HOST ARGUMENTS || FALLBACK`."""
    words = shlex.split(command)
    start = words.index("hook") + 2
    return words[start : words.index("||")]


def _mentions_us(path: Path) -> bool:
    return "untilgreen" in _content(path)


def _content(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace") if os.path.isfile(path) else ""


def _is_ours(hook: HostSettings) -> bool:
    """Recognise our hook by the message of its fallback command. The SessionEnd hook has a comment instead."""
    command: str = hook.get("command", "")
    return "untilgreen could not" in command or command.endswith(" # untilgreen")


def installations(host: str, cwd: Path) -> list[Path]:
    """The files that install the gate: from `loop install`, or as a package or plugin of the host's."""
    paths = [target(host, None), target(host, project_folder(host, cwd))]
    # Where the host lists its packages or plugins
    if host == "pi":
        paths.append(_user_folder(host) / "settings.json")
    elif host == "omp":
        paths.append(_user_folder(host).parent / "plugins" / "omp-plugins.lock.json")
    elif host == "claude":
        paths.append(cwd / ".claude" / "settings.json")
    found = []
    for path in dict.fromkeys(paths):
        if _mentions_us(path) or (host == "pi" and _lists_a_checkout(path)):
            found.append(path)
    return found


def _lists_a_checkout(settings: Path) -> bool:
    """Tell whether the settings name the path of a checkout of untilgreen, whatever its folder is called."""
    for path in re.findall(r'"([./~][^"]{0,250})"', _content(settings)):
        folder = settings.parent / os.path.expanduser(path)
        if os.path.exists(folder / "src" / "untilgreen"):
            return True
    return False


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
    source = json.dumps(str(places.PACKAGE / "extensions" / f"{host}.ts"))
    launcher = json.dumps(places.checkouts_launcher() or places.launcher())
    # With PI_CODING_AGENT_DIR the two hosts share a folder, and each loads the other's file.
    is_omp = "(api.pi || api.zod)"
    is_host = is_omp if host == "omp" else f"!{is_omp}"
    loader = f"import gate from {source};\n\nexport default (api: any) => void ({is_host} && gate(api, {launcher}));\n"
    _replace(path, f"// {_MARK} for untilgreen. `loop install {host} --remove` takes it out.\n{loader}")


def _set_hooks(host: str, path: Path, arguments: Sequence[str] | None) -> None:
    """Replace our entries, keeping everything else. None only removes them."""
    try:
        content = read_text(path).strip() if path.exists() else ""
        settings: HostSettings = json.loads(content or "{}")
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


def _remove_ours(hooks: HostSettings) -> None:
    """Remove our hooks, and any group or event that is left empty by that."""
    for event, groups in list(hooks.items()):
        for group in list(groups):
            if not any(_is_ours(hook) for hook in group.get("hooks", [])):
                continue
            group["hooks"] = [hook for hook in group["hooks"] if not _is_ours(hook)]
            if not group["hooks"]:
                groups.remove(group)
            if not groups:
                del hooks[event]


def _entries(host: str, arguments: Sequence[str]) -> HostSettings:
    """The plugin's hooks.json, with this installation's command."""
    entries: HostSettings = json.loads((places.PACKAGE / "hooks" / "hooks.json").read_bytes())["hooks"]
    if host == "codex":
        del entries["SessionEnd"]
    # A checkout's launcher is given to the shell, because a sync or an archive may drop its run bit.
    script = places.checkouts_launcher()
    program = ["/bin/sh", script] if script else [places.launcher()]
    command = shlex.join([*program, "hook", host, *arguments])
    for groups in entries.values():
        for hook in groups[0]["hooks"]:
            hook["command"] = hook["command"].replace(_PLUGIN_COMMAND, command)
    return entries
