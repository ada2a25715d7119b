import os
import resource
import subprocess
import sys

import pytest

from keepalive_daemon import paths
from keepalive_daemon.outputs.logfile import LogFile, older
from tests.rig.opencode import until

APPEND = """
import sys, pathlib
from keepalive_daemon.outputs.logfile import LogFile
log = LogFile(pathlib.Path(sys.argv[1]), 500_000)
sys.stdin.read()
for number in range(2000):
    log.write(f"{sys.argv[2]} {number:04} {'x' * 92}\\n".encode())
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "logs" / "heartbeat.ndjson"


def test_several_writers_lose_and_tear_nothing_across_a_rotation(path):
    writers = [subprocess.Popen([sys.executable, "-c", APPEND, path, who], stdin=subprocess.PIPE) for who in "abcd"]
    for writer in writers:
        writer.stdin.close()
    assert [writer.wait() for writer in writers] == [0] * 4
    lines = (older(path).read_text() + path.read_text()).splitlines()
    assert sorted(lines) == [f"{who} {number:04} {'x' * 92}" for who in "abcd" for number in range(2000)]
    assert {file.name: file.stat().st_mode & 0o777 for file in path.parent.iterdir()} == {
        path.name: 0o600,
        older(path).name: 0o600,
    }


def test_tail_follows_through_rotations(path, tmp_path):
    log = LogFile(path, 40)
    shown = tmp_path / "shown"
    with shown.open("wb") as out, subprocess.Popen(["tail", "-f", path], stdout=out, stderr=subprocess.DEVNULL) as tail:
        try:
            for number in range(9):
                log.write(b"line no %d\n" % number)
                until(lambda number=number: f"line no {number}\n" in shown.read_text(), 10)
        finally:
            tail.kill()
    assert (older(path).read_text()[:10], path.read_text()) == ("line no 4\n", "line no 8\n")


def test_a_rotation_that_fails_loses_nothing(path):
    log = LogFile(path, 5)
    older(path).mkdir()
    log.write(b"one\n")
    log.write(b"two\n")
    assert path.read_text() == "one\ntwo\n"


@pytest.mark.parametrize(
    "disturb",
    [
        os.unlink,
        lambda path: path.rename(older(path)),
        lambda path: (path.rename(older(path)), path.touch()),
        lambda path: os.truncate(path, 0),
        lambda path: (path.unlink(), path.parent.rmdir()),
    ],
    ids=["deleted", "moved", "replaced", "truncated", "folder deleted"],
)
def test_the_next_line_goes_to_the_path(path, disturb):
    log = LogFile(path)
    log.write(b"one\n")
    disturb(path)
    log.write(b"two\n")
    assert path.read_text() == "two\n"


def test_the_plugins_torn_and_public_log_is_mended():
    path = paths.state_dir() / "heartbeat.ndjson"
    path.parent.mkdir(parents=True)
    path.write_text("torn")
    LogFile(path).write(b"whole\n")
    assert path.read_text() == "torn\nwhole\n"
    assert (path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) == (0o600, 0o700)


def test_a_partial_write_leaves_whole_lines_only(path):
    log = LogFile(path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (6, limits[1]))
    try:
        assert log.write(b"one\ntwo\n") == 4
        with pytest.raises(OSError, match="File too large"):
            log.write(b"two\n")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_text() == "one\n"
