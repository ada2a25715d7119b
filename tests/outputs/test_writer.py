import errno
import os
import threading
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from keepalive_daemon.outputs.stream import Stream
from keepalive_daemon.outputs.writer import Sink, Writer
from tests.rig.opencode import until


class Disk(Sink):
    name = "the disk"
    batch_bytes = 16

    def __init__(self, *, full=False):
        self.full, self.refusals, self.data = full, 0, b""
        self.entered, self.moving = threading.Event(), threading.Event()

    def write(self, data):
        self.entered.set()
        self.moving.wait()
        if self.full:
            self.refusals += 1
            raise OSError(errno.ENOSPC, "No space left on device")
        self.data += data[:5]
        return len(data[:5])


def drain(writer):
    writer.finish()
    writer.wait(time.monotonic() + 20)


@given(st.lists(st.booleans(), max_size=30))
def test_a_stuck_sink_costs_the_oldest_ordinary_lines_first(urgencies):
    writer = Writer(disk := Disk(), limit=10 * 3)
    writer.put(b"-1\n")
    disk.entered.wait()
    for number, urgent in enumerate(urgencies):
        writer.put(b"%02d\n" % number, urgent=urgent)
    disk.moving.set()
    drain(writer)
    most_wanted = sorted(range(len(urgencies)), key=lambda number: (urgencies[number], number))[-10:]
    assert [int(line) for line in disk.data.split()] == [-1, *sorted(most_wanted)]


def test_urgent_lines_are_written_when_the_disk_recovers(caplog):
    writer = Writer(disk := Disk(full=True))
    writer.put(b"stall\n")
    disk.entered.wait()
    writer.put(b"idle\n", urgent=False)
    writer.put(b"alert\n")
    disk.moving.set()
    until(lambda: disk.refusals > 1, 10)
    disk.full = False
    until(lambda: disk.data == b"stall\nalert\n", 10)
    drain(writer)
    assert caplog.messages == [
        "Cannot write to the disk: No space left on device. Supervision goes on.",
        "Writing to the disk again; lines dropped: 1.",
    ]


@pytest.mark.parametrize("blocking", [True, False])
def test_a_reader_that_rests_gets_whole_lines_and_keeps_its_blocking_mode(blocking):
    reading, writing = os.pipe()
    os.set_blocking(writing, blocking)
    writer = Writer(Stream(writing, "stdout"))
    lines = [b"%099d\n" % number for number in range(3000)]
    for line in lines:
        writer.put(line)
    with open(reading, "rb") as reader:
        assert [reader.readline() for _ in lines] == lines
    assert os.get_blocking(writing) == blocking
    drain(writer)
    os.close(writing)


def test_a_closed_reader_is_reported_once(caplog):
    reading, writing = os.pipe()
    os.close(reading)
    writer = Writer(Stream(writing, "stdout"))
    for _ in range(5000):
        writer.put(b"line\n")
    drain(writer)
    os.close(writing)
    assert caplog.messages == ["Cannot write to stdout: Broken pipe. Supervision goes on."]
