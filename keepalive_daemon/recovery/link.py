"""What a recovery needs from the daemon around it."""

from typing import Protocol

from ..core.supervisor import Supervisor
from ..opencode.adapter import Adapter


class Link(Protocol):
    """The live connection that a recoverer works through."""

    core: Supervisor

    def now(self) -> float: ...

    def adapter(self) -> Adapter:
        """Raises ServerError while the server is away."""

    async def catch_up(self) -> None:
        """Returns once every event that has arrived is in the core."""

    async def changed(self) -> None:
        """Returns after the core's next change."""

    def check_charge(self) -> None:
        """Stops the core from acting if another daemon has taken over."""

    def dispatch(self) -> None:
        """Acts on the core's new decisions."""
