"""What following the user's servers costs among many processes, and how soon a new server is noticed."""

import os
import subprocess
import time

import anyio
import psutil

from keepalive_daemon.opencode import discovery
from tests.rig.opencode import OpenCode

OTHER_PROCESSES = 500
SECONDS = 90


async def measure(server: OpenCode) -> None:
    changes = discovery.follow()
    await anext(changes)
    await anyio.to_thread.run_sync(server.start)
    began = time.monotonic()
    assert (await anext(changes)).targets
    print(f"a new server is noticed after {time.monotonic() - began:.1f} s (target: a few seconds)")

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(anext, changes)
        await anyio.sleep(15)  # until no process counts as new
        before = time.process_time()
        await anyio.sleep(SECONDS)
        used = (time.process_time() - before) / SECONDS
        tasks.cancel_scope.cancel()
    before = time.process_time()
    discovery.scan()
    rescan = (time.process_time() - before) / discovery.PERIOD_S
    print(f"idle among {len(psutil.pids())} processes: {used:.3%} of a core", end=" ")
    print(f"(a full scan each period: {rescan:.3%}; target: under 0.1%)")


def main() -> None:
    others = [subprocess.Popen(["sleep", "600"]) for _ in range(OTHER_PROCESSES)]
    server = OpenCode(2, "http://unused.invalid")
    os.environ["HOME"] = str(server.home)
    try:
        anyio.run(measure, server)
    finally:
        server.__exit__()
        for other in others:
            other.kill()
            other.wait()


if __name__ == "__main__":
    main()
