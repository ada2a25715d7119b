"""What each event of a provider's stream means: is it content, and could OpenCode still retry safely after it?"""

import re
from typing import Any

Json = dict[str, Any]
_PINGS = {"ping", "keepalive", "keep-alive", "keep_alive", "heartbeat"}
_JSON_MARKS = re.compile(r'\\.?|["{}]', re.DOTALL)


def is_ping(name: str) -> bool:
    return name.removeprefix("response.").lower() in _PINGS


class Answer:
    """One streamed answer, in the Gemini, OpenAI chat, OpenAI Responses or Anthropic format."""

    def __init__(self) -> None:
        # False from the first whole tool call (OpenCode may have started it), the end, or anything unknown.
        self.retryable = True
        self._call: object = None
        self._arguments = _Arguments()

    def read(self, event: Json) -> bool:
        """Whether this event is content."""
        kind = event.get("type") or ""
        if not event or is_ping(kind):
            return False
        if event.get("error"):
            return self.settle()
        if "choices" in event:
            return sum(map(self._chat, event["choices"] or ())) > 0
        if "candidates" in event or "usageMetadata" in event:
            return sum(map(self._gemini, event.get("candidates") or ())) > 0
        if kind.startswith("response."):
            return self._responses(kind.removeprefix("response."), event)
        if kind.startswith(("message_", "content_block_")):
            return self._anthropic(kind, event)
        return self.settle()

    def settle(self) -> bool:
        """Takes note of something after which a retry may do harm. It counts as content."""
        self.retryable = False
        return True

    def _gemini(self, candidate: Json) -> bool:
        parts = (candidate.get("content") or {}).get("parts") or ()
        if candidate.get("finishReason") or any(
            part.keys() - {"text", "thought", "thoughtSignature"} for part in parts
        ):
            return self.settle()
        return any(part.get("text") or part.get("thoughtSignature") for part in parts)

    def _chat(self, choice: Json) -> bool:
        delta = choice.get("delta") or {}
        if choice.get("finish_reason") or delta.get("function_call") or choice.get("message") or choice.get("text"):
            return self.settle()
        content = any(value for key, value in delta.items() if key not in ("role", "tool_calls"))
        for call in delta.get("tool_calls") or ():
            function = call.get("function") or {}
            content |= bool(function.get("name") or function.get("arguments"))
            self._begin(call.get("index", call.get("id")))
            self._argue(function.get("arguments") or "")
        return content

    def _responses(self, kind: str, event: Json) -> bool:
        if kind in ("created", "queued", "in_progress"):
            return False
        if kind in ("completed", "incomplete", "failed", "function_call_arguments.done"):
            return self.settle()
        if kind.startswith("output_item."):
            item = event["item"]["type"]
            if item == "function_call" and kind == "output_item.added":
                self._begin(event["item"].get("call_id"))
            elif item not in ("message", "reasoning"):
                self.settle()
        elif kind == "function_call_arguments.delta":
            self._argue(event["delta"])
        return bool(event.get("delta", True))

    def _anthropic(self, kind: str, event: Json) -> bool:
        if kind == "message_start":
            return bool(event["message"].get("content")) and self.settle()
        if kind == "content_block_delta":
            self._argue(event["delta"].get("partial_json") or "")
            return any(value for key, value in event["delta"].items() if key != "type")
        if kind == "content_block_start":
            block = event["content_block"]
            if block["type"] == "tool_use" and not block.get("input"):
                self._begin(event["index"])
            elif block["type"] not in ("text", "thinking", "redacted_thinking"):
                self.settle()
        elif kind != "content_block_stop" or self._call is not None:
            self.settle()
        return True

    def _begin(self, call: object) -> None:
        """A second call means that the first is whole."""
        if self._call not in (None, (call,)):
            self.settle()
        self._call = (call,)

    def _argue(self, piece: str) -> None:
        if self.retryable and self._arguments.closed_by(piece):
            self.settle()


class _Arguments:
    """Sees the end of a JSON object that arrives in pieces, without keeping them."""

    def __init__(self) -> None:
        self._depth = 0
        self._quoted = False
        self._escape = ""

    def closed_by(self, piece: str) -> bool:
        piece, self._escape = self._escape + piece, ""
        for mark in _JSON_MARKS.findall(piece):
            if mark == "\\":
                self._escape = mark
            elif mark == '"':
                self._quoted = not self._quoted
            elif mark in "{}" and not self._quoted:
                self._depth += 1 if mark == "{" else -1
                if self._depth <= 0:
                    return True
        return False
