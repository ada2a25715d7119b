"""How a Gemini request is spelled on each wire: what a turn is, and where signatures and the thinking setting are."""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Raw, Struct
from msgspec.json import Decoder

from .rawjson import NULL, Fields, canonical, fields, find, items, put, raw
from .repeats import Turn

# How the user turns begin that OpenCode writes by itself.
_MEDIA = "Attached media from tool result:"
_NOTES = ("The previous response was interrupted.", "Your last response hit the output token limit")
_TRUE, _FALSE, _EMPTY = Raw(b"true"), Raw(b"false"), Raw(b'""')


class Wire(Protocol):
    history: str

    def turn(self, message: Raw) -> Turn: ...

    def user(self, text: str) -> Raw: ...

    def unsigned(self, message: Raw) -> tuple[Raw, int]:
        """The message without its thought signatures, and how many there were."""

    def without_thoughts(self, top: Fields) -> Fields | None:
        """None if there is nothing to turn off."""


def _user_turn(texts: Sequence[str]) -> Turn:
    if not texts or list(texts) == [_MEDIA]:
        return "media"
    return "note" if all(text.startswith(_NOTES) for text in texts) else "person"


class _Call(Struct, gc=False):
    name: str
    args: Raw = Raw(b"{}")


class _Part(Struct, rename="camel", gc=False):
    text: str | None = None
    function_call: _Call | None = None
    function_response: Raw = NULL


class _Content(Struct, gc=False):
    parts: list[_Part]
    role: str = "user"


class Native:
    """generateContent, on Google AI and Vertex AI."""

    history = "contents"
    _read = Decoder(_Content)
    _parts = Decoder(list[Fields])

    def turn(self, message: Raw) -> Turn:
        content = self._read.decode(message)
        if content.role == "model":
            calls = [(call.name, canonical(call.args)) for part in content.parts if (call := part.function_call)]
            return tuple(calls) or "answer"
        texts = [part.text for part in content.parts if part.text is not None]
        if not texts and any(part.function_response != NULL for part in content.parts):
            return "result"
        return _user_turn(texts)

    def user(self, text: str) -> Raw:
        return raw({"role": "user", "parts": [{"text": text}]})

    def unsigned(self, message: Raw) -> tuple[Raw, int]:
        content = fields(message)
        kept, count = [], 0
        for part in self._parts.decode(content["parts"]):
            if part.pop("thoughtSignature", NULL) != NULL:
                count += 1
                # Gemini refuses an empty part that carries no signature.
                if part.get("text", _EMPTY) == _EMPTY and part.keys() <= {"text", "thought"}:
                    continue
                if part.get("text") == _EMPTY:
                    return message, 0
            kept.append(part)
        return (raw({**content, "parts": kept}), count) if count and kept else (message, 0)

    def without_thoughts(self, top: Fields) -> Fields | None:
        path = ("generationConfig", "thinkingConfig", "includeThoughts")
        return None if find(top, *path) == _FALSE else put(top, _FALSE, *path)


class _Function(Struct, gc=False):
    name: str
    arguments: str = ""


class _ToolCall(Struct, gc=False):
    function: _Function


class _Message(Struct, gc=False):
    role: str
    content: Raw = NULL
    tool_calls: list[_ToolCall] | None = None


class Chat:
    """OpenAI's chat completions, as Google, other gateways and OpenRouter serve them."""

    history = "messages"
    _read = Decoder(_Message)
    _content = Decoder(str | list[_Part])

    def turn(self, message: Raw) -> Turn:
        read = self._read.decode(message)
        if read.role == "assistant":
            calls = [(call.function.name, _arguments(call.function.arguments)) for call in read.tool_calls or ()]
            return tuple(calls) or "answer"
        if read.role == "tool":
            return "result"
        if read.role != "user":
            return "note"
        content = self._content.decode(read.content)
        return _user_turn([content] if isinstance(content, str) else [part.text for part in content if part.text])

    def user(self, text: str) -> Raw:
        return raw({"role": "user", "content": text})

    def unsigned(self, message: Raw) -> tuple[Raw, int]:
        top = fields(message)
        calls = [fields(call) for call in items(top.get("tool_calls", NULL))]
        count = sum(_drop(call, "extra_content", "google", "thought_signature") for call in calls)
        if count:
            top["tool_calls"] = raw(calls)
        count += _drop(top, "extra_content", "google", "thought_signature")

        details = [fields(detail) for detail in items(top.get("reasoning_details", NULL))]
        readable = [detail for detail in details if detail.get("type") != Raw(b'"reasoning.encrypted"')]
        if signed := len(details) - len(readable) + sum(_drop(detail, "signature") for detail in readable):
            top["reasoning_details"] = raw(readable)
            if not readable:
                del top["reasoning_details"]
        return (raw(top), count + signed) if count + signed else (message, 0)

    def without_thoughts(self, top: Fields) -> Fields | None:
        # Google's own setting, which is off unless asked for. OpenRouter's `reasoning.exclude` is not used: its
        # docs do not promise that the signatures still come back, and the next request fails without them.
        path = ("extra_body", "google", "thinking_config", "include_thoughts")
        return put(top, _FALSE, *path) if find(top, *path) == _TRUE else None


def _arguments(text: str) -> bytes:
    try:
        return canonical(text)
    except ValueError:  # a model can repeat broken arguments too
        return text.encode()


def _drop(parent: Fields, key: str, *deeper: str) -> bool:
    """Removes the value at the end of the keys, and the objects that this leaves empty."""
    if parent.get(key, NULL) == NULL:
        return False
    if deeper:
        inner = fields(parent[key])
        if not _drop(inner, *deeper):
            return False
        if inner:
            parent[key] = raw(inner)
            return True
    del parent[key]
    return True
