"""`doctor`."""

import os
import shutil
import sys
import textwrap

import typer

from ..text import printable
from .options import ConfigFile, Urls


def doctor(url: Urls = None, config: ConfigFile = None) -> None:
    """Check the set-up, and say how to fix each problem.

    It looks at the config file, the state directory, the log, each server and its password, and the providers that
    OpenCode sends through the proxy. It changes nothing, and exits 1 if there is a problem.

    \b
    Examples:
      opencode-keepalive doctor
      opencode-keepalive doctor --url http://127.0.0.1:4096
    """
    import anyio

    from ..host.doctor import examine

    width = shutil.get_terminal_size().columns if os.isatty(1) else sys.maxsize
    wrapper = textwrap.TextWrapper(width, subsequent_indent=" " * 18, break_long_words=False, break_on_hyphens=False)

    async def show() -> bool:
        healthy = True
        async for finding in examine(config, url or []):
            print(wrapper.fill(f"{finding.level:9}{finding.topic:9}{printable(finding.text)}"))
            healthy &= finding.level != "problem"
        return healthy

    raise typer.Exit(0 if anyio.run(show) else 1)
