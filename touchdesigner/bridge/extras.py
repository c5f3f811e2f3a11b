"""An operator's position, size, viewer flag and sequence lengths.

Belay reverts its own changes to these. They are kept apart from the fields because a user who drags a tile or opens a
viewer has not edited the operator, and that must neither block an undo nor count as drift.
"""

from __future__ import annotations

import re
from typing import Any, TypedDict

import td

from . import pars
from .nodes import Refusal

Extras = dict[str, Any]

TILE = {"nodeX", "nodeY", "nodeWidth", "nodeHeight"}
ATTRIBUTES = (*sorted(TILE), "viewer")


class ExtrasChange(TypedDict):
    before: Extras
    after: Extras


def read(node: td.OP) -> Extras:
    lengths = {f"blocks {name}": sequence.numBlocks for name, sequence in _sequences(node).items()}
    return {name: getattr(node, name) for name in ATTRIBUTES} | lengths


def compare(before: Extras, after: Extras) -> ExtrasChange | None:
    names = [name for name in before if name in after and before[name] != after[name]]
    if not names:
        return None
    return {"before": {name: before[name] for name in names}, "after": {name: after[name] for name in names}}


def write(node: td.OP, name: str, value: Any) -> None:
    if name in ATTRIBUTES:
        setattr(node, name, value)
        return
    sequence = name.removeprefix("blocks ")
    for par in node.pars():
        block = re.match(rf"{sequence}(\d+)", par.name)
        if block and int(block[1]) >= value and pars.state_of(par):
            raise Refusal(f"changed since: par {par.name}")
    _sequences(node)[sequence].numBlocks = value


def _sequences(node: td.OP) -> dict[str, td.Sequence]:
    return {par.sequence.name: par.sequence for par in node.pars() if par.sequence is not None}
