"""One named upstream, and the connections to it."""

import ipaddress
import os
import ssl
import urllib.request
from collections.abc import AsyncIterator
from functools import cache

import anyio.to_thread
import httpx

from .asgi import Headers, Refusal

_SLICE = 256 * 1024
_LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=50)
# Only reaching the provider is timed. How long a model may take is for OpenCode and the budgets to say.
_TIMEOUT = {"connect": 30}


class Upstream:
    """Uses a bare transport: httpx's client would log URLs (which can hold keys), keep cookies and add headers."""

    def __init__(self, name: str, url: str) -> None:
        self.name = name
        self._url = httpx.URL(url)
        self._transport: httpx.AsyncHTTPTransport | None = None

    async def send(self, method: str, target: bytes, headers: Headers, body: bytes) -> httpx.Response:
        """Returns when the response's headers have come. `target` is the path and query below the upstream's URL."""
        try:
            url = self._url.copy_with(raw_path=self._url.raw_path.rstrip(b"/") + target)
        except (httpx.InvalidURL, ValueError):
            raise Refusal(400, "the path is not a valid URL") from None
        headers = [(b"host", url.netloc), *headers]
        if body or method not in ("GET", "HEAD"):
            headers.append((b"content-length", b"%d" % len(body)))
        request = httpx.Request(method, url, headers=headers, stream=_Upload(body), extensions={"timeout": _TIMEOUT})
        transport = self._transport or await self._connect()
        try:
            return await transport.handle_async_request(request)
        except (httpx.TransportError, OSError) as error:
            raise Refusal(502, f"cannot reach the upstream {self.name}: {cause(error)}") from None

    async def close(self) -> None:
        if self._transport:
            await self._transport.aclose()

    async def _connect(self) -> httpx.AsyncHTTPTransport:
        try:
            transport = await anyio.to_thread.run_sync(_transport, self._url)  # loading certificates is slow
        except (OSError, ValueError, ImportError, httpx.InvalidURL) as error:
            settings = "HTTPS_PROXY, ALL_PROXY, SSL_CERT_FILE and NODE_EXTRA_CA_CERTS"
            message = f"cannot set up the upstream {self.name} ({type(error).__name__}); check the daemon's {settings}"
            raise Refusal(502, message) from None
        self._transport = self._transport or transport
        return self._transport


def cause(error: Exception) -> str:
    """Only an error from before the request was sent is quoted: the others can hold its headers."""
    quoted = isinstance(error, httpx.ConnectError | httpx.ProxyError) and str(error)
    return quoted or type(error).__name__


def _transport(url: httpx.URL) -> httpx.AsyncHTTPTransport:
    proxy = None
    if not _is_loopback(url.host) and not urllib.request.proxy_bypass(url.netloc.decode()):
        proxies = urllib.request.getproxies()
        proxy = proxies.get(url.scheme) or proxies.get("all")
        if proxy and "://" not in proxy:
            proxy = f"http://{proxy}"
    # Plain HTTP gets a context that trusts nobody, which costs no memory.
    trust = _trust() if url.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return httpx.AsyncHTTPTransport(verify=trust, proxy=proxy, limits=_LIMITS)


@cache
def _trust() -> ssl.SSLContext:
    context = httpx.create_ssl_context()
    # The variable that OpenCode itself reads, so a user behind a company's CA has it already.
    if extra := os.environ.get("NODE_EXTRA_CA_CERTS"):
        context.load_verify_locations(extra)
    return context


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class _Upload(httpx.AsyncByteStream):
    """Sends a body in slices, so that other work goes on, and does not hold it while the answer streams."""

    def __init__(self, body: bytes) -> None:
        self._body = body

    async def __aiter__(self) -> AsyncIterator[bytes]:
        body, self._body = self._body, b""
        for start in range(0, len(body), _SLICE):
            yield body[start : start + _SLICE]
