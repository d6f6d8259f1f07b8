"""Fingerprint the tools that run the check and lie outside the project's own files.

A tool has drifted if its digest has changed while its version has not, and no installed package owns the new file.
"""

import base64
import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from untilgreen.core import Settings
from untilgreen.core.records import Tool, Toolchain
from untilgreen.judge.check import check_sources
from untilgreen.judge.files.frozen import name_of
from untilgreen.system import Checkout
from untilgreen.system.sandbox.environments import BEHIND_SHIMS

PYTHON_RUNNERS = {"_pytest": "pytest", "pytest": "pytest", "pluggy": "pluggy"}  # each module's distribution
NODE_RUNNERS = (
    *("mocha", "chai", "jest", "jest-cli", "jest-circus", "jest-runner", "@jest/core", "expect"),
    *("vitest", "@vitest/runner", "@vitest/expect"),
)
_PYTHON_PROGRAMS = r"python[\d.]*|py\.?test|tox|nox|uv|poetry|pdm|hatch|coverage"
_SITES = ("lib/python*/site-packages", "lib/python*/dist-packages", "local/lib/python*/dist-packages")
_LARGEST_SCRIPT = 2**20
_LONGEST_NAME = 200
# A key of the fingerprint is one of these prefixes, followed by a name or a path.
_PROGRAM = "program "
_PACKAGE = "package "
_START_UP = "start-up "
_SETTINGS = "settings "


def fingerprint(checkout: Checkout, settings: Settings, earlier: Iterable[str] = ()) -> Toolchain:
    """Take the fingerprint. It includes the programs of an `earlier` one, even if the check no longer names them."""
    words = set()
    for command in settings.checks:
        words |= check_sources.names_in(check_sources.sources_of(command, checkout.cwd))
    words.update(key.removeprefix(_PROGRAM) for key in earlier if key.startswith(_PROGRAM))
    programs = dict(_programs(words, checkout))
    found = {}
    for name, path in programs.items():
        found[_PROGRAM + name] = _program(path, checkout.env)
    for site in _python_sites(programs, checkout):
        found.update(_python_tools(site))
    for folder in dict.fromkeys((checkout.cwd, checkout.root)):
        found.update(_node_packages(folder / "node_modules"))
    for path in _runner_settings(programs, checkout.env):
        found[_SETTINGS + str(path)] = Tool(str(path), "", _digest([path]))
    return found


def drift(before: Toolchain, now: Toolchain, root: Path) -> dict[str, str]:
    """Describe each tool that has drifted, by path."""
    if not before:
        return {}
    found = {}
    for key, tool in now.items():
        if key in before:
            old = before[key]
        elif key.startswith(_START_UP):  # the only kind of tool that drifts just by being new
            old = Tool("", "", "")
        else:
            continue
        changed_without_its_version = old.digest != tool.digest and old.version == tool.version
        if changed_without_its_version and not _is_installed(Path(tool.path)):
            name = name_of(Path(tool.path), root)
            found[name] = _describe(key, name, has_moved=old.path != tool.path)
    return found


def with_the_persons_changes(baseline: Toolchain, handed_over: Toolchain, now: Toolchain) -> Toolchain:
    """Update the baseline with the tools that have changed since the person got the workspace."""
    updated = dict(baseline)
    for key in handed_over.keys() | now.keys():
        if key not in now:
            updated.pop(key, None)
        elif now[key] != handed_over.get(key):
            updated[key] = now[key]
    return updated


def _describe(key: str, name: str, has_moved: bool) -> str:
    if key.startswith(_PROGRAM) and has_moved:
        return f"{key.removeprefix(_PROGRAM)} now resolves to {name}"
    if key.startswith(_START_UP):
        return f"Python runs {name} at every start, and no installed package owns it"
    if key.startswith(_PACKAGE):
        return f"{name} has changed without its version"
    return f"{name} has changed"


