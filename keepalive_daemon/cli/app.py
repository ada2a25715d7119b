"""The list of commands, and the one place where an error becomes a line and an exit code."""

import sys
from typing import Annotated

import typer

from ..errors import UserError, first
from ..paths import NAME
from ..text import printable
from . import classify, doctor, install, replay, report, resume, run, status, stdout, wrap

app = typer.Typer(
    name=NAME,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(run.run)
app.command(context_settings={"allow_interspersed_args": False})(wrap.wrap)
app.command("continue")(resume.resume)
for spelling in ("retry", "go", "again"):
    app.command(spelling, hidden=True)(resume.resume)
app.command()(status.status)
app.command()(status.pause)
app.command()(status.unpause)
app.command()(report.report)
app.command()(replay.replay)
app.command()(classify.classify)
app.command()(install.install)
app.command()(install.uninstall)
app.command()(doctor.doctor)


def _version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(NAME, version(NAME))
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Watch OpenCode runs, and bring back the ones that get stuck.

    \b
    Examples:
      opencode-keepalive wrap --recover -- opencode
      opencode-keepalive run --recover
      opencode-keepalive report --since 12h
    """


def main() -> None:
    # httpx treats its own command line as optional, but loads it where it can, with 5 MiB of rich and pygments.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    stdout.check_writes()
    error = None
    try:
        app(prog_name=NAME)
    except* UserError as errors:
        error = first(errors)
    if error:
        print(f"{NAME}: {printable(str(error))}", file=sys.stderr)
        sys.exit(error.exit_code)
