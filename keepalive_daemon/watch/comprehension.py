"""Whether we understand a server well enough to act on it."""

import logging
from collections.abc import Sequence

from ..core.events import Event, Unintelligible

IN_A_ROW = 3
NAMED = 10

log = logging.getLogger(__name__)


class Comprehension:
    """On a version that we have tested, an unknown event only delays action on the session that it names."""

    def __init__(self, url: str, untested: bool) -> None:
        self._url = url
        self.untested = untested
        # Until one event has been understood, one that is not is enough.
        self._misses = IN_A_ROW - 1
        self._named: set[str] = set()

    @property
    def lost(self) -> bool:
        return self.untested and self._misses >= IN_A_ROW

    def hear(self, kind: str, meaning: Sequence[Event]) -> None:
        if type(meaning[0]) is not Unintelligible:
            self._misses = 0
            return
        self._misses += 1
        if kind not in self._named and len(self._named) < NAMED:
            self._named.add(kind)
            log.warning("%s sends an event that is not understood (%.80s); no action while it does", self._url, kind)
