"""Prometheus metrics on loopback. They hold counts only, so their number does not grow with the sessions."""

from collections import Counter as Tally
from collections.abc import Callable, Iterator
from typing import get_args

from anyio.abc import SocketStream
from anyio.streams.buffered import BufferedByteReceiveStream
from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import generate_latest
from prometheus_client.registry import Collector

from ..core.beats import Beat, Outcome, Reason, Trigger
from ..core.status import DaemonStatus, State
from ..host.accept import answer_each
from ..host.listen import loopback

_PREFIX = "opencode_keepalive_"
_HEAD_BYTES = 16 << 10


class Metrics(Collector):
    def __init__(self, port: int, *, details: bool) -> None:
        self._socket = loopback(port, "metricsPort")
        self._details = details
        # Every series starts at zero, or `increase()` would miss the first incident.
        self._triggers = Tally(dict.fromkeys(get_args(Trigger), 0))
        self._reasons = Tally(dict.fromkeys(get_args(Reason), 0))
        self._outcomes = Tally(dict.fromkeys((*get_args(Outcome), "error"), 0))
        self._last_unix_ms = 0
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)

    def count(self, beat: Beat, unix_ms: int) -> None:
        self._last_unix_ms = unix_ms
        self._triggers[beat.trigger] += 1
        if beat.trigger == "alert" or (beat.trigger == "stall" and self._details):
            self._reasons[beat.reason or "unknown"] += 1
        if beat.outcome or beat.error:
            self._outcomes[beat.outcome or "error"] += 1

    async def run(self, healthy: Callable[[], bool], status: Callable[[], DaemonStatus]) -> None:
        self._healthy, self._status = healthy, status
        await answer_each(self._socket, self._answer)

    def close(self) -> None:
        self._socket.close()

    def collect(self) -> Iterator[Metric]:
        for name, text, label, tally in (
            ("heartbeats", "Heartbeats", "trigger", self._triggers),
            ("incidents", "Stalls and alerts", "reason", self._reasons),
            ("recoveries", "Results of recoveries", "outcome", self._outcomes),
        ):
            counter = CounterMetricFamily(_PREFIX + name, text, labels=[label])
            for key, number in tally.items():
                counter.add_metric([key], number)
            yield counter
        servers = self._status().servers
        sessions = [session for server in servers for session in server.sessions]
        states = Tally(session.state for session in sessions)
        by_state = GaugeMetricFamily(_PREFIX + "sessions", "Sessions that are busy or in trouble", labels=["state"])
        for state in get_args(State):
            by_state.add_metric([state], states[state])
        yield by_state
        for name, text, value in (
            ("healthy", "1 while supervision is healthy", self._healthy()),
            ("needs_person", "1 while something needs a person", any(server.needs_person for server in servers)),
            ("open_incidents", "Open stalls and alerts", sum(len(session.incidents) for session in sessions)),
            ("servers", "Servers being watched", len(servers)),
            ("servers_connected", "Servers that answer", sum(server.connected for server in servers)),
            ("servers_paused", "Servers on which recovery is paused", sum(server.paused for server in servers)),
            ("last_heartbeat_timestamp_seconds", "Time of the last heartbeat", self._last_unix_ms / 1000),
        ):
            yield GaugeMetricFamily(_PREFIX + name, text, value)

    async def _answer(self, stream: SocketStream) -> None:
        head = await BufferedByteReceiveStream(stream).receive_until(b"\r\n\r\n", _HEAD_BYTES)
        if head.startswith((b"GET /metrics ", b"GET /metrics?", b"GET / ")):
            status, body = "200 OK", generate_latest(self._registry)
        else:
            status, body = "404 Not Found", b"Ask for GET /metrics.\n"
        headers = f"Content-Type: text/plain; version=0.0.4; charset=utf-8\r\nContent-Length: {len(body)}"
        await stream.send(f"HTTP/1.1 {status}\r\n{headers}\r\nConnection: close\r\n\r\n".encode() + body)
