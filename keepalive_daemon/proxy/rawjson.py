"""Edits to a JSON body that open only the objects on the way. Every other value keeps its bytes."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import msgspec
from msgspec import Raw

Fields = dict[str, Raw]
# What reading a body of an unexpected shape raises. msgspec's errors are ValueErrors.
NOT_UNDERSTOOD = (ValueError, LookupError, RecursionError)
NULL = Raw(b"null")

# JavaScript writes half a surrogate pair as an escape, which msgspec refuses. A text that reads the same after
# decoding and encoding stands in for the `\u` until the body is written again.
_MASK = rb"\t0a9f61c2e7d4"
_SURROGATE = re.compile(rb"\\u(?=[dD][89a-fA-F])")

_fields = msgspec.json.Decoder(Fields | None)
_items = msgspec.json.Decoder(list[Raw] | None)
_exact = msgspec.json.Decoder(float_hook=Raw)


def fields(value: Raw | bytes) -> Fields:
    return _fields.decode(value) or {}


def items(value: Raw) -> list[Raw]:
    return _items.decode(value) or []


def raw(value: object) -> Raw:
    return Raw(msgspec.json.encode(value))


def canonical(value: Raw | str) -> bytes:
    """The same bytes for values that differ only in spacing and key order."""
    return msgspec.json.encode(_exact.decode(value), order="sorted")


def find(parent: Fields, *path: str) -> Raw:
    """The value at the end of these keys, or null."""
    for key in path[:-1]:
        parent = fields(parent.get(key, NULL))
    return parent.get(path[-1], NULL)


def put(parent: Fields, value: Raw, key: str, *deeper: str) -> Fields:
    """A copy with this value at the end of the keys."""
    return parent | {key: raw(put(fields(parent.get(key, NULL)), value, *deeper)) if deeper else value}


@dataclass(frozen=True)
class Document:
    top: Fields
    masked: bool = False

    @cached_property
    def history(self) -> list[Raw]:
        """The conversation's turns, under any provider's name for them. They are most of a body: split them once."""
        return items(self.top.get("contents") or self.top.get("messages") or self.top.get("input") or NULL)

    def dump(self, top: Mapping[str, Raw | list[Raw]]) -> bytes:
        body = msgspec.json.encode(top)
        return body.replace(_MASK, rb"\u") if self.masked else body


def parse(body: bytes) -> Document | None:
    """None unless the body is a JSON object."""
    try:
        try:
            return Document(fields(body))
        except msgspec.DecodeError:
            if _MASK in body:
                return None
            return Document(fields(_SURROGATE.sub(re.escape(_MASK), body)), masked=True)
    except NOT_UNDERSTOOD:
        return None
