"""Which requests the proxy takes."""

import io
import re

from .asgi import Message, Receive, Refusal

MAX_BODY = 128 << 20

_LOOPBACK_HOST = re.compile(rb"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?", re.IGNORECASE)
# Browsers add these, and a page cannot remove them. Node's fetch sends Sec-Fetch-Mode too, so that one proves nothing.
_BROWSER_HEADERS = {b"origin", b"sec-fetch-site", b"sec-fetch-dest", b"sec-fetch-user"}
# As any server may read it once decoded: between slashes or backslashes, with or without `;parameters`.
_DOT_SEGMENT = re.compile(r"[/\\]\.\.?([/\\;]|$)")


def check(scope: Message, headers: dict[bytes, bytes]) -> None:
    if not _LOOPBACK_HOST.fullmatch(headers.get(b"host", b"")):
        raise Refusal(403, "the proxy answers only to the host names 127.0.0.1 and localhost")
    if not _BROWSER_HEADERS.isdisjoint(headers):
        raise Refusal(403, "the proxy takes no requests from web pages")
    if _DOT_SEGMENT.search(scope["path"]):
        raise Refusal(400, "a path cannot hold . or .. segments")
    _check_size(int(headers.get(b"content-length", 0)))


async def read_body(receive: Receive) -> bytes | None:
    """None if the client left before the end."""
    body = io.BytesIO()
    while (message := await receive())["type"] == "http.request":
        body.write(message["body"])
        _check_size(body.tell())
        if not message["more_body"]:
            return body.getvalue()
    return None


def _check_size(size: int) -> None:
    if size > MAX_BODY:
        raise Refusal(413, f"the request is larger than the proxy's limit of {MAX_BODY >> 20} MiB")
