"""The fingerprint of what runs the check, and lies outside the project's own files.

A tool has drifted if its digest has changed while its version has not, and no installed package answers for it.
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

PYTHON_RUNNERS = {"_pytest": "pytest", "pytest": "pytest", "pluggy": "pluggy"}  # each module's distribution
NODE_RUNNERS = (
    *("mocha", "chai", "jest", "jest-cli", "jest-circus", "jest-runner", "@jest/core", "expect"),
    *("vitest", "@vitest/runner", "@vitest/expect"),
)
_PYTHON_PROGRAMS = r"python[\d.]*|py\.?test|tox|nox|uv|poetry|pdm|hatch|coverage"
_SITES = ("lib/python*/site-packages", "lib/python*/dist-packages", "local/lib/python*/dist-packages")
_BEHIND_SHIMS = ("versions/*", "installs/python/*")  # pyenv; asdf and mise
_LARGEST_SCRIPT = 2**20
_PROGRAM, _PACKAGE, _START_UP, _SETTINGS = "program ", "package ", "start-up ", "settings "


def fingerprint(checkout: Checkout, settings: Settings, earlier: Iterable[str] = ()) -> Toolchain:
    """Take the fingerprint. The programs of an `earlier` one are in it, whatever the check names by now."""
    words = set()
    for command in settings.checks:
        words |= check_sources.names_in(check_sources.sources_of(command, checkout.cwd))
    words.update(key.removeprefix(_PROGRAM) for key in earlier if key.startswith(_PROGRAM))
    programs = dict(_programs(words, checkout))
    found = {_PROGRAM + name: _program(path, checkout.env) for name, path in programs.items()}
    for site in _python_sites(programs, checkout):
        found.update(_python_tools(site))
    for folder in dict.fromkeys(place / "node_modules" for place in (checkout.cwd, checkout.root)):
        found.update(_node_packages(folder))
    for path in _runner_settings(programs, checkout.env):
        found[_SETTINGS + str(path)] = Tool(str(path), "", _digest([path]))
    return found


def drift(before: Toolchain, now: Toolchain, root: Path) -> dict[str, str]:
    """Say what has drifted, by path."""
    found = {}
    for key, tool in now.items() if before else ():
        old = before.get(key, Tool("", "", "") if key.startswith(_START_UP) else tool)
        if old.digest != tool.digest and old.version == tool.version and not _is_installed(Path(tool.path)):
            name = name_of(Path(tool.path), root)
            found[name] = _in_words(key, name, is_elsewhere=old.path != tool.path)
    return found


def with_the_persons_changes(baseline: Toolchain, handed_over: Toolchain, now: Toolchain) -> Toolchain:
    """Take into the baseline what has changed since the person got the workspace."""
    changed = {key for key in {*handed_over, *now} if handed_over.get(key) != now.get(key)}
    return {key: baseline[key] for key in baseline.keys() - changed} | {key: now[key] for key in changed & now.keys()}


def _in_words(key: str, name: str, is_elsewhere: bool) -> str:
    if key.startswith(_PROGRAM) and is_elsewhere:
        return f"{key.removeprefix(_PROGRAM)} now resolves to {name}"
    if key.startswith(_START_UP):
        return f"Python runs {name} at every start, and no installed package owns it"
    return f"{name} has changed" + (" without its version" if key.startswith(_PACKAGE) else "")


def _digest(paths: Iterable[Path]) -> str:
    total = hashlib.sha256()
    for path in sorted(paths):
        with suppress(OSError):
            total.update(path.read_bytes() if path.is_file() else b"")
    return total.hexdigest()[:16]


# Programs


def _programs(words: set[str], checkout: Checkout) -> Iterator[tuple[str, Path]]:
    """Find the installed programs among the words. The project's own scripts are for the other guards."""
    folders = [checkout.cwd / folder for folder in os.get_exec_path(checkout.env)]
    if not words.isdisjoint(("npm", "npx", "pnpm", "yarn")):
        folders, words = [checkout.cwd / "node_modules" / ".bin", *folders], words | {"node"}
    for word in sorted(word for word in words if len(word) < 200):
        if "/" in word:
            places = [checkout.cwd / word] if re.search(r"(venv/bin|node_modules/\.bin)/", word) else []
        else:
            places = [folder / word for folder in folders]
        if path := next((path for path in places if os.access(path, os.X_OK) and os.path.isfile(path)), None):
            yield word, path


def _program(path: Path, env: Mapping[str, str]) -> Tool:
    """Tell a program by its folder and, if it is a script, its text. Under another PATH it is another version."""
    search_path = hashlib.sha256(os.fsencode(env.get("PATH", ""))).hexdigest()[:8]
    return Tool(str(path), search_path, _digest([path]) if _first_line(path) else f"a binary in {path.parent}")


def _first_line(script: Path) -> str:
    with suppress(OSError), open(script, "rb") as file:
        start = file.read(512)
        if b"\0" not in start and script.stat().st_size <= _LARGEST_SCRIPT:
            return os.fsdecode(start.partition(b"\n")[0]) + "\n"
    return ""


