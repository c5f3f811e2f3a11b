"""Finding operators and their neighbours."""

from __future__ import annotations

import difflib
from collections.abc import Iterable

import td

HOME = "/belay"
# The bridge, and TouchDesigner's own interface.
OFF_LIMITS = (HOME, "/ui", "/sys")
# Its address holds the token with which a user approves calls.
CHAT_PANEL = "/sys/belay_chat"
ANNOTATION = "annotateCOMP"


class Refusal(Exception):
    """A call can't be done as asked. The message tells the model what to do instead."""


def is_under(path: str, top: str) -> bool:
    return path == top or path.startswith(top.rstrip("/") + "/")


def folder_of(path: str) -> str:
    return path.rpartition("/")[0] or "/"


def name_of(path: str) -> str:
    return path.rpartition("/")[2]


def joined(folder: str, name: str) -> str:
    return f"{folder.rstrip('/')}/{name}"


def at(path: str) -> td.OP | None:
    """The operator at exactly this path. `op` alone would take a pattern too, and would miss an annotation."""
    node: td.OP | None = td.op(path, includeUtility=True)
    return node if node is not None and node.path == path else None


def find(path: str, family: str | None = None) -> td.OP:
    if is_under(path, CHAT_PANEL):
        raise Refusal(f"{path} is the user's chat panel, which tools can't read.")
    node = at(path)
    if node is None:
        parent = at(folder_of(path))
        siblings = [] if parent is None else [child.path for child in children(parent)]
        raise Refusal(f"There is no operator {path}.{suggest(path, siblings)}")
    if family is not None and node.family != family:
        raise Refusal(f"{path} is a {node.OPType}, and this needs a {family}.")
    return node


def suggest(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word, list(known), n=5)
    return f" Did you mean: {', '.join(close)}?" if close else ""


def children(node: td.OP) -> list[td.OP]:
    """With annotations, but without the operators that draw one."""
    if node.family != "COMP" or node.OPType == ANNOTATION:
        return []
    return node.findChildren(maxDepth=1, includeUtility=True)


def tree(top: td.OP, depth: int | None = None) -> list[td.OP]:
    """An operator and what is inside it, parents first."""
    if depth == 0:
        return [top]
    inside = [child for child in children(top) if child.path not in (*OFF_LIMITS, CHAT_PANEL)]
    if top.path != "/":
        inside.sort(key=lambda node: node.name)
    return [top, *(node for child in inside for node in tree(child, None if depth is None else depth - 1))]


def sources(node: td.OP) -> list[td.OP]:
    return [other.owner for connector in node.inputConnectors for other in connector.connections]


def consumers(node: td.OP) -> list[td.OP]:
    return [other.owner for connector in node.outputConnectors for other in connector.connections]
