import socket

import anyio
import pytest

from keepalive_daemon.opencode.stream import EventStream

HEAD = b"HTTP/1.1 200 OK\r\n\r\n"


@pytest.mark.anyio
@pytest.mark.parametrize(("size", "flooded"), [(300, False), (20_000, False), (50_000, True)])
async def test_a_batch_just_under_a_receive_window_is_a_flood(size, flooded):
    """Resting after each such batch would hold a server to about 1 MB a second."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        async with EventStream(await anyio.connect_tcp(*listener.getsockname())) as stream:
            with listener.accept()[0] as server:
                server.sendall(HEAD + b"data: " + b"x" * size + b"\n\n")
                await anyio.sleep(0.1)
                assert (stream.read_now(), stream.flooded) == ([b"x" * size], flooded)
