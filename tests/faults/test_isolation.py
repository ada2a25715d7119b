"""What goes wrong with one session, one server or the process's resources leaves the rest watched."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import pytest
from msgspec import Raw

from benchmarks.shapes import DIRECTORY, V1
from benchmarks.simulated import Server
from keepalive_daemon import paths
from tests.rig.daemon import command
from tests.rig.opencode import until

VIEWS = ["status", "status --json", "report", "report --json"]


def test_a_directory_that_cannot_be_asked_about_hides_no_other_stall(stage):
    daemon = stage.watch(server := stage.serve(V1()))
    server.busy += ["ses_odd", "ses_plain"]
    odd = [json.dumps(event).replace(DIRECTORY, "/\\ud83d").encode() for event in server.shape.start("ses_odd")]
    stage.send(server, *map(Raw, odd), *server.shape.start("ses_plain"))
    daemon.awaits(trigger="stall", sessionID="ses_plain")
    daemon.process.send_signal(signal.SIGCONT)  # the state is read again
    stage.run(server, "ses_later")
    daemon.awaits(trigger="stall", sessionID="ses_later")
    assert "Traceback" not in daemon.output.read_text()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can set the limits of another process")
def test_running_out_of_descriptors_is_outlived(stage):
    daemon = stage.watch(server := stage.serve(), "--recover", rootStallAction="report")
    limits = resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE)
    for most in range(3, 20):  # each call that opens something gets its turn to fail
        resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, (most, limits[1]))
        daemon.process.send_signal(signal.SIGCONT)
        time.sleep(0.15)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, limits)
    stage.run(server, "ses_1")
    daemon.awaits(trigger="stall", sessionID="ses_1")
    assert daemon.process.poll() is None
    assert len([beat for beat in daemon.heartbeats(needsPerson=True) if "Too many open files" in beat["detail"]]) == 1


@pytest.mark.parametrize("fate", ["deleted", "moved"])
def test_a_lost_state_directory_is_made_again_with_all_that_it_held(stage, fate):
    daemon = stage.watch(stage.serve(), "--recover")
    assert daemon.cli("pause").returncode == 0
    paths.state_dir().rename(gone := paths.state_dir("gone"))
    if fate == "deleted":
        shutil.rmtree(gone)
    until(lambda: daemon.cli("status").returncode == 0 and daemon.heartbeats(), 20, "the control socket's return")
    daemon.kill()
    daemon.start()
    assert '"paused":true' in daemon.cli("status", "--json").stdout.replace(" ", "")


def test_a_daemon_whose_lock_was_deleted_and_taken_only_watches(stage):
    first = stage.watch(server := stage.serve(), "--recover")
    first.process.send_signal(signal.SIGSTOP)
    shutil.rmtree(paths.state_dir())
    stage.watch(server, "--recover")
    first.process.send_signal(signal.SIGCONT)
    until(lambda: "only watches" in first.output.read_text(), 20)
    until(lambda: first.cli("status", "--json").stdout.count('"acting"') == 2, 20)
    assert first.cli("status", "--json").stdout.replace(" ", "").count('"acting":true') == 1


def test_a_run_that_vanishes_without_an_event_is_reported_and_let_go(stage):
    class Forgetful(Server):
        def answer(self, path, query):
            return None if "ses_lost" in path else super().answer(path, query)

    daemon = stage.watch(server := stage.serve(kind=Forgetful))
    stage.send(server, *server.shape.start("ses_lost"))
    assert daemon.awaits(reason="orphaned")["sessionID"] == "ses_lost"
    daemon.awaits(trigger="idle", count=len(daemon.heartbeats(trigger="idle")) + 1)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize("name", [*VIEWS, "pause", "classify ls", "--version", "--help"])
def test_output_that_cannot_be_written_gets_one_line(stage, name):
    stage.watch(stage.serve())
    with open("/dev/full", "w") as full:
        result = subprocess.run([*command(), *name.split()], stdout=full, stderr=subprocess.PIPE, text=True)
    assert result.stderr == "opencode-keepalive: Cannot write to standard output: No space left on device.\n"


@pytest.mark.parametrize("name", [*VIEWS, "classify ls"])
@pytest.mark.parametrize("fate", ["closed", "unread", "full"])
def test_a_reader_that_is_gone_or_behind_causes_no_traceback(stage, name, fate):
    stage.watch(stage.serve())
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    with suppress(BlockingIOError):
        while fate == "full":
            os.write(writer, b"x" * 4096)
    if fate == "unread":
        os.close(reader)
    shell = ["sh", "-c", '"$@" >&-' if fate == "closed" else '"$@"', "sh"]
    result = subprocess.run([*shell, *command(), *name.split()], stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    if fate != "unread":
        os.close(reader)
    assert result.stderr.count("\n") == result.stderr.count("Cannot write to standard output") <= 1
    assert result.stderr or fate != "full"
