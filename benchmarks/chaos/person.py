"""Someone at the keyboard of one run."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING
from urllib.parse import urlencode

from tests.rig.model import Json
from tests.rig.opencode import until

if TYPE_CHECKING:
    from .run import Run


class Person:
    def __init__(self, run: Run) -> None:
        self.messages: list[str] = []
        self._run, self._stage, self._opencode = run, run.stage, run.stage.opencode
        self._doings: list[threading.Timer] = []

    @property
    def occupied(self) -> bool:
        return any(each.is_alive() for each in self._doings)

    def types(self, after: float) -> None:
        def act() -> None:
            self.messages.append(text := f"Mind remark {len(self.messages)} too.")
            self._opencode.type(self._run.session, text)

        self._later(after, "types", act)

    def escapes(self, after: float) -> None:
        """The TUI offers Esc only while the session is busy."""

        def act() -> None:
            with suppress(TimeoutError):
                until(self._run.busy, 30)
                self._opencode.interrupt(self._run.session)
                self._run.stop()

        self._later(after, "presses Esc", act)

    def answers(self, kind: str, session: str, after: float) -> None:
        def act() -> None:
            time.sleep(after)
            with suppress(TimeoutError):  # a dialog that was taken away shows in the verdict
                until(lambda: self._answer(kind, session), 10)

        self._later(0, f"meets a {kind}", act)

    def _answer(self, kind: str, session: str) -> bool:
        api, body = self._opencode.api, Json()
        if self._opencode.generation == 1:
            route, query = f"/{kind}", "?" + urlencode({"directory": self._run.directory})
            dialogs = [each for each in api("GET", route + query) if each["sessionID"] == session]
            body = {"reply": "once"} if kind == "permission" else {"answers": [["Left"]]}
        else:
            route, query = f"/api/session/{session}/{'form' if kind == 'question' else kind}", ""
            dialogs = api("GET", route)["data"]
            body = {"decision": "once"} if kind == "permission" else {"answer": {"q0": "Left"}}
        for dialog in dialogs:
            api("POST", f"{route}/{dialog['id']}/reply{query}", body)
        return bool(dialogs)

    def _later(self, seconds: float, what: str, act: Callable[[], None]) -> None:
        def do() -> None:
            with self._stage.server_kept_alive():
                self._stage.note(f"{self._run.plan.name}: a person {what}")
                act()
                time.sleep(0.5)  # or a kill that has waited for us would always beat the news to the daemon
            self._run.active_at = time.time()

        timer = threading.Timer(seconds, do)
        timer.daemon = True
        timer.start()
        self._doings.append(timer)
