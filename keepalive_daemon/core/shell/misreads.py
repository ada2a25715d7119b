"""Places where the grammar reports no error, yet reads a command differently from bash."""

import re
from itertools import pairwise

from tree_sitter import Node

from .syntax import literal_pieces, text_of
from .tables import names

_SUBSTITUTION = re.compile(r"`|\$\(|\$\{[\s|]|[<>]\(")
_SUBSTITUTION_IN_QUOTES = re.compile(r"`|\$\(|\$\{[\s|]")
_VARIABLE = re.compile(r"\$(?:\w+|[-*@#?$!])")
_SEPARATOR = re.compile(r"[\s;&|]")
_QUOTES = str.maketrans("", "", "'\"\\")
_ON_ONE_LINE = names("""
    command declaration_command unset_command variable_assignment variable_assignments
    redirected_statement file_redirect herestring_redirect
""")


def misread(node: Node, source: str) -> bool:
    """Whether bash may run something in text that the grammar took for plain."""
    match node.type:
        case "word" | "regex" | "extglob_pattern":
            text = _without_escapes(text_of(node, source))
            return "\n" in text or bool(_SUBSTITUTION.search(text))
        case "string" | "heredoc_body":
            return any(_SUBSTITUTION_IN_QUOTES.search(_without_escapes(text)) for text in literal_pieces(node, source))
        case "simple_expansion":
            return not _VARIABLE.fullmatch(text_of(node, source).lstrip(" \t"))
        case "expansion":
            # Inside double quotes, the single quotes of ${name:-'...'} protect nothing.
            return any(c.type == "raw_string" and _SUBSTITUTION.search(text_of(c, source)) for c in node.children)
        case "command_substitution":
            return node.children[0].type != "$(" and source.count("`", node.start_byte, node.end_byte) != 2
        case "heredoc_redirect":
            return _has_other_bounds(node, source)
        case "comment":
            before = source[max(0, node.start_byte - 2) : node.start_byte]
            return before[-1:] not in " \t\n;&|(" or before.startswith("\\")
        case kind if kind in _ON_ONE_LINE:
            gaps = (source[left.end_byte : right.start_byte] for left, right in pairwise(node.children))
            # After an argument `==` or `=~`, the grammar may take the next commands for a pattern.
            patterns = (text_of(child, source) for child in node.children if child.type == "regex")
            return any("\n" in _without_escapes(gap) for gap in gaps) or any(map(_SEPARATOR.search, patterns))
        case _:
            return False


def _has_other_bounds(heredoc: Node, source: str) -> bool:
    """Bash ends a heredoc at the first line that is its delimiter and nothing else."""
    parts = {child.type: child for child in heredoc.children}
    start, end = parts.get("heredoc_start"), parts.get("heredoc_end")
    if not start or not end:
        return True
    delimiter = text_of(start, source).translate(_QUOTES)
    return (
        text_of(end, source).strip() != delimiter
        or source[end.end_byte : end.end_byte + 1] not in "\n)`"
        or source.find(f"\n{delimiter}\n", start.end_byte, end.start_byte) >= 0
        # A body that starts with a backslash is taken for more arguments.
        or ("heredoc_body" in parts and "\n\\" in source[start.end_byte : parts["heredoc_body"].start_byte])
    )


def _without_escapes(text: str) -> str:
    return text.replace("\\\\", "_").replace("\\\n", "").replace("\\`", "_").replace("\\$", "_").replace("\\(", "_")
