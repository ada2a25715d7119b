"""What a Gemini 3 model refuses in a native generateContent request, checked offline.

Where models or endpoints differ, the strictest one wins. Only the camelCase spelling that OpenCode
sends is understood. The source of each rule is in docs/gemini.md.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]

PAYLOADS = {
    "text",
    "inlineData",
    "fileData",
    "functionCall",
    "functionResponse",
    "executableCode",
    "codeExecutionResult",
    "toolCall",
    "toolResponse",
    "audioTranscription",
}
ANNOTATIONS = {"thought", "thoughtSignature", "videoMetadata", "mediaResolution", "partMetadata"}
THINKING = {"includeThoughts", "thinkingLevel", "thinkingBudget"}
# Either alphabet, padded or not. Both of Google's dummy signatures have this form.
BASE64 = re.compile(r"([\w+/-]{4})*([\w+/-]{2}(==)?|[\w+/-]{3}=?)?", re.ASCII)


def violations(body: dict[str, Any]) -> list[str]:
    """One line for each broken rule; an empty list if no known rule is broken."""
    contents = body.get("contents")
    if not isinstance(contents, list) or not contents:
        return ["contents: missing or empty"]
    found = [f"contents[{i}]: {problem}" for i, content in enumerate(contents) for problem in _shape(content)]
    # The order of contents can be judged only once each of them is well formed.
    return (found or [f"contents[{i}]: {problem}" for i, problem in _order(contents)]) + list(_thinking(body))


def _shape(content: Any) -> Iterator[str]:
    if not isinstance(content, dict) or not isinstance(content.get("parts"), list) or not content["parts"]:
        yield "has no parts"
        return
    role = content.get("role")
    if role not in ("user", "model"):
        yield f"role {role!r} is neither user nor model"
    yield from (f"unknown field {name}" for name in sorted(content.keys() - {"role", "parts"}))
    for i, part in enumerate(content["parts"]):
        yield from (f"part {i} {problem}" for problem in _part(part, role))


def _part(part: Any, role: Any) -> Iterator[str]:
    if not isinstance(part, dict) or sum(part.get(name) is not None for name in PAYLOADS) != 1:
        yield "must hold exactly one kind of data"
        return
    yield from (f"has unknown field {name}" for name in sorted(part.keys() - PAYLOADS - ANNOTATIONS))
    signature = part.get("thoughtSignature")
    if signature is not None and not (isinstance(signature, str) and BASE64.fullmatch(signature)):
        yield "has a thoughtSignature that is not base64"
    if part.get("text") == "" and not signature:
        yield "is empty text"
    for kind, owner, field in (("functionCall", "model", "args"), ("functionResponse", "user", "response")):
        if kind not in part:
            continue
        if role != owner:
            yield f"is a {kind} outside a {owner} content"
        if not isinstance(part[kind], dict) or not part[kind].get("name"):
            yield f"is a {kind} without a name"
        elif not isinstance(part[kind].get(field, {} if field == "args" else None), dict):
            yield f"needs an object as {kind}.{field}"


def _order(contents: list[Json]) -> Iterator[tuple[int, str]]:
    calls = [[part for part in content["parts"] if "functionCall" in part] for content in contents]
    answers = [[part for part in content["parts"] if "functionResponse" in part] for content in contents]
    spoken = [i for i, c in enumerate(contents) if c["role"] == "user" and len(c["parts"]) > len(answers[i])]
    turn_start, last = max(spoken, default=-1), len(contents) - 1
    for i in range(len(contents)):
        if calls[i]:
            if i == 0 or contents[i - 1]["role"] != "user":
                yield i, "functionCall does not directly follow a user content"
            if i > turn_start and not calls[i][0].get("thoughtSignature"):
                yield i, "first functionCall of a step in the current turn has no thoughtSignature"
            replies = answers[i + 1] if i < last else []
            if len(replies) != len(calls[i]):
                yield i, f"{len(calls[i])} functionCall parts but {len(replies)} functionResponse parts next"
            elif _names(calls[i], "functionCall") != _names(replies, "functionResponse"):
                yield i, "the functionResponse parts that follow have other names or ids"
        if answers[i] and (i == 0 or not calls[i - 1]):
            yield i, "functionResponse does not directly follow a functionCall content"
        if answers[i] and i in spoken:
            yield i, "functionResponse shares its content with another kind of part"
    if contents[last]["role"] == "model":
        yield last, "the request ends on a model content"


def _names(parts: list[Json], kind: str) -> Counter[str]:
    return Counter(repr((part[kind]["name"], part[kind].get("id"))) for part in parts)


def _thinking(body: Json) -> Iterator[str]:
    generation = body.get("generationConfig") or {}
    thinking = generation.get("thinkingConfig") or {} if isinstance(generation, dict) else None
    if not isinstance(thinking, dict):
        yield "generationConfig: it and its thinkingConfig must be objects"
        return
    for name in sorted((body.keys() & (THINKING | {"thinkingConfig"})) | (generation.keys() & THINKING)):
        yield f"{name}: misplaced; thinking settings live in generationConfig.thinkingConfig"
    yield from (f"thinkingConfig: unknown field {name}" for name in sorted(thinking.keys() - THINKING))
    if thinking.get("thinkingLevel") is not None and thinking.get("thinkingBudget") is not None:
        yield "thinkingConfig: thinkingLevel and thinkingBudget are both set"
