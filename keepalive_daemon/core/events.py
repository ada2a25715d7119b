"""What can happen to a session, in words that belong to no generation of OpenCode."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct

from .endings import Ending, Failure, Finish

ToolKind = Literal["shell", "subagent", "other"]


class Event(Struct, gc=False):
    session: str


class Described(Event):
    """Facts about a session. None leaves a fact as it was."""

    parent: str | None = None
    agent: str | None = None
    title: str | None = None
    directory: str | None = None
    cost: float | None = None


class Deleted(Event):
    pass


class Busy(Event):
    pass


class Idle(Event):
    pass


class Failed(Event):
    failure: Failure


class Prompted(Event):
    """A person sent a message."""


class Appended(Event):
    """A message that is no model step joined the transcript."""

    message: str


class StepStarted(Event):
    message: str
    compaction: bool = False


class StepEnded(Event):
    """An empty `message` stands for the current step."""

    message: str
    finish: Finish | None = None
    cost: float = 0


class Delta(Event):
    text: str
    thinking: bool = False


class Progress(Event):
    """Any other sign that the run advances."""

    said: bool = False


class ToolPending(Event):
    """The model has begun a call, and its arguments are streaming."""

    call: str
    name: str
    kind: ToolKind = "other"


class ToolRunning(Event):
    call: str
    arguments: Mapping[str, object]
    name: str | None = None
    kind: ToolKind = "other"


class ShellAttached(Event):
    """This call's output causes no events, so its size must be asked for."""

    call: str
    shell: str


class ToolEnded(Event):
    call: str
    result: object
    aborted: bool = False
    name: str | None = None
    kind: ToolKind = "other"
    arguments: Mapping[str, object] | None = None


class Retrying(Event):
    wait_ms: float


class DialogOpened(Event):
    dialog: str


class DialogClosed(Event):
    dialog: str


class Unintelligible(Event):
    """An event about this session that the adapter does not know. It might be progress."""


class Steered(Event):
    """The core's own event: our note about a loop has been posted."""


class Ended(Event):
    """The core's own event: a run is over, and we did not abort it."""

    ending: Ending


class View(Struct):
    """One session as the server describes it when asked."""

    about: Described
    # The events that rebuild what a busy session is doing; None for an idle one.
    activity: list[Event] | None
    ending: Ending
    # The id of the newest message, which tells whether the transcript has changed.
    mark: str | None
    # Its ancestors, and the rest of its tree where costs matter.
    relatives: list[Described] = []
    # Earlier marks from which the run has only gone on by itself. A dying server stores steps that it never announces.
    passed: list[str] = []


class Traits(Struct, frozen=True):
    """What the core needs to know about a server."""

    kind: Literal["serve", "tui", "service"] = "serve"
    # Subagents can run on while their parent is aborted or idle, and their end wakes it.
    detached_children: bool = False
    # False for a recording, which cannot tell how much a command has printed.
    can_be_asked: bool = True
