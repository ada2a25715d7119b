"""The table of session trees. What needs a person comes first."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec import Struct

from ..core.status import DaemonStatus, ServerStatus, SessionStatus
from ..text import duration, printable
from .screen import Screen, Style, counted

NO_DAEMON = "No daemon is running. Start one with: opencode-keepalive run"
_BAR = 10
_DEEPEST = 4

Tree = list[tuple[int, SessionStatus]]


class Overview(Struct, rename="camel"):
    """The format of `status --json`."""

    needs_person: bool
    daemons: list[DaemonStatus]
    # Process ids of the daemons that do not answer.
    unresponsive: list[int]

    @classmethod
    def of(cls, daemons: list[DaemonStatus], unresponsive: list[int]) -> "Overview":
        troubled = any(server.needs_person for daemon in daemons for server in daemon.servers)
        return cls(troubled or bool(unresponsive), daemons, unresponsive)

    @property
    def exit_code(self) -> int:
        return 1 if self.needs_person else 0 if self.daemons else 3


def draw(overview: Overview, screen: Screen) -> Iterator[str]:
    if not (overview.daemons or overview.unresponsive):
        yield from screen.wrap(NO_DAEMON, 0)
        return
    servers = [(daemon, server) for daemon in overview.daemons for server in daemon.servers]
    busy = sum(session.state != "idle" for _, server in servers for session in server.sessions)
    verdict = "Something needs you." if overview.needs_person else "Nothing needs you."
    summary = f"{verdict} {counted(busy, 'busy session')} on {counted(len(servers), 'server')}."
    yield from screen.wrap(summary, 0, "red" if overview.needs_person else "green")
    for pid in overview.unresponsive:
        yield ""
        yield from screen.wrap(f"! Daemon {pid} does not answer, so its runs are unwatched. Restart it.", 0, "red")
    for daemon in overview.daemons:
        if not daemon.servers:
            yield ""
            yield screen.fit(f"Daemon {daemon.pid} is waiting for an OpenCode server.")
    for daemon, server in sorted(servers, key=lambda pair: not pair[1].needs_person):
        yield ""
        yield from _server(daemon, server, screen)


def _server(daemon: DaemonStatus, server: ServerStatus, screen: Screen) -> Iterator[str]:
    facts = [
        f"OpenCode {server.version}" if server.version else None,
        None if server.connected else "not connected",
        "paused" if server.paused else "recovery on" if server.acting else "only watching",
        f"daemon {daemon.pid}",
        f"proxy port {daemon.proxy_port}" if daemon.proxy_port else None,
    ]
    yield from screen.wrap(f"{server.url} ({', '.join(filter(None, facts))})", 0, "bold")
    if server.problem:
        yield from screen.wrap(f"! {server.problem}", 2, "red")
    if server.connected and not server.sessions:
        yield screen.paint("  Nothing is busy.", "dim")
    for tree in sorted(_trees(server.sessions), key=_calm):
        for depth, session in tree:
            yield from _session(session, min(depth, _DEEPEST), screen)


def _trees(sessions: list[SessionStatus]) -> Iterator[Tree]:
    children = defaultdict(list)
    for session in sessions:
        children[session.parent].append(session)
    known = {session.id for session in sessions}
    drawn = set()
    # Roots first. Whatever is left after them is a cycle, which still has to be shown.
    for root in sorted(sessions, key=lambda session: session.parent in known):
        tree: Tree = []
        stack = [(0, root)]
        while stack:
            depth, session = stack.pop()
            if session.id not in drawn:
                drawn.add(session.id)
                tree.append((depth, session))
                stack += [(depth + 1, child) for child in reversed(children[session.id])]
        if tree:
            yield tree


def _calm(tree: Tree) -> tuple[bool, bool]:
    incidents = [incident for _, session in tree for incident in session.incidents]
    return not any(incident.needs_person for incident in incidents), not incidents


def _session(session: SessionStatus, depth: int, screen: Screen) -> Iterator[str]:
    branch = screen.glyphs("  " * depth + "└ ") if depth else "  "
    name = screen.fit(session.id, len(branch))
    title = screen.fit(session.title, len(branch) + len(name) + 2)
    yield f"{branch}{screen.paint(name, 'dim')}  {title}".rstrip()

    indent = len(branch) + 2
    state = f"{' ' * indent}{session.state}".ljust(17) + " "
    if session.budget_ms:
        used = session.silent_ms / session.budget_ms
        full = max(0, min(int(used * _BAR), _BAR))
        style: Style = "red" if used >= 1 else "yellow" if used >= 0.7 else "green"
        bar = screen.paint(screen.glyphs("█" * full + "░" * (_BAR - full)), style)
        clock = f"{duration(session.silent_ms)}/{duration(session.budget_ms)}"
    else:
        bar, clock = "no budget ", "" if session.state == "idle" else duration(session.silent_ms)
    notes = [
        "PAUSED" if session.paused else None,
        printable(session.why),
        counted(session.tries, "try", "tries") if session.tries else None,
        f"${session.cost_usd:.2f}" if session.cost_usd >= 0.005 else None,
    ]
    note = ", ".join(filter(None, notes))
    clock = f" {clock:<11}  "
    if screen.fit(note, len(state) + _BAR + len(clock)) == note:
        yield f"{state}{bar}{clock}{note}".rstrip()
    else:
        yield f"{state}{bar}{clock}".rstrip()
        yield from screen.wrap(note, indent)
    for incident in session.incidents:
        if incident.needs_person:
            yield from screen.wrap(f"! needs you ({incident.reason}): {incident.detail}", indent, "red")
        else:
            yield from screen.wrap(f"~ recovering ({incident.reason}): {incident.detail}", indent, "yellow")
