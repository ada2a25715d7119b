"""The generations of OpenCode that we speak."""

from .adapter import Adapter
from .v1.api import V1
from .v2.api import V2

GENERATIONS: tuple[type[Adapter], ...] = (V1, V2)
