"""Where an agent may write by default. Reading is not limited, and neither is any other command."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from untilgreen.agents.home import Home
from untilgreen.system import places
from untilgreen.system.sandbox import default_paths
from untilgreen.system.sandbox.policy import Access, Policy, real

_CACHES = (*default_paths.CACHES, *default_paths.TOOL_FOLDERS)
_PROCESSES = Path("/proc")  # a browser writes there to set up its own sandbox


def of_the_tools(env: Mapping[str, str], project: Path) -> list[Path]:
    """List what ordinary tools write, whatever the project: caches, locks and renewed logins."""
    default_paths.create_missing((default_paths.GENERAL_CACHE, *_CACHES), env, project)
    caches = default_paths.paths_of((default_paths.GENERAL_CACHE, *_CACHES), env)
    return [*caches, *default_paths.cargos_locks(env), *default_paths.renewed_logins(env)]


def of_the_agent(home: Home) -> list[Path]:
    home.create()
    return [*home.folders, *home.logins, *home.elsewhere]  # the login may be a link to another folder


def allow(policy: Policy, env: Mapping[str, str], named: Iterable[Path], found: Iterable[Path], source: Path) -> None:
    """Make the paths writable, along with temporary folders and devices.

    The user has `named` some paths, and we have `found` the others. `source` is the user's own checkout.
    """
    home = real(default_paths.home(env))
    temporary = [real(folder) for folder in default_paths.temporary_folders(env)]
    # A variable or a link may lead to the whole home folder, which only the user can give away.
    writable = [path for path in map(real, found) if not home.is_relative_to(path)]
    writable += map(real, named)
    policy.give(Access.WRITE, [*temporary, *default_paths.devices(), _PROCESSES])
    kept = default_paths.mounted_documents(env)
    if any(folder in home.parents for folder in temporary):  # then that folder holds more than temporary files
        kept += [home, real(places.state_dir()), real(source)]
    policy.freeze(path for path in kept if not any(map(path.is_relative_to, writable)))
    policy.give(Access.WRITE, writable)