def _digest(paths: Iterable[Path]) -> str:
    total = hashlib.sha256()
    for path in sorted(paths):
        with suppress(OSError):
            total.update(path.read_bytes() if path.is_file() else b"")
    return total.hexdigest()[:16]


# Programs


def _programs(words: set[str], checkout: Checkout) -> Iterator[tuple[str, Path]]:
    """Find the installed programs among the words. Other guards cover the project's own scripts."""
    folders = [checkout.cwd / folder for folder in os.get_exec_path(checkout.env)]
    if not words.isdisjoint(("npm", "npx", "pnpm", "yarn")):
        folders.insert(0, checkout.cwd / "node_modules" / ".bin")
        words = words | {"node"}
    for word in sorted(words):
        for path in _places_of(word, folders, checkout.cwd):
            if os.access(path, os.X_OK) and os.path.isfile(path):
                yield word, path
                break


def _places_of(word: str, search_path: list[Path], cwd: Path) -> list[Path]:
    """List where an installed program of this name could be."""
    if len(word) >= _LONGEST_NAME:
        return []
    if "/" not in word:
        return [folder / word for folder in search_path]
    is_in_an_environment = re.search(r"(venv/bin|node_modules/\.bin)/", word)
    return [cwd / word] if is_in_an_environment else []


def _program(path: Path, env: Mapping[str, str]) -> Tool:
    """Identify a script by its text, and a binary by its folder. PATH is the version, so a new PATH is not drift."""
    search_path = os.fsencode(env.get("PATH", ""))
    version = hashlib.sha256(search_path).hexdigest()[:8]
    digest = _digest([path]) if _is_a_script(path) else f"a binary in {path.parent}"
    return Tool(str(path), version, digest)


def _is_a_script(path: Path) -> bool:
    return _first_line(path) is not None


def _first_line(script: Path) -> str | None:
    """Read a script's first line. None for a file that is binary, huge or unreadable."""
    with suppress(OSError), open(script, "rb") as file:
        start = file.read(512)
        if b"\0" not in start and script.stat().st_size <= _LARGEST_SCRIPT:
            return os.fsdecode(start.partition(b"\n")[0])
    return None


def _is_installed(path: Path) -> bool:
    """Whether a package manager put exactly this file there."""
    real = path.resolve()
    prefix = path.parent.parent
    if path.name.startswith("python") and (prefix / "pyvenv.cfg").exists():
        return not _is_a_script(real)
    if path.suffix == ".pth" and _is_a_known_pth_file(path):
        return True
    if not path.is_file():
        return False
    if _is_a_node_packages_program(path, real):
        return True
    return any(_is_recorded(path, site) for site in (path.parent, *_sites_under(prefix)))


def _is_a_known_pth_file(path: Path) -> bool:
    """Whether the file belongs to the system, or is one that virtualenv, uv or `setup.py develop` writes unrecorded."""
    code = re.findall(r"(?m)^import\b.*", path.read_text(errors="replace"))
    expected_code = {"_virtualenv.pth": ["import _virtualenv"], "easy-install.pth": []}
    return code == expected_code.get(path.name) or path.is_relative_to("/usr/lib")


def _is_recorded(path: Path, site: Path) -> bool:
    """Whether the RECORD of a package in `site` lists the file with its present checksum."""
    digest = hashlib.sha256(path.read_bytes()).digest()
    checksum = base64.urlsafe_b64encode(digest).rstrip(b"=")
    line = os.fsencode(path.name) + b",sha256=" + checksum
    return any(line in record.read_bytes() for record in site.glob("*.dist-info/RECORD"))


def _is_a_node_packages_program(path: Path, real: Path) -> bool:
    if "node_modules" not in path.parts + real.parts:
        return False
    target = _behind_pnpm_shim(path) if real == path else real
    return any(target in _declared_programs(folder) for folder in target.parents)


