"""Reverts recorded changes. What the user has changed since is left, and reported as a conflict."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import td

from . import extras, snapshots
from .editor import Editor
from .fields import Fields, describe, differing, write
from .nodes import Refusal, at, consumers, find, folder_of, name_of, sources, tree
from .pars import named_by
from .recorder import Change, path_of


def revert(editor: Editor, changes: list[Change], bystanders: Sequence[td.OP] = ()) -> list[dict[str, str]]:
    """Gives the conflicts. `bystanders` are the operators in which a person may have named one of ours since."""
    reversal = Reversal(editor, bystanders)
    reversal.run(changes)
    return [{"path": path, "reason": reason} for path, reason in reversal.conflicts.items()]


class Reversal:
    def __init__(self, editor: Editor, bystanders: Sequence[td.OP]) -> None:
        self.editor = editor
        self.bystanders = bystanders
        self.conflicts: dict[str, str] = {}
        self.made: dict[int, tuple[td.OP, bool]] = {}
        self.renames: list[tuple[td.OP, str]] = []
        self.writes: list[tuple[td.OP, Fields]] = []
        self.extra_writes: list[tuple[td.OP, extras.Extras]] = []

    def run(self, changes: list[Change]) -> None:
        # All is planned before anything moves: deleting or renaming one operator changes the fields of others.
        for change in changes:
            if change["after"] is not None:
                self._plan(change, change["after"])
        for node in self._removable():
            if node.valid:
                with self._trying(node.path):
                    self.editor.remove(node)
        self._rename()
        self._bring_back([change for change in changes if change["after"] is None])
        for node, wanted in self.writes:
            if node.valid:
                with self._trying(node.path):
                    self._write(node, wanted)
        # Last, since a sequence may shrink only once its added blocks are empty.
        for node, wanted in self.extra_writes:
            for name, value in wanted.items():
                if node.valid and extras.read(node).get(name, value) != value:
                    with self._trying(node.path):
                        self.editor.touch(node)
                        extras.write(node, name, value)

    @contextmanager
    def _trying(self, path: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.conflicts[path] = str(error)

    def _plan(self, change: Change, after: Fields) -> None:
        before, node = change["before"], at(after["path"])
        if node is None or node.OPType != after["type"]:
            if before is not None:
                self.conflicts[after["path"]] = "it was deleted, renamed or replaced since"
            return
        now = describe(node)
        if before is None:
            self.made[node.id] = (node, now == after and not change.get("adopted"))
            return
        if name_of(before["path"]) != node.name:
            self.renames.append((node, name_of(before["path"])))
        ours = [field for field in differing(before, after) if now.get(field) != before.get(field)]
        theirs = [field for field in ours if any(now.get(each) != after.get(each) for each in _tied(field, after))]
        if theirs:
            self.conflicts[node.path] = f"changed since: {', '.join(theirs)}"
        self.writes.append((node, {field: before.get(field) for field in ours if field not in theirs}))
        if "extras" in change:
            self._plan_extras(node, change["extras"])

    def _plan_extras(self, node: td.OP, change: extras.ExtrasChange) -> None:
        """A tile that the user has moved or resized since stays as it is, which is no conflict."""
        now = extras.read(node)
        untouched = {name for name, value in change["after"].items() if now.get(name) == value}
        if not untouched >= change["after"].keys() & extras.TILE:
            untouched -= extras.TILE
        self.extra_writes.append((node, {name: change["before"][name] for name in untouched}))

    def _removable(self) -> list[td.OP]:
        """An operator of ours stays once a person has built on it, and so does all that it needs."""
        rewired = {node.id for node, wanted in self.writes if "inputs" in wanted}
        kept: list[tuple[td.OP, str]] = []
        for node, is_as_left in self.made.values():
            users = [each for each in consumers(node) if each.id not in rewired] + tree(node, depth=1)[1:] + node.docked
            if not is_as_left:
                kept.append((node, "it was changed since"))
            elif other := next((each.path for each in users if each.id not in self.made), None):
                kept.append((node, f"{other} needs it"))
        for bystander in [each for each in self.bystanders if each.id not in self.made]:
            kept += [(node, f"{bystander.path} names it") for node in self._named_in(bystander)]
        while kept:
            node, reason = kept.pop(0)
            if self.made.pop(node.id, None) is not None:
                self.conflicts[node.path] = reason
                docks = node.docked if node.dock is None else [node.dock]
                needed = [node.parent(), *tree(node, depth=1)[1:], *sources(node), *docks, *self._named_in(node)]
                kept += [(each, f"it belongs with {node.path}") for each in needed]
        return sorted((node for node, _ in self.made.values()), key=lambda node: node.path)

    def _named_in(self, node: td.OP) -> list[td.OP]:
        """The operators that its parameters name, leaving out the parameters that are about to be reverted."""
        going = {field for each, wanted in self.writes if each.id == node.id for field in wanted}
        return [other for par in node.pars() if f"par {par.name}" not in going for other in named_by(par)]

    def _rename(self) -> None:
        """Goes through temporary names, as two operators may have swapped theirs."""
        leaving = {node.id for node, _ in self.renames}
        moved: list[tuple[td.OP, str]] = []
        for node, name in self.renames:
            with self._trying(node.path):
                if any(other.name == name and other.id not in leaving for other in node.parent().children):
                    raise Refusal(f"another operator is called {name} now")
                self.editor.touch(*tree(node), *consumers(node), *node.docked)
                node.name = f"belay_renaming_{node.id}"
                moved.append((node, name))
        for node, name in moved:
            with self._trying(node.path):
                node.name = name

    def _bring_back(self, deleted: list[Change]) -> None:
        returned: dict[str, td.OP] = {}
        for change in sorted(deleted, key=path_of):
            path, before = path_of(change), change["before"] or {}
            with self._trying(path):
                node = at(path)
                if node is not None and path not in returned:
                    if describe(node) == before:
                        continue
                    raise Refusal("another operator has its name now")
                if node is None:
                    if change["snapshot"] is None:
                        raise Refusal("there is no copy of it to bring back")
                    node = snapshots.bring_back(change["snapshot"], find(folder_of(path), "COMP"), name_of(path))
                    self.editor.adopt(*tree(node))
                    returned |= {each.path: each for each in tree(node)}
                self.writes.append((node, {field: before.get(field) for field in differing(before, describe(node))}))
                if "extras" in change:
                    self.extra_writes.append((node, change["extras"]["before"]))
        for path in sorted(returned.keys() - {path_of(change) for change in deleted}):
            self.conflicts[path] = "it came back inside its COMP, although it was not there at first"

    def _write(self, node: td.OP, wanted: Fields) -> None:
        def outstanding() -> list[str]:
            now = describe(node)
            return differing(wanted, {field: now.get(field) for field in wanted})

        for field in outstanding():
            self.editor.touch(node)
            write(node, field, wanted[field])
        if left := outstanding():
            raise Refusal(f"TouchDesigner did not take back: {', '.join(left)}")


def _tied(field: str, fields: Fields) -> list[str]:
    """Removing a custom parameter would take its value along."""
    members = fields.get(field, {}).get("members", []) if field.startswith("custom ") else []
    return [field, *(f"par {name}" for name in members)]
