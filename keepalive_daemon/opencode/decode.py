"""From a server event of any generation to what it means. No event, however malformed, raises."""

import re
from collections.abc import Sequence
from typing import Any

from ..core.events import Event, Unintelligible
from .generations import GENERATIONS
from .wire_json import parse_json

CONNECTED = "server.connected"
_SESSION = re.compile(rb'"(ses_\w{1,64})"')


class Decoder:
    """Tells the generation from each event's shape."""

    def __init__(self) -> None:
        self._translators = [generation.translator() for generation in GENERATIONS]

    def frame(self, raw: bytes, unix_ms: float) -> tuple[str, str | None, Sequence[Event]] | None:
        try:
            event = parse_json(raw)
        except (ValueError, RecursionError):
            event = None
        return self.event(event, raw, unix_ms)

    def event(self, event: Any, raw: bytes, unix_ms: float) -> tuple[str, str | None, Sequence[Event]] | None:
        """Its type, its session and its meaning; None for a keep-alive. `raw` is any text that holds the event."""
        kind = "unknown"
        try:
            for translator in self._translators:
                if translator.recognises(event):
                    if (heard := translator.translate(event, unix_ms)) is None:
                        return None
                    kind, session, meaning = heard
                    if meaning is not None:
                        return kind, session, meaning
                    break
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
            kind = "malformed"
        named = _SESSION.search(raw)
        session = named[1].decode() if named else None
        return kind, session, (Unintelligible(session),) if session else ()
