"""Puts the service and /continue in place, and takes them away. Each step yields a line that says what it did."""

import os
import shlex
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from .. import paths
from ..errors import UserError
from ..opencode import shim
from . import owned_file, service

# A service does not get the shell's environment, and has to find the same files.
_CARRIED = ("XDG_CONFIG_HOME", "XDG_STATE_HOME")


def this_program() -> list[str]:
    script = Path(sys.argv[0]).absolute()
    # -P keeps the files of the current directory from being imported.
    return [str(script)] if script.name == paths.NAME else [sys.executable, "-P", "-m", "keepalive_daemon"]


def install_service(command: Sequence[str]) -> Iterator[str]:
    manager = service.manager()
    environment = {name: os.environ[name] for name in _CARRIED if os.environ.get(name)}
    change = owned_file.write(manager.file, manager.text(command, environment))
    yield _line(change, manager.file)
    if change == "kept":
        return
    yield f"{'':10}runs {shlex.join(command)}"
    if _run(manager.probe) is None:
        yield from _steps(manager.start if change == "unchanged" else manager.restart)
    else:
        yield f"{'skipped':10}starting it: no {manager.probe[0]} answers for this user here"
        yield f"{'':10}to start it later: {shlex.join(manager.start[-1])}"


def uninstall_service() -> Iterator[str]:
    manager = service.manager()
    running = owned_file.state(manager.file) == "ours" and _run(manager.probe) is None
    yield from _steps(manager.stop if running else [])
    yield _line(owned_file.remove(manager.file), manager.file)
    yield from _steps(manager.forget if running else [])


def install_shim(command: Sequence[str]) -> Iterator[str]:
    yield _line(owned_file.write(shim.plugin_file(), shim.plugin_text(command)), shim.plugin_file())
    files = shim.listing_files()
    listed = [file for file in files if _lists_the_shim(file)]
    file = next(iter(listed + [file for file in files if owned_file.state(file) != "theirs"]), files[-1])
    change = owned_file.write(file, shim.LISTING)
    yield _line(change, file)
    if change == "kept" and not listed:
        yield f'{"to do":10}for /continue in OpenCode 1.x, add "{shim.ENTRY}" to its "plugin" list'


def uninstall_shim() -> Iterator[str]:
    yield _line(owned_file.remove(shim.plugin_file()), shim.plugin_file())
    with suppress(OSError):
        shim.plugin_file().parent.rmdir()
    for file in filter(_lists_the_shim, shim.listing_files()):
        yield _line(change := owned_file.remove(file), file)
        if change == "kept":
            yield f'{"to do":10}take "{shim.ENTRY}" out of its "plugin" list'


def _lists_the_shim(file: Path) -> bool:
    try:
        return shim.ENTRY.encode() in file.read_bytes()
    except OSError:
        return False


def _line(change: str, file: Path) -> str:
    return f"{change:10}{file}" + (" (yours, or edited by you)" if change == "kept" else "")


def _steps(commands: list[list[str]]) -> Iterator[str]:
    for command in commands:
        if problem := _run(command):
            raise UserError(f"`{shlex.join(command)}` failed: {problem}")
        yield f"{'ran':10}{shlex.join(command)}"


def _run(command: list[str]) -> str | None:
    """What went wrong, if anything."""
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=120)
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    return (done.stderr.decode(errors="replace").strip() or f"exit code {done.returncode}") if done.returncode else None
