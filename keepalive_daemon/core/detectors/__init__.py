"""Detectors of what goes wrong without going silent. Each run gets its own instance of each."""

from collections import defaultdict
from typing import ClassVar, Protocol

from ...config import Config
from ..events import Event
from ..findings import Cleared, Finding
from ..sessions import Session
from . import babbling, cost, loops, stops, storms


class Detector(Protocol):
    watches: ClassVar[tuple[type[Event], ...]]

    def observe(self, event: Event, session: Session, config: Config, now: float) -> Finding | Cleared | None:
        """Called after the event has been applied to `session.run`."""


DETECTORS: tuple[type[Detector], ...] = (
    babbling.Babbling,
    cost.Overspending,
    loops.Loops,
    stops.Stops,
    storms.Storms,
)

# The places in DETECTORS of those that watch each kind of event.
BY_EVENT: defaultdict[type[Event], list[int]] = defaultdict(list)
for _place, _detector in enumerate(DETECTORS):
    for _kind in _detector.watches:
        BY_EVENT[_kind].append(_place)
