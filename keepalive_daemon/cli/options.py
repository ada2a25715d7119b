"""Flags that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Where(StrEnum):
    file = "file"
    stdout = "stdout"
    stderr = "stderr"
    none = "none"


ConfigFile = Annotated[
    Path | None,
    typer.Option("--config", metavar="FILE", help="Options file. Default: ~/.config/opencode-keepalive/config.jsonc"),
]
Urls = Annotated[
    list[str] | None,
    typer.Option("--url", metavar="URL", help="An OpenCode server; may be repeated. Default: find your own."),
]
Recover = Annotated[bool, typer.Option("--recover", help="Turn on each action that the config file does not set.")]
Output = Annotated[Where | None, typer.Option("--output", help="Where heartbeats go. Default: file.")]
Record = Annotated[
    Path | None,
    typer.Option("--record", metavar="FILE", help="Append every server event, prompts and code included, for replay."),
]
