"""`status`, `pause` and `unpause`."""

import signal
from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated

import typer

from ..errors import UsageError, UserError
from ..text import printable
from . import stdout

Session = Annotated[
    str | None, typer.Argument(metavar="SESSION", help="Any session of the tree, as status shows it. Default: all.")
]


class NoDaemonError(UserError):
    exit_code = 3


def status(
    as_json: Annotated[bool, typer.Option("--json", help="Print one line of JSON.")] = False,
    watch: Annotated[bool, typer.Option("--watch", help="Refresh each second, until Ctrl-C.")] = False,
) -> None:
    """Show what every session is doing.

    Exits 0 when all is well, 1 when something needs a person, and 3 when no daemon is running.

    \b
    Examples:
      opencode-keepalive status --watch
      opencode-keepalive status --json | jq .needsPerson
    """
    import msgspec

    from ..host.control_client import survey
    from ..views import screen
    from ..views.status import Overview, draw

    overview = Overview.of([], [])

    def look() -> Iterable[str]:
        nonlocal overview
        overview = Overview.of(*survey())
        return [msgspec.json.encode(overview).decode()] if as_json else draw(overview, screen.Screen.of_stdout())

    if watch:
        # So that the terminal is restored.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            screen.watch(look, in_place=not as_json)
    elif as_json:
        stdout.write(["".join(look()).encode(), b"\n"])
    else:
        screen.show(look())
    raise typer.Exit(overview.exit_code)


def pause(session: Session = None) -> None:
    """Stop recovering, but go on watching.

    \b
    Examples:
      opencode-keepalive pause
      opencode-keepalive pause ses_4f2a9c1e7ffeQ8mB3xK1vT6dZr
    """
    print(f"Paused {_set_paused(session, True)}. Watching goes on.")


def unpause(session: Session = None) -> None:
    """Recover again, starting with open stalls.

    \b
    Examples:
      opencode-keepalive unpause
      opencode-keepalive unpause ses_4f2a9c1e7ffeQ8mB3xK1vT6dZr
    """
    print(f"Unpaused {_set_paused(session, False)}.")


def _set_paused(session: str | None, paused: bool) -> str:
    """Says what was changed."""
    from ..host.control_client import set_paused, statuses
    from ..views.screen import counted
    from ..views.status import NO_DAEMON

    # An unset shell variable must not be taken to mean every session.
    if session is not None and (not session or session != printable(session)):
        raise UsageError("That is not a session id. `opencode-keepalive status` lists them.")
    known, silent = set_paused(session, paused)
    if silent:
        others = " The others took the order." if any(known) else ""
        raise UserError(f"No answer from daemon {', '.join(map(str, silent))}. Restart it, then try again.{others}")
    if not known:
        raise NoDaemonError(NO_DAEMON)
    if session is None:
        return f"all sessions of {counted(len(known), 'daemon')}"
    if not any(known):
        raise UserError(f"No daemon knows the session {session}. `opencode-keepalive status` lists them.")
    if not paused:
        servers = [server for daemon in statuses() for server in daemon.servers]
        held = (one.id for server in servers for one in server.sessions if one.paused)
        if session in held or (servers and all(server.paused for server in servers)):
            raise UserError(f"{session} stays paused, because everything is. Run `opencode-keepalive unpause`.")
    return f"the session tree of {session}"
