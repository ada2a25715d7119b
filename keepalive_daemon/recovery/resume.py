"""Mends the end of an idle session's transcript and starts it again."""

from ..core.events import Described
from ..opencode.adapter import Adapter, Held
from ..opencode.state import is_gone
from ..opencode.transcript import Tail
from . import notes, tails
from .journal import Journal

HELD = "held/"


async def resume(adapter: Adapter, journal: Journal, tail: Tail, reason: str | None) -> bool:
    """False if someone else started the session first. With no `reason`, a person has asked for this.

    Only then is a step dropped together with its tools.
    """
    key = HELD + tail.about.session

    async def hold(messages: Held) -> None:
        if messages:
            earlier = [message for message in journal.records.get(key, []) if message not in messages]
            journal.set(key, earlier + messages)
            await journal.sync()

    dropped = tails.broken(tail, keep_tools=reason is not None)
    if reason is None:
        going = {entry.id for entry in dropped + tails.spare_wakes(tail)}
        dropped = [entry for entry in tail.entries if entry.id in going]
    mended = await adapter.drop(tail, dropped, hold)
    await restore(adapter, journal, tail.about)
    return mended and await adapter.wake(tail, notes.on_waking(tails.last_kept(tail, dropped), reason))


async def restore(adapter: Adapter, journal: Journal, about: Described) -> None:
    """Puts back the messages that a drop took out, and leaves no copy of them."""
    key = HELD + about.session
    if held := journal.records.get(key):
        await adapter.restore(about, held)
        _forget(journal, key)


async def forget_if_gone(adapter: Adapter, journal: Journal, session: str) -> None:
    """A person who deletes a session means its undelivered messages too."""
    if holds_messages(journal, session) and await is_gone(adapter, session, None):
        _forget(journal, HELD + session)


def holds_messages(journal: Journal, session: str) -> bool:
    return HELD + session in journal.records


def _forget(journal: Journal, key: str) -> None:
    journal.set(key, None)
    journal.flush(afresh=True)
