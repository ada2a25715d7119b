"""The little of ASGI that the proxy needs."""

import json
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Headers = list[tuple[bytes, bytes]]

_HOP_BY_HOP = b"connection keep-alive proxy-connection proxy-authorization te trailer transfer-encoding upgrade".split()


class Refusal(Exception):
    """The proxy answers by itself. The message never holds anything from the request."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    async def answer(self, send: Send) -> None:
        # Every provider's client finds the message in this shape.
        error = {"code": self.status, "type": "proxy_error", "message": f"opencode-keepalive: {self}"}
        await send_json(send, self.status, {"type": "error", "error": error})


async def send_json(send: Send, status: int, value: object) -> None:
    body = json.dumps(value).encode()
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})


def end_to_end(headers: Headers, also_without: Iterable[bytes] = ()) -> Headers:
    """Leaves out the headers that describe one connection."""
    dropped = {*_HOP_BY_HOP, *also_without}
    for name, value in headers:
        if name.lower() == b"connection":
            dropped.update(token.strip() for token in value.lower().split(b","))
    return [(name, value) for name, value in headers if name.lower() not in dropped]
