"""What all watches of a daemon share."""

from collections.abc import Callable
from dataclasses import dataclass

from ..config import Config
from ..core.beats import Beat
from ..core.streams import Streams
from ..outputs.recording import Recorder


@dataclass(frozen=True, slots=True)
class Context:
    config: Config
    streams: Streams
    emit: Callable[[str, Beat], None]
    recorder: Recorder | None
    # Whether any watched server is running this session.
    is_running: Callable[[str], bool]
    # Called at ticks and at each try to connect, so that the daemon's housekeeping takes no wake-up of its own.
    each_tick: Callable[[], None]
