"""Let git sign a commit while ~/.gnupg is read-only, so that the agent needs no right to write there."""

import os
import shlex
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from untilgreen.system import places
from untilgreen.system.git.commands import git_try
from untilgreen.system.process import children
from untilgreen.system.workspace import key_for


def _start_the_key_agent(gpgconf: Path, root: Path, env: Mapping[str, str]) -> None:
    """GnuPG would start it on demand, but may need to make its socket in ~/.gnupg."""
    with suppress(OSError), children.tool([str(gpgconf), "--launch", "gpg-agent"], root, env) as launcher:
        launcher.wait()


def prepare(root: Path, env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that make git run GnuPG without the lock files that it creates even to read a key."""
    if git_try(root, "config", "--type=bool", "commit.gpgsign") != "true":
        return {}
    configured = git_try(root, "config", "gpg.openpgp.program") or git_try(root, "config", "gpg.program")
    gpg = shutil.which(configured or "gpg", path=env.get("PATH"))
    if not gpg or os.path.basename(gpg) not in ("gpg", "gpg2"):
        return {}
    _start_the_key_agent(Path(gpg).with_name("gpgconf"), root, env)
    wrapper = places.private_folder("launchers") / key_for(gpg)
    places.write_whole(wrapper, os.fsencode(f'#!/bin/sh\nexec {shlex.quote(gpg)} --lock-never "$@"\n'), 0o700)
    number = int(env.get("GIT_CONFIG_COUNT") or 0)
    return {
        "GIT_CONFIG_COUNT": str(number + 1),
        f"GIT_CONFIG_KEY_{number}": "gpg.openpgp.program",
        f"GIT_CONFIG_VALUE_{number}": str(wrapper),
    }
