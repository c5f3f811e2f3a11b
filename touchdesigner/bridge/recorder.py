"""Remembers operators as they were, and says how they differ now."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NotRequired, TypedDict

import td

from . import extras
from .fields import Fields, describe
from .nodes import at


class Change(TypedDict):
    """One operator before and after. None means absent."""

    before: Fields | None
    after: Fields | None
    # The faults in it and its dependents that existed before the change.
    known: list[str]
    # Brings back one that was deleted. What was inside a COMP comes back with it.
    snapshot: str | None
    # It changed while a script ran, so the user may have changed it.
    scripted: bool
    # Set by Belay on one that it made and that a person changed between two batches.
    adopted: NotRequired[bool]
    # Only those that changed. For a deleted operator, all of them as they were.
    extras: NotRequired[extras.ExtrasChange]


@dataclass
class Watched:
    node: td.OP
    before: Fields | None
    known: list[str]
    snapshot: str | None = None
    scripted: bool = False
    extras_before: extras.Extras = field(init=False)

    def __post_init__(self) -> None:
        self.extras_before = {} if self.before is None else extras.read(self.node)

    def change(self) -> Change:
        change: Change = {
            "before": self.before,
            "after": describe(self.node) if self.node.valid else None,
            "known": self.known,
            "snapshot": self.snapshot,
            "scripted": self.scripted,
        }
        if self.before is None:
            return change
        if not self.node.valid:
            change["extras"] = {"before": self.extras_before, "after": {}}
        elif changed := extras.compare(self.extras_before, extras.read(self.node)):
            change["extras"] = changed
        return change


class Recorder:
    def __init__(self) -> None:
        self.watched: dict[int, Watched] = {}

    def changes(self) -> list[Change]:
        self._follow_undo()
        changes = [each.change() for each in self.watched.values()]
        # An operator that was deleted and then brought back as it was has not changed.
        gone = {each["before"]["path"]: each["before"] for each in changes if each["before"] and not each["after"]}
        made = {each["after"]["path"]: each["after"] for each in changes if each["after"] and not each["before"]}
        back = {path for path in gone if gone[path] == made.get(path)}
        return [
            each
            for each in changes
            if (each["before"] != each["after"] or "extras" in each)
            and ((each["before"] and each["after"]) or path_of(each) not in back)
        ]

    def _follow_undo(self) -> None:
        """TouchDesigner's undo brings an operator back under a new id."""
        self.watched = {each.node.id if each.node.valid else old: each for old, each in self.watched.items()}
        for old_id, watched in list(self.watched.items()):
            if watched.node.valid or watched.before is None:
                continue
            again = at(watched.before["path"])
            if again is not None and again.id not in self.watched and again.OPType == watched.before["type"]:
                watched.node = again
                self.watched[again.id] = self.watched.pop(old_id)


def path_of(change: Change) -> str:
    return str((change["after"] or change["before"] or {})["path"])
