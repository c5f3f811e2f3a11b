"""What Belay asks about the changes that it has stored."""

from __future__ import annotations

import hashlib
import json
from typing import Any

import td

from . import ledger
from .batch import tampering
from .cooking import cook
from .editor import Editor, is_protected
from .faults import Fault, dependents, faults_around
from .fields import Fields, describe
from .nodes import at, tree
from .pars import VISIBLE_TAB
from .recorder import Change, path_of
from .revert import revert
from .undo_block import UndoBlock

MAX_TABS = 64


def undo(changes: list[Change], id: str | None = None) -> dict[str, Any]:
    """Asked again under the same `id`, it gives its first answer, without which the undo can't be taken back."""
    return _undo(changes) if id is None else ledger.remembered(id, lambda: _undo(changes))


def _undo(changes: list[Change]) -> dict[str, Any]:
    editor = Editor(protect=[])
    with UndoBlock("undo") as block:
        conflicts = revert(editor, changes, bystanders=tree(td.root)[1:])
        editor.cook()
        made = editor.whole.changes()
        block.complete(made)
    return {"changes": made, "conflicts": conflicts}


def regressions(changes: list[Change], protect: list[str], rollback: bool) -> list[Fault]:
    """The faults around these changes that weren't there before them."""
    found: list[Fault] = []
    for change in changes:
        node = at(path_of(change))
        if is_protected(path_of(change), protect) and (None if node is None else describe(node)) != change["before"]:
            found.append(tampering(change))
        if node is not None and change["after"] is not None and rollback:
            cook(node, *dependents(node))
            found += [fault for key, fault in faults_around(node).items() if key not in change["known"]]
    return list({(fault["path"], fault["message"]): fault for fault in found}.values())


def fingerprints(paths: list[str], earlier: list[str]) -> list[str]:
    return [_fingerprint(at(path), was) for path, was in zip(paths, earlier, strict=True)]


def _fingerprint(node: td.OP | None, earlier: str) -> str:
    """Format 1 counted the open parameter tab. Its fingerprint still holds if the tab is all that differs."""
    if node is None:
        return _hash(None)
    fields = describe(node)
    if earlier and earlier != _hash(fields):
        for tab in range(MAX_TABS):
            if earlier == _hash(fields | {f"par {VISIBLE_TAB}": {"mode": "CONSTANT", "value": tab}}):
                return earlier
    return _hash(fields)


def _hash(fields: Fields | None) -> str:
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()[:16]
