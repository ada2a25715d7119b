"""The dead man's switch: someone else raises the alarm when these requests stop."""

import logging
import threading
from collections.abc import Callable

import anyio
import httpx

from ..errors import UserError

log = logging.getLogger(__name__)

_LONGEST_PERIOD_S = 60
_FIRST_LOOK_S = 0.25


class Pinger:
    def __init__(self, url: str, interval_ms: int) -> None:
        # Every third interval: by default that stays under the rate limits of the hosted services.
        self._period = min(3 * interval_ms / 1000, _LONGEST_PERIOD_S)
        self._problem: str | None = None
        try:
            self._url = httpx.URL(url)
            is_local = self._url.host in ("localhost", "127.0.0.1", "::1")
            self._client = httpx.Client(timeout=10, follow_redirects=True, trust_env=not is_local)
        except (httpx.InvalidURL, ImportError, OSError, ValueError) as error:
            fix = "Check it, and the HTTPS_PROXY, ALL_PROXY and SSL_CERT_FILE variables."
            raise UserError(f"Cannot use pingUrl ({type(error).__name__}). {fix}") from None

    async def run(self, healthy: Callable[[], bool]) -> None:
        request: threading.Thread | None = None
        pause = _FIRST_LOOK_S
        while True:
            await anyio.sleep(min(pause, self._period))
            pause = min(2 * pause, self._period)
            if healthy() and not (request and request.is_alive()):
                # A daemon thread, because the exit would wait for a name lookup made by the event loop.
                request = threading.Thread(target=self._ping, name="ping", daemon=True)
                request.start()
                pause = self._period

    def _ping(self) -> None:
        try:
            with self._client.stream("GET", self._url) as response:
                problem = None if response.is_success else f"status {response.status_code}"
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
            # Only the kind, since the message may hold the URL.
            problem = type(error).__name__
        if problem and problem != self._problem:
            log.warning("The request to pingUrl failed: %s. Supervision goes on.", problem)
        self._problem = problem