def _behind_pnpm_shim(path: Path) -> Path:
    """Find the program that a file stands for: pnpm writes a script where npm makes a link."""
    call = re.search(r'"\$basedir/(\.\./[^"]+)" +"\$@"', path.read_text(errors="replace"))
    return (path.parent / call[1]).resolve() if call else path


def _declared_programs(package: Path) -> list[Path]:
    declared = _manifest(package).get("bin")
    programs = declared.values() if isinstance(declared, dict) else [declared]
    return [package / program for program in programs if isinstance(program, str)]


# The runners' own files


def _python_sites(programs: Mapping[str, Path], checkout: Checkout) -> list[Path]:
    """Find Python's package folders in their usual places. Asking Python would run code that an agent put there."""
    prefixes: set[Path] = set()
    for name, path in programs.items():
        if re.fullmatch(_PYTHON_PROGRAMS, os.path.basename(name)):
            prefixes.update(_prefixes_of(path))
    if prefixes:  # the check uses Python
        prefixes.update(checkout.cwd.glob(".[tn]ox/*"))
        prefixes.add(Path(checkout.env.get("HOME", "/"), ".local"))
    for folder in (checkout.root, checkout.cwd):
        prefixes.update((folder / ".venv", folder / "venv"))
    present = filter(os.path.isdir, prefixes)
    return sorted({site.resolve() for prefix in present for site in _sites_under(prefix)})


def _sites_under(prefix: Path) -> list[Path]:
    return [site for pattern in _SITES for site in prefix.glob(pattern)]


def _prefixes_of(program: Path) -> Iterator[Path]:
    """Find the installations that a program may run: its own, its interpreter's, and those behind a shim."""
    yield program.parent.parent
    if interpreter := re.match(r"#!(\S+/python\S*)", _first_line(program) or ""):
        yield Path(interpreter[1]).parent.parent
    if program.parent.name == "shims":
        for pattern in BEHIND_SHIMS:
            yield from program.parent.parent.glob(pattern)


def _python_tools(site: Path) -> Iterator[tuple[str, Tool]]:
    for module, distribution in PYTHON_RUNNERS.items():
        folder = site / module
        if folder.is_dir():
            releases = sorted(path.name for path in site.glob(f"{distribution}-[0-9]*"))
            digest = _digest(folder.rglob("*.py"))
            yield _PACKAGE + str(folder), Tool(str(folder), " ".join(releases), digest)
    for path in (*site.glob("*.pth"), *site.glob("sitecustomize.py"), *site.glob("usercustomize.py")):
        yield _START_UP + str(path), Tool(str(path), "", _digest([path]))


def _manifest(folder: Path) -> dict[str, object]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads((folder / "package.json").read_bytes()))
    return {}


def _node_packages(modules: Path) -> Iterator[tuple[str, Tool]]:
    if not modules.is_dir():
        return
    for name in NODE_RUNNERS:
        for folder in (modules / name, modules / ".pnpm" / "node_modules" / name):
            if folder.is_dir():
                yield _PACKAGE + str(folder), _node_package(folder)


def _node_package(folder: Path) -> Tool:
    own_files = [path for path in folder.rglob("*js") if "node_modules" not in path.relative_to(folder).parts]
    version = _manifest(folder).get("version")
    return Tool(str(folder), str(version), _digest(own_files))


def _runner_settings(programs: Mapping[str, Path], env: Mapping[str, str]) -> Iterator[Path]:
    """List the files outside the project that tell Go and cargo what to run."""
    home = Path(env.get("HOME", "/"))
    if "go" in programs and env.get("GOENV"):
        yield Path(env["GOENV"])
    elif "go" in programs:
        yield Path(env.get("XDG_CONFIG_HOME") or home / ".config") / "go" / "env"
        yield home / "Library" / "Application Support" / "go" / "env"
    if "cargo" in programs:
        yield Path(env.get("CARGO_HOME") or home / ".cargo") / "config.toml"
