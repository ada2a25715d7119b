"""The one door through which heartbeats leave the daemon."""

import logging
import os
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack

import anyio

from .. import config_file
from ..config import Config
from ..core.beats import URGENT, Beat
from ..core.status import DaemonStatus
from ..errors import UsageError, UserError
from . import envelope
from .logfile import LogFile
from .operator_log import OperatorLog, sentence
from .stream import Stream
from .writer import Sink, Writer

log = logging.getLogger(__name__)

_FLUSH_S = 0.7


class Outputs:
    def __init__(self, config: Config, *, terminal_is_taken: bool = False) -> None:
        self._config = config
        self._writer = self._metrics = self._pinger = self._notifier = None
        # The optional parts are imported on demand, since each costs memory.
        with ExitStack() as opened:
            self._operator = operator = OperatorLog(in_file=terminal_is_taken or config.output == "stderr")
            opened.callback(_flush, operator.writer)
            opened.callback(operator.close)
            if config.notify:
                from .notify import Notifier

                self._notifier = Notifier([config.notify] if isinstance(config.notify, str) else config.notify)
                opened.callback(self._notifier.close)
            if config.output != "none":
                self._writer = Writer(_heartbeat_sink(config, terminal_is_taken))
                opened.callback(_flush, self._writer)
            if config.metrics_port:
                from .metrics import Metrics

                self._metrics = Metrics(config.metrics_port, details=config.include_details)
                opened.callback(self._metrics.close)
            if config.ping_url:
                from .ping import Pinger

                self._pinger = Pinger(config.ping_url, config.interval_ms)
            self._opened = opened.pop_all()

    def emit(self, server: str | None, beat: Beat) -> None:
        """Never blocks and never raises."""
        try:
            self._emit(server, beat, time.time_ns() // 1_000_000)
        except Exception:
            log.exception("Could not write a heartbeat.")

    async def run(self, healthy: Callable[[], bool], status: Callable[[], DaemonStatus]) -> None:
        """Pings and serves metrics until cancelled."""
        async with anyio.create_task_group() as tasks:
            if self._pinger:
                tasks.start_soon(self._pinger.run, healthy)
            if self._metrics:
                tasks.start_soon(self._metrics.run, healthy, status)
            await anyio.sleep_forever()

    def close(self) -> None:
        """Writes what is left, but does not wait long for a reader or receiver that is stuck."""
        self._opened.close()

    def _emit(self, server: str | None, beat: Beat, unix_ms: int) -> None:
        urgent, fields = beat.trigger in URGENT, envelope.fields(beat, server, self._config)
        if self._writer:
            self._writer.put(envelope.enclose(fields, unix_ms), urgent=urgent)
        if self._metrics:
            self._metrics.count(beat, unix_ms)
        if urgent:
            self._operator.say(words := sentence(fields))
            if beat.needs_person and self._notifier:
                self._notifier.send(words)


def _flush(writer: Writer) -> None:
    writer.finish()
    writer.wait(time.monotonic() + _FLUSH_S)


def _heartbeat_sink(config: Config, terminal_is_taken: bool) -> Sink:
    if config.output == "file":
        path = config_file.log_file(config)
        try:
            return LogFile(path)
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", error)
            raise UserError(f"Cannot write the log {path}: {cause}. Make it writable, or set logFile.") from error
    descriptor, stream = (1, sys.stdout) if config.output == "stdout" else (2, sys.stderr)
    if stream is None:
        raise UsageError(f"Heartbeats are to go to {config.output}, which is closed. Use --output file.")
    if terminal_is_taken and os.isatty(descriptor):
        raise UsageError(f"Heartbeats on {config.output} would be drawn over OpenCode's screen. Use --output file.")
    return Stream(descriptor, config.output)
