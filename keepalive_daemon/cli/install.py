"""`install` and `uninstall`."""

from collections.abc import Iterable
from typing import Annotated

import typer

from ..text import printable
from .options import ConfigFile, Recover


def install(
    config: ConfigFile = None,
    recover: Recover = False,
    service: Annotated[bool, typer.Option(help="Set up the background service as well as /continue.")] = True,
) -> None:
    """Set up the background service, and /continue inside OpenCode.

    The service is a systemd user unit, or a launchd agent on macOS. No file of yours is overwritten.

    \b
    Examples:
      opencode-keepalive install --recover
      opencode-keepalive install --no-service
    """
    from .. import config_file
    from ..host import install as steps

    options = config_file.load(config, recover=recover)
    program = steps.this_program()
    named = ["--config", str(config.expanduser().absolute())] if config else []
    _show(steps.install_shim([*program, "continue", *named]))
    if service:
        _show(steps.install_service([*program, "run", *named, *(["--recover"] if recover else [])]))
    print("Restart OpenCode's TUI to get /continue.")
    if service and not options.acts:
        print("The service only watches. To let it rescue runs: opencode-keepalive install --recover")


def uninstall() -> None:
    """Stop the service, and remove what `install` wrote.

    Your config file, the heartbeat log and files that you edited stay.

    \b
    Example:
      opencode-keepalive uninstall
    """
    from ..host import install as steps

    _show(steps.uninstall_shim())
    _show(steps.uninstall_service())


def _show(lines: Iterable[str]) -> None:
    for line in lines:
        print(printable(line))
