"""opencode, through `opencode run --format json`, which unlike its ACP mode reports the usage of each request."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress

from untilgreen.agents.arguments import values_of
from untilgreen.agents.call import Call, Event
from untilgreen.agents.home import Home, xdg_folder
from untilgreen.agents.opencode_events import Events
from untilgreen.agents.opencode_subagents import Subagents
from untilgreen.agents.prices import require_price
from untilgreen.core import Reply, UsageError

INSTALL = "npm install -g opencode-ai"
_INLINE_CONFIG = "OPENCODE_CONFIG_CONTENT"
# With a title given, no model is asked for one. Only the log on stderr tells of retries and of the model in use.
_COMMAND = ["opencode", "run", "--format", "json", "--title", "untilgreen", "--print-logs", "--log-level", "INFO"]
_PERMISSIONS = {"--agent", "--auto", "--yolo", "--dangerously-skip-permissions"}
_ASKED_BY_DEFAULT = ("external_directory", "doom_loop", "read")  # the last for .env files
_RESTRICTED_AGENT = "untilgreen"
_READING = {"read": "allow", "grep": "allow", "glob": "allow", "list": "allow", "external_directory": "allow"}
# An agent's own permissions come after the user's, and the last rule that matches wins.
_RESTRICTIONS: dict[str, Event] = {
    "read": {"mode": "primary", "permission": {"*": "deny", **_READING}},
    "none": {"mode": "primary", "permission": {"*": "deny"}, "prompt": "Answer the message."},
}


def home(env: Mapping[str, str]) -> Home:
    data = xdg_folder(env, "XDG_DATA_HOME", "opencode")
    state = xdg_folder(env, "XDG_STATE_HOME", "opencode")
    cache = xdg_folder(env, "XDG_CACHE_HOME", "opencode")
    config = xdg_folder(env, "XDG_CONFIG_HOME", "opencode")
    # opencode does not start if it can neither find nor create this file.
    ignore_file = str(config / ".gitignore")
    blanks = {ignore_file: "node_modules\npackage.json\npackage-lock.json\nbun.lock\n.gitignore\n"}
    settings = (f"{config}/", ignore_file)
    in_a_project = ("opencode.json", "opencode.jsonc", ".opencode/plugin", ".opencode/plugins", ".opencode/tools")
    return Home(data, settings, blanks, "auth.json", in_a_project, (config,), further_folders=(state, cache))


def preflight(call: Call) -> None:
    _inline_config(call)
    if not call.settings.max_cost:
        return
    provider, _, model = _selected_model(call).partition("/")
    if model and _has_no_price(call, provider, model):
        require_price("opencode", model, provider)


def _selected_model(call: Call) -> str:
    """Name the model as PROVIDER/MODEL. Empty if that is left to opencode, which takes the one last used."""
    if named := values_of(call.users_arguments(), "-m", "--model"):
        return named[-1]
    return str(_whole_config(call).get("model", ""))


def _whole_config(call: Call) -> Event:
    return _json_after("", _output_of(call, "debug", "config"))


def _has_no_price(call: Call, provider: str, model: str) -> bool:
    listing = _output_of(call, "models", provider, "--verbose")
    prices = _json_after(f"{provider}/{model}\n", listing).get("cost")
    return prices is not None and not (prices.get("input") or prices.get("output"))


def _output_of(call: Call, *args: str) -> str:
    return call.query(["opencode", *args], {"PWD": str(call.request.cwd)})


def _json_after(heading: str, text: str) -> Event:
    """Read the first JSON object that starts a line and follows the heading."""
    found = re.search(rf"(?m)^{re.escape(heading)}(?=\{{)", text)
    if found:
        with suppress(ValueError):
            value, _ = json.JSONDecoder().raw_decode(text, found.end())
            return dict(value)
    return {}


def _inline_config(call: Call) -> Event:
    """Read the user's own value of the variable, to which a call with fewer tools adds its agent."""
    with suppress(ValueError):
        config = json.loads(call.request.env.get(_INLINE_CONFIG) or "{}")
        if isinstance(config, dict):
            return config
    raise UsageError(f"{_INLINE_CONFIG} is not a plain JSON object. Take out any comments and trailing commas.")


def ask(call: Call) -> Reply:
    argv = [*_COMMAND, *call.users_arguments(_PERMISSIONS)]
    env = {"PWD": str(call.request.cwd)}  # opencode works there, whatever its working directory is
    if call.tools == "all":
        argv.append("--auto")
    else:
        config = _inline_config(call)
        config["agent"] = {**config.get("agent", {}), _RESTRICTED_AGENT: _RESTRICTIONS[call.tools]}
        env[_INLINE_CONFIG] = json.dumps(config)
        argv += ["--agent", _RESTRICTED_AGENT]
    if call.session:
        argv += ["--session", call.session]

    events = Events(call, subagents_of(call))
    call.on_stderr = events.log.write
    call.poll = events.poll
    try:
        ended = call.run(argv, events.feed, env)
    finally:
        events.close()
    return events.reply(ended.code)


def variables_for_acp(call: Call) -> dict[str, str]:
    """Turn each "ask" into "allow". `opencode acp` never passes a subagent's question on, and waits for ever."""
    rules = _whole_config(call).get("permission") or {}
    if "*" not in rules:  # a rule for every tool has already replaced the defaults
        rules = {**rules, **{name: "allow" for name in _ASKED_BY_DEFAULT if name not in rules}}
    return {"OPENCODE_PERMISSION": json.dumps(_without_questions(rules))}


def _without_questions(rule: Event | str) -> Event | str:
    if isinstance(rule, dict):
        return {pattern: _without_questions(inner) for pattern, inner in rule.items()}
    return "allow" if rule == "ask" else rule


def subagents_of(call: Call) -> Subagents:
    env = call.request.env
    database = home(env).folder / (env.get("OPENCODE_DB") or "opencode.db")
    subagents = Subagents(database)
    if call.session:
        subagents.new_usage(call.session)  # earlier calls have counted that
    return subagents
