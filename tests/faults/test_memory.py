import gc
import platform
import shlex
import sys
import weakref

import psutil
import pytest

from keepalive_daemon.host import memory
from tests.rig.opencode import until


class Ring:
    def __init__(self):
        self.itself = self


def test_old_garbage_is_collected_but_only_when_it_is_due(monkeypatch):
    tidier, ring = memory.Tidier(), Ring()
    watched = weakref.ref(ring)
    gc.collect()  # it is old now
    del ring
    tidier.tidy()
    assert watched()
    monkeypatch.setattr(memory, "EVERY_S", 0)
    tidier.tidy()
    assert watched() is None


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc has malloc_trim")
def test_holes_in_the_heap_are_given_back(monkeypatch):
    monkeypatch.setattr(memory, "EVERY_S", 0)
    buffers = [b"x" * (100_000 + number) for number in range(600)]
    del buffers[::2]
    before = psutil.Process().memory_info().rss
    memory.Tidier().tidy()
    assert before - psutil.Process().memory_info().rss > 20 << 20


def test_the_daemon_loads_no_library_for_drawing(stage):
    daemon = stage.watch(stage.serve())
    daemon.kill()
    daemon.env["PYTHONPROFILEIMPORTTIME"] = "1"
    daemon.start()
    loaded = set(daemon.output.read_text().split())
    assert loaded & {"httpx", "rich", "pygments"} == {"httpx"}


def test_a_running_daemon_tidies(stage, monkeypatch):
    program = """
from keepalive_daemon.cli.app import main
from keepalive_daemon.host.memory import Tidier
Tidier.tidy = lambda self: print("tidied")
main()
"""
    monkeypatch.setenv("KEEPALIVE", shlex.join([sys.executable, "-c", program]))
    daemon = stage.watch(stage.serve())
    until(lambda: daemon.output.read_text().count("tidied") >= 3, 20, "tidying while connected")
