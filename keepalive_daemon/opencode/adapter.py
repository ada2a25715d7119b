"""What the rest of the program may ask of a generation of OpenCode."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, ClassVar, Protocol

from ..core.events import Described, Event
from .client import Client
from .transcript import Entry, Tail

# By busy session: when its provider will be asked again, if it is waiting for that.
Statuses = dict[str, float | None]
# Undelivered messages, as plain JSON that only the adapter understands.
Held = list[dict[str, Any]]
# An event's type, the session that it is about, and what it means. The meaning is None if it is not understood.
Heard = tuple[str, str | None, Sequence[Event] | None]


class Translator(Protocol):
    def recognises(self, event: dict[str, Any]) -> bool:
        """Whether the event has this generation's envelope."""

    def translate(self, event: dict[str, Any], unix_ms: float) -> Heard | None:
        """None for a keep-alive or a copy. May raise ValueError for a malformed event."""


class Adapter(Protocol):
    """Every call may raise ServerError."""

    health_path: ClassVar[str]
    stream_path: ClassVar[str]
    keep_alive_s: ClassVar[float]
    newest_tested: ClassVar[tuple[int, ...]]
    detached_children: ClassVar[bool]
    # Whether `statuses` takes a call for each directory.
    asks_each_directory: ClassVar[bool]
    # Tells a model how to resume a subagent, with {{sessionID}} and {{subagent_type}}.
    how_to_resume: ClassVar[str]
    translator: ClassVar[Callable[[], Translator]]

    version: str

    def __init__(self, client: Client, version: str) -> None: ...

    async def about(self, session: str) -> Described: ...

    async def has_undo(self, about: Described) -> bool:
        """Whether messages are undone but not yet gone, which any new message would make final."""

    async def children(self, about: Described) -> list[Described]: ...

    async def latest(self, directory: str) -> tuple[float, Described] | None:
        """The root session of this directory that was active last, and when."""

    async def roots_since(self, unix_ms: float) -> list[Described]:
        """The root sessions of all directories that have been active since then, up to a page of them."""

    async def active(self, known: Iterable[Described]) -> tuple[Statuses, list[Described]]:
        """The busy sessions of all directories, with whatever descriptions came along."""

    async def statuses(self, directory: str | None) -> Statuses:
        """The busy sessions of at least this directory."""

    async def tail(self, about: Described, *, to_prompt: bool = False) -> Tail:
        """The newest entries; with `to_prompt`, back to a person's latest message."""

    async def waits(self, tail: Tail) -> list[Event]:
        """The open dialogs and the shells of a busy session's calls."""

    async def output_size(self, shell: str, directory: str | None) -> int: ...

    async def abort(self, about: Described) -> bool:
        """False if the server says that the session was idle already."""

    async def drop(self, tail: Tail, entries: list[Entry], hold: Callable[[Held], Awaitable[None]]) -> bool:
        """Removes entries without touching files. False if someone started the session meanwhile.

        Undelivered messages that this would lose are first given to `hold`; pass them to `restore` afterwards.
        """

    async def restore(self, about: Described, held: Held) -> None:
        """Queues again those of the messages that are gone. May be repeated."""

    async def wake(self, tail: Tail, text: str | None) -> bool:
        """Starts an idle session with the agent and model that it had. False if a person's message came first.

        Without text, the model sees no trace.
        """

    async def note(self, about: Described, text: str) -> None:
        """Adds text to the session's next request, unless it is waiting there already. Wakes nothing."""
