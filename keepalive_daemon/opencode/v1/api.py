"""1.x's HTTP API."""

import sys
import time
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, ClassVar

from ...core import events as ev
from ..adapter import Held, Statuses, Translator
from ..client import Client, ServerError, T, Unreachable
from ..transcript import Entry, Tail
from . import transcript, wire
from .events import Events

# Asking about a directory starts its MCP servers, so only those with a session this recent are asked.
RECENT_MS = 12 * 3_600_000
PAGE = 200
TAIL = 8


class V1:
    health_path: ClassVar[str] = "/global/health"
    stream_path: ClassVar[str] = "/global/event"
    keep_alive_s: ClassVar[float] = 10
    newest_tested: ClassVar[tuple[int, ...]] = (1, 19, 5)
    detached_children: ClassVar[bool] = False
    asks_each_directory: ClassVar[bool] = True
    how_to_resume: ClassVar[str] = (
        'Call the task tool with subagent_type "{{subagent_type}}" and task_id "{{sessionID}}".'
    )
    translator: ClassVar[Callable[[], Translator]] = Events

    def __init__(self, client: Client, version: str) -> None:
        self.version = version
        self._client = client

    async def about(self, session: str) -> ev.Described:
        return (await self._client.get(wire.Session, "/session/{}", session)).described()

    async def has_undo(self, about: ev.Described) -> bool:
        return (await self._get(wire.Session, about, "")).revert is not None

    async def children(self, about: ev.Described) -> list[ev.Described]:
        return [child.described() for child in await self._get(list[wire.Session], about, "/children")]

    async def latest(self, directory: str) -> tuple[float, ev.Described] | None:
        found = await self._sessions(directory=directory, roots="true", limit=1)
        return (found[0].time.updated, found[0].described()) if found else None

    async def roots_since(self, unix_ms: float) -> list[ev.Described]:
        return [each.described() for each in await self._sessions(start=int(unix_ms), roots="true", limit=PAGE)]

    async def active(self, known: Iterable[ev.Described]) -> tuple[Statuses, list[ev.Described]]:
        start, directories = int(time.time() * 1000) - RECENT_MS, {about.directory for about in known}
        newest = await self._sessions(start=start, limit=PAGE)
        if len(newest) == PAGE:
            directories |= await self._directories(start, newest)
            newest = await self._sessions(start=start, limit=PAGE)  # a session that was updated meanwhile is here now
        described = [session.described() for session in newest]
        statuses: Statuses = {}
        for directory in directories | {about.directory for about in described}:
            try:
                statuses |= await self.statuses(directory)
            except Unreachable:
                raise
            except ServerError:
                continue  # a directory that is gone, or whose config is broken, runs nothing
        return statuses, described

    async def statuses(self, directory: str | None) -> Statuses:
        found = await self._client.get(dict[str, wire.Status], "/session/status", directory=directory)
        return {session: status.next for session, status in found.items() if status.type != "idle"}

    async def tail(self, about: ev.Described, *, to_prompt: bool = False) -> Tail:
        messages, last_user = await self._messages(about, to_prompt)
        return transcript.tail(about, messages, last_user)

    async def waits(self, tail: Tail) -> list[ev.Event]:
        session, step = tail.about.session, tail.last_step
        return [
            ev.DialogOpened(session, dialog.id)
            for route in ("/permission", "/question")
            for dialog in await self._client.get(list[wire.Dialog], route, directory=tail.about.directory)
            if dialog.sessionID == session and step and dialog.tool.get("messageID", step.id) == step.id
        ]

    async def output_size(self, shell: str, directory: str | None) -> int:
        return 0  # a command's output arrives as events

    async def abort(self, about: ev.Described) -> bool:
        await self._send("POST", about, "/abort")
        return True

    async def drop(self, tail: Tail, entries: list[Entry], hold: Callable[[Held], Awaitable[None]]) -> bool:
        for entry in reversed(entries):
            try:
                await self._send("DELETE", tail.about, "/message/{}", entry.id)
            except ServerError as error:
                if error.status == 409:
                    return False
                raise
        return True

    async def restore(self, about: ev.Described, held: Held) -> None:
        """Messages are deleted one by one, so none is ever held."""

    async def wake(self, tail: Tail, text: str | None) -> bool:
        """A message cannot be taken back from a busy session, so the last look comes right before it."""
        newest = await self._get(list[wire.Message], tail.about, "/message", limit=1)
        if any(each.info.time.created > tail.newest_at for each in newest):
            return False
        await self._prompt(tail, text)
        return True

    async def note(self, about: ev.Described, text: str) -> None:
        messages, last_user = await self._messages(about, to_prompt=False)
        if not any(part.synthetic and part.text == text for last in messages[-1:] for part in last.parts):
            await self._prompt(transcript.tail(about, messages, last_user), text, noReply=True)

    async def _prompt(self, tail: Tail, text: str | None, **more: Any) -> None:
        if "agent" not in tail.settings:
            raise ServerError("the session's agent is not known")
        body = tail.settings | more | {"parts": [{"type": "text", "text": text, "synthetic": True}] if text else []}
        if text:
            body.pop("messageID", None)
        await self._send("POST", tail.about, "/prompt_async", body=body)

    async def _messages(self, about: ev.Described, to_prompt: bool) -> tuple[list[wire.Message], wire.Message | None]:
        limit = TAIL
        while True:
            messages = await self._get(list[wire.Message], about, "/message", limit=limit)
            users = [message for message in messages if message.info.role == "user"]
            if not to_prompt or len(messages) < limit or any(transcript.kind_of(user) == "prompt" for user in users):
                break
            limit *= 8
        if users or not messages or not (parent := messages[-1].info.parentID):
            return messages, users[-1] if users else None
        return messages, await self._get(wire.Message, about, "/message/{}", parent)

    async def _directories(self, start: int, page: list[wire.Session]) -> set[str | None]:
        """Of this full page of sessions and all that follow it, which are never held at once."""
        found, limit, cursor = {session.directory for session in page}, PAGE, sys.maxsize
        while len(page) == limit:
            # The cursor is a time, and leaves out sessions that share it, so pages overlap in their last millisecond.
            following = int(page[-1].time.updated) + 1
            cursor, limit = (following, PAGE) if following < cursor else (cursor, 8 * limit)
            page = await self._sessions(start=start, cursor=cursor, limit=limit)
            found |= {session.directory for session in page}
        return found

    async def _sessions(self, **query: Any) -> list[wire.Session]:
        return await self._client.get(list[wire.Session], "/experimental/session", **query)

    async def _get(self, shape: type[T], about: ev.Described, route: str, *ids: str, **query: Any) -> T:
        return await self._client.get(
            shape, "/session/{}" + route, about.session, *ids, directory=about.directory, **query
        )

    async def _send(self, method: str, about: ev.Described, route: str, *ids: str, body: object = None) -> None:
        query = {"directory": about.directory}
        await self._client.call(object, method, "/session/{}" + route, about.session, *ids, query=query, body=body)
