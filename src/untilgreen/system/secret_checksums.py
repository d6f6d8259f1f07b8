"""Recognise a run's secrets from a process that does not have them, such as a report made from another shell.

A run never stores its environment. It stores a checksum of each secret, which is enough to find the secret in a text.
"""

import hashlib
import json
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from untilgreen.system.places import write_whole

_DIGEST_BYTES = 4  # too few to confirm a guess at a long secret, and enough to make a false match rare


class Checksum(NamedTuple):
    label: str
    length: int
    first_byte: int  # this and the last byte spare us from hashing at every position of a text
    last_byte: int
    salt: str
    digest: str

    @classmethod
    def of(cls, secret: bytes, label: str, salt: str) -> "Checksum":
        return cls(label, len(secret), secret[0], secret[-1], salt, _digest(secret, salt))

    def matches(self, value: bytes) -> bool:
        return len(value) == self.length and _digest(value, self.salt) == self.digest

    def find_in(self, data: bytes) -> bytes | None:
        """Return the secret if the data holds it."""
        pattern = rb"\x%02x(?=.{%d}\x%02x)" % (self.first_byte, self.length - 2, self.last_byte)
        for found in re.finditer(pattern, data, re.DOTALL):
            candidate = data[found.start() : found.start() + self.length]
            if self.matches(candidate):
                return candidate
        return None


def _digest(value: bytes, salt: str) -> str:
    return hashlib.sha256(salt.encode() + value).digest()[:_DIGEST_BYTES].hex()


def load(path: Path) -> set[Checksum]:
    with suppress(FileNotFoundError):
        return {Checksum(*fields) for fields in json.loads(path.read_bytes())}
    return set()


def add_to(path: Path, checksums: Iterable[Checksum]) -> None:
    stored = load(path)
    wanted = stored.union(checksums)
    if wanted != stored:
        write_whole(path, json.dumps(sorted(wanted)).encode(), 0o600)
