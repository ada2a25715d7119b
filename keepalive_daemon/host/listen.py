"""Listening sockets that only this machine can reach."""

import errno
import socket

from ..errors import UserError


def loopback(port: int, option: str) -> socket.socket:
    """A listening socket on 127.0.0.1. Port 0 picks a free one; `option` names the setting in an error."""
    try:
        listener = socket.create_server(("127.0.0.1", port), backlog=socket.SOMAXCONN)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            message = f"port {port} is already in use; stop the program that holds it, or set {option} to a free port"
        else:
            message = f"cannot listen on port {port} ({error.strerror}); set {option} to a free port above 1023"
        raise UserError(message) from None
    # Connections inherit this as they arrive. Without it, the second write of an answer waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
