import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from keepalive_daemon.opencode.command_line import parse


@pytest.mark.parametrize(
    ("written", "subcommand", "positional"),
    [
        ("", None, None),
        ("../project --model a/b", None, "../project"),
        ("--log-level DEBUG run hello", "run", "hello"),
        ("--prompt serve", None, None),
        ("--prompt '- one item' here", None, "here"),
        ("--agent=run serve", "serve", None),
        ("run serve", "run", "serve"),
        ("run --title --auto hello", "run", "hello"),
        ("-- run", None, None),
    ],
)
def test_subcommands_and_positionals(written, subcommand, positional):
    line = parse(shlex.split(written))
    assert (line.subcommand, line.value(None)) == (subcommand, positional)


@given(st.lists(st.sampled_from(["run", "--", "-m", "--port", "--dir=x", "--auto", "-", ""]) | st.text(max_size=5)))
def test_no_argument_is_lost_or_moved(arguments):
    line = parse(arguments)
    rest = line.without()
    if line.subcommand:
        assert any([*rest[:at], line.subcommand, *rest[at:]] == arguments for at in range(len(arguments)))
    else:
        assert rest == arguments
