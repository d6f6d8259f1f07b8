"""Find out which values are secret: those of some environment variables, and most of those in `.env` files."""

import os
import re
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

SHORTEST_SECRET = 8  # masking `1` or `true` would ruin every log
# A password may hold an unescaped @, so it runs up to the last @ before the host. Digits before a ? or a # are a port.
URL_PASSWORD = r"""://[^\s:/@"'\\\[]{0,200}:(?!\d+[?#,])([^\s/"'\\]{1,500})@"""

_WORDS = ("KEY", "APIKEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASS", "PASSPHRASE", "CREDENTIAL", "PAT", "DSN")
_WORD_ENDINGS = ("PASS", "APIKEY", "TOKEN", "SECRET", "PASSWORD")  # as in PGPASSWORD
_NAME_ENDINGS = ("_PW", "_PWD")  # as in MYSQL_PWD
_MODEL_PROVIDERS = (
    *("ANTHROPIC_", "CLAUDE_", "OPENAI_", "CODEX_", "AZURE_OPENAI_", "GEMINI_", "GOOGLE_API_", "DEEPSEEK_", "GROQ_"),
    *("MISTRAL_", "OPENROUTER_", "XAI_", "ZAI_", "CEREBRAS_", "TOGETHER_", "FIREWORKS_", "MOONSHOT_", "KIMI_"),
    *("MINIMAX_", "OPENCODE_", "AI_GATEWAY_", "AWS_BEARER_TOKEN_BEDROCK", "COPILOT_"),
    *("ANT_LING_", "BASETEN_", "DASHSCOPE_", "DEEPINFRA_", "LITELLM_", "NVIDIA_API_", "OLLAMA_", "QWEN_", "XIAOMI_"),
)
# Everybody knows these passwords. They are also ordinary words, so masking them would garble test names and errors.
_WELL_KNOWN = ("pass", "passwd", "password", "pwd", "secret", "postgres", "changeme", "example")
_PLACEHOLDER = r"\$\{?[A-Za-z_]+\}?|.*\{.*\}.*|<.*>|\[masked:.*\]|%s|\*+"

_ENV_FILE = r"\.env(\..+)?|.+\.env|\.envrc"
_ENV_TEMPLATE = r".*\b(example|sample|template|dist)\b.*"
_ASSIGNMENT = re.compile(
    r"""^[ \t]*(?:export[ \t]+)?(?P<name>[A-Za-z_][\w.-]*)[ \t]*=[ \t]*
        (?: "(?P<double>(?:\\.|[^"\\])*)" | '(?P<single>[^']*)' | (?P<bare>.*) )""",
    re.MULTILINE | re.VERBOSE,
)
# Values that also occur in ordinary output: plain words, numbers and addresses, local URLs, and relative paths
_SETTING = (
    r"[A-Z]?[a-z]{1,15}([-_./, ][A-Z]?[a-z]{1,15})*|\d{1,5}([.:]\d{1,5})*"
    r"|\w+://(localhost|127\.0\.0\.1|0\.0\.0\.0)(:\d+)?[\w/.-]*|\.\.?/[\w/.-]*"
)
_NOT_SEARCHED = ("node_modules", "venv", "vendor", "target", "build", "dist", "__pycache__")
_MOST_FOLDERS = 500  # to search for `.env` files, from the top down
_LARGEST_ENV_FILE = 2**20


def is_secret(name: str) -> bool:
    words = name.upper().split("_")
    if name.startswith("LOOP_TOKEN_"):  # the marker that identifies a command's processes
        return False
    if words[-1] in ("FILE", "PATH", "DIR"):
        return False
    if name.upper().endswith(_NAME_ENDINGS):
        return True
    return any(word.removesuffix("S") in _WORDS or word.endswith(_WORD_ENDINGS) for word in words)


def is_model_key(name: str) -> bool:
    return is_secret(name) and name.upper().startswith(_MODEL_PROVIDERS)


def without_model_keys(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if not is_model_key(name)}


def is_no_real_password(password: str) -> bool:
    """Whether this is a well-known password, or stands for a password, as `${PASSWORD}` in a template does."""
    return password.lower() in _WELL_KNOWN or bool(re.fullmatch(_PLACEHOLDER, password))


def in_the_environment() -> dict[str, str]:
    """Map a label to each secret in the environment."""
    secrets = {}
    for name, value in os.environ.items():
        secrets.update(_url_password(name, value))
        if is_secret(name):
            secrets.update(_value_and_lines(name, value))
    return {label: secret for label, secret in secrets.items() if len(secret) >= SHORTEST_SECRET}


def in_env_files(root: Path) -> Iterator[tuple[str, str]]:
    """Yield a label and the value of each secret in the `.env` files under this folder."""
    for path in _env_files(root):
        for name, value in _assignments(path):
            secrets = _url_password(name, value)
            is_private = is_secret(name) or not _is_a_setting(value, path.parent)
            if is_private and not is_no_real_password(value):
                secrets.update(_value_and_lines(name, value))
            for label, secret in secrets.items():
                if len(secret) >= SHORTEST_SECRET:
                    yield label, secret


def _value_and_lines(name: str, value: str) -> dict[str, str]:
    """Label a secret, and each of its lines if it has several: a diff or a log prefixes every line."""
    labelled = {name: value}
    lines = value.replace("\\n", "\n").splitlines()  # .env files and JSON keep a key on one line, with \n in it
    if len(lines) > 1 or value != value.strip():
        for number, line in enumerate(lines, 1):
            labelled[f"{name}:{number}"] = line.strip()
    return labelled


def _url_password(name: str, value: str) -> dict[str, str]:
    """Label the password of a URL, which a database driver may print by itself."""
    found = re.search(URL_PASSWORD, value)
    if not found or is_no_real_password(found[1]):
        return {}
    return {f"{name}:password": found[1], f"{name}:decoded": unquote(found[1])}


def _is_a_setting(value: str, folder: Path) -> bool:
    is_a_path = value in str(folder) or os.path.exists(folder / value)
    return is_a_path or bool(re.fullmatch(_SETTING, value))


def _env_files(root: Path) -> list[Path]:
    files = []
    waiting = deque([root])
    for _ in range(_MOST_FOLDERS):
        if not waiting:
            break
        with suppress(OSError):
            for entry in sorted(os.scandir(waiting.popleft()), key=lambda entry: entry.name):
                if entry.is_dir(follow_symlinks=False):
                    if not entry.name.startswith(".") and entry.name not in _NOT_SEARCHED:
                        waiting.append(Path(entry))
                elif ".env" in entry.name and _is_an_env_file(entry.name):
                    files.append(Path(entry))
    return files


def _is_an_env_file(name: str) -> bool:
    return bool(re.fullmatch(_ENV_FILE, name)) and not re.fullmatch(_ENV_TEMPLATE, name)


def _assignments(path: Path) -> Iterator[tuple[str, str]]:
    if not os.path.isfile(path):  # a password manager may put a pipe there
        return
    content = ""
    with suppress(OSError), open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
        content = file.read(_LARGEST_ENV_FILE)
    for found in _ASSIGNMENT.finditer(content):
        name = found["name"]
        if found["double"] is not None:
            yield name, found["double"]
            yield name, re.sub(r'\\(["\\$])', r"\1", found["double"])
        elif found["single"] is not None:
            yield name, found["single"]
        else:
            without_comment = re.split(r"\s#", found["bare"])[0]
            yield name, without_comment.strip()
