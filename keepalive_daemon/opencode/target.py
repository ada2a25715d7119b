"""A server to talk to, and how to log in to it."""

import os
from dataclasses import dataclass, field
from typing import Literal

# What runs the server decides what its death means: a person may have quit a TUI, and the 2.x service resumes its
# runs by itself.
Kind = Literal["serve", "tui", "service"]


@dataclass(frozen=True, slots=True)
class Target:
    url: str
    password: str | None = field(default=None, repr=False)
    username: str = field(default_factory=lambda: os.environ.get("OPENCODE_SERVER_USERNAME") or "opencode")
    kind: Kind = "serve"
