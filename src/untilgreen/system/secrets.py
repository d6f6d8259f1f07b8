"""Mask secrets in everything that is recorded, shown or sent as feedback. secret_values says what is secret."""

import json
import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from untilgreen.system import secret_checksums, secret_values
from untilgreen.system.places import write_whole
from untilgreen.system.secret_checksums import Checksum
from untilgreen.system.secret_values import SHORTEST_SECRET as SHORTEST_SECRET
from untilgreen.system.secret_values import is_model_key as is_model_key
from untilgreen.system.secret_values import is_secret as is_secret
from untilgreen.system.workspace import Workspace

_MASK_START = "[masked:"
_LOOKALIKE_START = "[masked::"  # stands for _MASK_START in text that the user typed
_LONGEST_HELD_LINE = 8192
# The places in a URL where a password may stand. The group is the password.
_PASSWORD_PATTERNS = (
    re.compile(secret_values.URL_PASSWORD.encode()),
    re.compile(rb"://([\w-]{20,500})@"),  # a token in place of the user's name
    re.compile(rb"""password=(?<=[?&;]password=)([^\s&;"'\\]{1,500})"""),
)


class _Secrets:
    """A set of secrets, each with the label that its mask shows."""

    def __init__(self) -> None:
        self.labels: dict[bytes, str] = {}  # the longest secret comes first, since it may contain another
        self._checksums: set[Checksum] = set()  # of the secrets that have not been seen yet

    def add(self, label: str, secret: str) -> None:
        escaped_for_json = json.dumps(secret)[1:-1]
        self._add_spelling(label, os.fsencode(secret))
        self._add_spelling(label, escaped_for_json.encode())

    def _add_spelling(self, label: str, spelling: bytes) -> None:
        if spelling not in self.labels:
            pairs = [*self.labels.items(), (spelling, label)]
            self.labels = dict(sorted(pairs, key=lambda pair: -len(pair[0])))

    def add_checksum(self, checksum: Checksum) -> None:
        if not any(map(checksum.matches, self.labels)):
            self._checksums.add(checksum)

    def mask(self, data: bytes) -> bytes:
        for checksum in list(self._checksums):
            if secret := checksum.find_in(data):
                self._add_spelling(checksum.label, secret)
                self._checksums.discard(checksum)
        for secret, label in self.labels.items():
            if secret in data:
                data = data.replace(secret, f"{_MASK_START}{label}]".encode(errors="replace"))
        return data


def _secrets_of_the_environment() -> _Secrets:
    secrets = _Secrets()
    for label, secret in secret_values.in_the_environment().items():
        secrets.add(label, secret)
    return secrets


_variables = cache(_secrets_of_the_environment)


@cache
def _known() -> _Secrets:
    """Give all the secrets that this process knows. It begins with those of its environment and its workspace."""
    secrets = _secrets_of_the_environment()
    with suppress(OSError):  # the current folder may be gone
        for label, secret in secret_values.in_env_files(Workspace.around(Path.cwd()).root):
            secrets.add(label, secret)
    return secrets


# Learning of more secrets


def learn_env_files(root: Path) -> None:
    for label, secret in secret_values.in_env_files(root):
        _known().add(label, secret)


def save_checksums(path: Path, salt: str) -> None:
    """Let other processes recognise the secrets that this process knows."""
    labels = _known().labels
    secret_checksums.add_to(path, [Checksum.of(secret, label, salt) for secret, label in labels.items()])


def learn_checksums(path: Path) -> None:
    for checksum in secret_checksums.load(path):
        _known().add_checksum(checksum)


# Masking


def mask(data: bytes) -> bytes:
    data = _known().mask(data)
    for pattern in _PASSWORD_PATTERNS:
        data = pattern.sub(_without_the_password, data)
    return data


def _without_the_password(found: re.Match[bytes]) -> bytes:
    if secret_values.is_no_real_password(os.fsdecode(found[1])):
        return found[0]
    before = found.string[found.start() : found.start(1)]
    after = found.string[found.end(1) : found.end()]
    return b"%s[masked:password]%s" % (before, after)


def mask_text(text: str) -> str:
    return _decoded(mask(_encoded(text)))


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _decoded(data: bytes) -> str:
    return data.decode(errors="surrogatepass")


def mask_files(folder: Path) -> None:
    for path in folder.rglob("*.json*"):
        if path.is_symlink() or not path.is_file():  # a link could lead to what a sandbox hides
            continue
        content = path.read_bytes()
        masked = mask(content)
        if masked != content:
            write_whole(path, masked)


class StreamMask:
    """Masks a stream. It holds back an unfinished line, which may end in the first part of a secret."""

    def __init__(self) -> None:
        self._held = b""

    def feed(self, data: bytes) -> bytes:
        data = self._held + data
        end_of_lines = data.rfind(b"\n") + 1
        if len(data) - end_of_lines <= 2 * _LONGEST_HELD_LINE:
            self._held = data[end_of_lines:]
            return mask(data[:end_of_lines])
        masked = mask(data)
        self._held = masked[-_LONGEST_HELD_LINE:]
        return masked[:-_LONGEST_HELD_LINE]

    def flush(self) -> bytes:
        held = self._held
        self._held = b""
        return mask(held)


# Tasks and commands, which must come back exactly as they were typed


def mask_reversibly(text: str) -> str:
    """Mask the secrets of the environment, and mark text that only looks like a mask. `unmask` undoes both."""
    marked = text.replace(_MASK_START, _LOOKALIKE_START)
    return _decoded(_variables().mask(_encoded(marked)))


def unmask(text: str) -> str:
    """Undo `mask_reversibly`. A mask whose variable is not set stays."""

    def original(found: re.Match[str]) -> str:
        if found[0] == _LOOKALIKE_START:
            return _MASK_START
        return secret_values.in_the_environment().get(found[1], found[0])

    return re.sub(r"\[masked:(?::|([\w:]+)\])", original, text)


def unset_variables(text: str) -> set[str]:
    """Name the variables that `unmask` needs for this text, but that are not set."""
    labels = set(re.findall(r"\[masked:(\w[\w:]*)\]", text))
    missing = labels.difference(secret_values.in_the_environment())
    return {label.partition(":")[0] for label in missing}
