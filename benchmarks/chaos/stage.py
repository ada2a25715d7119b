"""The server and the daemon that all runs share, how well the machine copes, and the killing."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from random import Random

from tests.rig.daemon import Daemon
from tests.rig.model import ScriptedModel
from tests.rig.opencode import OpenCode, until

from .plans import PROJECTS

SLOW_S = 1.0


class Stage:
    def __init__(self, seed: int, model: ScriptedModel, opencode: OpenCode) -> None:
        self.seed, self.model, self.opencode = seed, model, opencode
        self.daemon: Daemon | None = None
        self.projects = [opencode.project, *(opencode.new_project(f"project{i}") for i in range(1, PROJECTS))]
        self.diary: list[tuple[float, str]] = []
        # When the server answered slowly, and how slowly.
        self.lags: list[tuple[float, float]] = []
        # The latest moment at which budgets started afresh: a restart, or a slow server.
        self.calm_since = time.time()
        self.crashes: list[float] = []
        self.over = threading.Event()
        self._dice = Random(seed)
        self._users = 0
        self._gate = threading.Condition()

    def note(self, what: str) -> None:
        self.diary.append((time.time(), what))

    @contextmanager
    def server_kept_alive(self) -> Iterator[None]:
        with self._gate:
            self._users += 1
        try:
            yield
        finally:
            with self._gate:
                self._users -= 1
                self._gate.notify_all()

    def feel_the_load(self) -> None:
        while not self.over.is_set():
            with self.server_kept_alive(), suppress(OSError):
                began = time.time()
                time.sleep(0.1)  # a machine that starves this process is as bad
                self.opencode.api("GET", "/global/health" if self.opencode.generation == 1 else "/api/info")
                if (lag := time.time() - began) > SLOW_S:
                    self.calm_since = time.time()
                    self.lags.append((began, lag))
                    self.note(f"the server took {lag:.1f} s to answer")
            self.over.wait(0.4)

    def kill_things(self, crash_is_due: Callable[[], bool], starving: Callable[[], bool]) -> None:
        """Every start of the daemon restarts its budgets and loop counts, so it is spared while a run starves."""
        while not self.over.wait(self._dice.choice([1, 1, 8]) * self._dice.random()):
            if crash_is_due():
                self._crash()
            elif self.daemon and not starving():
                aimed = self._dice.random() < 0.7 and self._recovery_starts()
                self.daemon.kill()
                self.note("daemon killed" + (" as a recovery starts" if aimed else ""))
                time.sleep(self._dice.uniform(0, 1.5))
                self._start_daemon()

    def _crash(self) -> None:
        with self._gate:
            self._gate.wait_for(lambda: not self._users)
            reboot = self.daemon if self._dice.random() < 0.5 else None
            self.opencode.kill()
            if reboot:
                reboot.kill()
            self.crashes.append(time.time())
            self.note("server killed" + (", and the daemon with it" if reboot else ""))
            self.opencode.start()
            self.calm_since = time.time()
            self.note("server back")
        if reboot:
            self._start_daemon()

    def _start_daemon(self) -> None:
        assert self.daemon
        self.daemon.start()
        self.calm_since = time.time()
        self.note("daemon back")

    def _recovery_starts(self) -> bool:
        """The heartbeats only aim the kill. It falls somewhere among the recovery's calls."""
        assert self.daemon
        with self.daemon.log.open() as log:
            log.seek(0, os.SEEK_END)
            deadline = time.monotonic() + 8
            while time.monotonic() < deadline:
                if any('"recoveryAction"' in line and '"outcome"' not in line for line in log.readlines()):
                    time.sleep(self._dice.choice([0, 0.02, 0.1, 0.3]) * self._dice.random())
                    return True
                time.sleep(0.003)
        return False

    def wait_for_calm(self, seconds: float) -> None:
        with suppress(TimeoutError):
            until(lambda: not self.lags or time.time() - sum(self.lags[-1]) > seconds, 10)
