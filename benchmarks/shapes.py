"""Events in the shape and size that each generation sends, for loads that no real server here could carry."""

from typing import Any

Json = dict[str, Any]

DIRECTORY = "/home/dev/project"
_ID = "evt_" + "0" * 26


def name(number: int) -> str:
    return f"ses_{number:026}"


def _step(session: str) -> str:
    return session.replace("ses_", "msg_")


class V1:
    generation = 1

    def event(self, kind: str, **facts: Any) -> Json:
        return {"directory": DIRECTORY, "project": "global", "payload": {"id": _ID, "type": kind, "properties": facts}}

    def about(self, session: str, parent: str | None = None) -> Json:
        return {"id": session, "parentID": parent, "title": f"Task {session}", "agent": "build", "directory": DIRECTORY}

    def message(self, session: str, **more: Any) -> Json:
        return {"id": _step(session), "role": "assistant", "sessionID": session, "time": {"created": 1}} | more

    def start(self, session: str, parent: str | None = None) -> list[Json]:
        return [
            self.event("session.created", sessionID=session, info=self.about(session, parent)),
            self.event("session.status", sessionID=session, status={"type": "busy"}),
            self.event("message.updated", sessionID=session, info=self.message(session)),
        ]

    def delta(self, session: str, text: str) -> Json:
        ids = {"messageID": _step(session), "partID": session.replace("ses_", "prt_")}
        return self.event("message.part.delta", sessionID=session, **ids, field="text", delta=text)

    def end(self, session: str) -> list[Json]:
        return [
            self.event("message.updated", sessionID=session, info=self.message(session, finish="stop", cost=0.01)),
            self.event("session.idle", sessionID=session),
        ]


class V2:
    generation = 2

    def event(self, kind: str, **facts: Any) -> Json:
        return {"id": _ID, "created": 1, "type": kind, "location": {"directory": DIRECTORY}, "data": facts}

    def about(self, session: str, parent: str | None = None) -> Json:
        location = {"directory": DIRECTORY}
        return {"id": session, "parentID": parent, "title": f"Task {session}", "agent": "build", "location": location}

    def message(self, session: str) -> Json:
        return {"id": _step(session), "type": "assistant", "time": {"created": 1}, "content": []}

    def start(self, session: str, parent: str | None = None) -> list[Json]:
        return [
            self.event("session.created", sessionID=session, **self.about(session, parent)),
            self.event("session.execution.started", sessionID=session),
            self.event("session.step.started", sessionID=session, assistantMessageID=_step(session)),
        ]

    def delta(self, session: str, text: str) -> Json:
        ids = {"sessionID": session, "assistantMessageID": _step(session)}
        return self.event("session.text.delta", **ids, ordinal=0, delta=text)

    def end(self, session: str) -> list[Json]:
        ids = {"sessionID": session, "assistantMessageID": _step(session)}
        return [
            self.event("session.step.ended", **ids, finish="stop", cost=0.01),
            self.event("session.execution.succeeded", sessionID=session),
        ]


Shape = V1 | V2
SHAPES = (V1(), V2())
