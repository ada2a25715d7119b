import json
import os
import pty
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from keepalive_daemon.text import printable
from keepalive_daemon.views.screen import Screen
from keepalive_daemon.views.status import Overview, draw
from tests.rig.daemon import command

from .samples import daemon, serving, session


def cli(*arguments):
    return subprocess.run([*command(), *arguments], capture_output=True, text=True, timeout=30)


def rows(*sessions, width=80):
    return list(draw(Overview.of([daemon(*sessions)], []), Screen(width)))


def test_trees_are_drawn_with_trouble_first():
    assert rows(session("ses_calm"), session("ses_kid", "ses_top", trouble=True), session("ses_top"))[3:] == [
        "  ses_top  Fix the login",
        "    model         #####..... 1m00s/2m00s  no tool",
        "  ` ses_kid  Fix the login",
        "      model       #####..... 1m00s/2m00s  no tool",
        "      ! needs you (model): The model is silent.",
        "  ses_calm  Fix the login",
        "    model         #####..... 1m00s/2m00s  no tool",
    ]


@given(
    st.lists(st.tuples(st.none() | st.integers(0, 12), st.text(max_size=200)), max_size=12),
    st.sampled_from([60, 80, 200]),
)
def test_any_family_is_shown_once_as_text_that_fits(family, width):
    sessions = [session(f"ses_{n}_", f"ses_{parent}_", title=text) for n, (parent, text) in enumerate(family)]
    for one in sessions:
        one.why = one.title
    drawn = rows(*sessions, width=width)
    assert all(cell_len(row) <= width and row == printable(row) for row in drawn)
    assert all("\n".join(drawn).count(one.id) == 1 for one in sessions)


def test_exit_codes_and_json():
    assert [cli(name).returncode for name in ("status", "pause", "unpause")] == [3, 3, 3]
    assert json.loads(cli("status", "--json").stdout) == {"needsPerson": False, "daemons": [], "unresponsive": []}
    with serving(daemon(session("ses_1"))):
        well = cli("status")
        assert well.returncode == 0
        assert well.stdout.isascii()
        assert "\x1b" not in well.stdout
        with serving(daemon(session("ses_2", trouble=True))):
            troubled = cli("status", "--json")
    assert troubled.returncode == 1
    assert len(json.loads(troubled.stdout)["daemons"]) == 2
    assert Overview.of([daemon()], [77]).exit_code == Overview.of([], [77]).exit_code == 1


def test_pause_and_unpause():
    with serving(daemon(session("ses_1"))) as orders:
        tries = [("pause",), ("unpause", "ses_1"), ("pause", "ses_9"), ("unpause", "")]
        assert [cli(*arguments).returncode for arguments in tries] == [0, 0, 1, 2]
    assert orders == [(None, True), ("ses_1", False)]


def test_watch_in_a_pipe_prints_frame_after_frame():
    with serving(daemon()), subprocess.Popen([*command(), "status", "--watch", "--json"], stdout=-1) as process:
        frames = [json.loads(process.stdout.readline()) for _ in range(2)]
        process.terminate()
        assert process.wait(10) == 0
    assert [len(frame["daemons"]) for frame in frames] == [1, 1]


@pytest.mark.parametrize("no_color", ["", "1"])
def test_watch_on_a_terminal_gives_the_screen_back(no_color):
    ours, theirs = pty.openpty()
    env = os.environ | {"TERM": "xterm", "NO_COLOR": no_color, "PYTHONUTF8": "1"}
    shown = b""
    with (
        serving(daemon(session("ses_1"))),
        subprocess.Popen([*command(), "status", "--watch"], stdout=theirs, env=env) as process,
    ):
        os.close(theirs)
        while b"no tool" not in shown:
            shown += os.read(ours, 4096)
        process.terminate()
        while b"\x1b[?1049l" not in shown:
            shown += os.read(ours, 4096)
    os.close(ours)
    assert "█████░░░░░" in shown.decode()
    assert (b"\x1b[32m" in shown) != bool(no_color)
