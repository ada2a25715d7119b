"""What the core asks of the world."""

from dataclasses import dataclass, field

from msgspec import Struct

from .beats import Beat
from .findings import Plan


class Suspect(Struct, frozen=True, gc=False):
    session: str
    directory: str | None
    shells: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Probe:
    """Ask whether these sessions are still busy, and how much their commands have printed. Answer with `probed`."""

    suspects: list[Suspect]


@dataclass(slots=True)
class Reading:
    busy: set[str]
    retrying: set[str] = field(default_factory=set)
    output_sizes: dict[str, int] = field(default_factory=dict)
    # Set if the answer says nothing about other directories.
    directory: str | None = None


@dataclass(frozen=True, slots=True)
class Lookup:
    """Read this session's state. Answer with `looked_up`."""

    session: str


@dataclass(frozen=True, slots=True)
class Remember:
    """Keep this across restarts, or forget the key if the value is None. It comes back through `recall`."""

    key: str
    value: object


@dataclass(frozen=True, slots=True)
class Fault:
    """A bug of ours was hit while handling this session. The others go on."""

    session: str
    error: Exception


Decision = Beat | Plan | Probe | Lookup | Remember | Fault
