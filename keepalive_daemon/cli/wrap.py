"""`wrap`."""

import os
import sys
from typing import Annotated

import typer

from ..errors import UserError
from ..paths import NAME
from ..text import printable
from .options import ConfigFile, Output, Record, Recover


def wrap(
    command: Annotated[list[str], typer.Argument(metavar="-- opencode ...", help="The TUI, or `opencode run`.")],
    urls: Annotated[
        list[str] | None, typer.Option("--url", metavar="URL", help="Another server to watch meanwhile.")
    ] = None,
    config: ConfigFile = None,
    recover: Recover = False,
    output: Output = None,
    record: Record = None,
) -> None:
    """Run OpenCode under supervision, with nothing to set up.

    It returns when the work really ends, with a non-zero exit code if the run failed or was given up. With
    --output stdout, the answer goes to standard error.

    \b
    Examples:
      opencode-keepalive wrap --recover -- opencode
      opencode-keepalive wrap --recover -- opencode run "Fix the tests"
    """
    from .. import config_file
    from ..opencode import launch

    options = config_file.load(config, urls=urls or (), recover=recover, output=output and output.value)
    if launch.only_asks_for_help(command):
        try:
            os.execvp(command[0], command)
        except OSError as error:
            raise UserError(f"Cannot run {command[0]}: {error.strerror}.") from error
    planned = launch.plan(command)

    from ..opencode.discovery import configured
    from ..wrap.supervise import supervise

    outcome = supervise(planned, options, configured(options) if urls else [], record)
    if outcome.failure:
        print(f"{NAME}: the run did not finish: {printable(outcome.failure)}", file=sys.stderr)
    raise typer.Exit(outcome.exit_code)
