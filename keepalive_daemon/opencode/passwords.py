"""Where the password of a server comes from."""

import os
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from .. import paths
from ..config import Server
from ..errors import UserError
from .target import Target

LOOPBACK = ("127.0.0.1", "localhost", "::1")
THIS_MACHINE = (*LOOPBACK, "0.0.0.0", "::")
_MAX_BYTES = 1 << 16
_SERVICE_PORT = 49374


class ServiceFile(msgspec.Struct):
    """The 2.x background service's registration (url, pid) or its settings (port). Both hold the password."""

    password: str
    url: str = ""
    pid: int = 0
    port: int = _SERVICE_PORT


def service_files(folder: Path) -> Iterator[ServiceFile]:
    """Each release channel has a file of its own."""
    for file in sorted(folder.glob("service*.json")):
        try:
            yield msgspec.json.decode(file.read_bytes(), type=ServiceFile)
        except (OSError, ValueError, RecursionError):
            continue


def target_of(server: Server) -> Target:
    """A server that the user named, so it may be sent a password."""
    if server.password_file:
        return Target(server.url, _read(Path(server.password_file)))
    port = _loopback_port(server.url)
    for service in service_files(paths.state_dir("opencode")):
        if port and port == _loopback_port(service.url) and _is_running(service.pid):
            return Target(server.url, service.password, "opencode", "service")
    if password := os.environ.get("OPENCODE_SERVER_PASSWORD"):
        return Target(server.url, password)
    # A service that is not up yet will start with the password that it had before.
    for service in service_files(paths.config_dir("opencode")):
        if port == service.port:
            return Target(server.url, service.password, "opencode", "service")
    return Target(server.url)


def _read(file: Path) -> str:
    try:
        with file.open("rb") as stream:
            raw = stream.read(_MAX_BYTES + 1)
        password = raw.decode("utf-8-sig").strip("\r\n")
    except OSError as error:
        raise UserError(f"Cannot read the passwordFile {file}: {error.strerror}. Fix its path or mode.") from error
    except UnicodeError as error:
        raise UserError(f"The passwordFile {file} is not UTF-8. Save it as UTF-8.") from error
    if not password or len(raw) > _MAX_BYTES or set(password) & set("\0\r\n"):
        raise UserError(f"The passwordFile {file} must hold the password alone, on one line of UTF-8.")
    return password


def _loopback_port(url: str) -> int | None:
    try:
        parts = urlsplit(url)
        return parts.port if parts.hostname in THIS_MACHINE else None
    except ValueError:
        return None


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except (OSError, OverflowError):
        return False
    return pid > 0
