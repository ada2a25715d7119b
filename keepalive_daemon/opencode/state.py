"""Reads a server's state, for any generation."""

import time
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

import anyio

from ..core import events as ev
from ..core.decisions import Probe, Reading, Suspect
from .adapter import Adapter, Statuses
from .client import PARALLEL_JOBS, ServerError, Unreachable
from .transcript import Tail

T = TypeVar("T")


async def look(adapter: Adapter, about: ev.Described, statuses: Statuses | None = None) -> tuple[ev.View, Tail]:
    """One session. Whether it is busy is asked last, so that this answer is the freshest."""
    tail = await adapter.tail(about)
    may_be_busy = statuses is None or about.session in statuses
    waits = await adapter.waits(tail) if may_be_busy and tail.open_calls else []
    if statuses is None:
        statuses = await adapter.statuses(about.directory)
    activity = None
    if about.session in statuses:
        activity = tail.activity() + waits
        step = tail.last_step
        retry_at = statuses[about.session] or (step.retry_at if step else None)
        if retry_at and (wait_ms := retry_at - time.time() * 1000) > 0:
            activity.append(ev.Retrying(about.session, wait_ms))
    return ev.View(about, activity, tail.ending, tail.mark, passed=tail.passed), tail


class Survey:
    """One reading of several sessions, which asks about each relative once."""

    def __init__(self, adapter: Adapter, whole_trees: bool) -> None:
        self._adapter = adapter
        self._whole_trees = whole_trees
        self._known: dict[str, ev.Described] = {}
        self._explored: set[str] = set()

    async def everything(self, expected: Iterable[str], since: float | None = None) -> list[ev.View]:
        """Every busy session, those of `expected` that still exist, and the roots that were active `since` then."""
        known = await _each(self._about, expected)
        if since is not None:
            known += await self._adapter.roots_since(since)
            self._known |= {about.session: about for about in known}
        statuses, described = await self._adapter.active(known)
        self._known |= {about.session: about for about in described}
        sessions = statuses.keys() | {about.session for about in known}
        views = await _each(lambda session: self.one(session, statuses), sorted(sessions))
        unread = statuses.keys() - {view.about.session for view in views}
        return views + [ev.View(ev.Described(session), [], "unclear", None) for session in unread]

    async def one(self, session: str, statuses: Statuses | None = None) -> ev.View:
        about = await self._about(session)
        view, _ = await look(self._adapter, about, statuses)
        while about.parent and len(view.relatives) < 64:
            view.relatives.append(about := await self._about(about.parent))
        unexplored = [about] if self._whole_trees else []
        while unexplored:
            if (member := unexplored.pop()).session not in self._explored:
                self._explored.add(member.session)
                children = await self._adapter.children(member)
                view.relatives += children
                unexplored += children
        return view

    async def _about(self, session: str) -> ev.Described:
        if session not in self._known:
            self._known[session] = await self._adapter.about(session)
        return self._known[session]


def in_parts(adapter: Adapter, probe: Probe) -> list[Probe]:
    """Each part takes a call or two in a row, so the time that it takes says how fast the server answers."""
    parts: dict[object, list[Suspect]] = {}
    with_shells = 0
    for suspect in probe.suspects:
        with_shells += bool(suspect.shells)
        directory = suspect.directory if adapter.asks_each_directory else None
        parts.setdefault((directory, max(0, with_shells - 1) // PARALLEL_JOBS), []).append(suspect)
    return [Probe(suspects) for suspects in parts.values()]


async def is_gone(adapter: Adapter, session: str, directory: str | None) -> bool:
    """The server does not find it, and yet says what it runs, which is not this session."""
    try:
        await adapter.about(session)
    except ServerError as error:
        return error.status == 404 and session not in await adapter.statuses(directory)
    return False


async def output_sizes(adapter: Adapter, suspects: Iterable[Suspect]) -> dict[str, int]:
    async def size(shell: tuple[str, str | None]) -> tuple[str, int]:
        return shell[0], await adapter.output_size(*shell)

    shells = [(shell, suspect.directory) for suspect in suspects for shell in suspect.shells]
    return dict(await _each(size, shells)) if shells else {}


async def read(adapter: Adapter, probe: Probe) -> Reading:
    """Answers one of `in_parts`."""
    directory = probe.suspects[0].directory
    sizes = await output_sizes(adapter, probe.suspects)
    statuses = await adapter.statuses(directory)
    retrying = {session for session, at in statuses.items() if at}
    return Reading(set(statuses), retrying, sizes, directory if adapter.asks_each_directory else None)


async def _each(ask: Callable[..., Awaitable[T]], items: Iterable[object]) -> list[T]:
    """A few at a time. An item that the server has no good answer for is left out; a lost server ends it all."""
    answers: list[T] = []
    lost: list[Unreachable] = []
    waiting = iter(items)

    async def work() -> None:
        for item in waiting:
            try:
                answers.append(await ask(item))
            except Unreachable as error:
                lost.append(error)
                group.cancel_scope.cancel()
                return
            except ServerError:
                continue

    async with anyio.create_task_group() as group:
        for _ in range(PARALLEL_JOBS):
            group.start_soon(work)
    if lost:
        raise lost[0]
    return answers
