import os
from contextlib import ExitStack

import pytest

from untilgreen import Agent
from untilgreen.replay import homes, wire
from untilgreen.replay.server import ReplayServer


@pytest.fixture
def clean_env(tmp_path, monkeypatch):
    """For tests that use the library in this process: none of the machine's variables, and a scratch HOME."""
    for name in list(os.environ):
        if not name.startswith("PYTEST_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("PATH", "/usr/bin:/bin")


@pytest.fixture
def replayed(clean_env, tmp_path, monkeypatch):
    """Makes an agent on a scripted model, and returns both it and the server."""
    with ExitStack() as servers:

        def start(steps, tools=(), model="openai/replay", **options):
            server = servers.enter_context(ReplayServer(steps, aside=steps))
            for name, value in homes.prepare("builtin", tmp_path, server.url).items():
                monkeypatch.setenv(name, value)
            return Agent(model, tools, **options), server

        yield start


@pytest.fixture
def reshape(monkeypatch):
    """Change the replies of the scripted model, to stand for a server with other habits."""

    def install(endpoint, change):
        encode = wire.ENCODERS[endpoint]

        def changed(answer):
            whole, events = encode(answer)
            change(whole)
            return whole, events

        monkeypatch.setitem(wire.ENCODERS, endpoint, changed)

    return install


@pytest.fixture(params=["openai/replay", "anthropic/replay"])
def model(request):
    return request.param