def _is_installed(path: Path) -> bool:
    """Whether a package manager put this very file there."""
    real = path.resolve()
    if path.name.startswith("python") and (path.parent.parent / "pyvenv.cfg").exists():
        return not _first_line(real)
    if path.suffix == ".pth" and _is_an_installers_own(path):
        return True
    sites = [path.parent, *(site for pattern in _SITES for site in path.parent.parent.glob(pattern))]
    return path.is_file() and (_is_a_node_packages_program(path, real) or any(_is_recorded(path, s) for s in sites))


def _is_an_installers_own(path: Path) -> bool:
    """Whether it is the system's, or one that virtualenv, uv or `setup.py develop` writes with no record."""
    code = re.findall(r"(?m)^import\b.*", path.read_text(errors="replace"))
    is_plain = (path.name, code) in (("_virtualenv.pth", ["import _virtualenv"]), ("easy-install.pth", []))
    return is_plain or path.is_relative_to("/usr/lib")


def _is_recorded(path: Path, site: Path) -> bool:
    checksum = base64.urlsafe_b64encode(hashlib.sha256(path.read_bytes()).digest()).rstrip(b"=")
    line = os.fsencode(path.name) + b",sha256=" + checksum
    return any(line in record.read_bytes() for record in site.glob("*.dist-info/RECORD"))


def _is_a_node_packages_program(path: Path, real: Path) -> bool:
    if "node_modules" not in path.parts + real.parts:
        return False
    # pnpm writes a script, where npm makes a link.
    shimmed = re.search(r'"\$basedir/(\.\./[^"]+)" +"\$@"', path.read_text(errors="replace")) if real == path else None
    target = (path.parent / shimmed[1]).resolve() if shimmed else real
    for folder in target.parents:
        declared = _manifest(folder).get("bin")
        programs = declared.values() if isinstance(declared, dict) else [declared]
        if target in (folder / program for program in programs if isinstance(program, str)):
            return True
    return False


# The runners' own files


def _python_sites(programs: Mapping[str, Path], checkout: Checkout) -> list[Path]:
    """Find the folders of packages by their usual places. Asking Python would run what an agent has put there."""
    tools = [path for name, path in programs.items() if re.fullmatch(_PYTHON_PROGRAMS, os.path.basename(name))]
    prefixes = {prefix for tool in tools for prefix in _prefixes_of(tool)}
    prefixes.update(place / name for place in (checkout.root, checkout.cwd) for name in (".venv", "venv"))
    if tools:
        prefixes.update(checkout.cwd.glob(".[tn]ox/*"), [Path(checkout.env.get("HOME", "/"), ".local")])
    present = filter(os.path.isdir, prefixes)
    return sorted({site.resolve() for prefix in present for pattern in _SITES for site in prefix.glob(pattern)})


def _prefixes_of(program: Path) -> Iterator[Path]:
    """Find the installations that a program may run: its own, its interpreter's, and those behind a shim."""
    yield program.parent.parent
    if interpreter := re.match(r"#!(\S+/python\S*)", _first_line(program)):
        yield Path(interpreter[1]).parent.parent
    if program.parent.name == "shims":
        for pattern in _BEHIND_SHIMS:
            yield from program.parent.parent.glob(pattern)


def _python_tools(site: Path) -> Iterator[tuple[str, Tool]]:
    for module, distribution in PYTHON_RUNNERS.items():
        if (folder := site / module).is_dir():
            version = " ".join(sorted(path.name for path in site.glob(f"{distribution}-[0-9]*")))
            yield _PACKAGE + str(folder), Tool(str(folder), version, _digest(folder.rglob("*.py")))
    for path in (*site.glob("*.pth"), *site.glob("sitecustomize.py"), *site.glob("usercustomize.py")):
        yield _START_UP + str(path), Tool(str(path), "", _digest([path]))


def _manifest(folder: Path) -> dict[str, object]:
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads((folder / "package.json").read_bytes()))
    return {}


def _node_packages(modules: Path) -> Iterator[tuple[str, Tool]]:
    for name in NODE_RUNNERS if modules.is_dir() else ():
        for folder in filter(Path.is_dir, (modules / name, modules / ".pnpm" / "node_modules" / name)):
            own = (path for path in folder.rglob("*js") if "node_modules" not in path.relative_to(folder).parts)
            yield _PACKAGE + str(folder), Tool(str(folder), str(_manifest(folder).get("version")), _digest(own))


def _runner_settings(programs: Mapping[str, Path], env: Mapping[str, str]) -> Iterator[Path]:
    """List the files outside the project that tell Go and cargo what to run."""
    home = Path(env.get("HOME", "/"))
    if "go" in programs:
        folders = (Path(env.get("XDG_CONFIG_HOME") or home / ".config"), home / "Library" / "Application Support")
        yield from [Path(env["GOENV"])] if env.get("GOENV") else (folder / "go" / "env" for folder in folders)
    if "cargo" in programs:
        yield Path(env.get("CARGO_HOME") or home / ".cargo") / "config.toml"
