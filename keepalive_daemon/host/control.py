"""The daemon's end of the control channel. The folder's mode keeps other users out."""

import json
import os
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import anyio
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


class Control:
    def __init__(self, status: Callable[[], DaemonStatus], set_paused: Callable[[str | None, bool], bool]) -> None:
        """`set_paused` returns False when this daemon does not know the session."""
        self._status = status
        self._set_paused = set_paused
        # Containers that share the folder may well share a process id too.
        self._path = paths.state_dir() / FOLDER / f"{os.getpid()}-{os.urandom(4).hex()}.sock"
        self._serving: anyio.CancelScope | None = None

    async def serve(self) -> None:
        """Runs until cancelled."""
        try:
            while True:
                is_first = self._serving is None
                with anyio.CancelScope() as self._serving, socket.socket(socket.AF_UNIX) as listening:
                    try:
                        paths.private_dir(FOLDER)
                        sweep()
                        _listen(listening, self._path)
                    except UserError:
                        if is_first:
                            raise
                        await anyio.sleep_forever()  # until the next `mend`
                    await answer_each(listening, self._answer)
        finally:
            with suppress(OSError):
                self._path.unlink()

    def mend(self) -> None:
        """Makes the socket again if it was deleted or moved."""
        if self._serving and not os.path.exists(self._path):
            self._serving.cancel()

    async def _answer(self, stream: SocketStream) -> None:
        line = await BufferedByteReceiveStream(stream).receive_until(b"\n", _REQUEST_BYTES)
        try:
            request = msgspec.json.decode(line, type=Request)
        except (ValueError, RecursionError):
            return
        if request.command == "status":
            await stream.send(_encode(self._status()))
        else:
            await stream.send(msgspec.json.encode(self._set_paused(request.session, request.command == "pause")))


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
