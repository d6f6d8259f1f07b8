"""Connect to a scheduler, and refuse a cluster that is unsafe, unreachable, or runs another version of untilgreen."""

import ipaddress
import json
import logging
import os
import shlex
import sys
import warnings
from contextlib import suppress
from importlib.util import find_spec
from typing import Any
from urllib.parse import SplitResult, urlsplit

from untilgreen import __version__
from untilgreen.core import UsageError, one_line
from untilgreen.system import places
from untilgreen.system.process import children, signals

KINDS = ("try", "trial")  # the parts that go to the cluster
MOST_JOBS = 64  # the default for -j; parts that find no free worker wait on the scheduler
ANSWER_SECONDS = 30
CONNECT_SECONDS = 10


def vetted_address(given: str) -> str:
    """Spell the address out, or refuse it. No name is looked up, so nothing is connected to."""
    address = given if "://" in given else f"tcp://{given}"
    found = _split_address(address)
    if not found:
        raise UsageError(f"--cluster takes tcp://HOST:PORT or tls://HOST:PORT, not '{one_line(given, 60)}'.")
    if found.scheme == "tcp" and not _is_loopback(found.hostname or ""):
        cause = f"{address} is not on loopback, and without TLS anyone who can reach it can run commands as you."
        raise UsageError(f"{cause} Use a tls:// address, or a tunnel to 127.0.0.1.")
    return f"{found.scheme}://{found.netloc}"


def _split_address(address: str) -> SplitResult | None:
    """Split an address of the form tcp://HOST:PORT or tls://HOST:PORT. Return None for anything else."""
    try:
        found = urlsplit(address)
        has_host_and_port = found.hostname and found.port
    except ValueError:
        return None
    has_path_or_user = found.path.strip("/") or "@" in address
    if found.scheme in ("tcp", "tls") and has_host_and_port and not has_path_or_user:
        return found
    return None


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def connect(given: str) -> Any:
    """Open a client. Call this only in a fork: the client's threads would not survive a flow's later forks."""
    from distributed import Client, Security

    logging.disable()  # Dask would write its own account of each fault among the run's lines
    warnings.simplefilter("ignore")
    address = vetted_address(given)
    uses_tls = address.startswith("tls")
    try:
        security: Any = Security(require_encryption=uses_tls)  # type: ignore[no-untyped-call]
        if uses_tls and not (security.tls_ca_file and security.tls_client_cert):
            cure = "Set DASK_DISTRIBUTED__COMM__TLS__CA_FILE, and __CLIENT__CERT and __CLIENT__KEY likewise."
            raise UsageError(f"{address} needs a certificate. {cure}")
        return Client(address, security=security, timeout=CONNECT_SECONDS, direct_to_workers=False)  # type: ignore[no-untyped-call]
    except OSError as error:
        cure = "Start it, or correct the address and the certificates."
        raise UsageError(f"No scheduler answers at {address} ({one_line(str(error), 200)}). {cure}") from None


def require(address: str) -> None:
    """Refuse, before any work, a cluster that the parts could not run on."""
    vetted_address(address)
    if not find_spec("distributed"):
        cure = f"Install the extra `cluster`: {_install_command()}"
        raise UsageError(f"--cluster needs Dask's `distributed`, which is not installed. {cure}")
    import distributed  # noqa: F401  # once, for all the forks

    read_end, write_end = os.pipe()
    pid = children.fork(lambda: _probe(write_end, address))
    os.close(write_end)
    with open(read_end, "rb") as pipe, signals.interruptible():
        answer = pipe.read()
    os.waitpid(pid, 0)
    if not answer:
        raise UsageError(f"The scheduler at {address} could not be asked. Try again.")
    if problem := json.loads(answer):
        raise UsageError(problem)


def _install_command() -> str:
    pip = ["pip", "--python", sys.executable, "install"]
    if places.checkouts_launcher():
        return shlex.join([*pip, "-e", f"{places.PACKAGE.parent.parent}[cluster]"])
    return shlex.join([*pip, "untilgreen[cluster]"])


def _probe(pipe: int, address: str) -> None:
    """Write to the pipe what is wrong with the cluster, as a JSON string that is empty if nothing is."""
    try:
        with connect(address) as client:
            problem = objection(client.get_versions(packages=["untilgreen"]))
    except UsageError as error:
        problem = str(error)
    except Exception as error:
        problem = f"The scheduler at {address} could not be asked ({one_line(repr(error), 200)}). Read its log."
    os.write(pipe, json.dumps(problem).encode())


def objection(versions: dict[str, Any]) -> str:
    """Say what is wrong with a cluster that reports these versions, if anything is."""
    if not versions["workers"]:
        return "The scheduler has no worker. Start one: dask worker ADDRESS"
    members = {"The scheduler": versions["scheduler"]}
    for address, report in versions["workers"].items():
        members[f"Worker {address}"] = report
    for who, report in members.items():
        version = report["packages"].get("untilgreen")
        if version != __version__:
            return other_version(who, version, __version__)
    return ""


def other_version(who: str, version: str | None, wanted: str) -> str:
    has = f"untilgreen {version}" if version else "no untilgreen"
    return f"{who} has {has}, and this run has {wanted}. Install untilgreen[cluster]=={wanted} there."


class SchedulerQueue:
    """A queue on the scheduler. No call on it waits for ever."""

    def __init__(self, client: Any, name: str) -> None:
        from distributed import Queue

        self._queue: Any = Queue(name, client)  # type: ignore[no-untyped-call]

    def put(self, item: object, seconds: float = ANSWER_SECONDS) -> None:
        self._queue.put(item, callback_timeout=seconds)

    def take(self, seconds: float = ANSWER_SECONDS) -> list[Any]:
        """Take all that is there. The scheduler gives each item to only one taker."""
        return list(self._queue.get(batch=True, callback_timeout=seconds))

    def close(self) -> None:
        with suppress(Exception):
            self._queue.close()


class Queues:
    """The queues of one attempt at a part."""

    def __init__(self, client: Any, name: str) -> None:
        self.permit = SchedulerQueue(client, f"{name}-permit")  # one item; only the task that takes it starts the part
        self.orders = SchedulerQueue(client, f"{name}-orders")  # from the flow to the part
        self.news = SchedulerQueue(client, f"{name}-news")  # from the part to the flow

    def close(self) -> None:
        for queue in (self.permit, self.orders, self.news):
            queue.close()
