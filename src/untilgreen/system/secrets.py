"""Keep the values of secret-named environment variables out of everything that is recorded."""

import json
import os
import re
from functools import cache
from pathlib import Path

from untilgreen.system.places import write_whole

SHORTEST_SECRET = 8  # masking `1` or `true` would ruin every log
_WORDS = ("KEY", "APIKEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASS", "PASSPHRASE", "CREDENTIAL", "PAT", "DSN")
_MODEL_PROVIDERS = (
    *("ANTHROPIC_", "CLAUDE_", "OPENAI_", "CODEX_", "AZURE_OPENAI_", "GEMINI_", "GOOGLE_API_", "DEEPSEEK_", "GROQ_"),
    *("MISTRAL_", "OPENROUTER_", "XAI_", "ZAI_", "CEREBRAS_", "TOGETHER_", "FIREWORKS_", "MOONSHOT_", "KIMI_"),
    *("MINIMAX_", "OPENCODE_", "AI_GATEWAY_", "AWS_BEARER_TOKEN_BEDROCK", "COPILOT_"),
)


def is_secret(name: str) -> bool:
    words = name.upper().split("_")
    named = any(word.removesuffix("S") in _WORDS or word.endswith(("PASS", *_WORDS[1:5])) for word in words)
    return named and not name.startswith("LOOP_TOKEN_") and words[-1] not in ("FILE", "PATH", "DIR")


def is_model_key(name: str) -> bool:
    return is_secret(name) and name.upper().startswith(_MODEL_PROVIDERS)


def _secrets() -> dict[str, str]:
    """Label each secret, and each line of one that has several: a diff or a log puts something before every line."""
    found = {name: value for name, value in os.environ.items() if is_secret(name)}
    for name, value in list(found.items()):
        lines = value.replace("\\n", "\n").splitlines()  # .env files and JSON keep a key on one line, with \n in it
        if len(lines) > 1 or value != value.strip():
            found |= {f"{name}:{number}": line.strip() for number, line in enumerate(lines, 1)}
    return {label: secret for label, secret in found.items() if len(secret) >= SHORTEST_SECRET}


@cache
def _replacements() -> list[tuple[bytes, bytes]]:
    """List each secret as it is and as JSON would write it, the longest first."""
    found = {
        spelling: f"[masked:{label}]".encode(errors="replace")
        for label, secret in _secrets().items()
        for spelling in (os.fsencode(secret), json.dumps(secret)[1:-1].encode())
    }
    return sorted(found.items(), key=lambda pair: -len(pair[0]))


def mask(data: bytes) -> bytes:
    for secret, label in _replacements():
        data = data.replace(secret, label)
    return data


def mask_text(text: str) -> str:
    if not _replacements():
        return text
    return mask(text.encode(errors="surrogatepass")).decode(errors="surrogatepass")


def mask_files(folder: Path) -> None:
    if not _replacements():
        return
    for path in folder.rglob("*.json*"):
        is_plain = path.is_file() and not path.is_symlink()  # a link could lead to what a sandbox hides
        if is_plain and (masked := mask(content := path.read_bytes())) != content:
            write_whole(path, masked)


def unmask(text: str) -> str:
    """A recorded command or task as it was typed, given the same environment."""
    return re.sub(r"\[masked:([\w:]+)\]", lambda found: _secrets().get(found[1], found[0]), text)


class StreamMask:
    """Masks a stream, holding back an end that may be the start of a secret."""

    def __init__(self) -> None:
        self._held = b""

    def feed(self, data: bytes) -> bytes:
        data = mask(self._held + data)
        cut = len(data)
        for secret, _ in _replacements():
            at = max(0, len(data) - len(secret))
            while 0 <= (at := data.find(secret[:1], at)) < cut:
                if secret.startswith(data[at:]):
                    cut = at
                at += 1
        self._held = data[cut:]
        return data[:cut]

    def flush(self) -> bytes:
        held, self._held = self._held, b""
        return held
