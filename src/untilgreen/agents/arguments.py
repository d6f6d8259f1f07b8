"""Combine the user's `-- ARGS` with an adapter's own flags."""

from collections.abc import Collection, Sequence

from untilgreen.agents.call import Call


def without(args: Sequence[str], flags: Collection[str]) -> list[str]:
    """The arguments less these flags and their values. The message goes on stdin, so a bare word is always a value."""
    kept, dropping = [], False
    for word in args:
        if word.startswith("-"):
            dropping = word.partition("=")[0] in flags or word[:2] in flags  # `-sVALUE`
        if not dropping:
            kept.append(word)
    return kept


def has(args: Sequence[str], flags: Collection[str]) -> bool:
    return len(without(args, flags)) < len(args)


def users(call: Call, permissions: Collection[str]) -> list[str]:
    """The user's arguments and model. A call that must not write gets none of their `permissions` flags."""
    args, model = call.settings.agent_args, call.settings.model
    kept = without(args, () if call.tools == "all" else permissions)
    return [*without(kept, {"--model"}), "--model", model] if model else kept


def workspace_flag(call: Call) -> list[str]:
    """The flag that lets an agent that is confined to its directory reach the rest of the repository."""
    cwd = call.request.cwd
    root = next((folder for folder in (cwd, *cwd.parents) if (folder / ".git").exists()), cwd)
    return [] if root == cwd else ["--add-dir", str(root)]
