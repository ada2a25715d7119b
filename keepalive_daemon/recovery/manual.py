"""`continue`: a person asks for an interrupted run to go on."""

from contextlib import AsyncExitStack, closing

from ..core.events import Described
from ..errors import UserError
from ..opencode.adapter import Adapter
from ..opencode.client import ServerError
from ..opencode.connect import connect
from ..opencode.target import Target
from .journal import Journal
from .resume import restore, resume


async def continue_run(targets: list[Target], session: str | None, directory: str) -> str:
    """Returns the id of the session that it started again."""
    async with AsyncExitStack() as stack:
        found: list[tuple[float, Adapter, Described]] = []
        failure = None
        for target in targets:
            try:
                adapter = await stack.enter_async_context(connect(target))
                if match := await _find(adapter, session, directory):
                    found.append((match[0], adapter, match[1]))
            except ServerError as error:
                failure = failure or error
        if not found:
            missing = f"No session {session}. Check the id" if session else f"No session in {directory}. Name one"
            raise failure or UserError(f"{missing}, or give its server with --url.")
        _, adapter, about = max(found, key=lambda each: each[0])
        # Servers that share a database all know the session, but only one of them knows that it runs.
        for _, other, same in found:
            if same.session == about.session and about.session in await other.statuses(about.directory):
                raise UserError(f"Session {about.session} is busy, so there is nothing to continue. Stop it first.")
        await _continue(adapter, about)
        return about.session


async def _find(adapter: Adapter, session: str | None, directory: str) -> tuple[float, Described] | None:
    try:
        return (0, await adapter.about(session)) if session else await adapter.latest(directory)
    except ServerError as error:
        if session and error.status is not None and error.status not in (401, 403):
            return None
        raise


async def _continue(adapter: Adapter, about: Described) -> None:
    name = f"Session {about.session}"
    if (journal := Journal.claim(f"continue {about.session}")) is None:
        raise UserError(f"{name} is busy: it is being continued already.")
    with closing(journal):
        await restore(adapter, journal, about)
        tail = await adapter.tail(about, to_prompt=True)
        if not any(entry.kind == "prompt" for entry in tail.entries):
            raise UserError(f"{name} has no prompt, so there is nothing to continue. Send it a message.")
        if tail.ending == "answered":
            raise UserError(f"{name} has finished its run, so there is nothing to continue. Send it a message.")
        if await adapter.has_undo(about):
            raise UserError(f"{name} has undone messages, which continuing would delete. Redo them, or send a message.")
        if not await resume(adapter, journal, tail, None):
            raise UserError(f"{name} is busy: someone else started it first.")
