"""`replay`."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from ..paths import NAME
from ..text import printable
from . import options, stdout


def replay(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A file that `run --record` wrote.")],
    config: options.ConfigFile = None,
) -> None:
    """Print the heartbeats that a recording gives.

    It shows detection only, with no network and no waiting, so it is the way to try other budgets.

    \b
    Examples:
      opencode-keepalive replay examples/stall.ndjson
      opencode-keepalive replay night.ndjson --config longer-budgets.jsonc
    """
    from .. import config_file
    from ..core.beats import Beat
    from ..outputs import envelope
    from ..replay import replay as play

    settings = config_file.load(config)

    def write(beat: Beat, unix_ms: int) -> None:
        out.write(envelope.line(beat, None, unix_ms, settings))

    with suppress(BrokenPipeError), stdout.binary() as out:
        play(file, settings, write, lambda line: print(f"{NAME}: {printable(line)}", file=sys.stderr))
