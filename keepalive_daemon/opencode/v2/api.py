"""2.x's HTTP API."""

from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from typing import Any, ClassVar

from ...core import events as ev
from ..adapter import Held, Statuses, Translator
from ..client import Client, ServerError, T
from ..transcript import Entry, Tail
from . import transcript, wire
from .events import Events

PAGE = 200
TAIL = 20
SESSION = "/api/session/{}"
_ROUTES = {"user": "/prompt", "synthetic": "/synthetic", "compaction": "/compact"}


class V2:
    health_path: ClassVar[str] = "/api/info"
    stream_path: ClassVar[str] = "/api/event"
    keep_alive_s: ClassVar[float] = 15
    newest_tested: ClassVar[tuple[int, ...]] = (2, 2, 5)
    detached_children: ClassVar[bool] = True
    asks_each_directory: ClassVar[bool] = False
    how_to_resume: ClassVar[str] = (
        'Call the subagent tool with agent "{{subagent_type}}" and sessionID "{{sessionID}}".'
    )
    translator: ClassVar[Callable[[], Translator]] = Events

    def __init__(self, client: Client, version: str) -> None:
        self.version = version
        self._client = client

    async def about(self, session: str) -> ev.Described:
        return (await self._get(wire.Session, SESSION, session)).described()

    async def has_undo(self, about: ev.Described) -> bool:
        return (await self._get(wire.Session, SESSION, about.session)).revert is not None

    async def children(self, about: ev.Described) -> list[ev.Described]:
        found: list[wire.Session] = []
        query: dict[str, Any] = {"parentID": about.session}
        while True:
            page = await self._client.get(wire.Page[list[wire.Session]], "/api/session", limit=PAGE, **query)
            found += page.data
            if len(page.data) < PAGE or not page.cursor.next:
                return [child.described() for child in found]
            query = {"cursor": page.cursor.next}

    async def latest(self, directory: str) -> tuple[float, ev.Described] | None:
        found = await self._get(list[wire.Session], "/api/session", directory=directory, parentID="null", limit=1)
        return (found[0].time.updated, found[0].described()) if found else None

    async def roots_since(self, unix_ms: float) -> list[ev.Described]:
        found = await self._get(list[wire.Session], "/api/session", parentID="null", limit=PAGE)
        return [each.described() for each in found if each.time.updated >= unix_ms]

    async def active(self, known: Iterable[ev.Described]) -> tuple[Statuses, list[ev.Described]]:
        statuses = await self.statuses(None)
        recent = await self._get(list[wire.Session], "/api/session", limit=PAGE) if len(statuses) > 3 else []
        return statuses, [session.described() for session in recent]

    async def statuses(self, directory: str | None) -> Statuses:
        return dict.fromkeys(await self._get(dict[str, object], "/api/session/active"))

    async def tail(self, about: ev.Described, *, to_prompt: bool = False) -> Tail:
        shape, route = wire.Page[list[wire.Message]], SESSION + "/message"
        page = await self._client.get(shape, route, about.session, order="desc", limit=TAIL)
        messages = page.data
        while to_prompt and page.cursor.next and all(transcript.entry(each).kind != "prompt" for each in page.data):
            page = await self._client.get(shape, route, about.session, cursor=page.cursor.next, limit=PAGE)
            messages += page.data
        return transcript.tail(about, messages[::-1])

    async def waits(self, tail: Tail) -> list[ev.Event]:
        session = tail.about.session
        events: list[ev.Event] = [
            ev.DialogOpened(session, dialog.id)
            for route in ("/permission", "/form")
            for dialog in await self._get(list[wire.Item], SESSION + route, session)
        ]
        if any(call.kind == "other" for call in tail.open_calls):
            forms = await self._get(list[wire.Item], "/api/form", **_at(tail.about.directory))
            events += [ev.DialogOpened(session, form.id) for form in forms if form.sessionID == wire.NO_SESSION]
        if calls := [call for call in tail.open_calls if call.kind == "shell" and call.state == "running"]:
            shells = await self._get(list[wire.Shell], "/api/shell", **_at(tail.about.directory))
            ours = [shell for shell in shells if shell.metadata.get("sessionID") == session]
            for call in calls:
                if shell := next((each for each in ours[::-1] if each.command == call.arguments.get("command")), None):
                    ours.remove(shell)
                    events.append(ev.ShellAttached(session, call.id, shell.id))
        return events

    async def output_size(self, shell: str, directory: str | None) -> int:
        return (await self._get(wire.Output, "/api/shell/{}/output", shell, cursor=2**53 - 1, **_at(directory))).size

    async def abort(self, about: ev.Described) -> bool:
        answer = await self._client.call(dict[str, object], "POST", SESSION + "/interrupt", about.session)
        if not answer.get("interrupted"):
            return False
        with suppress(ServerError):  # it only spares the caller some asking
            await self._client.call(object, "POST", "/api/experimental/session/{}/wait", about.session, timeout=0.25)
        return True

    async def drop(self, tail: Tail, entries: list[Entry], hold: Callable[[Held], Awaitable[None]]) -> bool:
        """A revert takes everything after its message with it, so only an unbroken end can go."""
        about = tail.about
        if (first := tail.start_of_end(entries)) is None:
            return True
        held = await self._inbox(about)
        if any(item.get("type") not in _ROUTES for item in held):
            return True  # it could not be put back, and a broken step does less harm than a lost item
        await hold(held)
        try:
            # Without `files`, staging would also undo the edits made since that message.
            await self._post(about, "/revert/stage", {"messageID": first.id, "files": False})
            if (await self.tail(about)).entries[-1:] != tail.entries[-1:]:  # a commit would take the news with it
                await self._client.call(object, "DELETE", SESSION + "/revert", about.session)
                return False
            known = {item["id"] for item in held}
            if arrived := [item for item in await self._inbox(about) if item["id"] not in known]:
                await hold(held + arrived)
            await self._post(about, "/revert/commit", None)
        except ServerError as error:
            if error.status == 409:
                return False
            raise
        return True

    async def restore(self, about: ev.Described, held: Held) -> None:
        """OpenCode admits each id once, so an item that survived or was delivered meanwhile is not doubled."""
        for item in held:
            body = item["payload"] | {"id": item["id"], "delivery": item["delivery"], "resume": False}
            if files := body.get("files"):
                body["files"] = [_attachment(file) for file in files]
            try:
                await self._post(about, _ROUTES[item["type"]], body)
            except ServerError as error:
                if error.status != 409:
                    raise

    async def wake(self, tail: Tail, text: str | None) -> bool:
        """If a person's message got in first, ours would cost them an extra turn, so it is taken back."""
        session = tail.about.session
        route, body = ("/synthetic", {"text": text}) if text else ("/prompt", {"text": ""})
        if tail.settings.get("compact"):
            route, body = "/compact", {}
        ours = (await self._client.call(wire.Page[wire.Item], "POST", SESSION + route, session, body=body)).data.id
        with suppress(ServerError):  # the session is running either way
            latest = await self._get(list[wire.Message], SESSION + "/message", session, order="desc", limit=TAIL)
            news = [message for message in latest if message.time.created > tail.newest_at]
            if all(each.id != ours for each in news) and any(transcript.entry(each).kind == "prompt" for each in news):
                await self._client.call(object, "DELETE", SESSION + "/inbox/{}", session, ours)
                return False
        return True

    async def note(self, about: ev.Described, text: str) -> None:
        if all(item["payload"].get("text") != text for item in await self._inbox(about)):
            await self._post(about, "/synthetic", {"text": text, "delivery": "steer", "resume": False})

    async def _inbox(self, about: ev.Described) -> Held:
        return await self._get(list[dict[str, Any]], SESSION + "/inbox", about.session)

    async def _get(self, shape: type[T], route: str, *ids: str, **query: Any) -> T:
        page: wire.Page[T] = await self._client.get(wire.Page[shape], route, *ids, **query)  # type: ignore[valid-type]
        return page.data

    async def _post(self, about: ev.Described, route: str, body: object) -> None:
        await self._client.call(object, "POST", SESSION + route, about.session, body=body)


def _at(directory: str | None) -> dict[str, Any]:
    """Without it, shell routes look in the server's own directory."""
    return {"location[directory]": directory}


def _attachment(file: dict[str, Any]) -> dict[str, Any]:
    kept = {key: file[key] for key in ("name", "description", "mention", "source") if key in file}
    return kept | {"uri": f"data:{file['mime']};base64,{file['data']}"}
