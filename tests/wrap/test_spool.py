import os

import anyio
import pytest

from keepalive_daemon.wrap.spool import lossless

pytestmark = pytest.mark.anyio


async def test_a_reader_that_starts_late_gets_everything():
    reading, writing = os.pipe()
    answer, got = os.urandom(1 << 20), []
    with open(reading, "rb") as reader, open(writing, "wb") as writer:
        async with anyio.create_task_group() as group:
            async with lossless(writing, pytest.fail) as out:
                os.set_blocking(out, False)
                assert os.write(out, answer) == len(answer)
                group.start_soon(anyio.to_thread.run_sync, lambda: got.append(reader.read()))
            writer.close()
    assert got == [answer]


async def test_a_reader_that_left_is_reported():
    reading, writing = os.pipe()
    os.close(reading)
    left = anyio.Event()
    async with lossless(writing, left.set) as out:
        os.write(out, b"answer")
    os.close(writing)
    assert left.is_set()
