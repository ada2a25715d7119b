"""Walks a syntax tree, and finds every command in it and every construct that may take any time."""

import re

from tree_sitter import Node

from .misreads import misread
from .syntax import text_of, words_of
from .tables import LONG_SYNTAX, SLEEP_IN_CODE
from .verdict import Command, Findings, long, quick

_MISREAD = long("has quoting or a substitution that the parser cannot follow", mutates=True)
_LARGE_RANGE = re.compile(r"\d{5}")
_SOCKET = re.compile("/dev/(?:tcp|udp)/")


def walk(root: Node, source: str) -> Findings:
    if root.has_error:
        yield long("does not parse", mutates=True, sleeps=bool(SLEEP_IN_CODE.search(source)))
    redirects: dict[int, list[Node]] = {}  # by the id of the command that they follow
    stack = [root]
    while stack:
        node = stack.pop()
        children = node.children
        match node.type:
            case "command":
                yield _command(node, redirects.pop(node.id, []), source)
            case "redirected_statement":
                redirects.setdefault(_last_command(node).id, []).extend(_redirects(node))
            case "heredoc_redirect":
                if any(c.type == "heredoc_start" and set(text_of(c, source)) & set("'\"\\") for c in children):
                    children = [child for child in children if child.type != "heredoc_body"]
            case "test_command" | "declaration_command" | "unset_command":
                yield quick(children[0].type)
            case "file_redirect" if _SOCKET.search(source, node.start_byte, min(node.end_byte, node.start_byte + 40)):
                yield long("opens a network connection")
            case "brace_expression" if _LARGE_RANGE.search(text_of(node, source)):
                yield long("counts through a large range")
            case "binary_expression":
                children = [child for child in children if child.type != "&"]  # a bitwise and
            case kind if kind in LONG_SYNTAX:
                yield long(LONG_SYNTAX[kind])
        if misread(node, source):
            yield _MISREAD
        stack += reversed(children)


def _command(node: Node, redirects: list[Node], source: str) -> Command:
    nodes = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
    heredoc = ""
    # In `tail >log -f`, the grammar gives `-f` to the redirection.
    for redirect in redirects:
        closes = any(child.type in (">&-", "<&-") for child in redirect.children)
        nodes += redirect.children_by_field_name("destination")[0 if closes else 1 :]
        nodes += redirect.children_by_field_name("argument")
        heredoc += "".join(text_of(child, source) for child in redirect.children if child.type == "heredoc_body")
    return Command(words_of(sorted(nodes, key=lambda word: word.start_byte), source), heredoc)


def _redirects(statement: Node) -> list[Node]:
    outer = statement.children_by_field_name("redirect")
    return outer + [inner for redirect in outer for inner in redirect.children_by_field_name("redirect")]


def _last_command(statement: Node) -> Node:
    node = statement
    while node.named_child_count:
        if node.type == "redirected_statement":
            node = node.named_children[0]
        elif node.type in ("list", "pipeline", "negated_command"):
            node = node.named_children[-1]
        else:
            break
    return node
