"""`report`."""

from datetime import datetime
from typing import Annotated

import typer

from . import stdout
from .options import ConfigFile


def report(
    since: Annotated[
        str | None,
        typer.Option(metavar="WHEN", help="Such as 12h, 22:30, 2026-07-28 or yesterday. Default: the whole log."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print every incident, and the totals, as JSON.")] = False,
    config: ConfigFile = None,
) -> None:
    """Show what happened while you were away.

    \b
    Examples:
      opencode-keepalive report --since 12h
      opencode-keepalive report --since yesterday --json | jq .totals
    """
    from .. import config_file
    from ..views import report as view
    from ..views.history import History
    from ..views.log_lines import Log
    from ..views.screen import Screen, show
    from ..views.since import parse

    options = config_file.load(config)
    history = History(0 if since is None else parse(since, datetime.now()), options.interval_ms)
    log = Log(config_file.log_file(options))
    if as_json:
        stdout.write(view.as_json(log, history))
    else:
        show(view.draw(log, history, Screen.of_stdout()))
