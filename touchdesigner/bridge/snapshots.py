"""A whole copy of an operator as text, to bring it back after it was deleted. Only a COMP can be saved, so it is
wrapped in one."""

from __future__ import annotations

import base64
from collections.abc import Iterator
from contextlib import contextmanager

import td

from .nodes import HOME, children, find

MAX_BYTES = 16 * 1024 * 1024


@contextmanager
def scratch_comp() -> Iterator[td.OP]:
    """A temporary COMP in which nothing cooks, so that no device in it is opened."""
    comp = find(HOME).create("baseCOMP", "scratch")
    try:
        comp.allowCooking = False
        yield comp
    finally:
        comp.destroy()


def take(node: td.OP) -> str | None:
    """None for one that is too large."""
    with scratch_comp() as wrapper:
        copy = wrapper.copy(node, includeDocked=False)
        copy.nodeX, copy.nodeY = node.nodeX, node.nodeY
        data = wrapper.saveByteArray()
    return base64.b64encode(data).decode() if len(data) <= MAX_BYTES else None


@contextmanager
def loaded(snapshot: str) -> Iterator[td.OP]:
    """The saved operator, in a temporary COMP in which nothing cooks."""
    with scratch_comp() as holder:
        yield children(holder.loadByteArray(bytearray(base64.b64decode(snapshot))))[0]


def bring_back(snapshot: str, parent: td.OP, name: str) -> td.OP:
    with loaded(snapshot) as saved:
        node = parent.copy(saved, name=name, includeDocked=False)
        node.nodeX, node.nodeY = saved.nodeX, saved.nodeY
    if node.name != name:
        node.name = name
    return node
