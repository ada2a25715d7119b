"""The daemon's end of the control channel. The folder's mode keeps other users out."""

import json
import os
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
from anyio.abc import SocketStream
from anyio.streams.buffered import BufferedByteReceiveStream

from .. import paths
from ..core.status import DaemonStatus
from ..errors import UserError
from ..text import printable
from .accept import answer_each
from .control_client import sweep
from .control_socket import FOLDER, Request, address

_REQUEST_BYTES = 1 << 20


async def serve(status: Callable[[], DaemonStatus], set_paused: Callable[[str | None, bool], bool]) -> None:
    """Runs until cancelled. `set_paused` returns False when this daemon does not know the session."""

    async def answer(stream: SocketStream) -> None:
        line = await BufferedByteReceiveStream(stream).receive_until(b"\n", _REQUEST_BYTES)
        try:
            request = msgspec.json.decode(line, type=Request)
        except (ValueError, RecursionError):
            return
        if request.command == "status":
            await stream.send(_encode(status()))
        else:
            await stream.send(msgspec.json.encode(set_paused(request.session, request.command == "pause")))

    # Containers that share the folder may well share a process id too.
    path = paths.private_dir(FOLDER) / f"{os.getpid()}-{os.urandom(4).hex()}.sock"
    sweep()
    with socket.socket(socket.AF_UNIX) as listening:
        try:
            _listen(listening, path)
            await answer_each(listening, answer)
        finally:
            with suppress(OSError):
                path.unlink()


def _listen(listening: socket.socket, path: Path) -> None:
    # Under its real name only once it listens: before that, a client would take it for stale and remove it.
    draft = path.with_suffix(".new")
    try:
        with address(draft) as name:
            listening.bind(name)
        draft.chmod(0o600)
        listening.listen()
        draft.rename(path)
    except OSError as error:
        fix = "Set XDG_STATE_HOME to a writable folder on a local disk."
        raise UserError(f"Cannot make a control socket in {path.parent}: {error.strerror}. {fix}") from error


def _encode(status: DaemonStatus) -> bytes:
    try:
        return msgspec.json.encode(status)
    except UnicodeEncodeError:
        # A title may hold a lone surrogate, which msgspec neither writes nor reads.
        return printable(json.dumps(msgspec.to_builtins(status), ensure_ascii=False)).encode()
