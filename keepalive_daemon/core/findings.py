"""What is wrong with a session, and what is being done about it."""

from dataclasses import dataclass
from typing import Literal

from msgspec import Struct

from .beats import Action, Reason
from .leaf import Leaf

Cure = Literal["restart", "steer", "stop", "continue"]

# Keys of the incidents that budgets open.
STALL = "stall"
WAIT = "wait"
# The key of whatever is wrong with the way in which a run ended.
STOPPED = "stopped"


class Finding(Struct, frozen=True, gc=False):
    # A session has at most one open incident for each key, so a detector may repeat itself.
    key: str
    reason: Reason
    why: str
    cure: Cure | None = None
    stalled_for_ms: int | None = None
    # Tried again after a growing delay, outside the usual limits.
    outage: bool = False
    # About the whole tree, and so raised on its root.
    whole_tree: bool = False


@dataclass(frozen=True, slots=True)
class Cleared:
    key: str


class Incident(Leaf, eq=False):
    finding: Finding
    since: float
    not_before: float = 0
    # Rechecks that the server did not confirm.
    misses: int = 0
    # Nothing more will be tried.
    final: bool = False
    # A person has been called.
    told: bool = False
    # Stays open while the session is idle, until it runs again.
    lasting: bool = False


@dataclass(slots=True, eq=False)
class Plan:
    """One try at a recovery. Whoever carries it out calls `begin` after its recheck, and `finish` at the end."""

    session: str
    parent: str | None
    action: Action
    finding: Finding
    # Other sessions that a stop must end too.
    members: tuple[str, ...] = ()
    # Set by `begin`.
    number: int = 0
    # When a session that should have woken is taken to have stayed idle.
    expires: float | None = None
    # None for a try that an earlier daemon began.
    incident: Incident | None = None


@dataclass(frozen=True, slots=True)
class Result:
    """How carrying out a plan went. "stale": the recheck disagreed. "declined": acting would not be safe.

    "cancelled" is a person's doing; it has a `why` if it may have been ours, and then a person is called.
    """

    kind: Literal["done", "stale", "declined", "cancelled", "unneeded", "error"]
    why: str = ""
