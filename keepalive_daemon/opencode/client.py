"""HTTP calls to one OpenCode server. Errors name the route, never an id or a body."""

import base64
import json
import ssl
from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any, TypeVar
from urllib.parse import quote

import anyio
import httpx

from ..errors import UserError
from .target import Target
from .wire_json import parse_as

T = TypeVar("T")

# A request that reaches 1.x while it starts can hang for good, so every call has a limit.
TIMEOUT_S = 10.0
PARALLEL_CALLS = 8
# Of one kind of work, so that its backlog does not make the server look slow to another.
PARALLEL_JOBS = PARALLEL_CALLS // 2


class ServerError(UserError):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Unreachable(ServerError):
    """No answer came."""


class Rejected(ServerError):
    """Waiting will not help: the password is wrong, or this is not OpenCode."""


@cache
def tls_context() -> ssl.SSLContext:
    return ssl.create_default_context()


def authorization(target: Target) -> dict[str, str]:
    if target.password is None:
        return {}
    token = base64.b64encode(f"{target.username}:{target.password}".encode(errors="surrogateescape"))
    return {"authorization": f"Basic {token.decode()}"}


@lru_cache(maxsize=128)
def _url(address: str, query: tuple[tuple[str, Any], ...]) -> httpx.URL:
    """Parsing one is a sixth of a call's cost, and every probe of a server asks for the same."""
    return httpx.URL(address, params={key: value for key, value in query if value is not None})


class Client:
    def __init__(self, target: Target) -> None:
        self.target = target
        self._slots = anyio.Semaphore(PARALLEL_CALLS, fast_acquire=True)
        # The transport alone: a server is reached directly, whatever HTTP_PROXY says, and sets no cookies.
        self._transport = httpx.AsyncHTTPTransport(
            verify=tls_context() if target.url.lower().startswith("https") else False,
            trust_env=False,
            limits=httpx.Limits(keepalive_expiry=2),
        )

    async def aclose(self) -> None:
        with anyio.CancelScope(shield=True):
            await self._transport.aclose()

    async def get(self, shape: type[T], route: str, *ids: str, timeout: float = TIMEOUT_S, **query: Any) -> T:
        return await self.call(shape, "GET", route, *ids, query=query, timeout=timeout)

    async def call(
        self,
        shape: type[T],
        method: str,
        route: str,
        *ids: str,
        query: Mapping[str, Any] | None = None,
        body: object = None,
        timeout: float = TIMEOUT_S,
    ) -> T:
        """`ids` fill the {} of the route. The answer is checked against `shape`."""
        what = f"{method} {route.replace('{}', 'ID')}"
        path = route.format(*(quote(each, safe="", errors="replace").replace(".", "%2E") for each in ids))
        try:
            url = _url(self.target.url + path, tuple((query or {}).items()))
        except (UnicodeError, httpx.InvalidURL) as error:
            raise ServerError(f"{what} cannot be sent: its id or directory does not fit in a URL") from error
        request = httpx.Request(
            method,
            url,
            content=None if body is None else json.dumps(body),
            headers=authorization(self.target) | ({} if body is None else {"content-type": "application/json"}),
        )
        try:
            with anyio.fail_after(timeout):
                async with self._slots:
                    response = await self._transport.handle_async_request(request)
                    try:
                        raw = await response.aread()
                    finally:
                        await response.aclose()
        except TimeoutError as error:
            raise Unreachable(f"{what} got no answer within {timeout:g}s") from error
        except (httpx.HTTPError, OSError) as error:
            raise Unreachable(f"{what} failed: {str(error)[:200] or type(error).__name__}") from error
        if not response.is_success:
            raise ServerError(f"{what} was answered with status {response.status_code}", response.status_code)
        try:
            return parse_as(raw or b"null", shape)
        except (ValueError, RecursionError) as error:
            raise ServerError(f"the answer to {what} was not understood", response.status_code) from error
