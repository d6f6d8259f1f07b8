"""Tools: a typed function with its JSON Schema and validation, and the user's confirmation of tools that write."""

import inspect
import os
import re
import termios
from collections.abc import Callable, Mapping
from typing import Annotated, Any, get_type_hints

import pydantic
import pydantic_core

from untilgreen.agents.builtin.conversation import ToolCall
from untilgreen.system.process.children import keyboard

Confirm = Callable[[str, Mapping[str, object]], bool]


class ToolError(Exception):
    """A failure whose message is all that the model needs to see."""


class Tool:
    def __init__(self, function: Callable[..., object], *, writes: bool) -> None:
        self.function = function
        self.writes = writes
        self.name = function.__name__
        self.description = inspect.getdoc(function) or ""
        if not re.fullmatch(r"[A-Za-z0-9_]{1,64}", self.name) or inspect.iscoroutinefunction(function):
            raise TypeError(f"{self.name} cannot be a tool. Use a plain def with an ASCII name of up to 64 characters.")
        self._arguments = _arguments_model(function)
        self.schema = self._arguments.model_json_schema()
        for part in (self.schema, *self.schema["properties"].values()):
            part.pop("title", None)  # titles repeat the names, and would cost tokens in every request

    def validate(self, call: ToolCall) -> dict[str, Any]:
        """Return the function's keyword arguments, defaults included. Raises ToolError if they are invalid."""
        try:
            valid = self._arguments.model_validate_json(call.arguments.strip() or "{}")
        except pydantic.ValidationError as error:
            raise ToolError(f"Invalid arguments for {self.name}. {_describe_problems(error)}") from None
        fields = self._arguments.model_fields
        return {str(field.alias): getattr(valid, name) for name, field in fields.items()}

    def run(self, arguments: dict[str, Any]) -> str:
        result = self.function(**arguments)
        return result if isinstance(result, str) else pydantic_core.to_json(result, fallback=str).decode()


def tool(*, writes: bool) -> Callable[[Callable[..., object]], Tool]:
    """`@tool(writes=False)`. The docstring is what the model reads; a writing tool needs confirmation."""
    return lambda function: Tool(function, writes=writes)


def _describe_problems(error: pydantic.ValidationError) -> str:
    problems = []
    for problem in error.errors():
        location = ".".join(str(part) for part in problem["loc"]) or "arguments"
        problems.append(f"{location}: {problem['msg']}")
    return "; ".join(problems)


def _arguments_model(function: Callable[..., object]) -> type[pydantic.BaseModel]:
    hints = get_type_hints(function, include_extras=True)
    fields: dict[str, Any] = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if name not in hints or parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise TypeError(f"{function.__name__}: make {name} an ordinary parameter with a type, as in {name}: str.")
        default = ... if parameter.default is parameter.empty else parameter.default
        # Under an alias, because pydantic keeps names such as `json` and `schema` for itself.
        fields[f"argument_{name}"] = (Annotated[hints[name], pydantic.Field(alias=name)], default)
    return pydantic.create_model(function.__name__, __config__=pydantic.ConfigDict(extra="forbid"), **fields)


def ask_person(name: str, arguments: Mapping[str, object]) -> bool:
    return ask_on(keyboard(), name, arguments)


def ask_on(terminal: str | None, name: str, arguments: Mapping[str, object]) -> bool:
    """Ask on this terminal. Only a typed yes allows the call."""
    if terminal is None:
        return False
    shown = "".join(f"  {key}: {_visible(value)}\n" for key, value in arguments.items())
    try:
        with open(os.open(terminal, os.O_RDWR | os.O_NOCTTY), "w", encoding="utf-8") as screen:
            termios.tcflush(screen, termios.TCIFLUSH)  # what was typed before the question does not answer it
            print(f"\nThe agent wants to call {name}:\n{shown}Allow it? [y/N] ", end="", file=screen, flush=True)
            return os.read(screen.fileno(), 4096).strip().lower() in (b"y", b"yes")
    except (OSError, termios.error):
        return False


def _visible(value: object) -> str:
    """Escape control characters instead of dropping them: the user must see exactly what would run."""
    parts = []
    for char in str(value):
        if char == "\n":
            parts.append("\n    | ")
        elif char.isprintable():
            parts.append(char)
        else:
            parts.append(char.encode("unicode_escape").decode())
    return "".join(parts)
