"""Finds out which generation of OpenCode answers at a URL."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from msgspec import Struct

from .adapter import Adapter
from .client import Client, Rejected, ServerError, Unreachable
from .generations import GENERATIONS
from .target import Target

TIMEOUT_S = 3.0


class _Health(Struct):
    version: str
    # One of these sets OpenCode apart from any other program that tells its version.
    healthy: bool | None = None
    pid: int | None = None


@asynccontextmanager
async def connect(target: Target) -> AsyncIterator[Adapter]:
    """Raises Unreachable while no server answers, and Rejected where waiting will not help."""
    client = Client(target)
    try:
        yield await _identify(client)
    finally:
        await client.aclose()


def is_untested(adapter: Adapter) -> bool:
    return tuple(int(number) for number in re.findall(r"\d{1,9}", adapter.version)[:3]) > adapter.newest_tested


async def _identify(client: Client) -> Adapter:
    """Both generations answer unknown paths with 200 and HTML, so only the body counts."""
    url, statuses = client.target.url, []
    for generation in GENERATIONS:
        try:
            health = await client.get(_Health, generation.health_path, timeout=TIMEOUT_S)
        except Unreachable as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise Rejected(f"The certificate of {url} is not trusted. Name its CA in SSL_CERT_FILE.") from error
            cause = str(error).removeprefix(f"GET {generation.health_path} ")
            raise Unreachable(f"{url} does not answer ({cause}).") from error
        except ServerError as error:
            statuses.append(error.status or 0)
            continue
        if health.healthy is not None or health.pid is not None:
            return generation(client, health.version[:40])
    if {401, 403} & set(statuses):
        problem = "needs a password" if client.target.password is None else "refused the password"
        raise Rejected(f"{url} {problem}. Set OPENCODE_SERVER_PASSWORD, or passwordFile, to the server's password.")
    if any(status in (502, 503, 504) for status in statuses):
        raise Unreachable(f"{url} is not ready.")
    raise Rejected(f"{url} is not an OpenCode server. Give the address that `opencode serve` prints.")
