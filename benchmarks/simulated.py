"""A stand-in for a server with many busy sessions. It answers what a daemon that only reports asks."""

import asyncio
from contextlib import suppress
from urllib.parse import parse_qsl, urlsplit

from msgspec.json import encode

from .shapes import Json, Shape

VERSIONS = {1: "1.19.5", 2: "2.2.5"}


class Server:
    def __init__(self, shape: Shape) -> None:
        self.shape = shape
        self.busy: list[str] = []
        self.streams: list[asyncio.StreamWriter] = []

    async def listen(self) -> asyncio.Server:
        listener = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        return listener

    def send(self, *events: Json) -> None:
        """Each event is an HTTP chunk of its own, as it is on a real server."""
        frames = (b"data: %s\n\n" % encode(event) for event in events)
        chunks = b"".join(b"%x\r\n%s\r\n" % (len(frame), frame) for frame in frames)
        for stream in self.streams:
            stream.write(chunks)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
            while True:
                url = urlsplit((await reader.readuntil(b"\r\n\r\n")).split()[1].decode())
                if url.path.endswith("/event"):
                    writer.write(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n")
                    self.streams.append(writer)
                    self.send(self.shape.event("server.connected"))
                    continue
                answer = self.answer(url.path, dict(parse_qsl(url.query)))
                status, body = b"404 Not Found" if answer is None else b"200 OK", encode(answer)
                writer.write(b"HTTP/1.1 %s\r\ncontent-length: %d\r\n\r\n%s" % (status, len(body), body))
        if writer in self.streams:
            self.streams.remove(writer)
        writer.close()

    def answer(self, path: str, query: dict[str, str]) -> object:
        shape, limit = self.shape, int(query.get("limit", 0))
        match shape.generation, *path.split("/")[1:]:
            case 1, "global", "health":
                return {"healthy": True, "version": VERSIONS[1]}
            case 1, "experimental", "session":
                newest = min(len(self.busy), int(query.get("cursor", len(self.busy) + 1)) - 1)
                times = range(newest, 0, -1)[:limit]
                return [shape.about(self.busy[at - 1]) | {"time": {"updated": at}} for at in times]
            case 1, "session", "status":
                return dict.fromkeys(self.busy, {"type": "busy"})  # noqa: RUF024
            case 1, "session", session:
                return shape.about(session)
            case 1, "session", session, "message":
                prompt = {"info": {"id": "msg_0", "role": "user"}, "parts": [{"type": "text", "text": "Work."}]}
                return [prompt, {"info": shape.message(session), "parts": []}]
            case 2, "api", "info":
                return {"pid": 1, "version": VERSIONS[2]}
            case 2, "api", "session":
                return {"data": [shape.about(session) for session in self.busy[:limit]]}
            case 2, "api", "session", "active":
                return {"data": dict.fromkeys(self.busy, {"type": "running"})}  # noqa: RUF024
            case 2, "api", "session", session:
                return {"data": shape.about(session)}
            case 2, "api", "session", session, "message":
                return {"data": [shape.message(session), {"id": "msg_0", "type": "user", "text": "Work."}]}
        return "<html>"
