"""Tell whether Claude Code will run its commands in a sandbox of its own, which cannot start inside Landlock."""

import json
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from untilgreen.agents.arguments import values_of
from untilgreen.agents.call import Call

_MANAGED_SETTINGS = Path("/etc/claude-code/managed-settings.json")
_NEEDED_ON_LINUX = ("bwrap", "socat")  # without these, Claude Code runs its commands unconfined


def is_on(call: Call, config_folder: Path, root: Path) -> bool:
    search_path = call.request.env.get("PATH")
    if sys.platform == "linux" and not all(shutil.which(program, path=search_path) for program in _NEEDED_ON_LINUX):
        return False
    is_enabled = False
    for source in _sources(call, config_folder, root):
        with suppress(OSError, ValueError, LookupError, TypeError):
            content = source.read_text() if isinstance(source, Path) else source
            is_enabled = json.loads(content)["sandbox"]["enabled"] is True
    return is_enabled


def _sources(call: Call, config_folder: Path, root: Path) -> list[Path | str]:
    """List the settings, as files or as JSON, the strongest last."""
    cwd = call.request.cwd
    sources: list[Path | str] = [config_folder / "settings.json", cwd / ".claude" / "settings.json"]
    sources += [folder / ".claude" / "settings.local.json" for folder in (cwd, root)]
    for value in values_of(call.settings.agent_args, "--settings", "--settings"):
        sources.append(value if value.lstrip().startswith("{") else cwd / value)
    return [*sources, _MANAGED_SETTINGS]
