"""The baseline for following a server: a process that only runs httpx-sse and json.loads."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from tests.rig.opencode import PASSWORD, OpenCode

from .measure import running

READER = """
import json, sys, httpx, httpx_sse
with httpx.Client(auth=("opencode", sys.argv[2]), timeout=None, trust_env=False) as client:
    with httpx_sse.connect_sse(client, "GET", sys.argv[1]) as source:
        print(flush=True)
        for event in source.iter_sse():
            json.loads(event.data or "null")
"""


@contextmanager
def reader(opencode: OpenCode) -> Iterator[int]:
    """Yields its process id once it is connected."""
    url = opencode.url + ("/global/event" if opencode.generation == 1 else "/api/event")
    with running([sys.executable, "-c", READER, url, PASSWORD], stdout=subprocess.PIPE) as process:
        assert process.stdout.readline(), "the baseline reader did not connect"
        yield process.pid
