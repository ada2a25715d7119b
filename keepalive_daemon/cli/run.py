"""`run`: the daemon."""

from . import options


def run(
    url: options.Urls = None,
    config: options.ConfigFile = None,
    recover: options.Recover = False,
    output: options.Output = None,
    record: options.Record = None,
) -> None:
    """Watch OpenCode servers until stopped.

    Without --recover or an action option it only watches. The server's password comes from OPENCODE_SERVER_PASSWORD.

    \b
    Examples:
      opencode-keepalive run --recover
      opencode-keepalive run --url http://127.0.0.1:4096 --output stdout
    """
    from .. import config_file

    settings = config_file.load(config, urls=url or (), recover=recover, output=output and output.value)

    import anyio

    from ..daemon import Daemon
    from ..opencode import discovery
    from ..service import serve

    anyio.run(serve, Daemon(settings, discovery.configured(settings) or None, record=record))
