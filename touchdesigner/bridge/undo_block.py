"""One entry on the undo stack that Belay shares with the user. TouchDesigner ends it with the request."""

from __future__ import annotations

import uuid
from contextlib import suppress
from typing import ClassVar

import td

from .fields import describe, differing, write
from .nodes import at
from .recorder import Change

# What TouchDesigner's undo is not known to record when a script changes it.
UNRECORDED = ("text", "rows", "custom")


class UndoBlock:
    _open: ClassVar[UndoBlock | None] = None

    def __init__(self, title: str) -> None:
        self.name = f"Belay: {title} ({uuid.uuid4().hex[:8]})"

    def __enter__(self) -> UndoBlock:
        self._stack_before = list(td.ui.undo.undoStack)
        td.ui.undo.startBlock(self.name)
        UndoBlock._open = self
        return self

    def __exit__(self, *_: object) -> None:
        UndoBlock._open = None
        # Some edits end the block by themselves, and ending it again raises.
        with suppress(Exception):
            td.ui.undo.endBlock()

    @classmethod
    def reopen(cls) -> None:
        """Creating an annotation ends the block. Later edits need a new one, or Ctrl-Z would miss them."""
        if cls._open is not None:
            with suppress(Exception):
                td.ui.undo.endBlock()
            td.ui.undo.startBlock(cls._open.name)

    def complete(self, changes: list[Change]) -> None:
        """Makes the user's Ctrl-Z take back all of these, whatever TouchDesigner has recorded."""
        if any(_unrecorded(change) for change in changes):
            with suppress(Exception):
                td.ui.undo.addCallback(_replay, changes)

    def undo_if_ours(self) -> bool:
        """An empty block is dropped, and a block can be relabelled or split. `undo` might then hit the user's work."""
        stack = list(td.ui.undo.undoStack)
        if stack[:1] != [self.name] or stack[1:] != self._stack_before[: len(stack) - 1]:
            return False
        try:
            td.ui.undo.undo()
        except Exception:
            return False
        return True


def _unrecorded(change: Change) -> list[str]:
    if change["after"] is None:
        return []
    return [field for field in differing(change["before"] or {}, change["after"]) if field.startswith(UNRECORDED)]


def _replay(is_undo: bool, changes: list[Change]) -> None:
    for change in changes:
        wanted, other = (change["before"], change["after"]) if is_undo else (change["after"], change["before"])
        if wanted is None:
            continue
        # Whether a rename has been taken back yet is not documented.
        for node in [node for path in (wanted["path"], (other or wanted)["path"]) if (node := at(path))][:1]:
            for field in _unrecorded(change):
                if describe(node).get(field) != wanted.get(field):
                    write(node, field, wanted.get(field))
