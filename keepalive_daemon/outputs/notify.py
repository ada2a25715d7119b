"""Tells a person, through apprise. Each receiver has its own queue, so a dead one holds up no other."""

import importlib.util
import json
import logging
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from urllib.request import getproxies_environment

from ..errors import UsageError, UserError
from ..paths import NAME
from . import apprise_job
from .writer import Sink, Writer

log = logging.getLogger(__name__)

_QUEUE_BYTES = 64 << 10
_JOB_S = 60
# A run that gives up ends its wrap at once, so the exit waits until its message is this old.
_GRACE_S = 2


class Notifier:
    def __init__(self, urls: Sequence[str]) -> None:
        _check(urls)
        self._receivers = [_Receiver(url, position) for position, url in enumerate(urls, 1)]
        self._writers = [Writer(receiver, _QUEUE_BYTES) for receiver in self._receivers]
        self._last = -float("inf")

    def send(self, sentence: str) -> None:
        self._last = time.monotonic()
        for writer in self._writers:
            writer.put(f"{sentence}\n".encode())

    def close(self) -> None:
        for writer in self._writers:
            writer.finish()
        for writer, receiver in zip(self._writers, self._receivers, strict=True):
            writer.wait(self._last + _GRACE_S)
            receiver.close()


class _Receiver(Sink):
    # Incidents that pile up share a message, of a size that chat services take.
    batch_bytes = 1800

    def __init__(self, url: str, position: int) -> None:
        self.name = f"notify URL number {position}"
        self._url = url
        self._job: subprocess.Popen[bytes] | None = None
        self._closed = False

    def write(self, data: bytes) -> int:
        if self._closed:
            return len(data)
        self._job = job = _start()
        _finish(job, {"url": self._url, "title": f"{NAME} needs you", "body": data.decode().rstrip()})
        if job.returncode == apprise_job.REFUSED:
            raise OSError("the receiver is down or refused the message")
        if job.returncode:
            log.warning("No answer from %s. The message is not repeated, since it may have arrived.", self.name)
        return len(data)

    def pauses(self, error: OSError) -> Iterator[float]:
        return iter((5, 30, 120, 600, 1800))

    def close(self) -> None:
        self._closed = True
        if self._job:
            self._job.kill()
            self._job.wait()


def _check(urls: Sequence[str]) -> None:
    if not importlib.util.find_spec("apprise"):
        raise UsageError(f"The notify option needs apprise. Install {NAME} with its extra: pip install '.[notify]'.")
    job = _start()
    answer = _finish(job, {"urls": urls})
    if job.returncode:
        raise UserError(f"The notify option needs apprise, which does not start. Reinstall '{NAME}[notify]'.")
    if bad := json.loads(answer):
        raise UsageError(f"bad value for notify: apprise does not accept URL number {bad[0]}. Try ntfys://HOST/TOPIC.")


def _start() -> subprocess.Popen[bytes]:
    direct = getproxies_environment().get("no", "")
    return subprocess.Popen(
        # -P keeps the script's neighbours from hiding standard modules.
        [sys.executable, "-P", apprise_job.__file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"no_proxy": direct if direct == "*" else f"{direct},localhost,127.0.0.1,::1"},
        # Ctrl-C in the terminal is not meant for it.
        start_new_session=True,
    )


def _finish(job: subprocess.Popen[bytes], order: object) -> bytes:
    try:
        return job.communicate(json.dumps(order).encode(), _JOB_S)[0]
    except subprocess.TimeoutExpired:
        job.kill()
        return job.communicate()[0]
