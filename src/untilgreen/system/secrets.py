"""Keep the values of secret-named environment variables out of everything that is recorded."""

import json
import os
import re
from functools import cache
from pathlib import Path

from untilgreen.system.places import write_whole

SHORTEST_SECRET = 8  # masking `1` or `true` would ruin every log
_WORDS = ("KEY", "APIKEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASS", "PASSPHRASE", "CREDENTIAL", "PAT", "DSN")
_WORD_ENDINGS = ("PASS", "APIKEY", "TOKEN", "SECRET", "PASSWORD")  # as in PGPASSWORD
_MODEL_PROVIDERS = (
    *("ANTHROPIC_", "CLAUDE_", "OPENAI_", "CODEX_", "AZURE_OPENAI_", "GEMINI_", "GOOGLE_API_", "DEEPSEEK_", "GROQ_"),
    *("MISTRAL_", "OPENROUTER_", "XAI_", "ZAI_", "CEREBRAS_", "TOGETHER_", "FIREWORKS_", "MOONSHOT_", "KIMI_"),
    *("MINIMAX_", "OPENCODE_", "AI_GATEWAY_", "AWS_BEARER_TOKEN_BEDROCK", "COPILOT_"),
)


def is_secret(name: str) -> bool:
    words = name.upper().split("_")
    if name.startswith("LOOP_TOKEN_"):  # the marker that identifies a command's processes
        return False
    if words[-1] in ("FILE", "PATH", "DIR"):
        return False
    return any(word.removesuffix("S") in _WORDS or word.endswith(_WORD_ENDINGS) for word in words)


def is_model_key(name: str) -> bool:
    return is_secret(name) and name.upper().startswith(_MODEL_PROVIDERS)


def _secrets() -> dict[str, str]:
    """Map a label to each secret. The lines of a multi-line secret count too: a diff or a log prefixes every line."""
    variables = {name: value for name, value in os.environ.items() if is_secret(name)}
    by_label = dict(variables)
    for name, value in variables.items():
        lines = value.replace("\\n", "\n").splitlines()  # .env files and JSON keep a key on one line, with \n in it
        if len(lines) > 1 or value != value.strip():
            for number, line in enumerate(lines, 1):
                by_label[f"{name}:{number}"] = line.strip()
    return {label: secret for label, secret in by_label.items() if len(secret) >= SHORTEST_SECRET}


@cache
def _replacements() -> list[tuple[bytes, bytes]]:
    """Pair each secret, both raw and escaped for JSON, with its placeholder. The longest secrets come first."""
    placeholders = {}
    for label, secret in _secrets().items():
        placeholder = f"[masked:{label}]".encode(errors="replace")
        escaped = json.dumps(secret)[1:-1]
        placeholders[os.fsencode(secret)] = placeholder
        placeholders[escaped.encode()] = placeholder
    return sorted(placeholders.items(), key=lambda pair: -len(pair[0]))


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
        if path.is_symlink() or not path.is_file():  # a link could lead to what a sandbox hides
            continue
        content = path.read_bytes()
        masked = mask(content)
        if masked != content:
            write_whole(path, masked)


def unmask(text: str) -> str:
    """Restore a recorded command or task as it was typed, given the same environment."""
    return re.sub(r"\[masked:([\w:]+)\]", lambda found: _secrets().get(found[1], found[0]), text)


class StreamMask:
    """Masks a stream, holding back an end that may be the start of a secret."""

    def __init__(self) -> None:
        self._held = b""

    def feed(self, data: bytes) -> bytes:
        data = mask(self._held + data)
        cut = len(data)
        for secret, _ in _replacements():
            cut = min(cut, _start_of_partial_match(data, secret))
        self._held = data[cut:]
        return data[:cut]

    def flush(self) -> bytes:
        held = self._held
        self._held = b""
        return held


def _start_of_partial_match(data: bytes, secret: bytes) -> int:
    """Find where the longest end of `data` begins that is a start of the secret. Returns len(data) if there is none."""
    first_byte = secret[:1]
    position = data.find(first_byte, max(0, len(data) - len(secret)))
    while position >= 0:
        if secret.startswith(data[position:]):
            return position
        position = data.find(first_byte, position + 1)
    return len(data)
