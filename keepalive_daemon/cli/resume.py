"""`continue`, also spelled `retry`, `go` and `again`."""

import os
from typing import Annotated

import typer

from ..errors import UsageError, UserError
from ..text import printable
from . import options


def resume(
    session: Annotated[
        str | None, typer.Argument(metavar="SESSION", help="Default: the latest session of this directory.")
    ] = None,
    url: options.Urls = None,
    config: options.ConfigFile = None,
) -> None:
    """Resume an interrupted run without a trace.

    Also spelled retry, go and again. It needs no daemon. On a busy session, a finished run or a session with no
    prompt it changes nothing and exits 1.

    \b
    Examples:
      opencode-keepalive continue
      opencode-keepalive continue ses_4f2a --url http://127.0.0.1:4096
    """
    if session == "":  # an unset shell variable must not pick a session
        raise UsageError("The session id is empty. Name a session, or leave it out for this directory's latest.")

    import anyio

    from .. import config_file
    from ..opencode import discovery
    from ..recovery.manual import continue_run

    targets = discovery.configured(config_file.load(config, urls=url or ()))
    if not targets:
        found = discovery.scan()
        if not (targets := found.targets + found.wrapped):
            advice = discovery.PORTLESS_ADVICE if found.portless else "Start one, or give its address with --url."
            raise UserError(f"No OpenCode server was found. {advice}")
    print(printable(f"Continuing session {anyio.run(continue_run, targets, session, os.getcwd())}."))
