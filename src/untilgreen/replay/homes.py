"""Point an agent at the replay: its whole configuration, in a scratch HOME, with no other use of the network."""

import json
from pathlib import Path

KEY = "made-up-key-for-the-replay"
PRICES = {"input": 3, "output": 15, "cacheRead": 0.3, "cacheWrite": 3.75}  # dollars per million tokens
# Claude Code and Codex choose their tools and prices by the model's name, so they are given a real model's name.
CLAUDE_MODEL = "claude-sonnet-4-6"
CODEX_MODEL = "gpt-5.5"
# omp has no offline switch: it looks for the models of every provider that is not disabled by name.
_OMP_PROVIDERS = """
abliteration aiand aimlapi alibaba-coding-plan alibaba-token-plan amazon-bedrock anthropic azure baseten
bedrock-mantle cerebras charm-hyper cline-pass cloudflare-ai-gateway commandcode coreweave cursor deepinfra deepseek
devin firepass fireworks github-copilot gitlab-duo gitlab-duo-agent gmi-cloud google google-antigravity
google-gemini-cli google-vertex groq huggingface kilo kimi-code litellm llama.cpp lm-studio meta minimax minimax-cn
minimax-code minimax-code-cn mistral moonshot muse-code nanogpt novita nvidia ollama ollama-cloud openai
openai-codex opencode-go opencode-zen openrouter qianfan qwen-portal sakana siliconflow siliconflow-cn synthetic
together umans venice vercel-ai-gateway vllm wafer-serverless xai xai-oauth xiaomi xiaomi-token-plan-ams
xiaomi-token-plan-cn xiaomi-token-plan-sgp yolo-auto zai zenmux zhipu-coding-plan
"""
_OMP_CONFIG = {
    "modelRoles": {"default": "replay/replay"},
    "disabledProviders": _OMP_PROVIDERS.split(),
    "startup": {"checkUpdate": False, "setupWizard": False},
    "marketplace": {"autoUpdate": "off"},
    "dev": {"autoqa": False},
    "power": {"sleepPrevention": "off"},
}
_CLAUDE_OFFLINE = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_TELEMETRY": "1",
    "DISABLE_ERROR_REPORTING": "1",
    "DISABLE_AUTOUPDATER": "1",
}
_OPENCODE_OFFLINE = {
    "OPENCODE_DISABLE_AUTOUPDATE": "1",
    "OPENCODE_DISABLE_MODELS_FETCH": "1",
    "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
    "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
}
_CODEX_CONFIG = """\
model = "{model}"
model_provider = "replay"
web_search = "disabled"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"
features = {{ plugins = false, remote_plugin = false, apps = false, daemon_auto_start = false, daemon_updates = false }}

[model_providers.replay]
name = "replay"
base_url = "{url}/v1"
env_key = "REPLAY_API_KEY"
wire_api = "responses"
"""


def prepare(agent: str, home: Path, url: str) -> dict[str, str]:
    """Write the agent's configuration under `home`, and return the variables to add to its environment."""
    anthropic = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": KEY}
    match agent:
        case "pi":
            folder = home / ".pi" / "agent"
            _write(folder / "models.json", _models(url))
            _write(folder / "settings.json", {"defaultProvider": "replay", "defaultModel": "replay"})
            return {"PI_CODING_AGENT_DIR": str(folder), "PI_OFFLINE": "1", "PI_SKIP_VERSION_CHECK": "1"}
        case "omp":
            _write(home / ".omp" / "agent" / "models.yml", _models(url))
            _write(home / ".omp" / "agent" / "config.yml", _OMP_CONFIG)
            return {"AWS_EC2_METADATA_DISABLED": "true", "OTEL_SDK_DISABLED": "true"}
        case "claude":
            return {**anthropic, "ANTHROPIC_MODEL": CLAUDE_MODEL, **_CLAUDE_OFFLINE}
        case "codex":
            _write(home / ".codex" / "config.toml", _CODEX_CONFIG.format(model=CODEX_MODEL, url=url))
            # With a bubblewrap before 0.9 on PATH, Codex runs no command from a home folder that lies in $TMPDIR.
            (home / "tmp").mkdir(exist_ok=True)
            return {"REPLAY_API_KEY": KEY, "TMPDIR": str(home / "tmp")}
        case "opencode":
            _prepare_opencode(home / ".config" / "opencode", url)
            return dict(_OPENCODE_OFFLINE)
        case "builtin":
            return {**anthropic, "OPENAI_BASE_URL": f"{url}/v1", "OPENAI_API_KEY": KEY, "LOOP_MODEL": "openai/replay"}
    raise KeyError(agent)


def _prepare_opencode(folder: Path, url: str) -> None:
    prices = dict(zip(("input", "output", "cache_read", "cache_write"), PRICES.values(), strict=True))
    model = {"limit": {"context": 200_000, "output": 8000}, "cost": prices}
    options = {"baseURL": f"{url}/v1", "apiKey": KEY}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"replay": model}}
    config = {"model": "replay/replay", "enabled_providers": ["replay"], "provider": {"replay": provider}}
    _write(folder / "opencode.json", config)
    # No switch stops opencode from fetching its plugin library from npm, so that library is made to look installed.
    (folder / "node_modules").mkdir(exist_ok=True)
    _write(folder / "package-lock.json", {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}})


def _write(path: Path, content: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2))  # JSON is also YAML


def _models(url: str) -> object:
    model = {"id": "replay", "contextWindow": 200_000, "maxTokens": 8000, "cost": PRICES}
    provider = {"baseUrl": f"{url}/v1", "api": "openai-completions", "apiKey": KEY, "models": [model]}
    return {"providers": {"replay": provider}}
