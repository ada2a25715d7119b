"""The parser, and the words that its nodes stand for."""

import re
from collections.abc import Iterable

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from .limits import Effort, TooComplex
from .verdict import UNKNOWN

_BASH = Language(tree_sitter_bash.language())
_CHUNK = 256
_STEPS_PER_REPORT = 100
_ESCAPE = re.compile(r"\\\n|\\(.)")
_ESCAPE_IN_QUOTES = re.compile(r'\\\n|\\([$`"\\])')
_BRACE_LIST = re.compile(r"\{[^{}]*(?:,|\.\.)")


def parse(text: str, effort: Effort) -> Node:
    # Bash's syntax is all ASCII. With one byte for each character, a node's offsets index `text` itself.
    source = text.encode("ascii", "replace")

    def read(offset: int, _point: object) -> bytes:
        effort.reads -= _CHUNK
        return b"" if effort.spent else source[offset : offset + _CHUNK]

    def should_stop(_offset: int, _has_error: bool) -> bool:
        effort.steps -= _STEPS_PER_REPORT
        return effort.spent

    effort.steps -= _STEPS_PER_REPORT
    try:
        # Before tree-sitter 0.27, a progress callback crashes the interpreter.
        tree = Parser(_BASH).parse(read, progress_callback=should_stop)
    except ValueError:
        raise TooComplex from None
    effort.check()
    return tree.root_node


def text_of(node: Node, source: str) -> str:
    return source[node.start_byte : node.end_byte]


def words_of(nodes: Iterable[Node], source: str) -> list[str]:
    """The arguments that a program would get."""
    words: list[list[str]] = []
    end = -1
    for node in nodes:
        # The grammar splits a word at a line continuation, and in a few other places. Bash does not.
        if not words or source[end : node.start_byte].replace("\\\n", ""):
            words.append([])
        words[-1].append(_value(node, source))
        end = node.end_byte
    return ["".join(parts) for parts in words]


def _value(node: Node, source: str) -> str:
    match node.type:
        case "command_name":
            return "".join(_value(child, source) for child in node.children)
        case "concatenation":
            value = "".join(_value(child, source) for child in node.children)
            if any(text_of(child, source) == "{" for child in node.children) and _BRACE_LIST.search(value[:1000]):
                return value.partition("{")[0] + UNKNOWN
            return value
        case "word" | "number" | "==" | "=~":
            return _unescape(_ESCAPE, text_of(node, source))
        case "raw_string":
            return text_of(node, source)[1:-1]
        case "string":
            pieces = literal_pieces(node, source)
            return _unescape(_ESCAPE_IN_QUOTES, UNKNOWN.join(pieces)[1:-1])
        case _:
            return UNKNOWN


def _unescape(escape: re.Pattern[str], text: str) -> str:
    return "".join(filter(None, escape.split(text)))


def literal_pieces(node: Node, source: str) -> list[str]:
    """The text of a string or a heredoc, around its expansions."""
    pieces = []
    start = node.start_byte
    for child in node.named_children:
        if child.type not in ("string_content", "heredoc_content"):
            pieces.append(source[start : child.start_byte])
            start = child.end_byte
    return [*pieces, source[start : node.end_byte]]
